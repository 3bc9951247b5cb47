"""Logging a session in again when its login has ended, while the session's other tasks wait.

A login is the task of a `@logs_in` callback, and what such callbacks ask for in turn: one form, or pages for
another of them. These steps go first, are never dropped as duplicates, and keep their ids from one login to
the next, although a form's token changes.
"""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING

from msgspec import structs

from pyspider_like.model.logins import (
    Login,
    LoginContext,
    has_password,
    is_front_page,
    lands_on_front_login,
    unmarked_login,
)
from pyspider_like.model.outcome import Links, Outcome
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Kind, Options, Task, TaskState
from pyspider_like.model.urls import WEB_SCHEMES, md5string
from pyspider_like.storage.frontier import Frontier, decode_options

if TYPE_CHECKING:
    from pyspider_like.scheduler.project import ProjectRuntime

log = logging.getLogger(__name__)

_FIRST_PRIORITY = 1e18
_PRIORITY_STEP = 1e15  # an earlier step goes before a later one that is left from the last login
_MOST_RENEWALS_FOR_A_TASK = 3
_MOST_RESTARTS = 3
# Sites lock an account after a few wrong passwords.
_MOST_FRUITLESS = 3
_SECONDS_AFTER_FRUITLESS = 900.0
_PAGES_AFTER_FRUITLESS = 10
_MOST_UNMARKED = 200  # the tally is written at each step


