"""The Redis API bridge's log."""

from pyspider_like.bridge.keys import Keys
from pyspider_like.bridge.records import Traffic, read_traffic
from pyspider_like.model.errors import MissingError

from ..services import services
from .routing import route


@route("GET", "/bridge")
def get_bridge_traffic() -> Traffic:
    """The bridge's recent requests, newest first, and those that could get no reply."""
    settings = services().settings
    if settings.bridge_redis is None:
        raise MissingError("There is no bridge here: it needs Redis, named in the config's `bridge` section.")
    return read_traffic(Keys(settings.bridge_redis, settings.bridge))
