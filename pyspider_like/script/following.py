"""`self.follow`: which of a page's links become tasks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyspider_like.document.link_finding import links_and_drops
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task
from pyspider_like.model.urls import WEB_SCHEMES, host_of, same_site
from pyspider_like.script.repeating_paths import repeating_links
from pyspider_like.script.strip_params import strip_params, unwanted_params

if TYPE_CHECKING:
    from pyspider_like.document.response import Response
    from pyspider_like.script.running.effects import Effects


def links_to_follow(
    effects: Effects,
    response: Response,
    css: str,
    allow: Any,
    deny: Any,
    same_host: bool,
    given_params: Any,
    options: dict[str, Any],
) -> list[str]:
    """The links that are left out are counted as dropped. `given_params` is the call's `strip_params`."""
    if effects.page_url is None:
        raise ScriptError("self.follow reads links from a page, and this callback has none. Use self.crawl.")
    urls, dropped = links_and_drops(response, css, allow, deny, effects.compiler.renders(options))
    for reason, links in dropped.items():
        effects.drop(links, reason)
    if same_host:
        found, urls = urls, same_site(urls, _followed_site(effects.task, response.url))
        if len(urls) < len(found):
            kept = set(urls)
            effects.drop([url for url in found if url not in kept], Reason.OTHER_HOST)
    is_unwanted = unwanted_params(effects.compiler.strip_params if given_params is None else given_params)
    if is_unwanted and (stripped := strip_params(urls, is_unwanted)) is not urls:
        urls = list(dict.fromkeys(stripped))
        effects.drops[Reason.DUPLICATE] += len(stripped) - len(urls)
    if repeating := repeating_links(urls, effects.page_url):
        effects.drop(repeating, Reason.REPEATING_PATH)
        trapped = set(repeating)
        urls = [url for url in urls if url not in trapped]
    effects.followed_urls = urls.copy()  # a script's own `crawl` may change the list
    return urls


def _followed_site(task: Task, page_url: str) -> str:
    """A followed link that redirects elsewhere does not take the crawl along, unless only `www.` differs."""
    if not (task.options.same_host and page_url.startswith(WEB_SCHEMES)):
        return page_url
    is_same = host_of(page_url).removeprefix("www.") == host_of(task.url).removeprefix("www.")
    return page_url if is_same else task.url
