"""Undoing a body's Content-Encoding, a piece at a time, so that limits hold however far it expands.

libcurl's own decoding stops after gzip's first member, fails on a name that browsers ignore, and cannot be paused.
"""

import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pyspider_like.model.archive import zstd_library
from pyspider_like.model.headers import find_headers

_PIECE = 2**16
_MOST_LAYERS = 5
_SPARE_BYTES = 2**20
_GZIP_START = b"\x1f\x8b"
# That of an ordinary frame, and then those of the skippable ones.
_ZSTD_STARTS = (b"\x28\xb5", *(b"%c\x2a" % byte for byte in range(0x50, 0x60)))
_ZSTD_WINDOW_BITS = 23  # RFC 9659
# Real codings that are never offered. Any other name is a server's mistake, and stands for none.
_UNSUPPORTED = frozenset({"aes128gcm", "compress", "x-compress", "dcb", "dcz", "exi", "pack200-gzip"})


class DecompressionError(Exception):
    """The body is not what its Content-Encoding says."""


class _Stream:
    """One gzip member, zstd frame or Brotli stream."""

    error: type[Exception]
    next_starts: tuple[bytes, ...] = ()  # how another of its kind begins, if one may follow
    _library: Any

    def unpack(self, data: bytes) -> tuple[bytes, bytes]:
        """Up to about `_PIECE` bytes of output, and the input that is left for the next call."""
        raise NotImplementedError

    @property
    def has_ended(self) -> bool:
        return bool(self._library.eof)


class _Deflate(_Stream):
    """Servers mix up the three wrappings, so the first bytes decide."""

    error = zlib.error

    def __init__(self, start: bytes, may_be_bare: bool = True) -> None:
        self.next_starts = (_GZIP_START,) if start.startswith(_GZIP_START) else ()
        is_bare = may_be_bare and not (self.next_starts or _is_zlib(start))
        self._library = zlib.decompressobj(-zlib.MAX_WBITS if is_bare else 32 + zlib.MAX_WBITS)

    def unpack(self, data: bytes) -> tuple[bytes, bytes]:
        piece = self._library.decompress(data, _PIECE)
        return piece, self._library.unused_data if self._library.eof else self._library.unconsumed_tail


class _Brotli(_Stream):
    def __init__(self, _start: bytes) -> None:
        import brotli

        self._library, self.error = brotli.Decompressor(), brotli.error
        self._is_finished = False  # after an error, the library raises if it is asked

    def unpack(self, data: bytes) -> tuple[bytes, bytes]:
        now, later = (data, b"") if self._library.can_accept_more_data() else (b"", data)
        piece = self._library.process(now, output_buffer_limit=_PIECE)
        self._is_finished = self._library.is_finished()
        return piece, later

    @property
    def has_ended(self) -> bool:
        return self._is_finished


class _Zstandard(_Stream):
    next_starts = _ZSTD_STARTS

    def __init__(self, _start: bytes) -> None:
        zstd = zstd_library()
        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_BITS}
        self._library, self.error = zstd.ZstdDecompressor(options=options), zstd.ZstdError

    def unpack(self, data: bytes) -> tuple[bytes, bytes]:
        return self._library.decompress(data, _PIECE), self._library.unused_data


def _is_zlib(start: bytes) -> bool:
    return start[0] & 0x0F == 8 and int.from_bytes(start[:2]) % 31 == 0


def _gzip(start: bytes) -> _Stream:
    return _Deflate(start, may_be_bare=False)


_STREAMS: dict[str, Callable[[bytes], _Stream]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": _Zstandard,
}


class _Layer:
    """One coding: its streams, one after another."""

    def __init__(self, coding: str, is_outermost: bool) -> None:
        self.input = b""
        self.has_padding = False  # something else follows the last stream
        self._open = _STREAMS[coding]
        self._least_start = 1 if coding == "br" else 2
        self._is_outermost = is_outermost
        self._stream: _Stream | None = None

    @property
    def is_complete(self) -> bool:
        return self._stream is not None and self._stream.has_ended

    def read(self) -> bytes:
        while (stream := self._current()) is not None:
            try:
                piece, self.input = stream.unpack(self.input)
            except stream.error as error:
                raise DecompressionError(str(error)) from None
            if piece or not (stream.has_ended or self.input):
                return piece
        return b""

    def _current(self) -> _Stream | None:
        last = self._stream
        if last is not None and not last.has_ended:
            return last
        if len(self.input) < self._least_start:
            return None
        if last is not None and not self.input.startswith(last.next_starts):
            self.has_padding = True
            return None
        if last is not None and not self._is_outermost:  # a few bytes on the wire could hold millions
            raise DecompressionError("it has several streams within another")
        self._stream = self._open(self.input)
        return self._stream


class Decompressor:
    """`feed` it the bytes as they arrive, and `read` until nothing comes."""

    def __init__(self, codings: tuple[str, ...]) -> None:
        self._layers = [_Layer(coding, not depth) for depth, coding in enumerate(codings)]
        self.has_padding = False  # the body has ended, and what follows is no part of it
        self._spare = _SPARE_BYTES  # what may yet pass between the layers with no body to show for it

    @property
    def is_complete(self) -> bool:
        return self._layers[-1].is_complete

    def feed(self, data: bytes) -> None:
        self._layers[0].input += data

    def read(self) -> bytes:
        piece = self._read(len(self._layers) - 1)
        self._spare += 2 * len(self._layers) * len(piece)
        return piece

    def _read(self, depth: int) -> bytes:
        layer = self._layers[depth]
        while not (piece := layer.read()) and depth and not layer.has_padding:
            if not (more := self._read(depth - 1)):
                break
            layer.input += more
            self._spare -= len(more)
            if self._spare < 0:
                raise DecompressionError("its layers unpack to nothing")
        self.has_padding |= layer.has_padding
        return piece


def decompressor_for(head: bytes) -> Decompressor | None:
    """None if the body is to be taken as it is."""
    if head.lower().rfind(b"\ncontent-encoding:") < 0:  # several times as fast as the search that follows
        return None
    header = find_headers(head, "content-encoding")
    return Decompressor(codings) if header and (codings := _codings(header)) else None


@lru_cache(maxsize=16)
def _codings(header: str) -> tuple[str, ...]:
    """In the order in which they are undone."""
    names = (name.strip() for name in reversed(header.lower().split(",")))
    codings = tuple(name for name in names if name in _STREAMS or name in _UNSUPPORTED)
    if len(codings) > _MOST_LAYERS or _UNSUPPORTED.intersection(codings):
        raise DecompressionError("that is not supported")
    return codings
