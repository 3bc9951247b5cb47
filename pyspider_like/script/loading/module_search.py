"""Finding the user's own modules that a script imports: beside it, and above it up to the project's root."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from stat import S_IWOTH
from typing import NamedTuple

from pyspider_like.script.loading.file_use import called_name
from pyspider_like.script.loading.private_files import is_foreign, modules_in

_NEVER_LOCAL = sys.stdlib_module_names | {"pyspider", "pyspider_like", "projects"}
_MODULE_NAME = re.compile(r"([^\W\d]\w{0,59})(\.[\w.{}%]*)?")  # also "plugins." and "plugins.%s"
_ROOT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_IMPORTING_CALLS = frozenset({"import_module", "__import__"})
_RESOURCE_CALLS = frozenset(
    {"files", "get_data", "open_binary", "open_text", "path", "read_binary", "read_text"}
)
_READS_RESOURCES = re.compile(r"\bimportlib\b.*\bresources\b|\bpkgutil\b")


class ImportedName(NamedTuple):
    name: str
    is_guess: bool = False  # it may mean something else, so it is looked for only beside the script
    is_resource: bool = False  # its files are read, so it needs no modules


def may_read_own_files(source: str) -> bool:
    return "__file__" in source or bool(_READS_RESOURCES.search(source))


def project_folders(folder: Path) -> list[Path]:
    """From a script's folder up to the project's root: the nearest that is marked as one or is the working folder."""
    folders, working = [folder], Path.cwd()
    for above in folder.parents:
        if _is_marked(folders[-1]) or (folders[-1] == working != folder):
            return folders
        if _is_shared(above) and above != working:
            break
        folders.append(above)
    # With no sign of a root, it is the folder that holds the script's own, or its outermost package.
    count = 2
    while count < len(folders) and os.path.exists(folders[count - 1] / "__init__.py"):
        count += 1
    return folders[:count]


def _is_marked(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in _ROOT_MARKS)


def _is_shared(folder: Path) -> bool:
    """A home folder, /tmp and their like hold more than one project."""
    if folder in (folder.parent, Path(os.path.expanduser("~"))):
        return True
    try:
        return os.name == "posix" and bool(folder.stat().st_mode & S_IWOTH)
    except OSError:
        return True


def imported_names(source: str, tree: ast.AST) -> set[ImportedName]:
    return {each for each in _imported_names(source, tree) if each.name not in _NEVER_LOCAL}


def _imported_names(source: str, tree: ast.AST) -> Iterator[ImportedName]:
    # What a call will import cannot be known, so any text that could name a module counts as one.
    imports_by_name = any(call in source for call in _IMPORTING_CALLS)
    reads_resources = _READS_RESOURCES.search(source)
    for node in ast.walk(tree):
        if imports_by_name and isinstance(node, ast.Constant):
            yield from (ImportedName(name, is_guess=True) for name in _names_in(node))
        elif isinstance(node, ast.Call) and called_name(node) in _IMPORTING_CALLS:
            yield from (ImportedName(name) for each in node.args for name in _names_in(each))
        elif reads_resources and isinstance(node, ast.Call) and called_name(node) in _RESOURCE_CALLS:
            yield from (
                ImportedName(name, is_resource=True) for each in node.args[:1] for name in _names_in(each)
            )
        elif isinstance(node, ast.Import):
            yield from (ImportedName(alias.name.partition(".")[0]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield ImportedName(node.module.partition(".")[0], is_guess=node.level == 1)
        elif isinstance(node, ast.ImportFrom):
            yield from (ImportedName(alias.name, is_guess=node.level == 1) for alias in node.names)


def _names_in(node: ast.AST) -> Iterator[str]:
    first = next((each.value for each in ast.walk(node) if isinstance(each, ast.Constant)), None)
    if isinstance(first, str) and (found := _MODULE_NAME.fullmatch(first)):
        yield found[1]


def find_module(imported: ImportedName, folders: list[Path]) -> Path | None:
    """The module's file or the package's folder. None if it is not the user's own."""
    name = imported.name
    for folder in folders[:1] if imported.is_guess else folders:
        package, module = folder / name, folder / f"{name}.py"
        has_init = os.path.isfile(package / "__init__.py")
        if os.path.isfile(module) and not has_init:
            found = module
        elif not os.path.isdir(package) or is_foreign(package):
            continue
        elif has_init or imported.is_resource or any(modules_in(package)):
            found = package
        else:
            continue
        if folder == folders[0] and (has_init or found == module):
            return found
        # As in Python, a folder without __init__.py yields to anything installed under its name.
        # So does whatever is above the script.
        if not _is_provided(name, found, is_above=folder != folders[0]):
            return found
    return None


def _is_provided(name: str, found: Path, is_above: bool) -> bool:
    from importlib.util import find_spec

    if is_above and name in sys.modules:  # the program that runs the crawl shares it with the script
        return True
    spec = find_spec(name)
    if spec is None:
        return False
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    if not any(Path(place).resolve().is_relative_to(found.resolve()) for place in places):
        return is_above or bool(spec.origin)
    # Python can find this very one, which alone works if part of it is compiled.
    return any(any(found.rglob(f"*{suffix}")) for suffix in EXTENSION_SUFFIXES)
