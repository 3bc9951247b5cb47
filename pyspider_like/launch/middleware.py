"""The classes that `--middleware` names."""

from __future__ import annotations

import contextvars
import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pyspider_like.launch.classes import import_named
from pyspider_like.model.errors import ConfigError

if TYPE_CHECKING:
    from pyspider_like.http.middleware import Middleware

_HOOKS = {"on_request": ("request",), "on_response": ("request", "response")}
# A program's own classes and objects, which settings cannot hold, by the names that stand for them there.
_given: dict[str, object] = {}


def _listed(middleware: Any) -> list[Any]:
    if middleware is None:
        return []
    return list(middleware) if isinstance(middleware, list | tuple) else [middleware]


@contextmanager
def named(middleware: object) -> Iterator[tuple[str, ...]]:
    """A name for each class or instance, which is valid in this process while the context lasts."""
    entries = [
        (each, None) if isinstance(each, str) else (f"<{os.urandom(8).hex()}>", each)
        for each in _listed(middleware)
    ]
    _given.update((name, each) for name, each in entries if each is not None)
    try:
        yield tuple(name for name, _ in entries)
    finally:
        for name, _ in entries:
            _given.pop(name, None)


def check_middleware(middleware: object, secrets: Mapping[str, str]) -> None:
    """Refuses a bad middleware before anything has started. No instance is made."""
    for each in _listed(middleware):
        _context(secrets).run(_checked, each)


def load_middleware(middleware: object, secrets: Mapping[str, str]) -> Middleware | None:
    """Each is `module.Class`, a class or an instance."""
    if not (given := _listed(middleware)):
        return None
    from pyspider_like.http.middleware import Middleware

    context = _context(secrets)
    return Middleware([context.run(_instance, each) for each in given], context)


def _context(secrets: Mapping[str, str]) -> contextvars.Context:
    from pyspider_like.script.secret_values import Secrets, current_secrets

    context = contextvars.copy_context()
    context.run(current_secrets.set, Secrets(secrets, ""))
    return context


def _checked(given: object) -> Any:
    found: Any = given
    if isinstance(given, str):
        found = _given[given] if given in _given else import_named("--middleware", given)
    kind = found if isinstance(found, type) else type(found)
    hooks = {name: arguments for name, arguments in _HOOKS.items() if hasattr(found, name)}
    if not hooks:
        raise ConfigError(
            f"--middleware {getattr(found, '__name__', kind.__name__)} must be a class with the method "
            "on_request(self, request), on_response(self, request, response), or both."
        )
    for name, arguments in hooks.items():
        takes_self = found is kind and inspect.isfunction(inspect.getattr_static(kind, name, None))
        try:
            inspect.signature(getattr(found, name)).bind(*["self"] * takes_self, *arguments)
        except (TypeError, ValueError):
            raise ConfigError(
                f"--middleware {kind.__name__} must have its method as {name}(self, {', '.join(arguments)})."
            ) from None
    return found


def _instance(given: object) -> object:
    if not isinstance(found := _checked(given), type):
        return found
    try:
        return found()
    except Exception as error:
        raise ConfigError(
            f"--middleware {found.__name__} cannot be made ({type(error).__name__}: {error}). "
            "Its class is called with no arguments."
        ) from None
