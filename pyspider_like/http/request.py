"""From a task's options to the settings of one request: defaults, credentials, cookies and validators."""

from collections.abc import Callable
from functools import lru_cache

from pyspider_like import __version__
from pyspider_like.http.client import RequestSettings
from pyspider_like.http.forms import split_cookies
from pyspider_like.http.impersonation.names import browser_agent
from pyspider_like.model.cookies import Jar, names_and_values
from pyspider_like.model.credentials import public_part
from pyspider_like.model.task import Fetch, Hop, Validators

_DEFAULTS = Fetch(
    user_agent=f"pyspider-like/{__version__}",
    connect_timeout=20,
    timeout=120,
    allow_redirects=True,
    max_redirects=10,
    validate_cert=True,
    etag=True,
    last_modified=True,
    use_gzip=True,
    max_body_size=32 * 2**20,
)
_IDLE_SECONDS = 60
# A file may be of any size and take any time. It is asked for uncompressed, or a part could not be resumed.
_FILE_DEFAULTS = Fetch(timeout=0, idle_timeout=_IDLE_SECONDS, max_body_size=0, use_gzip=False)
# Set by the client or from other options: a value copied from a browser would be wrong.
_MANAGED = frozenset({"content-length", "accept-encoding", "cookie", "proxy-authorization"})
_BODY_HEADERS = frozenset({"content-type", "content-encoding", "content-language", "content-location"})


@lru_cache(maxsize=32)
def with_defaults(fetch: Fetch, defaults: Fetch, is_file: bool = False) -> Fetch:
    """Fills every unset option. Whoever sets a `timeout` may expect a long silence, and gets no idle limit."""
    given = (fetch.over(_FILE_DEFAULTS) if is_file else fetch).over(defaults)
    if given.impersonate:
        given = given.over(Fetch(user_agent=browser_agent(given.impersonate)))
    return given.over(Fetch(idle_timeout=_IDLE_SECONDS) if given.timeout is None else Fetch()).over(_DEFAULTS)


def method_of(fetch: Fetch, hop: Hop | None = None) -> str:
    if hop is not None and hop.as_get:
        return "GET"
    return fetch.method or ("GET" if fetch.data is None else "POST")


@lru_cache(maxsize=32)
def request_settings(
    fetch: Fetch,
    validators: Validators | None,
    hop: Hop | None,
    proxy: str,
    forbids_address: Callable[[str], bool] | None,
    decompress: bool,
) -> RequestSettings:
    """`fetch` comes from `with_defaults`."""
    return RequestSettings(
        method=method_of(fetch, hop),
        headers=_headers(fetch, validators, hop),
        user_agent=fetch.user_agent or "",
        compress=bool(fetch.use_gzip),
        decompress=decompress,
        body=None if hop is not None and hop.as_get else fetch.data,
        proxy=proxy,
        proxy_authorization={name.lower(): value for name, value in fetch.headers}.get("proxy-authorization"),
        bind=fetch.bind,
        impersonate=fetch.impersonate or "",
        validate_cert=bool(fetch.validate_cert),
        ca_certs=fetch.ca_certs,
        client_cert=fetch.client_cert,
        client_key=fetch.client_key,
        connect_timeout=fetch.connect_timeout or 0,
        timeout=fetch.timeout or 0,
        idle_timeout=fetch.idle_timeout or 0,
        max_body_size=fetch.max_body_size or 0,
        forbids_address=forbids_address,
    )


def script_cookies(fetch: Fetch, hop: Hop | None, jar: Jar) -> dict[str, str]:
    """The script's cookies that still apply: at their own origin, and until the site sets one of the same name."""
    if (hop is not None and hop.withholds_credentials) or not (fetch.headers or fetch.cookies):
        return {}
    line = ";".join(value for header, value in fetch.headers if header.lower() == "cookie")
    cookies = dict((*split_cookies(line), *fetch.cookies))
    for name in names_and_values(jar):
        cookies.pop(name, None)
    return cookies


def own_header(settings: RequestSettings, name: str) -> str | None:
    """The value of a header that the script gave. `name` is in lower case."""
    for given, value in settings.headers:
        if given.lower() == name:
            return value.decode(errors="replace")
    return None


def _headers(fetch: Fetch, validators: Validators | None, hop: Hop | None) -> tuple[tuple[str, bytes], ...]:
    left_out = _MANAGED | _BODY_HEADERS if hop is not None and hop.as_get else _MANAGED
    if hop is not None and hop.withholds_credentials:
        fetch = public_part(fetch)
    if validators and validators.landed != (hop and hop.url):
        validators = None
    headers = [(name, value.encode()) for name, value in fetch.headers if name.lower() not in left_out]
    named = {name.lower() for name, _ in headers}
    for name, option, stored in (
        ("If-None-Match", fetch.etag, validators and validators.etag),
        ("If-Modified-Since", fetch.last_modified, validators and validators.last_modified),
    ):
        if name.lower() in named or not option:
            continue
        if isinstance(option, str):
            headers.append((name, option.encode()))
        elif stored:
            headers.append((name, stored.encode("latin-1")))
    return tuple(headers)
