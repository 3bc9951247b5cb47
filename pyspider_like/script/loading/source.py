"""Reading a script from a file, with the modules beside it that it imports."""

import ast
import re
import sys
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

from pyspider_like.model.errors import ScriptError
from pyspider_like.model.project import Script, parse_rate

LARGEST_SCRIPT = 16 * 2**20
_NEVER_LOCAL = sys.stdlib_module_names | {"pyspider", "pyspider_like", "projects"}
_MODULE_NAME = re.compile(r"([^\W\d]\w{0,59})(\.[\w.{}%]*)?")  # also "plugins." and "plugins.%s"
_SETTING = re.compile(
    # An indented one must start like a number: among code, `# rate: stars` describes a field of the results.
    r"^(?:|[ \t]+(?=#[^:\n]*:[ \t]*(?:[-+.\d]|inf\b)))#[ \t]*(rate|burst)[ \t]*:[ \t]*(\S+)[ \t\r]*$",
    re.MULTILINE | re.IGNORECASE,
)


def read_script(path: Path) -> Script:
    """The modules are stored with the script, so they reach every processor and change only when it is saved."""
    path = path.absolute()
    source = _read(path)
    modules: dict[str, str] = {}
    unread = [source]
    while unread:
        for name in set(_imported_names(unread.pop())) - _NEVER_LOCAL:
            for file in _files_of(path.parent, name):
                key = file.relative_to(path.parent).as_posix()
                if file != path and key not in modules:
                    modules[key] = _read(file)
                    unread.append(modules[key])
    return Script(source, str(path), dict(sorted(modules.items())))


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_SCRIPT:
            raise ScriptError(
                f"{path} is over {LARGEST_SCRIPT >> 20} MiB. Keep data in a file that the script reads."
            )
        return decode_source(path.read_bytes())
    except OSError as error:
        raise ScriptError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise ScriptError(
            f"Python cannot read {path} ({error}). Save it as UTF-8, or name its encoding on the first line, "
            "as in `# coding: gbk`."
        ) from None


def _imported_names(source: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # loading it will say where
        return
    # What a call will import cannot be known, so any text that could name a module counts as one.
    imports_by_name = "import_module" in source or "__import__" in source
    for node in ast.walk(tree):
        if imports_by_name and isinstance(node, ast.Constant) and isinstance(node.value, str):
            if found := _MODULE_NAME.fullmatch(node.value):
                yield found[1]
        elif isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.ImportFrom):
            yield from (alias.name for alias in node.names)


def _files_of(folder: Path, name: str) -> list[Path]:
    from importlib.util import find_spec

    package, module = folder / name, folder / f"{name}.py"
    has_init = (package / "__init__.py").is_file()
    if module.is_file() and not has_init:
        return [module]
    # As in Python, a folder without __init__.py yields to anything installed under its name.
    if has_init or (package.is_dir() and not getattr(find_spec(name), "origin", None)):
        return sorted(package.rglob("*.py"))
    return []


def comment_settings(source: str) -> dict[str, float]:
    """The `# rate: 20` and `# burst: 40` comments."""
    settings = {}
    for found in _SETTING.finditer(source):
        try:
            settings[found[1].lower()] = parse_rate(found[2])
        except ValueError as error:
            line = source.count("\n", 0, found.start()) + 1
            raise ScriptError(f"The {found[1]} comment on line {line} is wrong: {error}.") from None
    return settings


def changed_settings(source: str, before: str) -> dict[str, float]:
    """The comments that are new or differ. The others have had their effect, and may have been overruled since."""
    try:
        old = comment_settings(before)
    except ScriptError:  # an imported script has never been checked
        old = {}
    return {key: value for key, value in comment_settings(source).items() if old.get(key) != value}
