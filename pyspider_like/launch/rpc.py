"""Serving a component's XML-RPC beside it."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache
from typing import Any

from pyspider_like.compat.xmlrpc.server import Methods, serving
from pyspider_like.launch.settings import Listener, Settings
from pyspider_like.model.errors import ListenError
from pyspider_like.queues.protocol import Role

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving_rpc(
    role: Role, component: Any, listener: Listener, settings: Settings
) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        methods = await _methods(role, component, settings, stack)
        try:
            server = serving(methods, listener.host, listener.port, settings.xmlrpc_secret)
            log.info("The %s's XML-RPC is at %s", role, await stack.enter_async_context(server))
        except ListenError as error:
            if listener.is_explicit:
                raise
            log.warning("This %s goes without XML-RPC. %s", role, error)
        yield


async def _methods(role: Role, component: Any, settings: Settings, stack: AsyncExitStack) -> Methods:
    if role is Role.SCHEDULER:
        from pyspider_like.compat.xmlrpc.scheduler import scheduler_methods
        from pyspider_like.launch.operating import open_control

        return scheduler_methods(cache(lambda: stack.enter_context(open_control(settings))))
    from pyspider_like.compat.xmlrpc.fetcher import fetcher_methods
    from pyspider_like.launch.fetching import open_direct_fetcher

    return fetcher_methods(component, await stack.enter_async_context(open_direct_fetcher(settings)))
