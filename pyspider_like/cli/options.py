"""Options that several commands share, and the settings that they all come to."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from pyspider_like.launch.settings import Settings

Command = TypeVar("Command", bound=Callable[..., Any])

COMPONENTS = ("scheduler", "fetcher", "renderer", "processor", "result_worker")


class Rate(click.ParamType):  # type: ignore[type-arg]
    name = "rate"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        from pyspider_like.model.project import parse_rate

        try:
            return parse_rate(str(value))
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)


class Json(click.ParamType):  # type: ignore[type-arg]
    """In the config file it is written as it is, not as a string."""

    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        import json

        try:
            return json.loads(value) if value.lstrip().startswith(("[", "{")) else value
        except ValueError as error:
            self.fail(f"it is not valid JSON ({error}).", param, ctx)


def _arguments(_ctx: click.Context, _parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    arguments = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not key or not equals or not key.isprintable() or "://" in key:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE, as in -a url=https://example.org/.")
        arguments[key] = value
    return arguments


rate_option = click.option(
    "--rate", type=Rate(), metavar="R", help="Pages a second; inf for no limit.  [default: 10]"
)
burst_option = click.option(
    "--burst", type=Rate(), metavar="N", help="Pages that may go at once after a lull.  [default: 10]"
)
args_option = click.option(
    "-a",
    "--arg",
    "args",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_arguments,
    help="A value for self.args.",
)


def output_option(meaning: str) -> Callable[[Command], Command]:
    path = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
    return click.option("-o", "--output", metavar="FILE", type=path, help=meaning)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def get_settings(*components: str, **options: Any) -> Settings:
    """From the global options, those of `components`, and `options`. Sets logging up too."""
    from pyspider_like.cli.bridge import bridge_settings
    from pyspider_like.cli.listening import take_listener
    from pyspider_like.cli.webui import web_settings
    from pyspider_like.launch.logs import configure_logging
    from pyspider_like.launch.settings import Settings
    from pyspider_like.queues import check_url
    from pyspider_like.queues.protocol import Role
    from pyspider_like.runtime.tuning import tune_process

    tune_process()
    top = click.get_current_context().find_root()
    assert isinstance(top.command, click.Group)
    current = click.get_current_context()
    values = {**top.params, "listeners": {}}
    for name in components:
        command = top.command.commands[name]
        given = dict((current if command is current.command else command.make_context(name, [], top)).params)
        if name == "webui":
            given = {name: web_settings(given)}
        elif name == "bridge":
            given = {name: bridge_settings(given)}
        if listener := take_listener(name, given):
            values["listeners"][Role(name)] = listener
        values.update({key: value for key, value in given.items() if not key.startswith("metrics_")})
    settings = Settings(
        **{key: value for key, value in {**values, **options}.items() if value not in (None, "")}
    )
    configure_logging(settings)
    if settings.message_queue is not None:
        check_url(settings.message_queue)
    return settings


def was_given(option: str, anywhere: bool = True) -> bool:
    """Whether a global option was set: `anywhere`, or else on the command line."""
    source = click.get_current_context().find_root().get_parameter_source(option)
    sources = click.core.ParameterSource
    return source is not sources.DEFAULT if anywhere else source is sources.COMMANDLINE


def print_json(value: object) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
