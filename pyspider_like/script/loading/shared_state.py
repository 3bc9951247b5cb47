"""Whether several instances of a handler would give what one does.

They would if no callback can leave anything behind for another. That is shown by reading the script: whatever
outlives a callback must be constant, or only be read, and it may call only into libraries that keep nothing. Any
doubt counts as state.
"""

import ast
import builtins
import inspect
import linecache
import logging
import re
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator
from datetime import date, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

from pyspider_like.script.handler import BaseHandler
from pyspider_like.script.loading.file_use import called_name
from pyspider_like.script.loading.project_log import ProjectLogging
from pyspider_like.script.secret_values import Secrets

_CONSTANTS = (NoneType, int, float, str, bytes, range, re.Pattern, date, timedelta, tzinfo, Decimal, Secrets)
_LIBRARIES = re.compile(
    r"(_?(datetime|decimal|hashlib|json|operator|collections|functools)|base64|binascii|bs4|builtins|calendar|copy|"
    r"dataclasses|enum|fractions|hmac|html|itertools|logging|lxml|math|msgspec|parsel|posixpath|pydantic|pyquery|pyspider|"
    r"pyspider_like|re|string|textwrap|time|turbohtml|typing|unicodedata|urllib\.parse|w3lib|zoneinfo)(\.|\Z)"
)
# These reach state that the source does not show, or set up a library for the whole process. A sleep paces the
# crawl, which more instances would speed up.
_OPAQUE = frozenset({
    "__import__", "breakpoint", "delattr", "eval", "exec", "getattr", "globals", "input", "locals", "open",
    "python_console", "setattr", "sleep", "vars",
    "FileHandler", "FunctionNamespace", "addFilter", "addHandler", "basicConfig", "disable", "getcontext",
    "register_namespace", "removeHandler", "setLevel", "set_default_parser", "setcontext", "setfirstweekday", "write",
})  # fmt: skip
_READING_METHODS = frozenset({"copy", "count", "get", "index", "items", "keys", "values"})
_READING_CALLS = frozenset({
    "all", "any", "crawl", "crawl_sitemap", "dict", "download", "dumps", "enumerate", "follow", "format", "join",
    "len", "links", "list", "max", "min", "print", "set", "sorted", "str", "submit", "sum", "tuple", "urlencode",
    "zip",
})  # fmt: skip
_RETURN_AN_ARGUMENT = frozenset({"dict", "max", "min", "sum"})  # unless it is the iterable that they read
# What a script may call while it loads. Anything else might give each instance another value, or act twice.
_LOADING_CALLS = frozenset({
    "Decimal", "Field", "__init__", "compile", "config", "dataclass", "date", "datetime", "dict", "escape", "every",
    "field", "float", "format", "frozenset", "get", "getLogger", "getenv", "int", "join", "len", "list", "lower",
    "lstrip", "namedtuple", "quote", "range", "rstrip", "secret", "set", "sorted", "split", "str", "strip", "super",
    "timedelta", "tuple", "upper", "urlencode", "urljoin",
})  # fmt: skip
_CLASS_BOOKKEEPING = re.compile(r"__.*__|_abc_impl|_fields|_field_defaults|model_config")
_SET_BY_DECORATORS = frozenset({"__wrapped__", "_config", "_timer"})
_FOR_ONE_TASK = frozenset({"response", "task", "last_run"})
_UNKNOWN = object()


class _StateError(Exception):
    """The script may keep state. The message says where."""


def shared_state(handler: BaseHandler, sources: Iterable[str], files: Collection[str]) -> str:
    """Why the handler must have a single instance, or nothing. `files` are those of the user's own code."""
    try:
        trees = [ast.parse(textwrap.dedent(source.removeprefix("\ufeff"))) for source in sources]
        # Of a class that a program passes, `sources` lack the module around it.
        modules = [ast.parse("".join(linecache.getlines(file)).removeprefix("\ufeff")) for file in files]
        own_names = {name for tree in (*trees, *modules) for name in _defined_names(tree)} - {"__init__"}
        for tree in trees:
            _check_loading(tree, _LOADING_CALLS - own_names)
        reader = _Reader(handler, files, _READING_CALLS - own_names)
        reader.check_class(type(handler))
        if not reader.is_harmless(handler.crawl_config.get("result_schema")):
            return "its result_schema may keep values"
    except _StateError as found:
        return str(found)
    except (OSError, TypeError, ValueError, SyntaxError, RecursionError):
        return "its source cannot be read"
    return ""


def _found(node: ast.AST) -> _StateError:
    first_line = ast.unparse(node).splitlines()[0]
    shown = re.sub(r"""(['"])(?:\\.|(?!\1).)*\1?""", "…", first_line)  # a text in it may be a secret
    return _StateError(f"it has `{shown[:60]}`")


