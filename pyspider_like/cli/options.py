"""Options that several commands share."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from pyspider_like.model.project import parse_rate

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

LOOPBACK = "127.0.0.1"
PORT = click.IntRange(0, 65535)
RPC_PORTS = {"scheduler": 23333, "fetcher": 24444}

seconds_option = partial(click.option, metavar="SECONDS", type=click.FloatRange(0, 1e6, min_open=True))


def count_option(*names: str, least: int = 1, most: int | None = None, **more: Any) -> Decorator:
    """An option that takes a whole number, and shows its `default` in `--help`."""
    more.setdefault("show_default", True)
    return click.option(*names, type=click.IntRange(least, most), metavar="N", **more)


class Rate(click.ParamType):  # type: ignore[type-arg]
    name = "rate"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_rate(str(value))
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)


class Json(click.ParamType):  # type: ignore[type-arg]
    """A JSON value: text on the command line, and a plain list or object in the config file."""

    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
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


def _browser(_ctx: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    from pyspider_like.http.impersonation.names import check_browser

    return name and check_browser(name)


impersonate_option = click.option(
    "--impersonate", metavar="BROWSER", callback=_browser, help="Ask as chrome, firefox or safari does."
)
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
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
format_option = click.option(
    "--format",
    "format_name",
    metavar="jsonl|json|csv|xlsx|parquet|txt|warc",
    help="[default: by the file's ending, or else jsonl]",
)
callback_option = click.option("--callback", metavar="NAME", help="Reprocess only this callback's pages.")
failed_option = click.option(
    "--failed", is_flag=True, help="Reprocess only the pages whose callback has failed."
)
processor_num_option = count_option("--processor-num", most=256, help="Run the callbacks in N subprocesses.")


def middleware_key(ctx: click.Context) -> str:
    return f"middleware of {ctx.command.name}"


_middleware_option = partial(
    click.option,
    "--middleware",
    metavar="CLASS",
    multiple=True,
    help="A class, as module.Class, that sees each request and response.",
)
fetcher_middleware_option = _middleware_option()
# For the other commands that make requests. It takes the place of the fetcher's, which they have by default.
middleware_option = _middleware_option(
    expose_value=False, callback=lambda ctx, _, names: ctx.meta.update({middleware_key(ctx): names})
)


def output_option(meaning: str) -> Decorator:
    path = click.Path(dir_okay=False, allow_dash=True)  # as text, since a Path would spoil a URL
    return click.option("-o", "--output", metavar="FILE|URL", type=path, help=meaning)


def one_crawl_options(command: Command) -> Command:
    """The options that `one` and `crawl` share."""
    for option in reversed(
        [
            format_option,
            count_option("--max-pages", help="Stop at this many pages."),
            count_option("--max-depth", least=0, help="Follow links this far from a start URL."),
            rate_option,
            burst_option,
            args_option,
            processor_num_option,
            middleware_option,
            click.option(
                "--rerun", is_flag=True, help="With --data-path: a new run that fetches everything again."
            ),
            click.option("-i", "--interactive", is_flag=True, help="Open a Python console after each page."),
        ]
    ):
        option(command)
    return command


def xmlrpc_options(command: Command) -> Command:
    name = command.__name__
    default = "on" if name == "scheduler" else "off"
    click.option("--xmlrpc-port", type=PORT, metavar="N", help=f"[default: {RPC_PORTS[name]}]")(command)
    click.option("--xmlrpc-host", metavar="ADDRESS", help=f"[default: {LOOPBACK}]")(command)
    click.option("--xmlrpc/--no-xmlrpc", default=None, help=f"Serve XML-RPC.  [default: {default}]")(command)
    return command


def metrics_options(command: Command) -> Command:
    host = click.option("--metrics-host", metavar="ADDRESS", default=LOOPBACK, help=f"[default: {LOOPBACK}]")
    port = click.option("--metrics-port", type=PORT, metavar="N", help="Serve /metrics and /health.")
    return port(host(command))
