"""Describing an error by the script's own lines."""

import inspect
import linecache
import re
import traceback
from collections.abc import Container
from pathlib import Path, PurePath
from typing import Any

from pyspider_like.model.errors import CrawlError
from pyspider_like.model.masking import without_secrets
from pyspider_like.model.values import printable

_OUR_FOLDER = str(Path(__file__).parents[2] / "_")[:-1]
_LONGEST_MESSAGE = 1000
_STRING_OR_COMMENT = re.compile(r"""(['"])(?:\\.|(?!\1).)*\1?|#.*""")
_PRINT_STATEMENT = re.compile(r"""^\s*print +['"]""")
_PYTHON_2_SYNTAX = re.compile(
    r"""(^|[:;])\s*(print|exec)(\s+[\w'"\[{]|['"])|^\s*except\s+([\w.]+|\(.*\))\s*,\s*\w+\s*:"""
    r"""|^\s*raise\s+[\w.]+\s*,|\bur['"]|\s<>\s|\w<>\w|[=(+]\s*`[^`]+`|\b\d+L\b|(?<![\w.])0\d+\b"""
)
_PYTHON_2_NAMES = re.compile(
    r"No module named '(urllib2|urlparse|httplib|cookielib|Cookie|HTMLParser|htmlentitydefs|c?StringIO|cPickle"
    r"|ConfigParser|Queue|md5|thread|__builtin__|xmlrpclib)'"
    r"|name '(unicode|basestring|xrange|unichr|reload|raw_input|execfile)' is not defined"
    r"|has no attribute 'setdefaultencoding'|'dict' object has no attribute '(has_key|iter(items|keys|values))'"
    r"|for >>: 'builtin_function_or_method'"
    r"|module 'urllib' has no attribute '(url|quote|unquote)|cannot import name '(url|quote|unquote)\w*' from 'urllib'"
)


def summarize(error: BaseException, files: Container[str]) -> str:
    """One line: what went wrong, and the last line of `files` that led to it."""
    text = _text_of(error)
    message = text if isinstance(error, CrawlError) else f"{type(error).__name__}: {text}".removesuffix(": ")
    is_python_2 = bool(_PYTHON_2_NAMES.search(text))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
    place = ""
    if isinstance(error, SyntaxError) and error.filename is not None and error.filename in files:
        message = f"{type(error).__name__}: {error.msg}"
        line = linecache.getline(error.filename, error.lineno or 0)
        place = place_of(error.filename, error.lineno, line)
        if isinstance(error, TabError):  # Python 2 allowed it, but so does a slip of the editor
            is_python_2 = any(map(_PRINT_STATEMENT.match, linecache.getlines(error.filename)))
        else:
            code = _STRING_OR_COMMENT.sub(lambda found: '""' if found[1] else "", line)
            is_python_2 = bool(_PYTHON_2_SYNTAX.search(code))
    elif frames:
        place = place_of(frames[-1].filename, frames[-1].lineno, frames[-1].line)
    if is_python_2:
        place += " This looks like Python 2, and scripts must be Python 3: `2to3 -w` converts most."
    elif isinstance(error, ImportError):
        place += _import_advice(error)
    elif isinstance(error, KeyError) and f"self.args[{text}]" in place.replace('"', "'"):
        place += f" Give the script that argument, as in -a {error.args[0]}=VALUE."
    return printable(without_secrets(message)[:_LONGEST_MESSAGE] + place)


def _import_advice(error: ImportError) -> str:
    if (error.name or "").partition(".")[0] == "pyspider":
        return (
            " Of pyspider's modules, only result, libs.base_handler, libs.response, and the small helpers in "
            "libs.dataurl, libs.pprint, libs.url and libs.utils exist here. Put a module of your own beside the script."
        )
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return " Install it with pip wherever the script runs, or put it beside the script."
    return ""


def definition_place(callback: Any) -> str:
    """Where a callback begins, in the form that `summarize` gives."""
    code = getattr(inspect.unwrap(callback), "__code__", None)
    if code is None:
        return ""
    lines = linecache.getlines(code.co_filename)
    for number, line in enumerate(lines[code.co_firstlineno - 1 :], code.co_firstlineno):
        if line.lstrip().startswith(("def ", "async def ")):  # past its decorators
            return place_of(code.co_filename, number, line)
    return ""


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # the script's own exception class is broken too
        return ""


def place_of(filename: str, line_number: int | None, line: str | None) -> str:
    source = f": {line.strip()[:200]}" if line else ""
    return f" ({PurePath(filename).name}, line {line_number}{source})"


def line_in(summary: str | None, filename: str) -> int | None:
    """The line of that file which `summarize` has named, if any."""
    found = re.search(rf" \({re.escape(PurePath(filename).name)}, line (\d+)[:)]", summary or "")
    return int(found[1]) if found else None


def is_ours(filename: str) -> bool:
    return filename.startswith(_OUR_FOLDER)


def script_traceback(error: BaseException) -> str:
    """The traceback without our frames. Empty if none of the script's code was running."""
    report = traceback.TracebackException.from_exception(error)
    cause: traceback.TracebackException | None = report
    while cause is not None:
        cause.stack[:] = [frame for frame in cause.stack if not is_ours(frame.filename)]
        cause = cause.__cause__ or cause.__context__
    return "".join(report.format()) if report.stack else ""
