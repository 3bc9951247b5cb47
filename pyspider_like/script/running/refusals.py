"""Whether a page is the site's refusal, and so not for its callback: a block, or a login that has ended."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pyspider_like.document.response import Response
from pyspider_like.http.blocks import block_of, challenge_in, through_proxy
from pyspider_like.model.credentials import private_names, site_of
from pyspider_like.model.logins import (
    SENT_TO_LOGIN,
    LoginContext,
    has_login_path,
    has_way_back,
    is_front_page,
    is_login_page,
    is_named_login,
    lands_on_front_login,
    leads_to_login,
)
from pyspider_like.model.outcome import Links
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Kind
from pyspider_like.model.urls import WEB_SCHEMES, origin_of

_UNAUTHORIZED = 401
_FORBIDDEN = 403
_UNMARKED = "Mark the login's callback with @logs_in to have the session log in again"
_PASTED = "The script's cookies or Authorization header may have expired"
_NO_SESSION = (
    "the pages after this login would get none of its cookies, since they have no session. "
    'Put "session": "me" in crawl_config'
)
_LOG_OUT = re.compile(r"(?i)(?<![a-z])(?:log|sign)[-_ ]?(?:out|off)(?![a-z])")
_LOG_IN = re.compile(r"(?i)(?<![a-z])(?:log|sign)[-_]?(?:in|on)(?![a-z])")

Failure = tuple[Reason, str]


class PageChecks(NamedTuple):
    """A script's own `is_blocked` and `is_logged_out`, where it has them."""

    is_blocked: Callable[[Response], object] | None = None
    is_logged_out: Callable[[Response], object] | None = None


def refusal_of(page: Page, response: Response, checks: PageChecks, is_login_callback: bool) -> Failure | None:
    """For a page that was answered. A saved file has been checked by its fetcher, and has no body here."""
    if page.file is not None or not page.url.startswith(WEB_SCHEMES):
        return None
    login = page.task.login
    if login is not None and (why := _logged_out(page, response, login, checks, is_login_callback)):
        return Reason.LOGGED_OUT, why
    if checks.is_blocked is None:
        why = block_of(page)
    elif checks.is_blocked(response):
        why = block_of(page) or f"is_blocked says that the page is a block (HTTP {page.status_code})"
    else:
        why = None
    return (Reason.BLOCKED, through_proxy(why, page)) if why else None


def _logged_out(
    page: Page, response: Response, login: LoginContext, checks: PageChecks, is_login_callback: bool
) -> str | None:
    if not login.pages and checks.is_logged_out is not None and checks.is_logged_out(response):
        return f"is_logged_out says that the login has ended. {_PASTED}"
    if login.is_unmarked or not login.pages:  # judged after its callback, if that runs
        return _unmarked_logout(page, response, login) if page.task.is_duplicate else None
    if is_login_callback:
        is_refused = is_unauthorized(response) and not page.task.options.fetch.is_plain_get
        return _refused(page) if is_refused else None
    if page.task.options.is_login_step:
        # As a block, it would have the password sent again through every proxy.
        is_forbidden = page.status_code == _FORBIDDEN and not challenge_in(_FORBIDDEN, page.head, page.body)
        is_refused = is_forbidden or is_unauthorized(response) or _shows_form(page, response, login)
        return _refused(page) if is_refused else None
    if is_login_page(page.task.url, login.pages):
        return None
    # The fetcher sees neither where a page's script leads, nor what the page there holds.
    if lands_on_front_login(page.task.url, page.url, login.pages):
        if login.asks_again or (checks.is_logged_out is None and _invites_login(page, response)):
            return SENT_TO_LOGIN
    elif leads_to_login(page.task.url, page.url, login.pages) or _lands_on_form(page, response, login):
        return SENT_TO_LOGIN
    if checks.is_logged_out is None:
        return f"HTTP {page.status_code}" if is_unauthorized(response) else None
    return "is_logged_out says that the session has ended" if checks.is_logged_out(response) else None


def is_unauthorized(response: Response) -> bool:
    """The default of `is_logged_out`."""
    return response.status_code == _UNAUTHORIZED


def _refused(page: Page) -> str:
    return f"the site refused the login (HTTP {page.status_code})"


