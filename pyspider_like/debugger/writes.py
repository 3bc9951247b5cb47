"""Which callbacks are seen to write to a file, a database or a service, and so must not run unasked."""

import ast
import re
from contextlib import suppress

from pyspider_like.debugger.link_code import UNREADABLE
from pyspider_like.model.project import Script
from pyspider_like.script.loading.file_use import called_name

_WRITING = re.compile(
    r"write(lines|rows?|_text|_bytes)?|dump|unlink|rmtree|urlretrieve|to_(csv|excel|parquet|sql)|"
    r"(insert|update|replace|delete)_(one|many)|bulk_write|execute_(values|batch)|put_object|upload_file|"
    r"post|put|patch|sendmail|publish|[lr]push|[sxz]add|hset"
)
_RUNS_SQL = ("execute", "executemany", "executescript")
_REPEATABLE_SQL = re.compile(
    r"\s*(select|pragma|show|set|create [\w ]+ if not exists)\b[^;]*;?\s*", re.IGNORECASE
)
_EMPTYING_MODE = re.compile(r"[bt]?[wx][bt+]*")


def writing_functions(script: Script) -> set[str]:
    """The names of the functions that write, and of their callers. One that checks `is_debugger()` is left out."""
    calls: dict[str, set[str]] = {}
    writing = set()
    for source in (script.source, *script.modules.values()):
        with suppress(*UNREADABLE):
            for node in ast.walk(ast.parse(source.removeprefix("\ufeff"))):
                if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    continue
                own = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
                if "is_debugger" in (names := set(map(called_name, own))):
                    continue
                calls.setdefault(node.name, set()).update(names)
                if any(map(_writes, own)) or ("commit" in names and names.isdisjoint(_RUNS_SQL)):
                    writing.add(node.name)
    while callers := {name for name, called in calls.items() if called & writing} - writing:
        writing |= callers
    return writing


def _writes(call: ast.Call) -> bool:
    name, arguments = called_name(call), [*call.args, *(keyword.value for keyword in call.keywords)]
    texts = [str(each.value) if isinstance(each, ast.Constant) else "" for each in arguments]
    if name in _RUNS_SQL:
        return not (texts and _REPEATABLE_SQL.fullmatch(texts[0]))
    if name == "open":
        return any(map(_EMPTYING_MODE.fullmatch, texts))
    if name == "print":
        return any(
            each.arg == "file" and not ast.unparse(each.value).startswith("sys.") for each in call.keywords
        )
    return _WRITING.fullmatch(name) is not None
