"""Whether a script only reads the paths that it makes from `__file__`."""

import ast
from collections.abc import Sequence

from pyspider_like.script.loading.file_use import PASS_ON_A_PATH, WRITING_MODE, called_name

_GIVE_PATHS = PASS_ON_A_PATH | {"iterdir", "list", "next", "sorted"}
_READING = frozenset({
    "exists", "is_dir", "is_file", "isdir", "isfile", "read_bytes", "read_csv", "read_json", "read_text",
})  # fmt: skip
_HOLD_A_VALUE = ast.BinOp | ast.Subscript | ast.FormattedValue | ast.JoinedStr | ast.List | ast.Tuple


def are_only_read(trees: Sequence[ast.AST]) -> bool:
    """Any use that is not known to read may write. Variables go by name alone, which only adds to the doubt."""
    parents = {
        child: node for tree in trees for node in ast.walk(tree) for child in ast.iter_child_nodes(node)
    }
    functions = [node for node in parents if isinstance(node, ast.FunctionDef)]
    unread, seen = ["__file__"], set()
    while unread:
        if (name := unread.pop()) in seen:
            continue
        seen.add(name)
        for node in parents:
            if isinstance(node, ast.alias) and node.name == name and node.asname:
                unread.append(node.asname)
            elif _name_of(node) == name and isinstance(getattr(node, "ctx", None), ast.Load):
                if (holders := _next_holders(node, parents, functions)) is None:
                    return False
                unread += holders
    return True


def _name_of(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _next_holders(
    path: ast.AST, parents: dict[ast.AST, ast.AST], functions: list[ast.FunctionDef]
) -> list[str] | None:
    """The variables that the path is given to. Empty if it is only read, and None for any other use."""
    user = parents[path]
    while _gives_a_path(user) or (isinstance(user, ast.Attribute) and user.attr not in _READING):
        path, user = user, parents[user]
    if isinstance(user, ast.Attribute):
        return []
    if isinstance(user, ast.Assign | ast.AnnAssign | ast.For | ast.comprehension):
        names = list(map(_name_of, user.targets if isinstance(user, ast.Assign) else [user.target]))
        return names if all(names) else None
    if not isinstance(user, ast.Call):
        return None
    name = called_name(user)
    if own := [function for function in functions if function.name == name]:
        names = [each.arg for f in own for each in ast.walk(f.args) if isinstance(each, ast.arg)]
        return [each for each in names if each not in ("self", "cls")]
    return [] if name in _READING or (name == "open" and _opens_to_read(user, path)) else None


def _gives_a_path(node: ast.AST) -> bool:
    return isinstance(node, _HOLD_A_VALUE) or (
        isinstance(node, ast.Call) and called_name(node) in _GIVE_PATHS
    )


def _opens_to_read(call: ast.Call, path: ast.AST) -> bool:
    if call.func is not path and not isinstance(call.func, ast.Name):  # such as `shelve.open`
        return False
    modes = [each for each in call.args if each is not path]
    modes += [each.value for each in call.keywords if each.arg in ("mode", None)]
    return all(
        isinstance(mode, ast.Constant) and not WRITING_MODE.fullmatch(str(mode.value)) for mode in modes
    )
