"""From a project's script to a handler that is ready to run."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any, cast

import msgspec

from pyspider_like.model.concealing import Revealer
from pyspider_like.model.credentials import direct_defaults
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.project import Project
from pyspider_like.model.task import Task
from pyspider_like.model.urls import md5string, passwords_in
from pyspider_like.script.compiled_options import OptionsCompiler
from pyspider_like.script.handler import BaseHandler
from pyspider_like.script.loading import inspection, pyspider_names
from pyspider_like.script.loading.importer import FindProject, Importer
from pyspider_like.script.loading.project_log import project_logger
from pyspider_like.script.loading.shared_state import shared_state
from pyspider_like.script.own_keys import OwnKeys
from pyspider_like.script.records import RecordChecker
from pyspider_like.script.running.calling import Caller
from pyspider_like.script.running.secret_outcomes import reading
from pyspider_like.script.running.time_limit import TimeLimitExceeded, is_request_to_stop, run_limited_once
from pyspider_like.script.running.tracebacks import summarize
from pyspider_like.script.secret_values import Secrets, read_early, revealed_args, secrets_for

LOAD_SECONDS = 60.0  # for the top level and `__init__`, while a processor's other projects wait


def digest_of(project: Project) -> str:
    """Changes with anything that could make the script read a page differently."""
    script = project.script
    files = [script.files] if script.files else []  # without any, a stored digest still holds
    return md5string(
        msgspec.json.encode((script.source, script.modules, project.args, *files), order="sorted")
    )


class LoadedScript:
    """A handler instance, with all that is worked out once from its script."""

    def __init__(
        self,
        handler_class: type[BaseHandler],
        project: Project,
        importer: Importer | None = None,
        args: Mapping[str, Any] | None = None,
        secrets: Mapping[str, str] | None = None,
    ) -> None:
        """`args` are values that a program passes, and which need not be text as the project's are."""
        self._importer = importer
        self.files = importer.files if importer else _files_of(handler_class)
        self.secrets = secrets if isinstance(secrets, Secrets) else secrets_for(project, secrets or {})
        if importer is None:
            self.secrets.use(read_early.items())
        if importer is None or handler_class.__bases__ != (BaseHandler,):  # some of its code may be elsewhere
            self.secrets.may_be_read = bool(self.secrets)
        self.handler = handler = handler_class.__new__(handler_class)
        self.set_project(project)
        handler.logger = project_logger(project.name)
        stored_args = revealed_args(project.args, self.secrets)
        if handler_class.args is BaseHandler.args:  # a pyspider script may use the name for itself
            handler.args = {**stored_args, **(args or {})}
        if handler_class.secrets is BaseHandler.secrets:
            handler.secrets = self.secrets
        with reading(self.secrets):
            handler.__init__()  # type: ignore[misc]  # after the above, so that it can read them
        self.set_project(project)  # these names are ours, whatever `__init__` did with them
        self.info = inspection.script_info(handler, digest_of(project))
        if self.secrets.used:
            self.info = self.secrets.concealer.info(self.info)
        state = shared_state(handler, [project.script.source, *project.script.modules.values()], self.files)
        if importer and importer.imported_projects:  # which may be edited without this one
            state = "it imports another project"
        self.info = msgspec.structs.replace(self.info, shared_state=state, secret_tag=self.secrets.tag)
        schema, key = handler.crawl_config.get("result_schema"), self.info.runs.result_key
        self.checker = RecordChecker(schema, key) if schema is not None or key else None
        self.retry_delays = inspection.retry_delays(handler)
        self.checks = inspection.page_checks(handler)
        self.warnings = inspection.warnings_about(handler, self.info)
        self.passwords = tuple(passwords_in(" ".join([project.script.source, *stored_args.values()])).items())
        self.own_keys = OwnKeys(project.script, stored_args)
        self.caller = Caller()
        self.compiler = OptionsCompiler(
            handler, handler.get_taskid if inspection.overrides(handler, "get_taskid") else None
        )
        self.compiler.secrets = self.secrets

    def preparer(self, start_urls: Iterable[str], warn: Callable[[str], None]) -> Callable[[Task], Task]:
        """Completes a task that is fetched at once, outside the crawl, as the scheduler would."""
        with_defaults, revealer = direct_defaults(self.info, start_urls, warn), Revealer(self.secrets.all)
        return lambda task: revealer.task(with_defaults(task), self.secrets.tag)

    def set_project(self, project: Project) -> None:
        self.secrets.tag = project.info.secret_tag or self.secrets.tag
        self.handler.project_name = project.name
        self.handler.project = {
            "name": project.name,
            "group": project.group,
            "status": project.state.value,
            "script": project.script.source,
            "comments": project.comments,
            "rate": project.rate,
            "burst": project.burst,
            "updatetime": project.updatetime,
        }

    def is_current(self, project: Project, find_project: FindProject) -> bool:
        """Whether neither its script nor one that it imports has been saved since."""
        imported_projects = self._importer.imported_projects if self._importer else {}
        return self.info.digest == digest_of(project) and all(
            (latest := find_project(name)) is None or latest.script == loaded.script
            for name, loaded in imported_projects.items()
        )

    def unload(self) -> None:
        self.caller.close()
        if self._importer:
            self._importer.unload()


