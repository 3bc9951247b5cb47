"""Finding mistyped fields before any result is read, from the counts that resultdb keeps."""

from collections.abc import Collection, Sequence

from pyspider_like.model.fields import LONGEST_NAME, MOST_FIELDS
from pyspider_like.model.urls import mask_userinfo
from pyspider_like.model.wording import some_of
from pyspider_like.storage.result_state import ResultState


def known_fields(state: ResultState, filled: bool = False) -> list[str]:
    """The fields that a result has ever had, or with `filled`, that a stored one has a value for."""
    names = (name for name, each in state.fields.by_name.items() if each.stored_filled > 0 or not filled)
    return list(dict.fromkeys(map(mask_userinfo, names)))  # a result may have URLs for keys


def absent_fields(wanted: Sequence[str], state: ResultState, filled: bool = False) -> list[str]:
    """The wanted fields that are not among the known ones. None is named if the counts cannot tell."""
    is_counted = state.results > 0 and state.fields.stored >= state.results - state.tracking.gone
    if not is_counted or len(state.fields.by_name) >= MOST_FIELDS:
        return []
    known = known_fields(state, filled)
    return [name for name in wanted if name not in known and len(name) <= LONGEST_NAME]


def field_advice(unknown: Sequence[str], known: Collection[str]) -> str:
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    close = [by_lower[match] for name in unknown for match in get_close_matches(name.lower(), by_lower, 1)]
    if close:
        return f"Did you mean {some_of(close)}?"
    return f"The results have {some_of(list(known))}." if known else "The results have no fields."
