"""Running a project's stored sources as modules."""

import builtins
import importlib
import io
import itertools
import linecache
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any, NamedTuple

from pyspider_like.model.project import Project
from pyspider_like.script.loading.project_log import project_logger, provide_logging
from pyspider_like.script.loading.stand_ins import StandIns
from pyspider_like.script.loading.unpacking import folder_for, split_key

FindProject = Callable[[str], Project | None]

_serials = itertools.count(1)


class _ModuleSource(NamedTuple):
    project: Project
    package: str  # holds the modules beside the project's script
    text: str = ""
    filename: str = ""  # none for a package that only holds others
    is_script: bool = False
    place: str = ""  # its file or folder, from the script's folder


class _Resources(NamedTuple):
    """What `importlib.resources` asks of a loader."""

    folder: Path

    def files(self) -> Path:
        return self.folder


class Importer(MetaPathFinder, Loader):
    """Gives one load of a project a package of its own, so that two projects can each have a `helpers.py`
    and a new version starts clean. The script is not the parent of its modules: importing a `config.py`
    would then replace its `config`."""

    def __init__(self, project: Project, find_project: FindProject) -> None:
        self.files: set[str] = set()
        self.imported_projects: dict[str, Project] = {}
        self._root = f"project{next(_serials)}_{project.name.replace('.', '_')}"
        self._find_project = find_project
        self._sources = {
            name: _ModuleSource(project, name) for name in (self._root, f"{self._root}.projects")
        }
        self._replaced_lines: dict[str, Any] = {}
        self._folders: dict[str, Path] = {}
        self._add(project, f"{self._root}.script", f"{self._root}.modules")

    def load(self) -> ModuleType:
        sys.meta_path.append(self)
        return importlib.import_module(f"{self._root}.script")

    def discard(self) -> None:
        """After a failed load, so that tracebacks of the version still in use show its own lines."""
        self.unload()
        linecache.cache.update(self._replaced_lines)

    def unload(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for name in self._sources:
            sys.modules.pop(name, None)

    def _add(self, project: Project, name: str, package: str) -> None:
        script = project.script
        path = PurePath(script_filename(project))
        self._sources[name] = _ModuleSource(
            project, package, script.source.removeprefix("\ufeff"), str(path), True, path.name
        )
        self._sources[package] = _ModuleSource(project, package)
        for key, text in script.modules.items():
            levels, steps = split_key(key)
            parts = [package, *"/".join(steps).removesuffix(".py").removesuffix("/__init__").split("/")]
            for length in range(2, len(parts)):  # folders that have no __init__.py
                place = "../" * levels + "/".join(parts[1:length])
                self._sources.setdefault(
                    ".".join(parts[:length]), _ModuleSource(project, package, place=place)
                )
            filename = os.path.normpath(path.parent / key) if levels else str(path.parent / key)
            self._sources[".".join(parts)] = _ModuleSource(project, package, text, filename, place=key)

    def _location(self, source: _ModuleSource) -> Path:
        """Where the module lies among its project's files. Tracebacks keep to the path that it was read from."""
        project = source.project
        if project.name not in self._folders:
            self._folders[project.name] = folder_for(project.script, script_filename(project))
        location = self._folders[project.name] / source.place
        return Path(os.path.normpath(location)) if source.place.startswith("../") else location

    def get_resource_reader(self, name: str) -> "_Resources":
        source = self._sources[name]
        location = self._location(source)
        return _Resources(location.parent if source.filename else location)

    def get_data(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if parent == f"{self._root}.projects" and name not in self._sources:
            other = self._find_project(last)
            if other is None:
                raise ImportError(f"there is no project {last!r} to import; add it first")
            self.imported_projects[last] = other
            self._add(other, name, f"{self._root}.modules_of_{last}")
        source = self._sources.get(name)
        if source is None:
            return None
        is_package = not source.is_script and PurePath(source.filename).name in ("", "__init__.py")
        return ModuleSpec(name, self, origin=source.filename, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        project, package, text, filename, is_script, _ = source = self._sources[module.__name__]
        if not filename:
            return
        self.files.add(filename)
        # Tracebacks must show the stored lines, whatever the file holds by now.
        if filename in linecache.cache:
            self._replaced_lines.setdefault(filename, linecache.cache[filename])
        linecache.cache[filename] = (len(text), None, io.StringIO(text, newline=None).readlines(), filename)
        vars(module).update(
            __file__=str(self._location(source)),
            __builtins__={**vars(builtins), "__import__": self._import_for(package, is_script)},
            logger=project_logger(project.name),
        )
        exec(compile(text, filename, "exec", dont_inherit=True), vars(module))
        if is_script:
            provide_logging(vars(module), project.name)

    def _import_for(self, package: str, is_script: bool) -> Callable[..., ModuleType]:
        def full_name(name: str) -> str:
            parent = self._package_for(name.partition(".")[0], package)
            return name if parent is None else f"{parent}.{name}"

        stand_ins = StandIns(full_name)

        def project_import(
            name: str,
            globals: Mapping[str, Any] | None = None,
            locals: Mapping[str, Any] | None = None,
            fromlist: Sequence[str] = (),
            level: int = 0,
        ) -> ModuleType:
            # The modules above the script share a package with those beside it.
            within = (globals or {}).get("__package__") or ""
            if level and (is_script or level > within.count(".")):
                return builtins.__import__(f"{package}.{name}".removesuffix("."), globals, locals, fromlist)
            top = name.partition(".")[0]
            parent = None if level else self._package_for(top, package)
            if parent is None:
                return stand_ins.of(builtins.__import__(name, globals, locals, fromlist, level))
            module = builtins.__import__(f"{parent}.{name}", globals, locals, fromlist)
            return module if fromlist else sys.modules[f"{parent}.{top}"]

        return project_import

    def _package_for(self, top: str, package: str) -> str | None:
        if top == "projects":
            return self._root
        if f"{package}.{top}" in self._sources:
            return package
        return "pyspider" if top == "libs" else None  # pyspider's oldest scripts import libs.base_handler


def script_filename(project: Project) -> str:
    """The script's file, as tracebacks name it."""
    return str(PurePath(project.script.path or f"{project.name}.py"))
