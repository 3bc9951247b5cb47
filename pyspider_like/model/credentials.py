"""Which sites get a project's private headers, cookies, params and data."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote_plus

import can_ada
from msgspec import structs

from pyspider_like.model.logins import unmarked_login
from pyspider_like.model.project import ScriptInfo
from pyspider_like.model.task import Configured, Fetch, Options, Task
from pyspider_like.model.urls import WEB_SCHEMES, origin_of

# What browsers tell every site. Proxy-Authorization goes to the proxy alone.
_ORDINARY_HEADER = re.compile(
    r"accept(-charset|-encoding|-language)?|content-(encoding|language|length|type)|cache-control|pragma|"
    r"if-(modified-since|none-match|range)|range|connection|keep-alive|te|priority|save-data|dnt|from|origin|"
    r"referer|user-agent|upgrade-insecure-requests|x-requested-with|sec-(ch-.+|fetch-.+|gpc)|"
    r"proxy-(authorization|connection)",
    re.IGNORECASE,
)
_NO_FETCH_OPTIONS = Fetch()


def is_private_header(name: str) -> bool:
    return not _ORDINARY_HEADER.fullmatch(name)


def private_names(fetch: Fetch) -> list[str]:
    names = [name for name, _ in fetch.headers if is_private_header(name)]
    return [*names, "cookies"] if fetch.cookies else names


def has_pasted_login(fetch: Fetch) -> bool:
    """Whether it sends what may be a login that was made elsewhere."""
    return bool(fetch.cookies) or any(
        name.lower() in ("cookie", "authorization") for name, _ in fetch.headers
    )


def public_part(fetch: Fetch, only: Fetch | None = None) -> Fetch:
    """Removes the private headers and the cookies. With `only`, it removes just those that are in that too."""
    secret = only or fetch
    headers = [pair for pair in fetch.headers if not (is_private_header(pair[0]) and pair in secret.headers)]
    cookies = [pair for pair in fetch.cookies if pair not in secret.cookies]
    return structs.replace(fetch, headers=tuple(headers), cookies=tuple(cookies))


def param_name(param: str) -> str:
    return unquote_plus(param.partition("=")[0])


def _without_params(url: str, names: Iterable[str]) -> str:
    """The last of each name goes, since `params` come after any that the link itself had."""
    address, mark, fragment = url.partition("#")
    path, _, query = address.partition("?")
    params, unwanted = [], list(names)
    for param in reversed(query.split("&")):
        if (name := param_name(param)) in unwanted:
            unwanted.remove(name)
        else:
            params.append(param)
    return f"{path}{'?' * bool(params)}{'&'.join(reversed(params))}{mark}{fragment}"


def _without_configured(fetch: Fetch, configured: Configured) -> Fetch:
    headers = tuple(pair for pair in fetch.headers if pair[0].lower() not in configured.headers)
    cookies = tuple(pair for pair in fetch.cookies if pair[0] not in configured.cookies)
    return structs.replace(
        fetch, headers=headers, cookies=cookies, data=None if configured.data else fetch.data
    )


def credentials_origin(task: Task) -> str:
    """The origin that the private headers and cookies in this task are meant for."""
    return origin_of(task.hop.url if task.hop and task.hop.vetted else task.url)


def withheld_warning(url: str, names: list[str]) -> str:
    return (
        f"{', '.join(names)} withheld from {origin_of(url)}. Those in crawl_config go only to the sites of the start "
        "URLs and of credentials_for, and never from https to http. Those in @config also go to hosts that the script "
        "spells out. A call's own do not follow a redirect elsewhere."
    )


@cache
def _suffix_list() -> Callable[[str], Any]:
    from tldextract import TLDExtract

    # The list that it ships with. Its private part tells one user's github.io from another's.
    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


@lru_cache(maxsize=4096)
def site_of(origin: str) -> str:
    """The registrable domain, or the literal address."""
    host = _hostname(origin)
    if host.startswith("[") or host.rpartition(".")[2].isdigit():
        return host
    suffix_labels = _suffix_list()(host).suffix.count(".") + 1  # an unlisted ending is one label
    return ".".join(host.split(".")[-suffix_labels - 1 :])


def _hostname(origin: str) -> str:
    try:
        return can_ada.parse(origin).hostname.rstrip(".")
    except ValueError:  # a name that was too long to keep whole
        return origin


class OwnSites:
    """The sites of a project's start URLs, and those that its `credentials_for` names.

    Plain http qualifies only where the project itself has chosen it.
    """

    def __init__(self, start_origins: Iterable[str], credentials_for: Sequence[str]) -> None:
        self._origins: set[str] = set()
        self._named = [entry.rpartition("://")[::2] for entry in credentials_for]
        self._schemes: dict[str, set[str]] = {}  # of the start URLs, by site; under "", of them all
        self._unsorted: list[str] = []  # not yet in `_schemes`, since the suffix list is slow to load
        self.add(start_origins)

    def __bool__(self) -> bool:
        return bool(self._origins)

    def add(self, origins: Iterable[str]) -> None:
        self._unsorted += (new := set(origins) - self._origins)
        self._origins |= new

    def includes(self, url: str) -> bool:
        origin = origin_of(url)
        if origin in self._origins:
            return True
        while self._unsorted:
            for site in (site_of(own := self._unsorted.pop()), ""):
                self._schemes.setdefault(site, set()).add(own.partition(":")[0])
        is_secure = origin.startswith("https:")
        schemes = self._schemes.get(site_of(origin))
        if schemes and (is_secure or schemes == {"http"}):
            return True
        uses_only_http = self._schemes.get("") == {"http"}
        return any(
            f".{_hostname(origin)}".endswith(f".{domain}")
            and (is_secure or scheme == "http" or (uses_only_http and not scheme))
            for scheme, domain in self._named
        )


class RequestDefaults:
    """Applies `crawl_config`'s request options when a task runs, so that an edit reaches queued tasks."""

    def __init__(self, info: ScriptInfo, on_withheld: Callable[[str, list[str]], None]) -> None:
        """`on_withheld` is given the URL, and the names of what it does not get."""
        self.has_credentials = bool(private_names(info.fetch) or info.fetch.data)
        self._has_pasted_login = has_pasted_login(info.fetch)
        self._info = info
        self._on_withheld = on_withheld
        self._last: tuple[Options, tuple[bool, bool, bool], Options, list[str]] | None = None

    def apply(self, task: Task, own_sites: Callable[[], OwnSites]) -> Task:
        """`own_sites` is called only if there is something to withhold."""
        options, hop, url = task.options, task.hop, task.next_url
        if self._has_pasted_login or options.fetch.cookies or options.fetch.headers:
            task = self._with_pasted_login(task, own_sites)
        left_origin = hop is not None and hop.left_origin
        is_at_stake = self.has_credentials or (
            options.from_bridge and bool(private_names(options.fetch) or options.fetch.data)
        )
        if (
            not (is_at_stake or left_origin or options.private_params or options.configured)
            and self._info.fetch == _NO_FETCH_OPTIONS
        ):
            return task
        is_own = not (is_at_stake and url.startswith(WEB_SCHEMES)) or own_sites().includes(url)
        place = is_own, left_origin, options.configured is None or self._is_chosen(url, options, own_sites)
        if self._last is None or self._last[0] is not options or self._last[1] != place:
            self._last = options, place, *self._merge(options, *place)
        merged, withheld = self._last[2:]
        # Private params are in the stored URL and its id, since a processor does not know the project's sites.
        params, configured = options.private_params, options.configured
        if params and (not task.url.startswith(WEB_SCHEMES) or own_sites().includes(task.url)):
            params = ()
        if configured and configured.params and not self._is_chosen(task.url, options, own_sites):
            params, configured = params + configured.params, structs.replace(configured, params=())
        if params:
            task = structs.replace(task, url=_without_params(task.url, params))
            # A health check may be made from this task.
            merged = structs.replace(merged, private_params=(), configured=configured)
            withheld = withheld if hop else [*withheld, "params"]
        if withheld:
            self._on_withheld(url, withheld)
        if hop is not None and left_origin:
            hop = structs.replace(hop, vetted=True)
        return structs.replace(task, options=merged, hop=hop)

    def _is_chosen(self, url: str, options: Options, own_sites: Callable[[], OwnSites]) -> bool:
        """Whether the script, and not a page or a bridge request, has chosen that site."""
        if not url.startswith(WEB_SCHEMES):
            return True
        host, named = _hostname(origin_of(url)), self._info.named_origins
        is_named = f"http://{host}" in named or (url.startswith("https:") and f"https://{host}" in named)
        return (is_named and not options.from_bridge) or own_sites().includes(url)

    def _with_pasted_login(self, task: Task, own_sites: Callable[[], OwnSites]) -> Task:
        """Marks a task that sends a login made outside the crawl. Its first request decides, since a redirect may
        lead to a login page on a site that gets no credentials."""
        if self._info.login_callbacks or task.is_health_check or not task.url.startswith(WEB_SCHEMES):
            return task
        if has_pasted_login(task.options.fetch) or (
            self._has_pasted_login and own_sites().includes(task.url)
        ):
            return structs.replace(task, login=unmarked_login((), task.options.file is not None))
        return task

    def _merge(
        self, options: Options, is_own: bool, left_origin: bool, is_chosen: bool
    ) -> tuple[Options, list[str]]:
        fetch, defaults = options.fetch, self._info.fetch
        whole = fetch.over(defaults)
        if left_origin:
            fetch = public_part(fetch)
        if options.configured and not is_chosen:
            fetch = _without_configured(fetch, options.configured)
        if not is_own:
            defaults = structs.replace(public_part(defaults), data=None)
            # The script chose neither this site nor this callback for it, so its `@config` stays behind too.
            if options.from_bridge and (configured := self._info.callbacks.get(options.callback)):
                fetch = public_part(fetch, only=configured.fetch)
                fetch = structs.replace(fetch, data=None) if fetch.data == configured.fetch.data else fetch
        fetch = fetch.over(defaults)
        sent = {name.lower() for name in private_names(fetch)} | {"host"}
        withheld = [name for name in private_names(whole) if name.lower() not in sent]
        if whole.data != fetch.data:
            withheld.append("data")
        return structs.replace(options, fetch=fetch), withheld


def direct_defaults(
    info: ScriptInfo, start_urls: Iterable[str], warn: Callable[[str], None]
) -> Callable[[Task], Task]:
    """Completes a task that is fetched at once, outside the crawl, as the scheduler would."""
    own = OwnSites(
        (origin_of(url) for url in start_urls if url.startswith(WEB_SCHEMES)), info.credentials_for
    )
    defaults = RequestDefaults(info, lambda url, names: warn(withheld_warning(url, names)))
    return lambda task: defaults.apply(task, lambda: own)
