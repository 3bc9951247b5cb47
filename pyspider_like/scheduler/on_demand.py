"""Attempts that a bridge waits for. A request's options apply to one attempt, and are never stored."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import structs

from pyspider_like.model.task import Options, Waiter


class OnDemandRequest(NamedTuple):
    """What a bridge has asked of one task. It is kept in memory only, since a bridge that gets no reply asks again."""

    options: Options
    waiters: tuple[Waiter, ...]
    stored: Options  # the task's own, which apply again afterwards
    was_pending: bool  # the crawl had yet to fetch this task, so a failure must not end it


def make_request(
    options: Options, stored: Options, is_pending: bool, earlier: OnDemandRequest | None
) -> OnDemandRequest:
    assert options.waiter is not None
    if earlier is None:
        return OnDemandRequest(options, (options.waiter,), stored, is_pending)
    is_alike = structs.replace(earlier.options, waiter=options.waiter) == options
    return OnDemandRequest(
        options, (*(earlier.waiters if is_alike else ()), options.waiter), stored, earlier.was_pending
    )


def after_link(request: OnDemandRequest, link: Options) -> OnDemandRequest | None:
    """A link has started the task over. One attempt serves both, if they want the same of it."""
    is_alike = (link.callback, link.save) == (request.options.callback, request.options.save)
    if not is_alike or link.schedule.cancel or link.schedule.exetime:
        return None
    return request._replace(stored=link, was_pending=True)


def options_to_store(options: Options, callbacks: Mapping[str, Options]) -> Options:
    """For a task that is new to the crawl: its callback's options, and none of the request's secrets."""
    own, asked = callbacks.get(options.callback) or Options(options.callback), options.fetch
    fetch = structs.replace(
        own.fetch, method=asked.method, data=asked.data, allow_private=asked.allow_private
    )
    return structs.replace(own, public_only=True, from_bridge=True, fetch=fetch)
