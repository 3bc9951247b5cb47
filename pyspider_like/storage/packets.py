"""What MySQL and MariaDB cannot store. They hang up on a statement that is over `max_allowed_packet`, so a
commit that held such a row would fail for ever, and all the other rows with it."""

import logging
from collections.abc import Iterable

from msgspec import msgpack, structs

from pyspider_like.model.outcome import Outcome
from pyspider_like.model.reasons import Reason
from pyspider_like.model.urls import without_passwords

log = logging.getLogger(__name__)

_REST_OF_ROW = 2**17  # the SQL, the ids and the URLs


def fits_as_bytes(size: int, packet: int) -> bool:
    return 2 * size + _REST_OF_ROW <= packet  # bytes are sent in hexadecimal


def _fits_as_json(text: str, packet: int) -> bool:
    room = packet - _REST_OF_ROW
    return 4 * len(text) <= room or len(text.encode()) + sum(map(text.count, "\\\"'")) <= room


def results_fit(outcomes: Iterable[Outcome], packet: int) -> bool:
    return all(
        _fits_as_json(text, packet)
        for outcome in outcomes
        for text in (*outcome.results, *(each.record for each in outcome.rejected))
    )


def with_storable_links(outcome: Outcome, packet: int) -> Outcome:
    kept = [each for each in outcome.links if fits_as_bytes(len(msgpack.encode(each.options)), packet)]
    if len(kept) == len(outcome.links):
        return outcome
    return structs.replace(failed(outcome, "The save, data or message of a new task", packet), links=kept)


def failed(outcome: Outcome, what: str, packet: int) -> Outcome:
    error = (
        f"{what} is too large for the database, whose max_allowed_packet is {packet:,} bytes. "
        "Make it smaller, or raise that setting and restart the components."
    )
    log.warning(
        "%s: %.300s failed (%s): %s",
        *(outcome.project, without_passwords(outcome.url), Reason.BAD_RESULT, error),
        extra={"project": outcome.project, "reason": Reason.BAD_RESULT},
    )
    track = structs.replace(outcome.track, error=error)
    return structs.replace(
        outcome, track=track, reason=Reason.BAD_RESULT, retry_in=None, validators=None, supersedes=[]
    )
