"""`self.secrets` and `secret()`: the values that a script reads, which are then masked in all that it gives."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache

from pyspider_like.model.concealing import Concealer, map_texts
from pyspider_like.model.masking import Masker, keep_out_of_logs, masker_of, names_in, revealed, shown
from pyspider_like.model.project import Project
from pyspider_like.model.secrets import new_tag, secret_name, secrets_in_environment, value_of
from pyspider_like.model.spellings import SHORTEST_SECRET
from pyspider_like.model.task import Options, Pairs, Task
from pyspider_like.model.urls import WEB_SCHEMES

_NAMED = re.compile(r"""\bsecret(?:s\[|s\.get\(|\()\s*["']([\w.-]{1,64})["']""", re.ASCII)
# Arguments are concealed before a new project has its own tag. No page can forge a mark in them.
_ARGS_TAG = "arg"
# The secrets that were read outside a script, as in the body of a class that a program later gives to `run`.
read_early: dict[str, str] = {}


class Secrets(Mapping[str, str]):
    """The secrets of one loaded script. Only those that it uses are masked, so other projects' do not touch it."""

    def __init__(self, values: Mapping[str, str], tag: str, sources: Sequence[str] = ()) -> None:
        """A secret that `sources` name is masked from the start, whichever callbacks this process has run."""
        self.tag = tag
        self._values = values
        self.may_be_read = bool(values) and any("secret" in source for source in sources)
        named = {secret_name(name) for source in sources for name in _NAMED.findall(source)} if values else ()
        self.used: Pairs = ()
        self.use(pair for pair in _usable(values) if pair[0] in named)

    def __getitem__(self, name: str) -> str:
        name = secret_name(name)
        value = value_of(self._values, name)
        self.use([(name, value)])
        return value

    def __contains__(self, name: object) -> bool:
        return secret_name(name) in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<secrets {', '.join(sorted(self._values))}>"

    def use(self, secrets: Iterable[tuple[str, str]]) -> None:
        if new := set(secrets).difference(self.used):
            self.used = tuple(sorted({*self.used, *new}))
            keep_out_of_logs(self.used)

    def lasting_url(self, url: str) -> str:
        """For a task's id or a file's name, which must not change with a secret's value, or give it away."""
        return shown(self.concealer.url(url)) if self.used else url

    def lasting_options(self, options: Options) -> Options:
        return _shown_options(self.concealer.options(options)) if self.used else options

    @property
    def all(self) -> dict[str, str]:
        return {**self._values, **dict(self.used)}

    @property
    def masker(self) -> Masker:
        return masker_of(self.used)

    @property
    def concealer(self) -> Concealer:
        return _concealer(self.used, self.tag)


def secrets_for(project: Project, values: Mapping[str, str]) -> Secrets:
    sources = [project.script.source, *project.script.modules.values()]
    secrets = Secrets(values, project.info.secret_tag or new_tag(), sources)
    if in_args := {name for text in project.args.values() for name in names_in(text)}:
        secrets.use(pair for pair in _usable(values) if pair[0] in in_args)
    return secrets


def every_secret(values: Mapping[str, str], tag: str) -> Secrets:
    """For what reaches a project from outside its script, and so may hold a secret that the script does not name."""
    secrets = Secrets(values, tag)
    secrets.use(_usable(values))
    return secrets


def concealed_args(args: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    if not (args and values):
        return dict(args)
    masker = masker_of(_usable(values))
    return {
        name: masker.conceal(
            text, _ARGS_TAG, "url" if text.startswith(WEB_SCHEMES) and "?" in text else "plain"
        )
        for name, text in args.items()
    }


def revealed_args(args: Mapping[str, str], secrets: Secrets) -> dict[str, str]:
    """A secret in an argument counts as read by the script. Raises SecretError if one is not set."""
    return {name: revealed(text, _ARGS_TAG, secrets.__getitem__) for name, text in args.items()}


def _usable(values: Mapping[str, str]) -> Pairs:
    return tuple(sorted(pair for pair in values.items() if len(pair[1].strip()) >= SHORTEST_SECRET))


def secrets_of(task: Task) -> Secrets:
    """The secrets that the task carries, for where no script is loaded."""
    secrets = Secrets({}, task.secrets.tag if task.secrets else "")
    secrets.use(task.secrets.values if task.secrets else ())
    return secrets


@lru_cache(maxsize=32)
def _shown_options(options: Options) -> Options:
    return map_texts(options, shown)


@lru_cache(maxsize=64)
def _concealer(secrets: Pairs, tag: str) -> Concealer:
    return Concealer(masker_of(secrets), tag)


current_secrets: ContextVar[Secrets | None] = ContextVar("secrets", default=None)


def secret(name: str) -> str:
    """`self.secrets[name]`, for where there is no `self`: in `crawl_config`, in `@config` or at the top level."""
    if (secrets := current_secrets.get()) is not None:
        return secrets[name]
    name = secret_name(name)
    read_early[name] = value = value_of(secrets_in_environment(), name)
    return value
