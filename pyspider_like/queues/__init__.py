"""The queues between components: one protocol, with an embedded and a Redis back end."""

import re

from pyspider_like.model.errors import ConfigError
from pyspider_like.model.urls import mask_password
from pyspider_like.queues.protocol import Broker, Limits, WorkerInfo

REDIS_SCHEMES = ("redis://", "rediss://", "unix://")


async def connect(url: str, worker_info: WorkerInfo, limits: Limits) -> Broker:
    """Join the queues at `url`. Each back end is imported only where it is used."""
    check_url(url)
    if url.startswith("embedded:"):
        from pyspider_like.queues.socket_link import join

        return await join(url, worker_info)
    from pyspider_like.queues.redis_streams import RedisBroker

    return await RedisBroker.connect(url, worker_info, limits)


def check_url(url: str) -> None:
    if not url.startswith(("embedded:", *REDIS_SCHEMES)):
        raise ConfigError(
            f"The message queue {mask_password(url)} is not supported. Use Redis "
            "(--message-queue redis://HOST:6379/0), or leave the option out for the embedded queues."
        )
    # These would end the password early: we would connect to the wrong place, and log the rest of it.
    scheme, _, rest = re.split(r"\?\w+=", url)[0].partition("://")
    credentials, _, address = rest.rpartition("@")
    if scheme in ("redis", "rediss") and re.search(r"[/?#\s]", credentials):
        raise ConfigError(
            f"The password in {scheme}://:***@{address} must be percent-encoded: "
            "%2F for /, %3F for ?, %23 for # and %20 for a space."
        )
