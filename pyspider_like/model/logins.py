"""A session's login: what the scheduler keeps of it, and what a task is told."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

import can_ada
from msgspec import Struct, field

from pyspider_like.model.urls import WEB_SCHEMES, origin_of

SENT_TO_LOGIN = "it was redirected to the login page"
_FRONT_PAGE = re.compile(r"(?i)\A(?:/[a-z]{2}(?:[-_][a-z]{2})?)?(?:/home)?\Z|/(?:index|default|home)\.\w+\Z")
_LOGIN_PATH = re.compile(r"(?i)/(?:log|sign)[-_]?(?:in|on)(?:\.\w+)?\Z")
_LOGIN_WORD = re.compile(r"(?i)(?<![a-z])(?:(?:log|sign)[-_]?(?:in|on)|auth(?:enticate)?|sessions?)(?![a-z])")
_PASSWORD_FIELD = re.compile(rb"(?i)passw|pwd|\bpass\b")


class Login(Struct, omit_defaults=True):
    """Stored in its project's tally, so that a scheduler which takes over goes on with it."""

    first: str  # the id of the task that it begins with; empty if no callback has `@logs_in`
    parent: str | None = None  # what asked for that task
    pages: tuple[str, ...] = ()  # that task's URL, and then its form's page if that is another
    steps: list[str] = field(default_factory=list)  # the ids of the tasks that the session waits for
    sent: list[str] = field(default_factory=list)  # the later steps' ids, since the first step ran
    began: int = 0  # as a lease number
    began_at: float = 0
    is_renewal: bool = False  # the script did not ask for it
    has_succeeded: bool = False  # of the latest login that the script did ask for
    fruitless: int = 0  # renewals since a page that was logged out has come back
    is_refused: bool = False
    served: int = 0  # pages that have succeeded since it began

    @property
    def is_repeat(self) -> bool:
        """Whether the crawl already has what lies behind the login, and needs only its cookies."""
        return self.is_renewal and self.has_succeeded


class LoginContext(Struct, frozen=True, array_like=True, gc=False):
    """Goes with each task of a session that has a login, and with each that sends the script's own cookies."""

    pages: tuple[str, ...]  # none for a pasted login, which was made outside the crawl
    may_renew: bool = False  # if it is logged out, it waits for a new login and keeps its retries
    skips_callback: bool = False  # the last step of a renewal, whose callback has run before
    is_unmarked: bool = False  # its callback may log in again by itself, and so must get the login page
    is_for_file: bool = False  # no processor sees what the page holds
    # The task was redirected to the front page, but the login has been renewed since, so it is fetched again.
    asks_again: bool = False


def unmarked_login(pages: tuple[str, ...], is_for_file: bool) -> LoginContext:
    """For a login that cannot be made again. A file has no callback that could see to it."""
    return LoginContext(pages, is_unmarked=not is_for_file, is_for_file=is_for_file)


def has_password(body: bytes | None) -> bool:
    return bool(body and _PASSWORD_FIELD.search(body))


def is_login_request(url: str, body: bytes | None) -> bool:
    """A checkout may take a password too, so the path must say so as well."""
    return has_password(body) and bool(_LOGIN_WORD.search(can_ada.parse(url).pathname))


def is_login_page(url: str, pages: Sequence[str]) -> bool:
    """Sites add the way back to the query, so only the parameters that name the page must be there. Those of
    another origin's page are a single sign-on's, which differ each time. A front page may serve the whole site
    by its query, so with one it is another page."""
    if not url.startswith(WEB_SCHEMES):
        return False
    (place, params), (login_place, login_params) = _parts(url), _parts(pages[-1])
    if place != login_place or origin_of(pages[-1]) != origin_of(pages[0]):
        return place == login_place
    return login_params <= params if login_params or not _FRONT_PAGE.search(place[1]) else not params


def is_front_page(url: str) -> bool:
    if not url.startswith(WEB_SCHEMES):
        return False
    _, path, route = _parts(url)[0]
    return not route.strip("#!/") and bool(_FRONT_PAGE.search(path))


def lands_on_front_login(asked: str, reached: str, pages: Sequence[str]) -> bool:
    """Whether the login is on the front page, and a redirect has led there. Sites send withdrawn pages there too,
    so only what it holds shows whether the task is logged out."""
    return (
        asked != reached
        and has_login_path(reached, pages)
        and is_front_page(reached)
        and origin_of(pages[-1]) == origin_of(pages[0])
        and not (_parts(pages[-1])[1] or has_way_back(reached, asked))
    )


def has_way_back(url: str, asked: str) -> bool:
    """Whether its query names the page that was asked for, as a login page's does."""
    path = unquote(_parts(asked)[0][1])
    return bool(path) and path in unquote(can_ada.parse(url).search)


def has_login_path(url: str, pages: Sequence[str]) -> bool:
    return url.startswith(WEB_SCHEMES) and _parts(url)[0] == _parts(pages[-1])[0]


def is_named_login(url: str, pages: Sequence[str]) -> bool:
    """A script that logs in by an API never sees the site's own login page."""
    if not url.startswith(WEB_SCHEMES):
        return False
    host, path, _ = _parts(url)[0]
    return (not pages or host == _parts(pages[0])[0][0]) and bool(_LOGIN_PATH.search(path))


def _parts(url: str) -> tuple[tuple[str, str, str], set[str]]:
    parsed = can_ada.parse(url)
    route = parsed.hash.partition("?")[0] if parsed.hash.startswith(("#/", "#!")) else ""
    params = {
        param
        for param in parsed.search[1:].split("&")
        if param and not param.partition("=")[2].lower().startswith(("/", "%2f", "http"))
    }
    return (parsed.host, parsed.pathname.partition(";")[0].rstrip("/"), route), params


def leads_to_login(asked: str, reached: str, pages: Sequence[str]) -> bool:
    def is_login(url: str) -> bool:
        return bool(pages and is_login_page(url, pages)) or is_named_login(url, pages)

    return asked != reached and is_login(reached) and not is_login(asked)


def is_sent_to_login(asked: str, reached: str, login: LoginContext) -> bool:
    """Whether the task is logged out, whatever that page holds and whatever its callback would do."""
    if login.is_unmarked or not leads_to_login(asked, reached, login.pages):
        return False
    return login.is_for_file or not lands_on_front_login(asked, reached, login.pages)
