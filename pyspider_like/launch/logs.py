"""Logging, set up the same in every process."""

import json
import logging
import os
import re
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from pyspider_like.launch.settings import Settings
from pyspider_like.model.errors import ConfigError
from pyspider_like.model.masking import mask_logs, masked

# Crawled text reaches the log inside error messages, and must not send escape codes to the terminal.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}
_RECORD = re.compile(r'\{"time": "[^"]+", "level": "[^"]+", "logger": ".*\}')
_LONGEST_UNFINISHED = 2**20


def harmless(text: str) -> str:
    """The text with control characters escaped, and secrets and the passwords of URLs masked."""
    return masked(text).translate(_CONTROLS)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "process": f"{socket.gethostname()}:{os.getpid()}",
            "message": record.getMessage(),
            **{key: getattr(record, key) for key in ("project", "reason") if hasattr(record, key)},
        }
        if record.exc_info:
            entry["exception"] = record.exc_text
        return json.dumps(entry, default=str)


def logs_json() -> bool:
    return any(isinstance(handler.formatter, _JsonFormatter) for handler in logging.getLogger().handlers)


class _RecordStream:
    """Stands in for standard output or error, and writes each line that it is given as a JSON record."""

    def __init__(self, stream: Any, stderr: Any) -> None:
        from pyspider_like.script.running.capture import printing_project

        self.stream, self.stderr_for_records = stream, stderr
        self._project = printing_project
        self._unfinished: dict[int, tuple[str | None, str]] = {}  # by thread, with the project that began it

    def write(self, text: str) -> int:
        thread, project = threading.get_ident(), self._project()
        if self._unfinished.get(thread, (project,))[0] != project:
            self.flush()
        *lines, rest = (self._unfinished.pop(thread, (None, ""))[1] + text).split("\n")
        for line in lines:
            self._emit(project, line)
        if rest:
            self._unfinished[thread] = project, rest
        if len(rest) > _LONGEST_UNFINISHED:
            self.flush()
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        if unfinished := self._unfinished.pop(threading.get_ident(), None):
            self._emit(*unfinished)
        self.stderr_for_records.flush()

    def finish(self) -> None:
        while self._unfinished:
            self._emit(*self._unfinished.popitem()[1])

    def _emit(self, project: str | None, line: str) -> None:
        if project or not _RECORD.fullmatch(line):  # a child's records come this way too
            fields = {"name": "print", "levelname": "INFO", "msg": masked(line)}
            record = logging.makeLogRecord(fields | ({"project": project} if project else {}))
            line = _JsonFormatter().format(record)
        self.stderr_for_records.write(line + "\n")

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _own_stderr() -> Any:
    return getattr(sys.stderr, "stderr_for_records", sys.stderr)


@contextmanager
def prints_as_records() -> Iterator[Callable[[], None]]:
    """With JSON logs, whatever is printed joins them. Yields a function that ends this early."""
    names = ("stdout", "stderr") if logs_json() else ()
    streams = {name: _RecordStream(getattr(sys, name), _own_stderr()) for name in names}

    def end() -> None:
        while streams:
            name, stream = streams.popitem()
            stream.finish()
            setattr(sys, name, stream.stream)

    vars(sys).update(streams)
    try:
        yield end
    finally:
        end()


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up each time, since the live display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
            _own_stderr().write(
                (line if isinstance(self.formatter, _JsonFormatter) else harmless(line)) + "\n"
            )
        except Exception:
            self.handleError(record)


def prints_and_logs_to_files() -> bool:
    """Whether all output goes straight to files. If not, a forked process's would stay in its own memory."""
    loggers = logging.getLogger(), *logging.Logger.manager.loggerDict.values()
    standard = sys.__stdout__, sys.__stderr__
    return _own_stderr() is sys.__stderr__ and all(
        type(handler) in (_StderrHandler, logging.NullHandler)
        or (type(handler) is logging.StreamHandler and handler.stream in standard)
        or (type(handler) is logging.FileHandler and "a" in handler.mode)
        for logger in loggers
        for handler in getattr(logger, "handlers", ())
    )


def configure_logging(settings: Settings) -> None:
    mask_logs()
    if settings.logging_config is None:
        level = logging.DEBUG if settings.debug else logging.INFO
        handler = _StderrHandler()
        if settings.log_format == "json":
            handler.setFormatter(_JsonFormatter())
        logging.basicConfig(
            level=level,
            format="%(asctime)s %(levelname)s %(message)s",
            datefmt="%H:%M:%S",
            handlers=[handler],
            force=True,
        )
        for library in ("alembic", "filelock", "asyncio"):
            logging.getLogger(library).setLevel(logging.WARNING)
        return
    from logging import config

    try:
        with open(settings.logging_config, "rb") as file:
            if settings.logging_config.endswith(".json"):
                config.dictConfig(json.load(file))
            else:
                config.fileConfig(
                    settings.logging_config, disable_existing_loggers=False, encoding="utf-8-sig"
                )
    except Exception as error:
        raise ConfigError(
            f"--logging-config {settings.logging_config} cannot be used ({error!r}). It must be a file for Python's "
            "logging.config: INI, or JSON if its name ends in .json."
        ) from None
