"""A debug run's sessions: the crawl's, which it only reads, and its own changes to them."""

import time

from msgspec import structs

from pyspider_like.debugger.jobs import DebugJob, SessionChanges, StepState
from pyspider_like.model import cookies, local_storage
from pyspider_like.model.logins import LoginContext, has_password, unmarked_login
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.project import ScriptInfo
from pyspider_like.model.task import Task
from pyspider_like.model.urls import WEB_SCHEMES


def with_login(job: DebugJob, task: Task, info: ScriptInfo) -> Task:
    """Tells the task where its session logs in, as the scheduler would, so that an ended login is noticed."""
    fetch, marked = task.options.fetch.over(info.fetch), info.login_callbacks
    if not fetch.session:
        return task
    pages = _login_pages(job, fetch.session, marked)
    is_sent_by_login = bool(job.earlier) and job.earlier[-1][0].callback in marked and not fetch.is_plain_get
    if task.options.callback in marked or is_sent_by_login:
        task = structs.replace(task, options=structs.replace(task.options, is_login_step=True))
    if not pages:
        return task
    login = LoginContext(pages) if marked else unmarked_login(pages, task.options.file is not None)
    return structs.replace(task, login=login)


def _login_pages(job: DebugJob, session: str, marked: tuple[str, ...]) -> tuple[str, ...]:
    for step, held in job.earlier:
        if held is None or (fetch := held.request.fetch).session != session:
            continue
        if step.callback in marked or (not marked and has_password(fetch.data)):
            # A request that sends the password lands behind the login.
            return (held.request.url, held.page.url) if fetch.is_plain_get else (held.request.url,)
    return job.logins[session].pages if session in job.logins else ()


def begins_login(job: DebugJob, task: Task, name: str, marked: tuple[str, ...]) -> bool:
    """Whether it is a login's first task. A crawl sends that without cookies, so that the site shows its form."""
    if task.options.callback not in marked:
        return False
    if job.step and job.step.context and job.step.context.stored:
        return name in job.logins and job.logins[name].first == job.step.context.stored.taskid
    return not (job.earlier and job.earlier[-1][0].callback in marked)


def with_session(job: DebugJob, task: Task, name: str) -> Task:
    changes = job.state.sessions.get(name, SessionChanges())
    is_stored = job.state.uses_stored_sessions and task.url.startswith(WEB_SCHEMES)
    jar, storage = _stored(job, name, task.url) if is_stored else ((), ())
    return structs.replace(
        task,
        jar=cookies.changed(jar, changes.cookies, time.time()),
        storage=local_storage.merged(storage, changes.storage),
    )


def _stored(job: DebugJob, name: str, url: str) -> tuple[cookies.Jar, local_storage.Storage]:
    from pyspider_like.scheduler.sessions import Sessions
    from pyspider_like.storage.tables import Part

    sessions = Sessions(job.project.name)
    with job.settings.databases([Part.TASKDB]) as found, found[Part.TASKDB].transaction() as connection:
        # Other domains' cookies too, since no scheduler is there to add them after a redirect.
        jar = sessions.jar_for(connection, name, url, rendered=True)
        return jar, sessions.storage_for(connection, name, url)


def after_outcome(state: StepState, name: str, outcome: Outcome) -> StepState:
    before = state.sessions.get(name, SessionChanges())
    latest = {item[:2]: item for item in (*before.storage, *outcome.storage_changes)}
    jar = cookies.changed(before.cookies, outcome.cookie_changes, now=0)  # at time 0, deletions are kept
    return structs.replace(state, sessions={**state.sessions, name: SessionChanges(jar, (*latest.values(),))})
