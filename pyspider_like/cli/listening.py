"""The options that make a component listen: for XML-RPC, and for metrics."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import click

from pyspider_like.cli.options import Command
from pyspider_like.model.errors import ConfigError

if TYPE_CHECKING:
    from pyspider_like.launch.settings import Listener, Settings
    from pyspider_like.queues.protocol import Role


LOOPBACK = "127.0.0.1"
PORT = click.IntRange(0, 65535)
_RPC_PORTS = {"scheduler": 23333, "fetcher": 24444}


def xmlrpc_options(command: Command) -> Command:
    name = command.__name__
    default = "on" if name == "scheduler" else "off"
    click.option("--xmlrpc-port", type=PORT, metavar="N", help=f"[default: {_RPC_PORTS[name]}]")(command)
    click.option("--xmlrpc-host", metavar="ADDRESS", help=f"[default: {LOOPBACK}]")(command)
    click.option("--xmlrpc/--no-xmlrpc", default=None, help=f"Serve XML-RPC.  [default: {default}]")(command)
    return command


def metrics_options(command: Command) -> Command:
    host = click.option("--metrics-host", metavar="ADDRESS", default=LOOPBACK, help=f"[default: {LOOPBACK}]")
    port = click.option("--metrics-port", type=PORT, metavar="N", help="Serve /metrics and /health.")
    return port(host(command))


def take_listener(name: str, options: dict[str, Any]) -> Listener | None:
    """Removes the XML-RPC options, which two components have under the same names."""
    from pyspider_like.launch.settings import Listener

    wanted, host, port = (options.pop(key, None) for key in ("xmlrpc", "xmlrpc_host", "xmlrpc_port"))
    if not (name == "scheduler" if wanted is None else wanted):
        return None
    is_asked_for = (wanted, host, port) != (None, None, None)
    return Listener(host or LOOPBACK, _RPC_PORTS[name] if port is None else port, is_asked_for)


def check_listeners(settings: Settings) -> None:
    from pyspider_like.runtime.listener import is_loopback

    for role, listener in settings.listeners.items():
        if settings.xmlrpc_secret is None and not is_loopback(listener.host):
            raise ConfigError(
                f"The {role}'s XML-RPC on {listener.host} would be open to the network. Set a secret in "
                "PYSPIDER_LIKE_XMLRPC_SECRET or --xmlrpc-secret (before the command), or leave --xmlrpc-host out."
            )


def monitoring(settings: Settings, roles: Collection[Role], alone: bool) -> AbstractContextManager[None]:
    """As the running command's own options ask."""
    options = click.get_current_context().params
    if options["metrics_port"] is None:
        return nullcontext()
    from pyspider_like.launch.monitoring import monitored

    return monitored(settings, roles, alone, options["metrics_host"], options["metrics_port"])
