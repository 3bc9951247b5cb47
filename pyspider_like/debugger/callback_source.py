"""One callback of a script as the picker edits it. Whatever it cannot be sure of, it refuses."""

import ast
import keyword
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pyspider_like.control.starter import starter_script
from pyspider_like.debugger.source_text import SourceText, literal
from pyspider_like.model.errors import FieldError, RequestError
from pyspider_like.script.handler import BaseHandler

Function = ast.FunctionDef | ast.AsyncFunctionDef

_OWN_DECORATORS = ("config", "catch_status_code_error", "every")
_REPEATING = (ast.For, ast.AsyncFor, ast.While)
# A link's page mostly needs these as its own page did, and a task does not inherit them.
_CARRIED_OPTIONS = ("session", "fetch_type", "impersonate")


class RowLoop(NamedTuple):
    variable: str
    css: str


class ResultSource(NamedTuple):
    fields: ast.Dict
    given: ast.Return | ast.Yield
    rows: RowLoop | None


def css_argument(node: ast.AST, owner: str) -> ast.Constant | None:
    """The selector, if the node is `owner.css("selector")`."""
    match node:
        case ast.Call(ast.Attribute(ast.Name(name), "css"), [ast.Constant(str()) as css], []) if (
            name == owner
        ):
            return css
    return None


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The node and its descendants, less the insides of the functions and classes that it defines."""
    yield node
    if not isinstance(node, Function | ast.Lambda | ast.ClassDef):
        for child in ast.iter_child_nodes(node):
            yield from _own_nodes(child)


def _gives_result(node: ast.AST) -> bool:
    if isinstance(node, ast.Return):
        return node.value is not None and ast.unparse(node.value) != "None"
    return isinstance(node, ast.Yield | ast.YieldFrom)


@cache
def _starter_code() -> frozenset[str]:
    text = SourceText(starter_script("https://example.org/"))
    return frozenset(text.of(node) for node in ast.walk(text.tree) if isinstance(node, ast.stmt))


class CallbackSource:
    """An instance makes one change, which `changed` gives. Each method raises RequestError where that is not safe."""

    def __init__(self, source: str, name: str) -> None:
        self.text = text = SourceText(source)
        self.name = name
        if len(found := self._methods(name)) != 1:
            raise RequestError(f"The script defines {name} {'more than once' if found else 'in no class'}.")
        self._function = function = found[0]
        self._body = function.body
        self._nodes = [node for statement in self._body for node in _own_nodes(statement)]
        arguments = [each.arg for each in function.args.posonlyargs + function.args.args]
        if len(arguments) < 2:
            raise RequestError(f"{name}() takes no response.")
        self._self, self.response = arguments[:2]
        if self._assignments(self.response):
            raise RequestError(f"{name}() gives {self.response} another value.")
        if not all(map(text.starts_line, self._body)):
            raise RequestError(f"{name}() has several statements on one line.")
        self._indent = text.indent(self._body[0].lineno)
        self._unit = self._indent.removeprefix(text.indent(function.lineno))

    def changed(self) -> str:
        source = self.text.changed()
        try:
            compile(SourceText(source).tree, "script", "exec", dont_inherit=True)
        except (RequestError, SyntaxError):
            raise RequestError(f"The change does not fit the way that {self.name}() is written.") from None
        return source

    def unused_name(self, wanted: str) -> str:
        used = {node.id for node in ast.walk(self._function) if isinstance(node, ast.Name)}
        used |= {each.arg for each in ast.walk(self._function) if isinstance(each, ast.arg)}
        names = (wanted + (str(number) if number > 1 else "") for number in range(1, len(used) + 2))
        return next(name for name in names if name not in used)

    def result(self) -> ResultSource | None:
        """The dict that the callback returns or yields. None if it gives nothing yet."""
        given, *others = [node for node in self._nodes if _gives_result(node)] or [None]  # type: ignore[list-item]
        if given is None:
            return None
        if others:
            raise RequestError(f"{self.name}() gives results in more than one place.")
        if isinstance(given, ast.Return | ast.Yield):
            value = given.value
            if isinstance(value, ast.Name) and len(assigned := self._assignments(value.id)) == 1:
                assignments = (node for node in self._nodes if isinstance(node, ast.Assign))
                value = next((node.value for node in assignments if node.targets == assigned), None)
            loops: list[ast.AST] = [
                node for node in self._nodes if isinstance(node, _REPEATING) and value in set(ast.walk(node))
            ]
            if isinstance(value, ast.ListComp):
                loops, value = [*loops, *value.generators], value.elt
            if isinstance(value, ast.Dict):
                return ResultSource(value, given, self._row_loop(loops) if loops else None)
        raise RequestError(f'The result of {self.name}() is not written as a dict, such as {{"name": …}}.')

    def set_field(self, name: str, value: str) -> bool:
        """Returns whether the field replaced one of that name."""
        entry, result = f"{literal(name)}: {value}", self.result()
        if result is None or self._is_starter(result.given):
            fields = f"return {{\n{self._indent}{self._unit}{entry},\n{self._indent}}}"
            if result is None:
                self._append(fields)
            else:
                self.text.replace(result.given, fields)
            return False
        for key, old in zip(result.fields.keys, result.fields.values, strict=True):
            if isinstance(key, ast.Constant) and key.value == name:
                if not self._only_selects(old):
                    raise FieldError(
                        "name", f"{self.name}() has its own code for {name}. Choose another name."
                    )
                self.text.replace(old, value)
                return True
        self.text.add_entry(result.fields, entry, self._unit)
        return False

    def repeat(self, rows: RowLoop) -> None:
        """Turns its closing `return {...}` into a loop that yields it."""
        result, text = self.result(), self.text
        last = self._body[-1]
        if result is None or result.given not in (last, getattr(last, "value", None)):
            raise RequestError(f"{self.name}() does not end by giving its result, so it cannot repeat it.")
        if result.fields is not result.given.value:
            raise RequestError(f"{self.name}() builds its result in steps, so it cannot repeat it.")
        if any(
            isinstance(node, ast.Constant | ast.JoinedStr) and node.lineno != node.end_lineno
            for node in ast.walk(last)
        ):
            raise RequestError(f"The result of {self.name}() has a string of several lines.")
        decorators = (ast.unparse(getattr(each, "func", each)) for each in self._function.decorator_list)
        calls = (node.func for node in ast.walk(text.tree) if isinstance(node, ast.Call))
        if any(each not in _OWN_DECORATORS for each in decorators) or any(
            isinstance(each, ast.Attribute) and each.attr == self.name for each in calls
        ):
            raise RequestError(f"Other code calls {self.name}(), and may expect a single result from it.")
        loop = f"for {rows.variable} in {self.response}.css({literal(rows.css)}):\n{self._indent}{self._unit}"
        start, is_return = text.start(last), isinstance(last, ast.Return)
        text.change(start, start + len("return") * is_return, loop + "yield" * is_return)
        for number in range(last.lineno + 1, (last.end_lineno or 0) + 1):
            if text.line(number).strip():
                text.change(text.line_start(number), text.line_start(number), self._unit)

    def replace_rows(self, old: RowLoop, css: str) -> None:
        """Gives its loop another selector."""
        for node in self._nodes:
            if isinstance(node, ast.For | ast.comprehension) and ast.unparse(node.target) == old.variable:
                argument = css_argument(node.iter, self.response)
                if argument and argument.value == old.css:
                    self.text.replace(argument, literal(css))

    def follow(self, css: str, target: str, options: list[str]) -> list[str]:
        """Returns what else the user should know of the change."""
        notes, follows = [], self._follows()
        if any(call.args and getattr(call.args[0], "value", None) == css for _, call in follows):
            raise RequestError(f"{self.name}() follows those links already.")
        if not (known := self._methods(target)):
            self._check_new_name(target)
        elif len(known[0].args.posonlyargs + known[0].args.args) < 2 or hasattr(BaseHandler, target):
            raise FieldError("name", f"{target} does not take a page. Choose another callback.")
        arguments = [literal(css), f"callback={self._self}.{target}", *options, *self._carried(target)]
        line = f"{self._self}.follow({', '.join(arguments)})"
        broad = next((statement for statement, call in follows if _takes_every_link(call)), None)
        if broad and self._is_starter(broad):
            self.text.replace(broad, line)
            self._remove_starter_constants(broad)
            notes.append("It replaces the line that followed every link.")
        else:
            self.add_statement(line, broad)
            if broad:
                notes.append(
                    f"{self.name}() also follows every link, so another callback may get these first."
                )
        last = self._body[-1]
        if target != self.name and isinstance(last, ast.Return) and self._is_starter(last):
            self.text.remove_lines(last.lineno, last.end_lineno or 0)
            notes.append("The sample result is gone, so that a list's own page gives none.")
        if not known:
            outer = self.text.indent(self._function.lineno)
            method = f"\n{outer}def {target}(self, response):\n{self._indent}return {{}}"
            self.text.add_lines(self._line_after_body(), method)
            notes.append(f"Step into a link to pick the fields of {target}().")
        return notes

    def follows_whole_site(self) -> bool:
        """Whether the callback still has a new project's line that follows every link."""
        return any(self._is_starter(statement) for statement, _ in self._follows())

    def add_statement(self, code: str, before: ast.stmt | None = None) -> None:
        """Adds it ahead of `before` or of the first result, whichever comes first."""
        for statement in self._body:
            if statement is before or any(map(_gives_result, _own_nodes(statement))):
                number = statement.lineno
                place = self._body.index(statement)
                limit = self._body[place - 1].end_lineno or 0 if place else self._function.lineno
                while number - 1 > limit and self.text.line(number - 1).lstrip().startswith("#"):
                    number -= 1  # a comment stays with the statement below it
                return self.text.add_lines(number, self._indent + code)
        return self._append(code)

    def _append(self, code: str) -> None:
        last = self._body[-1]
        if isinstance(last, ast.Raise):
            raise RequestError(f"{self.name}() ends by raising an error.")
        if isinstance(last, ast.Pass) or self.text.of(last) == "...":
            self.text.replace(last, code)
        elif isinstance(last, ast.Return):
            self.text.add_lines(last.lineno, self._indent + code)
        else:
            self.text.add_lines(self._line_after_body(), self._indent + code)

    def _line_after_body(self) -> int:
        number = (self._function.end_lineno or 0) + 1
        while (line := self.text.line(number)).startswith(self._indent) and line.lstrip().startswith("#"):
            number += 1
        return number

    def _methods(self, name: str) -> list[Function]:
        classes = (node for node in self.text.tree.body if isinstance(node, ast.ClassDef))
        return [
            each for node in classes for each in node.body if isinstance(each, Function) and each.name == name
        ]

    def _assignments(self, name: str) -> list[ast.expr]:
        names = (node for node in self._nodes if isinstance(node, ast.Name))
        return [node for node in names if node.id == name and not isinstance(node.ctx, ast.Load)]

    def _row_loop(self, loops: list[ast.AST]) -> RowLoop:
        match loops:
            case [ast.For(ast.Name(variable), rows) | ast.comprehension(ast.Name(variable), rows)]:
                within = (node for node in ast.walk(loops[0]) if isinstance(node, ast.Name))
                is_kept = sum(node.id == variable and isinstance(node.ctx, ast.Store) for node in within) == 1
                if (css := css_argument(rows, self.response)) and is_kept:
                    return RowLoop(variable, str(css.value))
        raise RequestError(f'{self.name}() has a loop other than `for row in {self.response}.css("…")`.')

    def _only_selects(self, value: ast.expr) -> bool:
        """Whether it is as the picker writes a value, so that nothing of the user's is lost with it."""
        written = (
            ast.Call,
            ast.Attribute,
            ast.Name,
            ast.Constant,
            ast.ListComp,
            ast.comprehension,
            ast.expr_context,
        )
        nodes = list(ast.walk(value))
        called = {getattr(node.func, "attr", None) for node in nodes if isinstance(node, ast.Call)}
        is_plain = all(isinstance(node, written) for node in nodes) and value.lineno == value.end_lineno
        return is_plain and bool(called) and called <= {"css", "text", "get", "getall", "urljoin"}

    def _is_starter(self, node: ast.AST) -> bool:
        """Whether it is still as a new project has it, and so is a sample and not the user's own."""
        is_starter_callback = self.name == "page"
        return (
            is_starter_callback
            and self.text.of(node).replace("\r\n", "\n") in _starter_code()
            and self.text.is_alone(node)
        )

    def _remove_starter_constants(self, removed: ast.stmt) -> None:
        gone = set(ast.walk(removed))
        names = (node for node in ast.walk(self.text.tree) if isinstance(node, ast.Name) and node not in gone)
        used = {node.id for node in names if isinstance(node.ctx, ast.Load)}
        for node in self.text.tree.body:
            if (
                isinstance(node, ast.Assign)
                and self._is_starter(node)
                and ast.unparse(node.targets[0]) not in used
            ):
                is_spaced = node.lineno > 1 and not self.text.line(node.lineno - 1).strip()
                self.text.remove_lines(node.lineno - is_spaced, node.lineno)

    def _follows(self) -> list[tuple[ast.stmt, ast.Call]]:
        return [
            (statement, node)
            for statement in self._body
            for node in _own_nodes(statement)
            if isinstance(node, ast.Call) and ast.unparse(node.func) == f"{self._self}.follow"
        ]

    def _carried(self, target: str) -> list[str]:
        """The options with which the script asks for this callback's own pages."""
        carried: dict[str, str] = {}
        for call in (node for node in ast.walk(self.text.tree) if isinstance(node, ast.Call)):
            given = {each.arg: each.value for each in call.keywords}
            callback = given.get("callback")
            if self.name in (getattr(callback, "attr", None), getattr(callback, "value", None)):
                constants = (name for name in _CARRIED_OPTIONS if isinstance(given.get(name), ast.Constant))
                carried = {name: self.text.of(given[name]) for name in constants} | carried
        attributes = (node for node in self._nodes if isinstance(node, ast.Attribute))
        if target == self.name and any(ast.unparse(node) == f"{self.response}.save" for node in attributes):
            carried["save"] = f"{self.response}.save"
        return [f"{name}={value}" for name, value in carried.items()]

    def _check_new_name(self, name: str) -> None:
        is_plain = name.isidentifier() and unicodedata.normalize("NFKC", name) == name
        if not is_plain or keyword.iskeyword(name) or name.startswith("_"):
            raise FieldError("name", "A callback's name is a Python name, such as detail_page.")
        classes = (node for node in self.text.tree.body if isinstance(node, ast.ClassDef))
        stored = (
            node
            for each in classes
            for node in ast.walk(each)
            if isinstance(getattr(node, "ctx", None), ast.Store)
        )
        is_taken = any(
            (isinstance(node, ast.Attribute) and node.attr == name)
            or (isinstance(node, ast.Name) and node.id == name and node.col_offset < len(self._indent))
            for node in stored
        )
        if (
            is_taken
            or hasattr(BaseHandler, name)
            or name in BaseHandler.__annotations__
            or name.startswith("on_")
        ):
            raise FieldError("name", f"A handler uses the name {name} for something else. Choose another.")


def _takes_every_link(call: ast.Call) -> bool:
    if any(each.arg in ("allow", "css") for each in call.keywords):
        return False
    return not call.args or getattr(call.args[0], "value", None) in ("a", "a[href]")
