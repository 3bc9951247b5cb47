"""Choosing the pages that go with their outcomes to the archive, and running a callback on one that comes back."""

import logging
import time

from msgspec import structs

from pyspider_like.http.blocks import block_of
from pyspider_like.model.archive import LARGEST_ARCHIVED, pack_page, unpack_page
from pyspider_like.model.concealing import Revealer
from pyspider_like.model.masking import MARK_START
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.page import NOT_MODIFIED, ArchivedPage, Page, failed_page
from pyspider_like.model.reasons import CALLBACK_FAILURES, Reason
from pyspider_like.model.secrets import SecretError
from pyspider_like.model.task import Kind, Options, Validators
from pyspider_like.model.urls import without_passwords
from pyspider_like.script.loading.loader import LoadedScript
from pyspider_like.script.running.outcomes import validators_of
from pyspider_like.script.running.refusals import is_unmarked_login_page

log = logging.getLogger(__name__)

_MARK_START = MARK_START.encode()


def restored(page: Page, archived: ArchivedPage, script: LoadedScript) -> Page:
    """The archived page, with its secrets' values, and with what a 304 has said of the session and the route."""
    kept = unpack_page(archived, page.task)
    if kept.rendering or _MARK_START in kept.body or _MARK_START in archived.response:
        try:
            kept = Revealer(script.secrets.all).page(kept, script.secrets.tag)
        except SecretError as error:
            return failed_page(page.task, Reason.MISSING_SECRET, str(error))
    if page.task.is_reprocessed:
        return kept
    return structs.replace(
        kept,
        elapsed=page.elapsed,
        cookies=tuple(dict(kept.cookies + page.cookies).items()),
        cookie_changes=page.cookie_changes,
        links_public_only=kept.links_public_only or page.links_public_only,
        proxy=page.proxy,
    )


def from_archive(outcome: Outcome, page: Page) -> Outcome:
    """Marks an outcome whose callback has read the archived copy of `page`."""
    task = page.task
    options = outcome.options or Options(task.options.callback)  # the archive notes the callback
    outcome = structs.replace(outcome, is_from_archive=True, options=options)
    if task.is_reprocessed:
        return outcome
    track = structs.replace(outcome.track, status_code=NOT_MODIFIED)
    validators = _concealed(task.validators, outcome) if outcome.reason is None else None
    return structs.replace(outcome, track=track, validators=validators)


def with_page(outcome: Outcome, page: Page, script: LoadedScript) -> Outcome:
    """Adds the page to its outcome, if it is one to keep."""
    if is_unmarked_login_page(page):
        return structs.replace(outcome, spares_archive=True)
    if page.status_code >= 400:
        outcome = structs.replace(outcome, spares_archive=True)
    options = page.task.options
    if options.kind is not Kind.PAGE or options.file or outcome.keeps_results or outcome.is_block_check:
        return outcome
    if not _is_for_callback(outcome, page, script):
        other = _for_export(outcome, page)
        return structs.replace(
            outcome, archived=other and _packed(outcome, other, script, is_export_only=True)
        )
    if (archived := _packed(outcome, page, script)) is None:
        return outcome
    validators = None
    if outcome.reason is None and not options.is_login_step:
        validators = _concealed(validators_of(page, script.info.digest), outcome)
    return structs.replace(outcome, archived=archived, validators=validators)


def _packed(
    outcome: Outcome, page: Page, script: LoadedScript, is_export_only: bool = False
) -> ArchivedPage | None:
    secrets = script.secrets
    archived = pack_page(secrets.concealer.page(page) if secrets.used else page, time.time(), is_export_only)
    if "***" in outcome.url:  # a replay must find the page by the URL that was asked for
        archived = structs.replace(archived, asked_url=secrets.lasting_url(page.task.url))
    if archived.size <= LARGEST_ARCHIVED:
        return archived
    log.warning(
        "%s: %.300s is not archived, since it is over %d MB compressed.",
        *(outcome.project, without_passwords(outcome.url), LARGEST_ARCHIVED >> 20),
    )
    return None


def _concealed(validators: Validators | None, outcome: Outcome) -> Validators | None:
    return validators and structs.replace(validators, landed=outcome.landed, archived=True)


def _is_for_callback(outcome: Outcome, page: Page, script: LoadedScript) -> bool:
    """A page that its callback fails on is kept, since that is what a mended script is to be run on."""
    is_login_page = page.task.options.callback in script.info.login_callbacks
    if page.status_code >= 400 or is_login_page or outcome.is_duplicate:
        return False
    # The failure may be `is_blocked`'s own, and then nothing has looked for a block.
    return outcome.reason is None or (outcome.reason in CALLBACK_FAILURES and not block_of(page))


def _for_export(outcome: Outcome, page: Page) -> Page | None:
    """What a replay needs of any other page, for its task to end as it has now."""
    if outcome.is_duplicate:  # the page itself is another task's
        return Page(page.task, page.url, reason=Reason.DUPLICATE) if outcome.landed else None
    if page.reason is Reason.ROBOTS_TXT:
        return Page(page.task, page.url, reason=Reason.ROBOTS_TXT)
    is_refusal = outcome.reason in (Reason.BLOCKED, Reason.LOGGED_OUT)
    if page.reason or is_refusal or outcome.retry_in is not None:
        return None
    if outcome.reason is None or outcome.reason in CALLBACK_FAILURES or page.task.options.errback:
        return page
    return structs.replace(page, body=b"", rendering=None)  # no callback read it, and it may quote a key
