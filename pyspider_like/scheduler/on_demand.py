"""Attempts that someone waits for. Their options serve once, and the stored task stays the crawl's own."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import structs

from pyspider_like.model.task import Options, Waiter


class OnDemandRequest(NamedTuple):
    """Kept in memory only: a waiter who hears nothing asks again."""

    options: Options
    waiters: tuple[Waiter, ...]
    stored: Options
    is_owed: bool  # the crawl had yet to run this task, so a failure must not end it


def make_request(
    options: Options, stored: Options, is_pending: bool, earlier: OnDemandRequest | None
) -> OnDemandRequest:
    assert options.waiter is not None
    if earlier is None:
        return OnDemandRequest(options, (options.waiter,), stored, is_pending)
    is_alike = structs.replace(earlier.options, waiter=options.waiter) == options
    return OnDemandRequest(
        options, (*(earlier.waiters if is_alike else ()), options.waiter), stored, earlier.is_owed
    )


def after_link(request: OnDemandRequest, link: Options) -> OnDemandRequest | None:
    """A link has started the task over. One attempt serves both, if they want the same of it."""
    is_alike = (link.callback, link.save) == (request.options.callback, request.options.save)
    if not is_alike or link.schedule.cancel or link.schedule.exetime:
        return None
    return request._replace(stored=link, is_owed=True)


def lasting(options: Options, callbacks: Mapping[str, Options]) -> Options:
    """For a task that is new to the crawl: its callback's options, and none of the request's secrets."""
    own, asked = callbacks.get(options.callback) or Options(options.callback), options.fetch
    fetch = structs.replace(
        own.fetch, method=asked.method, data=asked.data, allow_private=asked.allow_private
    )
    return structs.replace(own, public_only=True, from_bridge=True, fetch=fetch)