class Logins:
    """One project's logins. What must outlive a scheduler is in `tally.logins`."""

    def __init__(self, runtime: ProjectRuntime) -> None:
        self._runtime = runtime
        self._logged_out: dict[str, tuple[int, int]] = {}  # by task id: how often, and `_comebacks` then
        self._comebacks = 0  # pages that were logged out and have since succeeded
        self._fresh: set[str] = set()  # the sessions that have begun a login since the last command
        self._retried: Counter[str] = Counter()  # by task id: a later step's failed attempts in a row
        self._stale: set[str] = set()  # the ids of those whose next attempt starts the login over
        self._asked_under: dict[str, int] = {}  # by task id: `Login.began` at its first request
        self.wanted: set[str] = set()  # the sessions whose login is to be renewed in this step

    @property
    def _callbacks(self) -> tuple[str, ...]:
        return self._runtime.project.info.login_callbacks

    @property
    def is_under_way(self) -> bool:
        return any(login.steps for login in self._runtime.tally.logins.values())

    def _login_of(self, task: Task) -> Login | None:
        is_page = task.options.kind is Kind.PAGE
        return self._runtime.tally.logins.get(task.options.fetch.session or "") if is_page else None

    def note_unmarked(self, task: Task, outcome: Outcome, links: Links) -> None:
        """A password that is sent without `@logs_in` cannot be sent again, but shows where the login is."""
        logins, fetch = self._runtime.tally.logins, links.options.fetch
        session = fetch.session or self._runtime.project.info.fetch.session
        if not session or self._callbacks or not has_password(fetch.data):
            return
        pages = tuple(
            url for url in (*links.urls[:1], outcome.landed or task.url) if url.startswith(WEB_SCHEMES)
        )
        if pages and (session in logins or len(logins) < _MOST_UNMARKED):
            logins[session] = Login("", pages=pages)

    def mark_steps(self, task: Task, outcome: Outcome) -> Outcome:
        """Returns the outcome with its links as they are to be enqueued."""
        login = self._login_of(task) if task.options.is_login_step else None
        is_from_login = login is not None and task.options.callback in self._callbacks
        pages = [each for each in outcome.links if each.options.kind is Kind.PAGE and not each.options.file]
        forms = [each for each in pages if not each.options.fetch.is_plain_get] if is_from_login else []
        form = forms[0] if sum(len(each.urls) for each in forms) == 1 else None
        steps, others = [], []
        for links in outcome.links:
            session = links.options.fetch.session or self._runtime.project.info.fetch.session
            if not (
                session and (links is form or (links.options.callback in self._callbacks and links in pages))
            ):
                others.append(links)
            elif login is not None and is_from_login and session == task.options.fetch.session:
                steps.append(_later_step(login, session, task, links))
            else:
                steps.append(self._first_step(session, task, links))
        if login is not None:
            # Or each renewal would start finished pages over, and the crawl might never end.
            others = [] if login.is_repeat else others
            _record_step(login, task, outcome, is_last=not steps)
        return structs.replace(outcome, links=steps + others) if steps or login else outcome

    def _first_step(self, session: str, parent: Task, links: Links) -> Links:
        ids, options = links.taskids or list(map(md5string, links.urls)), links.options
        login = self._runtime.tally.logins.setdefault(session, Login(ids[0]))
        login.first, login.parent, login.is_renewal = ids[0], parent.url, False
        login.pages = login.pages if links.urls[0] in login.pages else (links.urls[0],)
        login.steps += set(ids).difference(login.steps)
        return structs.replace(
            links, options=_as_step(options, _FIRST_PRIORITY, options.schedule.force_update)
        )

    def holds(self, task: Task) -> bool:
        """Whether the task must wait for its session's login."""
        login, session = self._login_of(task), task.options.fetch.session or ""
        if login is None or not login.first:
            return False
        if task.taskid in login.steps:
            # A form that may have been sent has used up its token.
            may_be_sent = task.taskid in self._stale or session not in self._fresh
            if not (may_be_sent and task.taskid in login.sent and task.hop is None):
                return False
            self._stale.discard(task.taskid)
            self.wanted.add(session)
        if task.options.is_login_step and not login.steps and session not in self._fresh:
            # A command has queued a stored step again, and its token is stale. The login starts over instead.
            login.is_renewal = False
            self.wanted.add(session)
        return bool(login.steps) or session in self.wanted

    def with_context(self, task: Task, now: float) -> Task:
        if (login := self._login_of(task)) is None:
            return task
        is_file = task.options.file is not None
        if not login.first:
            return structs.replace(task, login=unmarked_login(login.pages, is_file))
        if not task.options.is_login_step:
            if self._has_earlier_redirect(task, login):
                return structs.replace(task, login=LoginContext(login.pages, may_renew=True, asks_again=True))
            may_renew = _may_renew(login, now) and self._times_logged_out(task) < _MOST_RENEWALS_FOR_A_TASK
            return structs.replace(task, login=LoginContext(login.pages, may_renew, is_for_file=is_file))
        if task.taskid == login.first:
            login.began, login.began_at, login.served = task.lease, now, 0
            login.sent.clear()
            self._fresh.add(task.options.fetch.session or "")
            # As a new visitor: with a cookie that is still good, a site would not show its form.
            task = structs.replace(task, jar=(), storage=(), validators=None)
        is_repeat = login.is_repeat and task.options.callback not in self._callbacks
        return structs.replace(task, login=LoginContext(login.pages, skips_callback=is_repeat))

    def _has_earlier_redirect(self, task: Task, login: Login) -> bool:
        """Whether it waited in the queue, on its way to a front page with the form, while the login was renewed."""
        if task.hop is None:
            if is_front_page(login.pages[-1]):
                self._asked_under[task.taskid] = login.began
            return False
        is_earlier = self._asked_under.get(task.taskid) != login.began
        return is_earlier and lands_on_front_login(task.url, task.hop.url, login.pages)

    def _times_logged_out(self, task: Task) -> int:
        """While new logins bring other pages back, they are merely too short to have reached this one."""
        times, comebacks = self._logged_out.get(task.taskid, (0, 0))
        return times if comebacks == self._comebacks else 0

    def keeps_cookies(self, task: Task, outcome: Outcome) -> bool:
        """A site gives a visitor who is logged out a new cookie, which must not replace that of the new login."""
        login = self._login_of(task)
        return login is None or (task.lease >= login.began and outcome.reason is not Reason.LOGGED_OUT)

    def record(self, task: Task, outcome: Outcome, now: float) -> None:
        if (login := self._login_of(task)) is None:
            return
        if outcome.retry_in is None:
            self._asked_under.pop(task.taskid, None)
        elif task.login and task.login.asks_again:
            return
        if task.options.is_login_step:
            if outcome.retry_in is None:
                del self._retried[task.taskid]
            elif self._retried[task.taskid] < _MOST_RESTARTS and task.taskid in login.sent:
                self._retried[task.taskid] += 1
                self._stale.add(task.taskid)
        elif outcome.reason is Reason.LOGGED_OUT and outcome.retry_in is not None:
            self._logged_out[task.taskid] = self._times_logged_out(task) + 1, self._comebacks
            session = task.options.fetch.session or ""
            is_news = task.lease > login.began and not login.steps and session not in self.wanted
            if is_news and _may_renew(login, now):
                log.info("%s: the session %r is logged out, and logs in again.", task.project, session)
                login.is_renewal = True
                login.fruitless += 1
                self.wanted.add(session)
        elif outcome.retry_in is None:
            login.served += outcome.reason is None
            if self._logged_out.pop(task.taskid, None) and outcome.reason is None:
                login.fruitless = 0
                self._comebacks += 1

    def renewals(self, frontier: Frontier) -> list[tuple[Links, int, str | None]]:
        """The first steps to enqueue again, each with its depth and its parent."""
        runtime, again = self._runtime, []
        for session in sorted(self.wanted):
            login = runtime.tally.logins[session]
            self._fresh.add(session)
            if (row := frontier.known(runtime.name, [login.first]).get(login.first)) is None:
                del runtime.tally.logins[session]
                continue
            login.steps = [login.first]
            options = _as_step(decode_options(row.options), _FIRST_PRIORITY, is_forced=True)
            again.append((Links(options, [row.url], [login.first]), row.depth, login.parent))
        self.wanted.clear()
        return again

    def settle(self, frontier: Frontier) -> None:
        """The stored tasks say which steps are left, so none is awaited that was dropped, cancelled or deleted."""
        runtime = self._runtime
        for login in runtime.tally.logins.values():
            if login.steps:
                rows = frontier.known(runtime.name, login.steps)
                left = [step for step, row in rows.items() if TaskState(row.state).is_pending]
                runtime.changed |= len(left) != len(login.steps)
                login.steps = left
        for host, allowance in list(runtime.host_queues.parked.items()):
            if allowance.reason is Reason.LOGGING_IN:
                runtime.host_queues.unpark(host)


