"""Telling whether an edit has touched the code that decides a step's options."""

import ast

from pyspider_like.model.urls import md5string
from pyspider_like.script.loading.file_use import called_name

_LINK_METHODS = ("crawl", "crawl_sitemap", "download", "follow", "submit")
UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


def link_code_digest(source: str, callback: str) -> str | None:
    """A digest of the functions that ask for links. Of `callback`, which is being worked on, only those calls count.
    None if the source is not valid."""
    try:
        tree = ast.parse(source.removeprefix("\ufeff"))
        code: list[ast.AST] = []
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and (calls := _link_calls(node)):
                code += calls if node.name == callback else node.body
        return md5string("".join(map(ast.dump, code)))
    except UNREADABLE:
        return None


def differ_only_in(callback: str, *sources: str) -> bool:
    """Whether the sources are the same but for the body of that callback, which no other code calls."""
    try:
        trees = [ast.parse(source.removeprefix("\ufeff")) for source in sources]
        for node in [node for tree in trees for node in ast.walk(tree)]:
            if isinstance(node, ast.Call) and called_name(node) in (callback, "getattr"):
                return False
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == callback:
                node.body = []
        return len(set(map(ast.dump, trees))) == 1
    except UNREADABLE:
        return False


def _link_calls(function: ast.AST) -> list[ast.Call]:
    calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
    return [call for call in calls if getattr(call.func, "attr", None) in _LINK_METHODS]
