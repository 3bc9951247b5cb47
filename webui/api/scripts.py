"""A project's script, and its saved versions."""

import difflib
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct, structs

from pyspider_like.model.errors import FieldError, MissingError, ScriptError
from pyspider_like.model.project import Script
from pyspider_like.script.loading.importer import script_filename
from pyspider_like.script.loading.source import changed_settings
from pyspider_like.script.running.tracebacks import line_in

from ..services import control, services
from .routing import route

NO_VERSION = -1  # a save that is based on this conflicts with whatever is saved


class SavedScript(Struct, frozen=True):
    source: str
    version: int
    warnings: list[str] = []


class ScriptChange(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    based_on: Annotated[
        int | None, Meta(description="The version that was edited. If another has been saved since: 409.")
    ] = None
    based_on_source: Annotated[
        str | None,
        Meta(description="Its source. If the saved one differs, as in a project that was made again: 409."),
    ] = None


class ScriptEdit(ScriptChange, frozen=True):
    source: str


class Version(Struct, frozen=True):
    version: int
    savetime: float


class Comparison(Struct, frozen=True, forbid_unknown_fields=True):
    source: Annotated[str | None, Meta(description="By default, the saved script.")] = None


class Difference(Struct, frozen=True):
    source: Annotated[str, Meta(description="The version's.")]
    diff: Annotated[list[str], Meta(description="Unified, from the version to what it was compared with.")]


def capped(key: str, value: float, granted: float = 0) -> float:
    """Cap at --max-rate or --max-burst, but never below `granted`, the value that the project already has."""
    most: float | None = getattr(services().settings.webui, f"max_{key}")
    return value if most is None else min(value, max(most, granted))


def check_limit(key: str, value: float) -> None:
    if value > (most := capped(key, value)):
        raise FieldError(key, f"The {key} may be {most:g} at most here (webui --max-{key}).")


def save_checked(
    name: str, script: Script, based_on: int | None, args: Mapping[str, str] | None = None
) -> SavedScript:
    script = structs.replace(script, source=script.source.removeprefix("\ufeff").replace("\r\n", "\n"))
    project, old = control().draft(name, script, args=args), control().projects.get(name)
    for key, value in changed_settings(script.source, old.script.source if old else "").items():
        check_limit(key, value)
    project = structs.replace(
        project,
        rate=capped("rate", project.rate, old.rate if old else 0),
        burst=capped("burst", project.burst, old.burst if old else 0),
    )
    try:
        checked = control().check(project)
    except ScriptError as error:
        error.line = line_in(str(error), script_filename(project))
        raise
    return SavedScript(script.source, control().save(project, checked, based_on), checked.warnings)


def _script_of(name: str, version: int) -> Script:
    script = control().projects.script_at(control().project(name).name, version)
    if script is None:
        raise MissingError(f"{name} has no version {version}.")
    return script


def _save_change(name: str, script: Script, change: ScriptChange) -> SavedScript:
    base, saved = change.based_on_source, control().project(name).script.source
    is_outdated = base is not None and base.splitlines() != saved.splitlines()
    return save_checked(name, script, NO_VERSION if is_outdated else change.based_on)


@route("GET", "/projects/<name>/script")
def get_script(name: str) -> SavedScript:
    """The saved script."""
    version = control().projects.version(name)  # first, so that a save in between shows as a conflict
    return SavedScript(control().project(name).script.source, version)


@route("PUT", "/projects/<name>/script")
def save_script(name: str, body: ScriptEdit) -> SavedScript:
    """Save a new version, which a running crawl takes up within seconds. One that does not load is refused."""
    return _save_change(name, structs.replace(control().project(name).script, source=body.source), body)


@route("GET", "/projects/<name>/versions")
def list_versions(name: str) -> list[Version]:
    """The script's saved versions, newest first."""
    return [Version(*each) for each in control().projects.savetimes(control().project(name).name)]


@route("POST", "/projects/<name>/versions/<int:version>/diff")
def compare_version(name: str, version: int, body: Comparison) -> Difference:
    """A version's source, and how other code differs from it."""
    old = _script_of(name, version).source
    new = control().project(name).script.source if body.source is None else body.source
    return Difference(old, list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:])


@route("POST", "/projects/<name>/versions/<int:version>/restore")
def restore_version(name: str, version: int, body: ScriptChange) -> SavedScript:
    """Save an earlier version again, as the newest."""
    return _save_change(name, _script_of(name, version), body)