def load(
    project: Project, find_project: FindProject, secrets: Mapping[str, str] | None = None
) -> LoadedScript:
    pyspider_names.install()
    if project.script.path is None and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # a script imported from pyspider has no folder; pyspider looked here
    importer = Importer(project, find_project)
    loaded: list[LoadedScript] = []
    own = secrets_for(project, secrets or {})
    try:
        with reading(own):
            run_limited_once(
                lambda: loaded.append(
                    LoadedScript(_handler_class(importer.load()), project, importer, secrets=own)
                ),
                LOAD_SECONDS,
            )
    except BaseException as error:
        if isinstance(error, TimeLimitExceeded):
            error.args = (f"loading took over {LOAD_SECONDS:g} s. Move slow work into a callback",)
        summary = summarize(error, importer.files)
        importer.discard()
        if is_request_to_stop(error):
            raise
        raise ScriptError(f"The script of {project.name} does not load: {summary}") from None
    return loaded[0]


def _handler_class(module: ModuleType) -> type[BaseHandler]:
    if chosen := vars(module).get("__handler_cls__"):
        check_handler_class(chosen)
        return cast("type[BaseHandler]", chosen)
    classes = {
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, BaseHandler) and value is not BaseHandler
    }
    candidates = {each for each in classes if each.__module__ == module.__name__} or classes
    leaves = [each for each in candidates if not any(each in other.__mro__[1:] for other in candidates)]
    if len(leaves) > 1:
        leaves = [each for each in leaves if each.__name__ == "Handler"] or leaves
    if not leaves:
        raise ScriptError("it has no subclass of BaseHandler. Start one with `class Handler(BaseHandler):`.")
    if len(leaves) > 1:
        names = " and ".join(sorted(each.__name__ for each in leaves))
        raise ScriptError(f"it has several handlers, {names}. Name the one to run `Handler`.")
    return leaves[0]


def check_handler_class(handler: object) -> None:
    if not (isinstance(handler, type) and issubclass(handler, BaseHandler)):
        raise ScriptError(f"Pass the handler's class itself, a subclass of BaseHandler, not {handler!r:.60}.")


def source_of(handler_class: type[BaseHandler]) -> str:
    """Only to tell one version from another. A class typed at a prompt has none, so it always counts as new."""
    try:
        return inspect.getsource(handler_class)
    except (OSError, TypeError):
        return f"# {handler_class.__name__}, of unknown source: {os.urandom(8).hex()}"


def _files_of(handler_class: type[BaseHandler]) -> set[str]:
    methods = (
        value for base in handler_class.__mro__ if base is not BaseHandler for value in vars(base).values()
    )
    return {method.__code__.co_filename for method in methods if hasattr(method, "__code__")}