def _later_step(login: Login, session: str, parent: Task, links: Links) -> Links:
    places = (url.partition("?")[0].partition(";")[0] for url in links.urls)
    ids = [md5string(f"login {session} {links.options.callback} {place}") for place in places]
    # A callback that asks for the login again must not loop.
    is_forced = not set(ids).intersection(login.sent)
    login.sent += ids
    login.steps += set(ids).difference(login.steps)
    options = _as_step(links.options, parent.options.schedule.priority - _PRIORITY_STEP, is_forced)
    options = structs.replace(options, schedule=structs.replace(options.schedule, age=-1, auto_recrawl=False))
    return structs.replace(links, options=options, taskids=ids)


def _as_step(options: Options, priority: float, is_forced: bool) -> Options:
    schedule = structs.replace(options.schedule, priority=priority, force_update=is_forced)
    return structs.replace(options, schedule=schedule, is_login_step=True, followed=False, sends_once=False)


def _may_renew(login: Login, now: float) -> bool:
    """A page that is closed to the account makes logins fruitless too, and must not cost the crawl the next one
    that it needs. The pages that succeed meanwhile may be public ones, so each further login takes twice as many."""
    if now >= login.began_at + _SECONDS_AFTER_FRUITLESS:
        return True
    excess = login.fruitless - _MOST_FRUITLESS
    return not login.is_refused and (excess < 0 or login.served >= _PAGES_AFTER_FRUITLESS << excess)


def _record_step(login: Login, task: Task, outcome: Outcome, is_last: bool) -> None:
    if task.taskid == login.first and outcome.reason is None:
        # A login of one request lands behind the login page.
        login.pages = (task.url, outcome.landed) if outcome.landed and not is_last else (task.url,)
    if outcome.reason is Reason.LOGGED_OUT:
        login.is_refused = True
    elif outcome.reason is None and is_last:
        login.is_refused = False
        login.fruitless = login.fruitless if login.is_renewal else 0
    if not (login.is_repeat or outcome.keeps_results):
        login.has_succeeded = is_last and outcome.reason is None
