"""`bridge`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from pyspider_like.cli.options import Json, get_settings
from pyspider_like.model.errors import ConfigError

if TYPE_CHECKING:
    from pyspider_like.bridge.settings import BridgeSettings
    from pyspider_like.launch.settings import Settings


@click.command()
@click.option("--redis", metavar="URL", help="Where requests arrive.  [default: the message queue]")
@click.option("--queue-key", metavar="KEY", help="The list of requests.  [default: aparser_redis_api]")
@click.option(
    "--result-ttl",
    type=click.IntRange(1, 10**9),
    metavar="SECONDS",
    help="How long an unclaimed reply is kept.  [default: 3600]",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="SECONDS",
    help="The longest a request may take.  [default: 60]",
)
@click.option(
    "--concurrency", type=click.IntRange(1, 5000), metavar="N", help="Requests at once.  [default: 100]"
)
@click.option("--allow-private", is_flag=True, help="Let requests reach loopback and private addresses.")
@click.option(
    "--projects", metavar="NAME", multiple=True, help="A project that requests may name as their parser."
)
@click.option("--proxies", type=Json(), help="The pool behind useproxy: a list, or lists by name.")
@click.option(
    "--presets", type=Json(), help='Options by parser and name: {"Net::HTTP": {"quick": {"timeout": 5}}}.'
)
def bridge(**_options: Any) -> None:
    """Answer the requests that other programs push to a Redis list."""
    from pyspider_like.cli.running import run_until_signalled
    from pyspider_like.queues.protocol import Role

    settings = get_settings("fetcher", "bridge")
    check_bridge(settings)
    run_until_signalled(Role.BRIDGE, settings)


def bridge_settings(options: dict[str, Any]) -> BridgeSettings:
    import msgspec

    from pyspider_like.bridge.settings import BridgeSettings

    given = {key: value for key, value in options.items() if value not in (None, "")}
    given["projects"] = [name for names in given["projects"] for name in names.replace(",", " ").split()]
    if not isinstance(pools := given.get("proxies") or {}, dict):
        pools = {"default": pools}
    given["proxies"] = {name: [pool] if isinstance(pool, str) else pool for name, pool in pools.items()}
    try:
        return msgspec.convert(given, BridgeSettings)
    except msgspec.ValidationError as error:
        raise ConfigError(
            f"The bridge's options are not valid: {error}. `bridge --help` shows their form."
        ) from None


def check_bridge(settings: Settings) -> None:
    """Before anything starts."""
    from pyspider_like.launch.bridging import bridge_parts

    bridge_parts(settings)


COMMANDS = (bridge,)
