"""The API's description, built from its routes."""

import inspect
import re
from functools import cache
from types import NoneType
from typing import Any

import msgspec
from flask import Response

from pyspider_like import __version__

from .routing import OPERATIONS, Operation, route

_VARIABLE = re.compile(r"<(int:)?(\w+)>")


class Error(msgspec.Struct):
    """`field` names the value at fault, `line` is the script's, and `version` the one that was saved first."""

    error: str
    field: str | None = None
    line: int | None = None
    version: int | None = None


@route("GET", "/openapi.json")
def describe() -> dict[str, Any]:
    """This description."""
    return _description()


@cache
def _description() -> dict[str, Any]:
    types = [Error, *(kind for each in OPERATIONS for kind in each.types.values() if kind is not Response)]
    made, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    for key in ("rate", "burst"):  # JSON has no infinity
        unlimited = {"type": ["number", "null"], "description": "null is no limit."}
        components["ProjectStatus"]["properties"][key] = unlimited
    schemas = dict(zip(types, made, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        path = "/api" + _VARIABLE.sub(r"{\2}", operation.path)
        paths.setdefault(path, {})[operation.method.lower()] = _operation(operation, schemas, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "pyspider-like", "version": __version__},
        "security": [{"bearer": []}, {"basic": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")},
        },
    }


def _operation(operation: Operation, schemas: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    def content(kind: Any) -> dict[str, Any]:
        if kind is Response:
            return {"application/octet-stream": {}}
        return {"application/json": {"schema": schemas[kind]}}

    types = operation.types
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schemas[types[name]]}
        for _, name in _VARIABLE.findall(operation.path)
    ]
    if "query" in types:
        query = components[types["query"].__name__]
        parameters += [
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        ]
    if types["return"] is NoneType:
        success = {"204": {"description": "Done."}}
    else:
        success = {str(operation.status): {"description": "Done.", "content": content(types["return"])}}  # type: ignore[dict-item]
    return {
        "operationId": operation.view.__name__,
        "summary": " ".join((inspect.getdoc(operation.view) or "").split()),
        "parameters": parameters,
        **({"requestBody": {"content": content(types["body"])}} if "body" in types else {}),
        "responses": {**success, "default": {"description": "What is wrong.", "content": content(Error)}},
    }
