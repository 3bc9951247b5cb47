"""Projects, and the commands on them."""

import math
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType, structs

from pyspider_like.control.dashboard import ProjectView, project_views
from pyspider_like.control.outside_tasks import outside_tasks
from pyspider_like.control.pipeline import PipelineStatus
from pyspider_like.control.starter import starter_script
from pyspider_like.model.errors import FieldError, ProjectError
from pyspider_like.model.project import Script, check_name, parse_rate
from pyspider_like.model.urls import mask_userinfo
from pyspider_like.model.values import printable
from pyspider_like.storage.paging import Text

from ..services import control, services
from .routing import route
from .scripts import NO_VERSION, capped, check_limit, save_checked

RateValue = Annotated[float | str | UnsetType, Meta(description='Pages. "inf" is no limit.')]


class NewProject(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    url: Annotated[str, Meta(description="Where a first script is to start.")] = ""
    source: Annotated[str | None, Meta(description="Or a script of your own.")] = None
    args: dict[str, str] = {}
    start: bool = False


class ProjectChanges(Struct, frozen=True, forbid_unknown_fields=True):
    rate: RateValue = UNSET
    burst: RateValue = UNSET
    group: Annotated[str, Meta(max_length=64)] | UnsetType | None = UNSET
    comments: Annotated[str, Meta(max_length=10_000)] | UnsetType | None = UNSET
    args: Annotated[dict[str, str] | UnsetType, Meta(description="Replaces all of self.args.")] = UNSET


class RetryFilter(Struct, frozen=True, forbid_unknown_fields=True):
    cause: Annotated[Text | None, Meta(description="Only this group of failures.")] = None


class QueuedCount(Struct, frozen=True):
    queued: int


class MessageBody(Struct, frozen=True, forbid_unknown_fields=True):
    message: Any


@route("GET", "/pipeline")
def get_pipeline() -> PipelineStatus:
    """The live components, the queues, and the stage that holds the rest back."""
    return services().pipeline()


@route("GET", "/projects")
def list_projects() -> list[ProjectView]:
    """Every project, with its counts and why it waits."""
    return project_views(control())


@route("POST", "/projects", status=201)
def create_project(body: NewProject) -> ProjectView:
    """Create a project, from a start URL or a script."""
    try:
        name = check_name(body.name.strip())
    except ProjectError:
        raise FieldError("name", "Use up to 64 letters, digits, '_', '-' and '.', with no spaces.") from None
    if control().projects.get(name) is not None:
        raise FieldError("name", f"There is already a project {name}.")
    source = starter_script(body.url) if body.source is None else body.source
    save_checked(name, Script(source), based_on=NO_VERSION, args=body.args)
    if body.start:
        control().start(name)
    return get_project(name)


@route("GET", "/projects/<name>")
def get_project(name: str) -> ProjectView:
    """One project."""
    return project_views(control(), [control().project(name)])[0]


@route("PATCH", "/projects/<name>")
def change_project(name: str, body: ProjectChanges) -> ProjectView:
    """Change its settings. What is left out stays."""
    project = control().project(name)
    changes: dict[str, Any] = {
        key: value for key, value in structs.asdict(body).items() if value is not UNSET
    }
    for key in changes.keys() & {"rate", "burst"}:
        try:
            changes[key] = parse_rate(str(changes[key]).replace("∞", "inf"))
        except ValueError as error:
            raise FieldError(key, f"{error}.") from None
        check_limit(key, changes[key])
    for key in changes.keys() & {"group", "comments"}:
        changes[key] = printable(changes[key] or "").strip() or None
    if "args" in changes:  # the script reads them when it loads
        args = changes.pop("args")
        # A value that comes back still masked keeps its stored password.
        args |= {key: old for key, old in project.args.items() if args.get(key) == mask_userinfo(old)}
        project = structs.replace(project, args=args)
        version = control().projects.version(name)
        control().save(project, control().check(project), based_on=version)
    control().configure(name, max_burst=capped("burst", math.inf, project.burst), **changes)
    return get_project(name)


@route("DELETE", "/projects/<name>")
def delete_project(name: str) -> None:
    """Delete it, with its tasks and results."""
    control().delete(name)


@route("POST", "/projects/<name>/start")
def start_project(name: str) -> ProjectView:
    """Run on_start, and go on with whatever is queued."""
    control().start(name)
    return get_project(name)


@route("POST", "/projects/<name>/stop")
def stop_project(name: str) -> ProjectView:
    """Send no more of its tasks out."""
    control().stop(name)
    return get_project(name)


@route("POST", "/projects/<name>/reset")
def reset_project(name: str) -> ProjectView:
    """Delete its tasks and results, and keep its script."""
    control().reset(name)
    return get_project(name)


@route("POST", "/projects/<name>/rerun")
def rerun_project(name: str) -> QueuedCount:
    """Fetch everything again. Old results stay until they are replaced."""
    return QueuedCount(control().rerun(name))


@route("POST", "/projects/<name>/retry-failed")
def retry_failed(name: str, body: RetryFilter) -> QueuedCount:
    """Queue the failed tasks again."""
    return QueuedCount(control().retry_failed(name, body.cause))


@route("POST", "/projects/<name>/tasks")
def add_task(name: str, body: dict[str, Any] | list[dict[str, Any]]) -> None:
    """Hand it a task as pyspider writes one, {"url", "process": {"callback"}, "fetch", "schedule"}, or a list of
    up to 10,000."""
    own = {"project": control().project(name).name}
    control().submit(outside_tasks([task | own for task in body] if isinstance(body, list) else body | own))


@route("POST", "/projects/<name>/messages")
def send_message(name: str, body: MessageBody) -> None:
    """Have its on_message called."""
    control().send_message(name, body.message)
