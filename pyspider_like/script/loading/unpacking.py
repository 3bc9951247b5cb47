"""Giving a stored script a folder that holds its files."""

import hashlib
import logging
import os
import re
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath

import msgspec

from pyspider_like.model.errors import ScriptError
from pyspider_like.model.project import Script

log = logging.getLogger(__name__)

_UNSAFE_PART = re.compile(r"\A[. ]*\Z|[\x00-\x1f\\\ud800-\udfff]" + ("|:" if os.name == "nt" else ""))


def split_key(key: str) -> tuple[int, list[str]]:
    """How many folders a stored path goes up from the script's, and its parts from there."""
    parts = key.split("/")
    levels = next((number for number, part in enumerate(parts) if part != ".."), len(parts))
    return levels, parts[levels:]


def is_storable(key: str) -> bool:
    parts = split_key(key)[1]
    return bool(parts) and not any(map(_UNSAFE_PART.search, parts))


def folder_for(script: Script, filename: str) -> Path:
    """The folder in which the script finds its files."""
    home = Path(filename).parent
    if not script.files:
        return home
    for key in (*script.files, *script.modules):
        if not is_storable(key):
            raise ScriptError(f"its stored path {key!r:.80} is not allowed. Add the script again.")
    # What it writes beside itself must land where its owner looks for it.
    if script.uses_local_files and all(os.path.isfile(home / key) for key in script.files):
        if changed := [key for key, data in script.files.items() if not _holds(home / key, data)]:
            log.warning(
                "%s has changed since %s was saved. This machine reads it as it is now, and others get it "
                "after `project add`.",
                *(changed[0], filename),
            )
        return home
    try:
        try:
            folder = _unpack(script, filename, _parent_folder(script.uses_local_files))
        except (OSError, RuntimeError):  # a service may have no home folder, or one that is read-only
            folder = _unpack(script, filename, _temporary_folder())
    except OSError as error:
        raise ScriptError(
            f"its files cannot be unpacked ({error}). Set TMPDIR to a folder that can be written."
        ) from None
    if script.uses_local_files:
        log.warning(
            "This machine lacks some saved files of %s, so it runs in %s, and any new file that it makes "
            "beside itself lands there. Give output a path of its own, or save the script again with `project add`.",
            *(filename, folder),
        )
    return folder


def _parent_folder(may_get_output: bool) -> Path:
    """A cache may be deleted at any time, so it is no place for what a script writes."""
    variable, default = ("XDG_DATA_HOME", ".local/share") if may_get_output else ("XDG_CACHE_HOME", ".cache")
    return Path(os.environ.get(variable) or Path.home() / default).absolute() / "pyspider-like"


@cache
def _temporary_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="pyspider-like-"))


def _unpack(script: Script, filename: str, parent: Path) -> Path:
    """Each version has one folder, which all processes share, so a killed one leaves nothing of its own."""
    contents = {key: text.encode() for key, text in script.modules.items()} | script.files
    depth = max(split_key(key)[0] for key in contents)
    *above, name = PureWindowsPath(filename).parts  # this reads either system's paths
    folders = above[len(above) - depth :]
    if depth > len(above[1:]) or not all(map(is_storable, (*folders, name))) or ".." in (*folders, name):
        raise ScriptError("a stored path leads out of its project. Add the script again.")
    version = hashlib.sha256(msgspec.msgpack.encode((filename, contents), order="sorted")).hexdigest()
    parent.mkdir(0o700, parents=True, exist_ok=True)
    root = parent / version[:24]
    root.mkdir(0o700, exist_ok=True)
    # A path may go further up and come down again, as `parents[2] / "shop/spiders"` does.
    outer = [part for part in above[1 : len(above) - depth] if part != ".." and is_storable(part)]
    for part in outer:
        _make_folder(root := root / part)
    made = set()
    for key, content in {**contents, name: script.source.encode()}.items():
        levels, parts = split_key(key)
        relative = Path(*folders[: depth - levels], *parts)
        for folder in reversed(relative.parents):
            if folder not in made:
                _make_folder(root / folder)
                made.add(folder)
        _write(root / relative, content)
    if os.path.isabs(filename):
        for folder in made:
            _link_the_rest(Path(filename).parents[depth] / folder, root / folder)
    return root.joinpath(*folders)


def _holds(file: Path, content: bytes) -> bool:
    try:
        return file.stat().st_size == len(content) and file.read_bytes() == content
    except OSError:
        return False


def _make_folder(folder: Path) -> None:
    if folder.is_symlink():  # nothing may be written through a link
        folder.unlink()
    folder.mkdir(exist_ok=True)


def _write(file: Path, content: bytes) -> None:
    """Atomically, since another process may be reading the file."""
    if file.is_symlink() or not _holds(file, content):
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".", delete=False) as part:
            part.write(content)
        os.replace(part.name, file)


def _link_the_rest(original: Path, copy: Path) -> None:
    """On a machine that has the script's own folder, the files that are not stored stay within its reach."""
    with suppress(OSError):
        for entry in original.iterdir():
            with suppress(OSError):  # it is there already, or this system has no links
                (copy / entry.name).symlink_to(entry)