def _defined_names(node: ast.AST, in_function: bool = False) -> Iterator[str]:
    """Calls are known by their names, which say nothing where the script has given them its own meaning."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
        in_function = not isinstance(node, ast.ClassDef)
    elif isinstance(node, ast.alias) and node.asname:
        yield node.asname
    elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        yield node.attr
    elif isinstance(node, ast.Assign) and not in_function:
        yield from (target.id for target in node.targets if isinstance(target, ast.Name))
    for child in ast.iter_child_nodes(node):
        yield from _defined_names(child, in_function)


def _check_loading(node: ast.AST, allowed: Collection[str]) -> None:
    if isinstance(node, ast.Call) and called_name(node) not in allowed:
        raise _found(node)
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        children = node.orelse
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name != "__init__":
        children = [*node.decorator_list, node.args]
    for child in children:
        _check_loading(child, allowed)


def _default_factories(kind: type) -> Iterator[object]:
    """Listed apart, since the generated methods that call them have no source to read."""
    fields = getattr(kind, "__dataclass_fields__", None) or getattr(kind, "__pydantic_fields__", {})
    factories = [each.default_factory for each in fields.values()]
    factories += [getattr(each, "factory", None) for each in getattr(kind, "__struct_defaults__", ())]
    return filter(callable, factories)


def _parts_of(container: Any) -> Iterable[object]:
    return [*container, *container.values()] if isinstance(container, dict) else container


def _is_container(value: object) -> bool:
    """Exactly these types, since reading a defaultdict changes it."""
    return type(value) in (dict, list, set) or (type(value) is tuple and any(map(_is_container, value)))


class _Reader:
    """Goes through all the user's code that the handler can reach."""

    def __init__(self, handler: BaseHandler, files: Collection[str], reading_calls: Collection[str]) -> None:
        self.handler, self._files, self.reading_calls = handler, files, reading_calls
        self._seen: set[int] = set()

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._seen
        self._seen.add(id(value))
        return is_new

    def check_class(self, kind: type) -> None:
        for base in kind.__mro__:
            if not _LIBRARIES.match(base.__module__) and self._is_new(base):
                for name, value in vars(base).items():
                    if not self._is_harmless_member(name, value, base in type(self.handler).__mro__):
                        raise _StateError(f"{base.__name__}.{name} may keep values")
                if not self.is_harmless(tuple(_default_factories(base))):
                    raise _StateError(f"a default of {base.__name__} may keep values")

    def _is_harmless_member(self, name: str, value: Any, is_of_handler: bool) -> bool:
        function = getattr(value, "fget", None) or getattr(value, "__func__", value)
        if isinstance(function, FunctionType):
            is_generated = name.startswith("__") and function.__code__.co_filename not in self._files
            takes_handler = is_of_handler and not isinstance(value, staticmethod)
            return (is_generated and not is_of_handler) or self.is_harmless(function, takes_handler)
        # The handler's own data is judged by how it is used. Another class may be passed around, with its data.
        if is_of_handler and not callable(value):
            return True
        is_field = inspect.ismemberdescriptor(value) or type(value).__name__ == "_tuplegetter"
        return is_field or bool(_CLASS_BOOKKEEPING.fullmatch(name)) or self.is_harmless(value)

    def is_harmless(self, value: Any, is_method: bool = False) -> bool:
        """Whether nothing can be kept in it, or by calling it."""
        if isinstance(value, Enum):
            functions = (getattr(each, "fget", each) for each in vars(type(value)).values())
            return self.is_harmless((value.value, *filter(inspect.isfunction, functions)))
        if isinstance(value, (*_CONSTANTS, logging.Logger, ProjectLogging)):
            return True
        if type(value) in (tuple, frozenset):
            return all(map(self.is_harmless, value))
        if isinstance(value, ModuleType):
            return bool(_LIBRARIES.match(value.__name__))
        if isinstance(value, FunctionType) and value.__code__.co_filename in self._files:
            if self._is_new(value):
                _FunctionReader(self, value, is_method).check()
            return all(
                name in _SET_BY_DECORATORS or isinstance(each, _CONSTANTS)
                for name, each in vars(value).items()
            )
        owner = getattr(value, "__self__", None)
        if inspect.isroutine(value) and not isinstance(owner, NoneType | ModuleType):
            return self.is_harmless(owner)
        if callable(value) and _LIBRARIES.match(getattr(value, "__module__", None) or "?"):
            is_plain = inspect.isroutine(value) or isinstance(value, type) or value.__module__ == "typing"
            return is_plain and getattr(value, "__name__", "") not in _OPAQUE
        if isinstance(value, type) and not issubclass(value, BaseHandler) and self._is_users(value):
            self.check_class(value)
            return True
        return False

    def _is_users(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        return getattr(module, "__file__", None) in self._files

    def holds_only_harmless(self, container: object) -> bool:
        return all(
            self.holds_only_harmless(part) if _is_container(part) else self.is_harmless(part)
            for part in _parts_of(container)
        )


class _FunctionReader:
    def __init__(self, reader: _Reader, function: FunctionType, is_method: bool) -> None:
        self._reader, self._function, code = reader, function, function.__code__
        self._tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
        self._parents = {child: node for node in ast.walk(self._tree) for child in ast.iter_child_nodes(node)}
        self._self = code.co_varnames[0] if is_method and code.co_argcount else None
        self._is_constructor = function.__name__ in ("__init__", "__post_init__")
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        self._outer = {name: cell.cell_contents for name, cell in cells}
        used = set(_global_names(code)) - self._outer.keys()
        self._outer |= {name: value for name in used if (value := self._global(name)) is not _UNKNOWN}

    def _global(self, name: str) -> object:
        return self._function.__globals__.get(name, vars(builtins).get(name, _UNKNOWN))

    def check(self) -> None:
        function = self._function
        if not self._reader.is_harmless(
            (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        ):
            raise _StateError(f"{function.__name__} has a default that can change")
        definition = self._tree.body[0]
        body = (
            definition.body
            if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef)
            else [definition]
        )
        for node in (node for statement in body for node in ast.walk(statement)):
            if isinstance(node, ast.Global | ast.Nonlocal):
                raise _found(node)
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [alias.name for alias in node.names]
                modules = [node.module or "?"] if isinstance(node, ast.ImportFrom) else names
                if not all(map(_LIBRARIES.match, modules)) or _OPAQUE.intersection(names):
                    raise _found(node)
            elif isinstance(node, ast.Attribute) and not self._is_harmless_attribute(node):
                raise _found(self._parents[node])
            elif _is_super(node):
                method = self._parents[node]  # its data would escape `_follow`
                if (
                    not isinstance(method, ast.Attribute)
                    or getattr(self._parents[method], "func", 0) is not method
                ):
                    raise _found(method)
            elif _is_super(self._parents[node]):
                continue
            elif isinstance(node, ast.Name) and (node.id == self._self or node.id in self._outer):
                self._follow(node, self._reader.handler if node.id == self._self else self._outer[node.id])

    def _is_harmless_attribute(self, node: ast.Attribute) -> bool:
        if isinstance(node.ctx, ast.Load):
            return node.attr not in _OPAQUE and (node.attr == "__init__" or not node.attr.startswith("__"))
        owner = getattr(node.value, "id", None)
        return owner == "response" or (
            self._is_constructor and owner == self._function.__code__.co_varnames[0]
        )

    def _follow(self, node: ast.AST, value: Any) -> None:
        """From a name that outlives the call, along its attributes, to what is done with the value."""
        reader, parent = self._reader, self._parents[node]
        is_namespace = value is reader.handler or isinstance(value, ModuleType | type)
        if is_namespace and isinstance(parent, ast.Attribute):
            is_own = value is reader.handler
            if not isinstance(parent.ctx, ast.Load) or (is_own and parent.attr in _FOR_ONE_TASK):
                return
            found = inspect.getattr_static(value, parent.attr, _UNKNOWN)
            is_method = isinstance(found, FunctionType | staticmethod | classmethod | property)
            if is_own and is_method and parent.attr not in vars(value):
                return  # `check_class` reads it
            self._follow(parent, getattr(value, parent.attr, _UNKNOWN))
        elif _is_container(value):
            if not (reader.holds_only_harmless(value) and self._only_reads(node, value)):
                raise _found(parent)
        elif not reader.is_harmless(value):
            raise _found(parent)

    def _only_reads(self, node: ast.AST, container: object) -> bool:
        """A container within it might be changed by whoever is given that, so it is followed further."""
        parent = self._parents[node]
        inner = [part for part in _parts_of(container) if _is_container(part)]
        is_tested = isinstance(parent, ast.If | ast.IfExp | ast.While) and parent.test is node
        if is_tested or isinstance(parent, ast.Compare | ast.FormattedValue | ast.UnaryOp):
            return True
        if isinstance(parent, ast.Subscript) and parent.value is node:
            return isinstance(parent.ctx, ast.Load) and all(self._only_reads(parent, part) for part in inner)
        if isinstance(parent, ast.Attribute):
            return parent.attr in _READING_METHODS and not inner
        call = self._parents[parent] if isinstance(parent, ast.keyword) else parent
        if isinstance(call, ast.Call):
            return self._call_only_reads(call, node, bool(inner))
        if isinstance(parent, ast.For | ast.comprehension) and parent.iter is node:
            return not inner or self._item_is_only_read(parent.target, inner)
        pairs = zip(parent.keys, parent.values, strict=True) if isinstance(parent, ast.Dict) else ()
        is_unpacked = any(key is None and value is node for key, value in pairs)
        return (is_unpacked or isinstance(parent, ast.Starred | ast.BinOp)) and not inner

    def _call_only_reads(self, call: ast.Call, argument: ast.AST, is_nested: bool) -> bool:
        name = called_name(call)
        if name not in self._reader.reading_calls:
            return False
        if isinstance(call.func, ast.Attribute):
            return True
        if name in _RETURN_AN_ARGUMENT and call.args[: 1 if name == "dict" else None] != [argument]:
            return False
        return name in self._outer and not is_nested

    def _item_is_only_read(self, target: ast.expr, items: list[object]) -> bool:
        if not isinstance(target, ast.Name):
            return False
        uses = [node for node in self._parents if isinstance(node, ast.Name) and node.id == target.id]
        return all(self._only_reads(use, item) for use in uses if use is not target for item in items)


def _is_super(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "super"


def _global_names(code: CodeType) -> Iterator[str]:
    """The names that the code uses. Attributes' names come too, which errs on the safe side."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
