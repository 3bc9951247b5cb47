"""Taking a script's secrets, and the passwords of its URLs, out of what its callback has produced."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from msgspec.structs import replace

from pyspider_like.model.concealing import map_fields, map_texts
from pyspider_like.model.masking import Masker, masker_of, shown, without_secrets
from pyspider_like.model.outcome import Links, Outcome
from pyspider_like.model.page import Page
from pyspider_like.model.task import Options
from pyspider_like.model.urls import fitted_taskid, md5string
from pyspider_like.script.secret_values import Secrets, current_secrets, secrets_of

if TYPE_CHECKING:
    from pyspider_like.script.loading.loader import LoadedScript

More = ParamSpec("More")

# The fields of an outcome that hold no secret, or that `concealed` or `concealing` treats one by one.
_HANDLED_APART = (
    *("project", "result_id", "supersedes", "results", "rejected", "url", "landed"),
    *("track", "links", "validators", "options", "cookie_changes", "storage_changes"),
)


class _MaskedStream:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(without_secrets(text) if isinstance(text, str) else text)
        return len(text)

    def writelines(self, lines: Any) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def reading(secrets: Secrets) -> Iterator[None]:
    """While a script's code runs: `secret()` gives these, and what it prints is masked."""
    token = current_secrets.set(secrets)
    streams = {
        name: _MaskedStream(getattr(sys, name)) for name in ("stdout", "stderr") if secrets or secrets.used
    }
    vars(sys).update(streams)
    try:
        yield
    finally:
        current_secrets.reset(token)
        for name, stream in streams.items():
            if getattr(sys, name) is stream:
                setattr(sys, name, stream._stream)


def concealing(
    run: Callable[Concatenate[LoadedScript, Page, More], Outcome],
) -> Callable[Concatenate[LoadedScript, Page, More], Outcome]:
    """Decorates the function that runs a callback, so that its outcome holds no secret."""

    @wraps(run)
    def run_concealed(script: LoadedScript, page: Page, /, *more: More.args, **named: More.kwargs) -> Outcome:
        secrets = script.secrets
        if page.task.secrets:
            secrets.use(page.task.secrets.values)
        if secrets.used or secrets.may_be_read:
            with reading(secrets):
                outcome = run(script, page, *more, **named)
        else:
            outcome = run(script, page, *more, **named)
        if keys := script.own_keys.masks(page.task, secrets):
            outcome = replace(outcome, url=masker_of((), keys).mask(outcome.url))
        if secrets.used or script.passwords or keys:
            masker = masker_of(secrets.used, script.passwords + keys)
            rejected = [replace(each, record=masker.mask_json(each.record)) for each in outcome.rejected]
            outcome = replace(
                outcome, results=list(map(masker.mask_json, outcome.results)), rejected=rejected
            )
        return concealed(outcome, secrets) if secrets.used else outcome

    return run_concealed


def concealed(outcome: Outcome, secrets: Secrets) -> Outcome:
    """Takes the secrets out of all but the results, which `concealing` has masked."""
    masker, concealer, validators = secrets.masker, secrets.concealer, outcome.validators
    if validators and validators.landed:
        validators = replace(validators, landed=concealer.url(validators.landed))
    return replace(
        map_fields(outcome, concealer.text, *_HANDLED_APART),
        url=secrets.lasting_url(outcome.url),
        track=map_texts(outcome.track, masker.mask_message),
        links=[concealed_links(links, secrets) for links in outcome.links],
        validators=validators,
        options=outcome.options and _masked_options(outcome.options, masker),
        cookie_changes=concealer.jar(outcome.cookie_changes),
        storage_changes=concealer.storage(outcome.storage_changes),
        landed=outcome.landed and concealer.url(outcome.landed),
        rejected=[replace(each, why=masker.mask_message(each.why)) for each in outcome.rejected],
    )


@lru_cache(maxsize=32)
def _masked_options(options: Options, masker: Masker) -> Options:
    return map_texts(options, masker.mask)


def concealed_links(links: Links, secrets: Secrets) -> Links:
    masker, concealer = secrets.masker, secrets.concealer
    if links.project is not None:  # a message, whose receiver reads its own secrets
        return replace(
            links, options=_masked_options(links.options, masker), urls=map_texts(links.urls, masker.mask)
        )
    urls, taskids = list(map(concealer.url, links.urls)), links.taskids
    if taskids is not None:  # a script's own may be a URL
        taskids = [fitted_taskid(masker.mask(taskid)) for taskid in taskids]
    elif any(shown(url) != url for url in urls):
        taskids = [md5string(shown(url)) for url in urls]
    others = map_fields(links, concealer.url, "options", "urls", "taskids")
    return replace(others, options=concealer.options(links.options), urls=urls, taskids=taskids)


def without_task_secrets(outcome: Outcome, page: Page) -> Outcome:
    """For an outcome that no script has had a part in."""
    return concealed(outcome, secrets_of(page.task)) if page.task.secrets else outcome
