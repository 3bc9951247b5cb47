"""Requests and pages in their two forms: stored, with marks, and in flight, with the secrets' values.

A processor conceals what a callback has asked for, and the scheduler reveals a task as it sends it. So the databases
hold no value, and a fetcher needs none but those that its task brings.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any, TypeVar

from msgspec import Struct, msgpack, structs

from pyspider_like.model.cookies import Jar
from pyspider_like.model.local_storage import Storage
from pyspider_like.model.masking import MARK_START, Masker, masker_of, revealed, revealed_url, shown
from pyspider_like.model.page import Page
from pyspider_like.model.project import ScriptInfo
from pyspider_like.model.secrets import value_of
from pyspider_like.model.task import Fetch, Hop, Kind, Options, Pairs, Task, TaskSecrets
from pyspider_like.model.values import pack, unpack

Value = TypeVar("Value")
Shape = TypeVar("Shape", bound=Struct)
Change = Callable[[str], str]

_MARK_START = MARK_START.encode()
_BOUNDARY = re.compile(r"boundary=.*?([0-9a-f]{40})")


def map_texts(value: Value, change: Change) -> Value:
    """Changes every text within the value, so that an option which is added later is not forgotten."""
    given: Any = value
    if type(given) is str:
        changed: Any = change(given)
    elif type(given) is bytes:
        changed = change(given.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    elif type(given) in (tuple, list):
        changed = type(given)(map_texts(each, change) for each in given)
    elif type(given) is dict:
        changed = {map_texts(key, change): map_texts(each, change) for key, each in given.items()}
    elif isinstance(given, Options):
        changed = _map_options(given, change)
    elif isinstance(given, Struct):
        changed = map_fields(given, change)
    else:
        return value
    return value if changed == value else changed


def map_fields(struct: Shape, change: Change, *left_out: str) -> Shape:
    """Changes the texts in all of the struct's fields but `left_out`."""
    names = (name for name in struct.__struct_fields__ if name not in left_out)
    return structs.replace(struct, **{name: map_texts(getattr(struct, name), change) for name in names})


def _map_options(options: Options, change: Change) -> Options:
    changed = map_fields(
        options, change, "callback", "errback", "private_params", "configured", "save", "last_run"
    )
    if (saved := unpack(options.save)) is (other := map_texts(saved, change)):
        return changed
    return structs.replace(changed, save=pack(other, "save"))


class Concealer:
    """Gives one project's requests and pages the form in which they are stored."""

    def __init__(self, masker: Masker, tag: str) -> None:
        self._masker = masker
        self._tag = tag
        self.url = masker.conceal_url
        self.options = lru_cache(maxsize=32)(self._options)

    def text(self, text: str) -> str:
        return self._masker.conceal(text, self._tag)

    def _options(self, options: Options) -> Options:
        others = map_texts(structs.replace(options, fetch=Fetch()), self.text)
        concealed = structs.replace(others, fetch=self.fetch(options.fetch))
        return options if concealed == options else concealed

    def fetch(self, fetch: Fetch) -> Fetch:
        kind = next(
            (value for name, value in fetch.headers if name.lower() == "content-type"), "form-urlencoded"
        )
        is_json = "json" in kind or (fetch.data or b"").startswith((b"{", b"["))
        likely = "json" if is_json else "form" if "form-urlencoded" in kind else "plain"
        data = map_texts(fetch.data, lambda text: self._masker.conceal(text, self._tag, likely))
        proxy = map_texts(fetch.proxy, self._proxy)
        concealed = structs.replace(map_fields(fetch, self.text, "data", "proxy"), data=data, proxy=proxy)
        if data != fetch.data and data and (boundary := _BOUNDARY.search(kind)):
            # Our multipart boundary is a digest of the body, from which a weak password could be guessed.
            lasting = map_texts(data.replace(boundary[1].encode(), b""), shown)
            fresh = sha256(lasting).hexdigest()[:40]
            return map_texts(concealed, lambda text: text.replace(boundary[1], fresh))
        return concealed

    def _proxy(self, proxy: str) -> str:
        whole = self.text(proxy)
        is_one_secret = whole.startswith(MARK_START) and "@" not in whole
        return whole if is_one_secret else self._masker.conceal(proxy, self._tag, "url")

    def jar(self, jar: Jar) -> Jar:
        return tuple(
            f"{start}\t{self.text(value)}" for start, _, value in (line.rpartition("\t") for line in jar)
        )

    def storage(self, storage: Storage) -> Storage:
        def item(text: str) -> str:  # a JSON string, which often holds JSON in turn
            return self._masker.conceal(text, self._tag, "json.json" if text[1:2] in ("{", "[") else "json")

        return tuple((origin, item(key), item(value)) for origin, key, value in storage)

    def hop(self, hop: Hop) -> Hop:
        others, referrer = (
            map_fields(hop, self.text, "url", "jar", "referrer"),
            hop.referrer and self.url(hop.referrer),
        )
        return structs.replace(others, url=self.url(hop.url), jar=self.jar(hop.jar), referrer=referrer)

    def page(self, page: Page) -> Page:
        """The page's task is left as it is, since a page is stored without it."""
        others = map_fields(page, self.text, "task", "url")
        return structs.replace(others, url=self.url(page.url))

    def info(self, info: ScriptInfo) -> ScriptInfo:
        return structs.replace(
            info,
            fetch=self.fetch(info.fetch),
            callbacks={name: self.options(options) for name, options in info.callbacks.items()},
            runs=structs.replace(
                info.runs,
                notify=map_texts(info.runs.notify, self.text),
                deliver=map_texts(info.runs.deliver, self.text),
            ),
        )


