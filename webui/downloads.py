"""Exports, sent while they are being written."""

import io
from collections.abc import Callable, Iterable
from typing import IO, Any
from urllib.parse import quote

from flask import Response

from pyspider_like.control.export import stored_results, writer_for

from .services import control

_CHUNK = 2**16


class _Sink(io.RawIOBase):
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._write(bytes(data))
        return len(data)


class _Written(Response):
    """Its body comes from a function that writes to a file, by way of WSGI's `write`."""

    automatically_set_content_length = False
    produce: Callable[[IO[bytes]], None]

    def __call__(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        write = start_response(self.status, self.get_wsgi_headers(environ).to_wsgi_list())
        if environ["REQUEST_METHOD"] != "HEAD":
            with io.BufferedWriter(_Sink(write), _CHUNK) as file:
                self.produce(file)
        return ()


def export_response(name: str, format_name: str, ending: str) -> Response:
    write = writer_for(None, format_name)
    results = stored_results(control().results, [control().project(name).name])
    response = _Written(iter(()), content_type="application/octet-stream")
    response.produce = lambda file: write(results, file)
    response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(name)}.{ending}"
    return response
