"""The values that a callback leaves for later ones, on `self` or anywhere else in the script."""

import hashlib
import io
import pickle
import sys
from collections.abc import Collection, Iterator
from types import FunctionType, ModuleType
from typing import Any

from pyspider_like.debugger.jobs import LeftValues
from pyspider_like.script.loading.loader import LoadedScript
from pyspider_like.script.secret_values import Secrets


def fingerprint(script: LoadedScript) -> object:
    """A digest of all that the handler can reach. If none can be made, a value that equals no other."""
    if not script.info.shared_state:
        return None
    values = {name: value for name, value in vars(script.handler).items() if name != "_effects_"}
    written = io.BytesIO()
    try:
        _Describer(written, script.files).dump((values, type(script.handler)))
    except Exception:  # the script's own classes may raise anything
        return object()
    return hashlib.sha256(written.getbuffer()).digest()


def copy_values(script: LoadedScript) -> dict[str, bytes | int]:
    """Each attribute and global of the script, pickled, or else its identity."""
    copies: dict[str, bytes | int] = {}
    for place, owner in _owners(script).items():
        for name, value in _named(vars(owner)):
            if name != "_effects_" and not isinstance(value, Secrets):
                try:
                    copies[f"{place} {name}"] = pickle.dumps(value)
                except Exception:
                    copies[f"{place} {name}"] = id(value)
    return copies


def left_since(before: dict[str, bytes | int], script: LoadedScript) -> LeftValues:
    changed = {key: copy for key, copy in copy_values(script).items() if copy != before.get(key)}
    pickled = {key: copy for key, copy in changed.items() if isinstance(copy, bytes)}
    return LeftValues(pickled, [key.partition(" ")[2] for key in changed if key not in pickled])


def restore_values(left: LeftValues, script: LoadedScript) -> list[str]:
    """Returns the names of the values that could not be restored."""
    owners, lost = _owners(script), list(left.lost)
    for key, pickled in left.pickled.items():
        place, _, name = key.partition(" ")
        try:
            setattr(owners[place], name, pickle.loads(pickled))
        except Exception:  # an edit may have removed its class
            lost.append(name)
    return lost


def _owners(script: LoadedScript) -> dict[str, object]:
    """The handler, and its script's modules and classes, by names that are the same in the next process."""
    package = type(script.handler).__module__.partition(".")[0] + "."
    modules = {name: module for name, module in list(sys.modules.items()) if name.startswith(package)}
    classes = {
        f"{name}:{value.__name__}": value
        for name, module in modules.items()
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == name
    }
    return {"self": script.handler, **modules, **classes}


class _Describer(pickle.Pickler):
    """A pickler that looks into the script's own modules, classes and functions. Its output is never loaded."""

    def __init__(self, file: io.BytesIO, own_files: Collection[str]) -> None:
        super().__init__(file)
        self._own_files = own_files

    def reducer_override(self, value: Any) -> Any:
        if value is list:  # which stands for everything below
            return NotImplemented
        if isinstance(value, FunctionType | ModuleType | type):
            return list, (), self._inside(value) or id(value)
        if isinstance(value, Secrets):  # which notes those that are read
            return list, ()
        try:
            parts = value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        except TypeError:  # a connection or a lock, say
            if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
                raise  # it may have been advanced
            parts = id(value), getattr(value, "__dict__", None)
        return list, (), [list(part) if isinstance(part, Iterator) else part for part in parts]

    def _inside(self, value: FunctionType | ModuleType | type) -> object:
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            is_own = value.__code__.co_filename in self._own_files
            return is_own and (_named(value.__globals__), value.__defaults__, vars(value), cells)
        module = sys.modules.get(value.__module__) if isinstance(value, type) else value
        is_own = getattr(module, "__file__", None) in self._own_files
        return is_own and (_named(vars(value)), getattr(value, "__bases__", ()))


def _named(namespace: Any) -> list[tuple[str, object]]:
    """A namespace's entries, less Python's own, such as `__builtins__`."""
    return [each for each in namespace.items() if each[0] == "__init__" or not each[0].startswith("__")]
