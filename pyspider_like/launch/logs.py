"""Logging, set up the same in every process."""

import logging
import sys

from pyspider_like.launch.settings import Settings
from pyspider_like.model.errors import ConfigError

# Crawled text reaches the log inside error messages, and must not drive the terminal.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def harmless(text: str) -> str:
    return text.translate(_CONTROLS)


class _ToStderr(logging.Handler):
    """Looks `sys.stderr` up each time, since the live display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(harmless(self.format(record)) + "\n")
        except Exception:
            self.handleError(record)


def configure_logging(settings: Settings) -> None:
    if settings.logging_config is None:
        level = logging.DEBUG if settings.debug else logging.INFO
        logging.basicConfig(
            level=level,
            format="%(asctime)s %(levelname)s %(message)s",
            datefmt="%H:%M:%S",
            handlers=[_ToStderr()],
            force=True,
        )
        for library in ("alembic", "filelock", "asyncio"):
            logging.getLogger(library).setLevel(logging.WARNING)
        return
    import json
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
