"""Choosing the files that are stored with a script, besides its modules."""

import ast
import logging
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from pyspider_like.model.errors import ScriptError
from pyspider_like.script.loading import own_paths, private_files
from pyspider_like.script.loading.file_use import FileUse
from pyspider_like.script.loading.unpacking import is_storable

log = logging.getLogger(__name__)

MOST_BYTES = 4 * 2**20  # each version keeps a copy, and every reader of the projects decodes the latest
MOST_FILES = 500
_TEXT_DATA = frozenset({
    ".cfg", ".css", ".csv", ".gql", ".graphql", ".html", ".ini", ".j2", ".jinja", ".js", ".json", ".sql", ".toml",
    ".tsv", ".txt", ".xml", ".xsd", ".xsl", ".xslt", ".yaml", ".yml",
})  # fmt: skip
_OUTPUT_FOLDERS = frozenset(
    {"cache", "downloads", "exports", "logs", "out", "output", "results", "tests", "tmp"}
)
_LOCAL_COMMENT = re.compile(r"^[ \t]*#[ \t]*local-files[ \t]*:(.*)$", re.MULTILINE | re.IGNORECASE)


def _is_data(entry: Path, is_named: bool) -> bool:
    is_of_kind = entry.suffix != ".py" if is_named else entry.suffix.lower() in _TEXT_DATA
    return is_of_kind and os.path.isfile(entry)


class DataFiles:
    """The files that the code names, and the text data in its packages and in the folders that it names."""

    def __init__(self, script: Path, sources: Mapping[Path, str], trees: Sequence[ast.AST]) -> None:
        self.found: dict[str, bytes] = {}
        self._script = script
        self._sources = sources
        self._trees = trees
        self._use = FileUse(trees)
        self._names = self._use.names | {
            module.stem + suffix for module in sources for suffix in self._use.suffixes
        }
        # "*.json" would take whatever happens to lie beside the script.
        self._patterns = [name for name in self._names if "*" in name and re.match(r"[^.]*[^\W_]", name)]
        lines = (line for source in sources.values() for line in _LOCAL_COMMENT.findall(source))
        self._local = [each.strip().strip("/") for line in lines for each in line.split(",")]
        self._visited: set[tuple[Path, bool]] = set()
        self._taken: set[str] = set()
        self._warned: set[Path] = set()
        self._bytes = 0
        self._bounds: list[Path] = []

    def gather(self, folders: Sequence[Path], packages: Collection[Path]) -> None:
        """`folders` lead from the script's own up to the project's root."""
        self._bounds = [each.resolve() for each in (folders[-1], *packages)]
        self._search(folders[0], whole=False)
        for package in sorted(packages):
            self._search(package, whole=package not in folders, in_package=True)
        for folder in folders[1:]:
            self._search(folder, whole=False, skipping=frozenset(self._taken))
        self._warn_of_unnamed()

    @property
    def uses_local_files(self) -> bool:
        """Whether the code may write beside itself, or makes a path to a file that is not stored."""
        known = {part for key in self.found for part in key.split("/")}
        known.update(part for module in self._sources for part in module.parts)
        return not own_paths.are_only_read(self._trees) or not all(
            any(fnmatchcase(part, name) for part in known) for name in self._use.path_names
        )

    def _search(
        self, folder: Path, whole: bool, in_package: bool = False, skipping: Collection[str] = ()
    ) -> None:
        if (visit := (folder.resolve(), whole)) in self._visited:
            return
        self._visited.add(visit)
        whole = whole and not private_files.is_data_folder(folder)
        try:
            entries = sorted(each for each in folder.iterdir() if each.name not in skipping)
        except OSError:
            return
        for entry in entries:
            is_named = entry.name in self._names
            is_wanted = is_named or whole or any(fnmatchcase(entry.name, each) for each in self._patterns)
            if not (is_wanted or in_package) or self._is_local(entry):
                continue
            if os.path.isdir(entry):
                if not private_files.is_foreign(entry) and self._is_inside(entry):
                    is_asked_for = entry.name in self._use.path_names or (
                        whole and entry.name not in _OUTPUT_FOLDERS
                    )
                    is_input = entry.name not in self._use.written and entry not in self._script.parents
                    self._search(entry, is_asked_for and is_input, in_package)
            elif is_wanted and _is_data(entry, is_named) and entry.name not in self._use.written:
                self._take(entry, is_named)

    def _warn_of_unnamed(self) -> None:
        """Warns of files beside the script that a path such as `f"{site}.json"` may mean, unless they are output."""
        endings = [name for name in self._use.path_names - self._use.written if name.startswith("*.")]
        for file in sorted(
            {file for name in endings for file in self._script.parent.glob(f"*{Path(name).suffix}")}
        ):
            is_new = self._key(file) not in self.found and file.name not in self._use.written
            if is_new and _is_data(file, is_named=False) and not self._is_local(file):
                with suppress(OSError), file.open("rb") as opened:
                    if not private_files.is_export(opened.read(2**16)):
                        self._leave(file, "the code does not write out its name, or that of a folder for it")

    def _key(self, file: Path) -> str:
        return Path(os.path.relpath(file, self._script.parent)).as_posix()

    def _is_local(self, entry: Path) -> bool:
        return any(pattern.strip(".") and entry.match(pattern) for pattern in self._local)

    def _is_inside(self, entry: Path) -> bool:
        return any(map(entry.resolve().is_relative_to, self._bounds))

    def _take(self, file: Path, is_named: bool) -> None:
        self._taken.add(file.name)
        key = self._key(file)
        if key in self.found:
            return None
        if not self._is_inside(file):
            return self._leave(file, "it is a link that leads out of the project")
        if not is_storable(key):
            return self._leave(file, "its name has a character that cannot be stored")
        if why := private_files.why_private_name(file):
            return self._leave(file, why)
        try:
            with file.open("rb") as opened:
                content = opened.read(MOST_BYTES + 1)
        except OSError as error:
            return self._leave(file, f"it cannot be read ({error.strerror})")
        if not is_named and private_files.is_export(content):
            return None
        if why := private_files.why_private_content(content, is_named):
            return self._leave(file, why)
        self.found[key] = content
        self._bytes += len(content)
        return self._check_limits(key)

    def _leave(self, file: Path, why: str) -> None:
        if file not in self._warned:
            self._warned.add(file)
            log.warning(
                "%s is not stored with %s, since %s. Other machines will lack it. The comment "
                "`# local-files: %s` ends this warning.",
                *(self._key(file), self._script.name, why, file.name),
            )

    def _check_limits(self, latest: str) -> None:
        if self._bytes > MOST_BYTES:
            largest = max(self.found, key=lambda key: len(self.found[key]))
            fault, name = f"are over {MOST_BYTES >> 20} MiB, and the largest is {largest}", Path(largest).name
        elif len(self.found) > MOST_FILES:
            fault, name = f"are more than {MOST_FILES}, with {latest}", Path(latest).parent.name or latest
        else:
            return
        raise ScriptError(
            f"The files to store with {self._script.name} {fault}. Move what the script does not need, or "
            f"leave it on this machine with a comment in the script, as in `# local-files: {name}`."
        )