def _shows_form(page: Page, response: Response, login: LoginContext) -> bool:
    """Whether a password was answered with the login form. The URL alone shows nothing: some sites greet there."""
    is_there = page.url == page.task.url or is_named_login(page.url, login.pages)
    return (is_there and _asks_for_password(page, response)) or _lands_on_form(page, response, login)


def _lands_on_form(page: Page, response: Response, login: LoginContext) -> bool:
    is_there = page.url != page.task.url and has_login_path(page.url, login.pages)
    return is_there and _asks_for_password(page, response)


def _unmarked_logout(page: Page, response: Response, login: LoginContext) -> str | None:
    task = page.task
    if not login.pages:
        return f"{SENT_TO_LOGIN}. {_PASTED}" if _lands_on_any_login(page, response) else None
    if task.url == login.pages[0] and task.options.fetch.data:
        return _refused(page) if _shows_form(page, response, login) else None
    is_out = not is_named_login(task.url, login.pages) and (
        is_named_login(page.url, login.pages)
        or (_lands_on_form(page, response, login) and not is_login_page(task.url, login.pages))
    )
    return f"{SENT_TO_LOGIN}. {_UNMARKED}" if is_out else None


def _lands_on_any_login(page: Page, response: Response) -> bool:
    """For a session whose login page is not known. A password field is not enough: some sites have one on each page."""
    asked, reached = page.task.url, page.url
    if asked == reached or not reached.startswith(WEB_SCHEMES) or is_named_login(asked, ()):
        return False
    return is_named_login(reached, ()) or (
        has_way_back(reached, asked) and _asks_for_password(page, response)
    )


def unnoticed_logout(page: Page, response: Response, links: Callable[[], list[Links]]) -> Failure | None:
    """After a callback of a script without `@logs_in`: whether it has taken the login page for its own."""
    login, callback = page.task.login, page.task.options.callback
    if login is None or not login.is_unmarked or not (why := _unmarked_logout(page, response, login)):
        return None
    pages = login.pages or (page.url,)
    logs_in_again = any(
        each.options.fetch.data
        or each.options.schedule.force_update
        or (each.options.callback != callback and any(is_login_page(url, pages) for url in each.urls))
        for each in links()
    )
    return None if logs_in_again else (Reason.LOGGED_OUT, why)


def lost_login(page: Page, links: list[Links]) -> Failure | None:
    """After a login form's callback: whether it asks for the site's pages only as a guest."""
    if not (page.cookies and page.url.startswith(WEB_SCHEMES)):
        return None
    site = site_of(origin_of(page.url))
    onward = [
        each.options.fetch
        for each in links
        if each.options.kind is Kind.PAGE
        and any(url.startswith(WEB_SCHEMES) and site_of(origin_of(url)) == site for url in each.urls)
    ]
    if not onward or any(fetch.session or fetch.data or private_names(fetch) for fetch in onward):
        return None
    return Reason.LOGGED_OUT, _NO_SESSION


def is_unmarked_login_page(page: Page) -> bool:
    """Whether a script without `@logs_in` has been given the login page in place of its task's."""
    login = page.task.login
    return bool(login and login.is_unmarked and _unmarked_logout(page, Response(page), login))


def _asks_for_password(page: Page, response: Response) -> bool:
    """A front page may show its form to those who are logged in too."""
    has_field = b"<input" in page.body.lower() and bool(response.css('input[type="password" i]'))
    return has_field and not (is_front_page(page.url) and _offers_logout(response))


def _invites_login(page: Page, response: Response) -> bool:
    """Whether a front page shows a login form, which may ask for the user's name first."""
    if _asks_for_password(page, response):
        return True
    has_form = bool(response.css('input[autocomplete~="username" i]')) or any(
        map(_LOG_IN.search, response.css("form::attr(action)").getall())
    )
    return has_form and not _offers_logout(response)


def _offers_logout(response: Response) -> bool:
    signs = "a::attr(href)", "form::attr(action)", "a::text", "button::text"
    return any(_LOG_OUT.search(text) for sign in signs for text in response.css(sign).getall())


def costs_no_retry(page: Page, reason: Reason) -> bool:
    """Whether the task is tried again as soon as it may be, and keeps its retries."""
    task = page.task
    if reason is Reason.LOGGED_OUT:
        return task.login is not None and task.login.may_renew
    return reason is Reason.BLOCKED and (task.waits_out_block or bool(page.proxy and page.proxy.has_other))