def for_scheduler(answer: Page | Hop, secrets: TaskSecrets) -> Page | Hop:
    """The scheduler stores a redirect, and may quote a fetch's error in a status."""
    masker = masker_of(secrets.values)
    if isinstance(answer, Hop):
        return Concealer(masker, secrets.tag).hop(answer)
    return structs.replace(answer, error=answer.error and masker.mask_message(answer.error))


def shown_page(page: Page) -> Page:
    """The page with its task's secrets masked. The task itself is left as it is."""
    masker = masker_of(page.task.secrets.values if page.task.secrets else ())
    masked = map_fields(page, lambda text: shown(masker.mask(text)), "task", "url")
    return structs.replace(masked, url=shown(masker.conceal_url(page.url)))


class Revealer:
    """Gives stored tasks their secrets' values. Each method raises SecretError if one is not set."""

    def __init__(self, secrets: Mapping[str, str], where: str = "") -> None:
        self._secrets = secrets
        self._where = where
        self._used: dict[str, str] = {}
        self._unmarked = Options()  # most tasks share their options with the last one
        self._last: tuple[Options, str, Options, dict[str, str]] | None = None

    @property
    def used(self) -> Pairs:
        """The names and values of the secrets in the latest task."""
        return tuple(sorted(self._used.items()))

    def has_marks(self, task: Task) -> bool:
        """Quick, since every task is asked. A page's own text may look like a mark, which `task` leaves alone."""
        if task.options is not self._unmarked:
            if _MARK_START in msgpack.encode(task.options):
                return True
            self._unmarked = task.options
        if task.hop or task.options.fetch.session or (task.validators and task.validators.landed):
            return _MARK_START in msgpack.encode(task)
        return "<" in task.url or "<" in task.referrer

    def task(self, task: Task, tag: str) -> Task:
        if self._last is None or self._last[0] is not task.options or self._last[1] != tag:
            self._used = {}
            self._last = task.options, tag, self._texts(task.options, tag), dict(self._used)
        options, self._used = self._last[2], dict(task.secrets.values if task.secrets else ()) | self._last[3]
        is_page = options.kind is Kind.PAGE  # a message's URL is not normalised
        hop, validators = self._texts(task.hop, tag), task.validators
        change = partial(revealed, tag=tag, value_of=self._value)
        task = structs.replace(
            map_fields(task, change, "options", "url", "hop", "validators", "referrer", "login", "secrets"),
            url=self.url(task.url) if is_page else task.url,
            options=options,
            hop=hop
            and structs.replace(hop, url=self.url(hop.url), referrer=hop.referrer and self.url(hop.referrer)),
            validators=validators
            and structs.replace(validators, landed=validators.landed and self.url(validators.landed)),
            referrer=self.url(task.referrer),
            login=task.login and structs.replace(task.login, pages=tuple(map(self.url, task.login.pages))),
        )
        return structs.replace(task, secrets=TaskSecrets(tag, self.used) if self._used else None)

    def page(self, page: Page, tag: str) -> Page:
        """The task's `secrets` then hold those of the page as well as its own."""
        task = self.task(page.task, tag)
        others = map_fields(page, lambda text: revealed(text, tag, self._value), "task")
        url = self.url(page.url) if task.options.kind is Kind.PAGE else page.url
        secrets = TaskSecrets(tag, self.used) if self._used else None
        return structs.replace(others, url=url, task=structs.replace(task, secrets=secrets))

    def url(self, url: str) -> str:
        return revealed_url(url, self._value)

    def setting(self, text: str) -> str:
        """For a text from `crawl_config` itself, in which no page has a part."""
        return revealed(text, None, self._value)

    def _texts(self, value: Value, tag: str) -> Value:
        return map_texts(value, lambda text: revealed(text, tag, self._value))

    def _value(self, name: str) -> str:
        self._used[name] = value = value_of(self._secrets, name, self._where)
        return value
