"""A stored request's method and body, as they may be shown."""

import re
from functools import cache
from urllib.parse import unquote_plus

from pyspider_like.model.masking import shown
from pyspider_like.model.task import Fetch, Options
from pyspider_like.model.urls import mask_userinfo

_MOST_READ = 2**16
_LONGEST_SHOWN = 2000
_HIDDEN = "***"
# A token for the next page is no secret, and is often all that tells two requests apart.
_PRIVATE_NAME = (
    r"pass(?:w|phrase|code)|pwd|secret|credential|authorization|(?:api|access|private)[-_]?key|"
    r"(?<!page)(?<!page[-_])(?<!next)(?<!next[-_])token|(?<![a-z])(?:pass|pw|pin|otp|cvv|cvc)(?![a-z])|"
    r"psw|kennwort|contrase|senha|mot[-_]?de[-_]?passe|wachtwoord|has[lł]o|parol|пароль|密[码碼]|パスワード"
)
# A request that looks like a login, by its URL or by a field that names a user.
_LOGIN_URL = re.compile(r"(?<![a-z])(?:log|sign)[-_]?(?:in|on|up)|auth(?!or)|session|register", re.IGNORECASE)
_USER_FIELD = re.compile(
    r"""(?<![a-z])(?:user(?:[-_]?name)?|uname|login|e-?mail)\]?\\*["']?\s*[=:>\n]""", re.IGNORECASE
)
_ONLY_A_MARK = re.compile(r"<secret:\w+>")
_FORM = re.compile(r"[^\s=&{<\"]+=")
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1f]")


class _Hider:
    """Hides the values that have certain names. A value that has no clear end is hidden to the end of the text."""

    def __init__(self, names: str) -> None:
        self._is_private = re.compile(names, re.IGNORECASE).search
        name = rf"(?:{names})(?<!<secret)[\w.\[\]-]{{0,40}}+"
        self._patterns = [
            re.compile(pattern, re.IGNORECASE | re.DOTALL)
            for pattern in (
                rf'; name="[^"\n]*?{name}"[^\n]*\n(?:[^\r\n]+\r?\n)*\r?\n(?P<value>.*?)(?=\r?\n--\S{{8}}|\Z)',
                rf"<(?!secret:)[\w:.-]*?{name}(?:\s[^<>]*)?(?<!/)>(?P<value>(?!<(?!secret:)\w).*?)(?=</|\Z)",
                rf"""{name}\\*["']?\s*[:=]\s*(\\*["'])(?P<value>.*?)(?=(?<!\\)\1|\Z)""",
                rf"""{name}\\*["']\s*:\s*+(?!\\*["'])(?P<value>[\[{{].*|[^,}}\n]*)""",
                rf"""{name}\s*(?:=|:(?!//))\s*+(?!\\*["'])(?P<value>[^&\n]*)""",
            )
        ]

    def in_body(self, text: str) -> str:
        return "&".join(map(self._in_pair, text.split("&"))) if is_form(text) else self._in_text(text)

    def _in_pair(self, pair: str) -> str:
        name, equals, value = pair.partition("=")
        if self._is_private(unquote_plus(name)):
            return name + equals + _hidden(value)
        plain = unquote_plus(value)  # it may be JSON or a URL in turn
        masked = self._in_text(mask_userinfo(plain))
        return pair if masked == plain else name + equals + masked

    def _in_text(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(
                lambda found: found.string[found.start() : found.start("value")] + _hidden(found["value"]),
                text,
            )
        return text


@cache
def _hider(is_login: bool) -> _Hider:
    """A login form may call its password anything, so none of its values is shown."""
    return _Hider(r"(?<![\w:-])(?!Content-|(?:file)?name=\")\w" if is_login else _PRIVATE_NAME)


def _hidden(value: str) -> str:
    return value if not value or _ONLY_A_MARK.fullmatch(value) else _HIDDEN


def is_form(body: str) -> bool:
    return _FORM.match(body) is not None


def method_of(fetch: Fetch) -> str | None:
    """None if these options leave it open."""
    return fetch.method or (None if fetch.data is None else "POST")


def shown_body(url: str, options: Options) -> str | None:
    """The body's beginning, with secrets as their marks and passwords as `***`."""
    if not (data := options.fetch.data):
        return None
    text = mask_userinfo(shown(data[:_MOST_READ].decode(errors="replace")))
    path = url.partition("://")[2].partition("/")[2]
    is_login = (
        options.is_login_step
        or options.sends_password
        or _LOGIN_URL.search(path)
        or _USER_FIELD.search(unquote_plus(text))
    )
    masked = _hider(bool(is_login)).in_body(text[:_LONGEST_SHOWN])
    return _CONTROLS.sub("\ufffd", masked) + "…" * (len(text) > _LONGEST_SHOWN)
