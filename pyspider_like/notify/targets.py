"""Where a notification goes: to a webhook by our own transport, and anywhere else by Apprise."""

import asyncio
import logging
import re
from importlib.util import find_spec
from typing import Any

from msgspec import json

from pyspider_like.model import masking
from pyspider_like.model.errors import NotifyError, ScriptError
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Options, Task
from pyspider_like.model.urls import host_of, normalize
from pyspider_like.runtime.supervisor import start_thread

_WEBHOOK = re.compile(r"(?:http|json)(s?)://(.*)", re.IGNORECASE | re.DOTALL)
_APPRISE_OPTION = re.compile(r"\Ajson.*[?&]([-+:]|(method|verify|format|cto|rto)=)", re.IGNORECASE)
_INSTALL = "Install it with: pip install 'pyspider-like[notify]'"
_SECONDS = 20


def _webhook(url: str) -> str | Reason | None:
    """The URL to post to, or why it is unusable. None for a target that is Apprise's to reach."""
    if not (found := _WEBHOOK.fullmatch(url)) or _APPRISE_OPTION.search(url):
        return None
    return normalize(f"http{found[1].lower()}://{found[2]}")


def shown(url: str) -> str:
    """A target's URL for a log: only its scheme and a webhook's host, since any other part may be a secret."""
    if url.startswith(masking.MARK_START):
        return masking.shown(url.partition(">")[0] + ">")
    scheme, is_url, _ = url.partition("://")
    webhook = _webhook(url)
    host = "" if webhook is None or isinstance(webhook, Reason) else f"{host_of(webhook)}/"
    return f"{scheme[:20]}://{host}…" if is_url else f"{url[:4]}…"


def check(url: str) -> None:
    webhook = _webhook(url)
    if not re.match(r"[A-Za-z][\w+.-]*://.", url) or isinstance(webhook, Reason):
        raise ScriptError(
            f"notify has {shown(url)!r}, which is not a URL. Give a webhook, such as https://example.org/hook, "
            "or one of Apprise's, such as mailto://user:password@example.org."
        )
    if webhook is None:
        try:
            _apprise_service(url)
        except NotifyError as error:
            raise ScriptError(f"notify has {shown(url)}, but {error}.") from None


def _apprise_service(url: str) -> Any:
    if not find_spec("apprise"):
        raise NotifyError(f"that needs Apprise. {_INSTALL}")
    from apprise import Apprise

    logging.getLogger("apprise").propagate = False  # its lines quote the URL
    if (service := Apprise.instantiate(url)) is None:
        raise NotifyError("Apprise has no such service, or the URL lacks a part that the service needs")
    return service


async def deliver(url: str, payload: str) -> None:
    """Raises NotifyError unless the target has accepted the payload."""
    if (webhook := _webhook(url)) is None:
        await asyncio.wrap_future(start_thread("notify", lambda: _by_apprise(url, json.decode(payload))))
        return
    from pyspider_like.http.transport import Transport

    headers = (("Content-Type", "application/json"),)
    # A redirect would turn the POST into a GET, whose success means nothing.
    fetch = Fetch("POST", payload.encode(), headers, timeout=_SECONDS, allow_redirects=False)
    with Transport(1) as transport:
        page = await transport.fetch(Task("", "", webhook, Options(fetch=fetch)))
    if not 200 <= page.status_code < 300:
        raise NotifyError(page.reason or f"HTTP {page.status_code}")


def _by_apprise(url: str, payload: dict[str, Any]) -> None:
    service = _apprise_service(url)
    from apprise import Apprise, NotifyFormat

    # Named as text, so that Apprise escapes it for a service that takes HTML.
    message = {"body": payload["message"], "title": payload["title"], "body_format": NotifyFormat.TEXT}
    if not Apprise(service).notify(notify_type=payload["type"], **message):
        raise NotifyError("the service cannot be reached, or has refused it")
