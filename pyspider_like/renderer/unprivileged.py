"""Starting the browser as `nobody`, since Chromium has no sandbox for root."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Playwright makes the profile's folder itself, and names it only in the arguments.
_STARTER = """#!/bin/sh
for each; do case $each in --user-data-dir=*) profile=${{each#*=}};; esac; done
chown 65534:65534 "$profile" || exit
HOME=$profile exec setpriv --reuid 65534 --regid 65534 --clear-groups {program} "$@"
"""
_SETTINGS = ("PATH", "LANG", "LC_", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "FONTCONFIG_")


@contextmanager
def starter_as_nobody(program: str) -> Iterator[str]:
    """A program to launch in the browser's place."""
    with tempfile.TemporaryDirectory() as folder:
        starter = Path(folder, "chromium")
        starter.write_text(_STARTER.format(program=shlex.quote(program)))
        starter.chmod(0o700)
        yield str(starter)


def environment_for_nobody() -> dict[str, str | float | bool]:
    """Root's environment may hold secrets, which any other process of `nobody` could read."""
    return {name: value for name, value in os.environ.items() if name.startswith(_SETTINGS)}
