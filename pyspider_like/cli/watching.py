"""`project add --watch`."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from pyspider_like.model.errors import CrawlError
from pyspider_like.model.project import Script
from pyspider_like.script.loading.source import read_script

_LOOK_SECONDS = 0.3


def _stamp(file: Path, script: Script) -> list[object]:
    """Changes with the script, its modules, or the folder, where a missing module may appear."""
    stamps: list[object] = []
    for path in (file, file.parent, *(file.parent / module for module in script.modules)):
        with suppress(OSError):
            stamps.append((path.stat().st_mtime_ns, path.stat().st_size))
    return stamps


def watch_script(file: Path, script: Script, save: Callable[[Script], None]) -> None:
    click.echo(f"Watching {file}. Ctrl-C ends the watch, and leaves the project as it is.")
    handled: list[object] = []
    last = handled
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(_LOOK_SECONDS)
            before, last = last, _stamp(file, script)
            if last != before or last == handled:  # an editor may still be writing
                continue
            handled = last
            try:
                if (latest := read_script(file)) != script:
                    script = latest
                    save(script)
                    click.echo(f"{time.strftime('%H:%M:%S')} Saved {file}.")
            except CrawlError as error:
                click.echo(
                    f"{time.strftime('%H:%M:%S')} Not saved, so the last version runs on. {error}", err=True
                )
