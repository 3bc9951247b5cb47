"""The modules that pyspider's scripts import, made up in memory: we install no `pyspider` package."""

import fractions
import functools
import inspect
import pprint
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

from pyspider_like.script import decorators
from pyspider_like.script.console import python_console
from pyspider_like.script.handler import BaseHandler
from pyspider_like.script.loading import pyspider_helpers as helpers
from pyspider_like.script.result_hook import ResultWorker


def _response_attribute(name: str) -> object:
    """Response brings in the parsers, which not every process that loads a script needs."""
    if name != "Response":
        raise AttributeError(name)
    from pyspider_like.document.response import Response

    return Response


_MODULES: dict[str, dict[str, object]] = {
    "pyspider": {},
    "pyspider.libs": {},
    "pyspider.libs.base_handler": {
        "BaseHandler": BaseHandler,
        "config": decorators.config,
        "every": decorators.every,
        "catch_status_code_error": decorators.catch_status_code_error,
        "not_send_status": decorators.not_send_status,
        "md5string": helpers.md5string,
        "logs_in": decorators.logs_in,
        # pyspider's star import lets these through too, and scripts use them without importing them.
        "fractions": fractions,
        "functools": functools,
        "inspect": inspect,
        "pprint": pprint.pprint,
        "sys": sys,
    },
    "pyspider.libs.dataurl": {"encode": helpers.encode_data_url, "decode": helpers.decode_data_url},
    "pyspider.libs.pprint": {name: getattr(pprint, name) for name in pprint.__all__},
    "pyspider.libs.response": {"__all__": ["Response"], "__getattr__": _response_attribute},
    "pyspider.libs.url": {
        "quote_chinese": helpers.quote_chinese,
        "_build_url": helpers.build_url,
        "_encode_params": helpers.encode_params,
    },
    "pyspider.libs.utils": {
        "getitem": helpers.getitem,
        "md5string": helpers.md5string,
        "pretty_unicode": helpers.pretty_unicode,
        "python_console": python_console,
        "text": helpers.text,
        "utf8": helpers.utf8,
    },
    "pyspider.result": {"ResultWorker": ResultWorker},
    "pyspider.result.result_worker": {"ResultWorker": ResultWorker},
}


def install() -> None:
    for name, contents in _MODULES.items():
        if name not in sys.modules:
            module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
            vars(module).update(contents)
            parent, _, last = name.rpartition(".")
            if parent:
                setattr(sys.modules[parent], last, module)
