"""A step's options, and what becomes of them when its URL, its callback or the script is edited."""

import itertools
from collections.abc import Iterator
from typing import TypeVar

from msgspec import msgpack, structs

from pyspider_like.debugger.jobs import LinkContext, PageRequest, TaskStep
from pyspider_like.debugger.runs import Step
from pyspider_like.http.request import method_of
from pyspider_like.model.credentials import public_part
from pyspider_like.model.outcome import Links
from pyspider_like.model.project import ScriptInfo
from pyspider_like.model.task import Fetch, Kind, Options, Schedule
from pyspider_like.model.urls import WEB_SCHEMES, mask_userinfo, md5string, normalize, origin_of

Part = TypeVar("Part", Options, Fetch, Schedule)

# These options decide whether and when a page is asked for, and not what comes back.
_NOT_SENT = ("robots_txt", "retry_statuses", "proxy_rest", "etag", "last_modified")


def each_link(groups: list[Links]) -> Iterator[tuple[str, str, Links]]:
    """Each link's URL, id and group."""
    for group in groups:
        if group.project is None:
            taskids = group.taskids or map(md5string, group.urls)
            yield from zip(group.urls, taskids, itertools.repeat(group))


def given_by(info: ScriptInfo, context: LinkContext) -> LinkContext:
    """Notes in the context that this version of the script gave its options."""
    defaults = info.callbacks.get(context.options.callback, Options())
    return structs.replace(context, digest=info.digest, defaults=defaults)


def linked(context: LinkContext, url: str, group: Links, info: ScriptInfo) -> TaskStep:
    own = structs.replace(context, options=group.options, url=mask_userinfo(url), referrer=group.referrer)
    return TaskStep(url, group.options.callback, given_by(info, own))


def step_of(step: TaskStep, info: ScriptInfo) -> Step:
    """For the REST API."""
    assert step.context is not None
    options = step.context.options
    reads = options.kind is not Kind.PAGE or only_reads(options.fetch.over(info.fetch))
    return Step(step.url, step.callback, msgpack.encode(step.context), reads)


def only_reads(fetch: Fetch) -> bool:
    """A browser's actions may send a form."""
    return method_of(fetch) in ("GET", "HEAD") and not fetch.actions


def differences(before: PageRequest, after: PageRequest) -> list[str]:
    """The names of the options for which the site might give another page."""
    names = [name for name in Fetch.__struct_fields__ if name not in _NOT_SENT]
    changed = [name for name in names if getattr(before.fetch, name) != getattr(after.fetch, name)]
    return changed if before.url == after.url else ["URL", *changed]


def with_url(step: TaskStep) -> TaskStep:
    """A step whose URL has been typed over is a new one, which goes on from the run that was on show."""
    old, url = step.context, mask_userinfo(step.url)
    if old is None or old.url == url:
        return step
    context = structs.replace(
        old, url=url, previous=old.latest or old.previous, latest=None, edited_from=old.url, stored=None
    )
    return structs.replace(step, context=_moved(context, old))


def _moved(context: LinkContext, old: LinkContext) -> LinkContext:
    """Gives a new URL `old`'s options, less the body and, if the origin differs, the credentials."""
    if not context.url or old.options.kind is not Kind.PAGE:
        kind = Kind.PAGE if context.url else Kind.CALL
        return LinkContext(Options(kind=kind), context.url, previous=context.previous, edited_from="")
    fetch = old.options.fetch
    if not fetch.is_plain_get:
        headers = tuple(pair for pair in fetch.headers if pair[0].lower() not in ("content-type", "origin"))
        fetch = structs.replace(fetch, method=None, data=None, headers=headers)
    if _origin(context.url) != _origin(old.url):  # a password may be in what is typed into a page, too
        fetch = structs.replace(public_part(fetch), actions=None, js_script=None)
    options = structs.replace(
        old.options,
        fetch=fetch,
        file=None,
        followed=False,
        same_host=False,
        public_only=False,
        is_login_step=False,
    )
    return structs.replace(context, options=options, defaults=old.defaults, is_start=False, referrer=None)


def _origin(url: str) -> str:
    url = normalize(url)
    return origin_of(url) if url.startswith(WEB_SCHEMES) else url


def asked_again(step: TaskStep, previous: TaskStep, links: list[Links], info: ScriptInfo) -> TaskStep | None:
    """The step as an edited script gives it, from the one before it and that one's links. None if it does not."""
    old = step.context
    assert old is not None and previous.context is not None
    if old.edited_from is not None:
        if old.edited_from != previous.context.url:
            return None
        return structs.replace(step, context=_moved(old, previous.context))
    if (found := _same_link(old, links)) is None:
        return None
    again = linked(old, *found, info)
    return again if step.callback == old.options.callback else structs.replace(again, callback=step.callback)


def _same_link(old: LinkContext, links: list[Links]) -> tuple[str, Links] | None:
    """The one link that is most like `old`. `params` change a URL's query, and several POSTs may share a URL."""
    options, path = old.options, old.url.partition("?")[0]
    alike = [
        (url, group) for url, _, group in each_link(links) if mask_userinfo(url).partition("?")[0] == path
    ]
    same_url = [each for each in alike if mask_userinfo(each[0]) == old.url]
    if not same_url:
        # A stored task's page may have changed since, and now link to another page of the same list.
        is_same = not old.stored and len(alike) == 1 and alike[0][1].options.callback == options.callback
        return alike[0] if is_same else None

    def likeness(link: tuple[str, Links]) -> tuple[bool, ...]:
        other = link[1].options
        is_same_body = other.fetch.data == options.fetch.data
        return is_same_body, other.fetch.session == options.fetch.session, other.callback == options.callback

    best = max(map(likeness, same_url))
    chosen = [each for each in same_url if likeness(each) == best]
    return chosen[0] if len(chosen) == 1 or best[0] else None


def with_defaults(step: TaskStep, info: ScriptInfo) -> TaskStep:
    """What its options had from `@config` and `crawl_config` gives way to what this script has there now."""
    old = step.context
    assert old is not None
    options = old.options
    if options.kind is Kind.PAGE:
        options = _exchanged(options, old.defaults, info.callbacks.get(step.callback, Options()))
    context = structs.replace(old, options=structs.replace(options, callback=step.callback))
    return structs.replace(step, context=given_by(info, context))


def _exchanged(own: Part, before: Part, after: Part) -> Part:
    changes = {}
    for name in own.__struct_fields__:
        value, old, new = (getattr(each, name) for each in (own, before, after))
        if old == new:
            continue
        if name in ("fetch", "schedule"):
            changes[name] = _exchanged(value, old, new)
        elif name in ("headers", "cookies"):
            given = Fetch(**{name: tuple(pair for pair in value if pair not in old)})  # type: ignore[arg-type]
            changes[name] = getattr(given.over(Fetch(**{name: new})), name)
        elif value == old:
            changes[name] = new
    return structs.replace(own, **changes)
