"""Finding the links that would lengthen a path for ever, as `href="assets/"` does where every path is answered.

A path alone proves little: /django/django/tree/main/django/ is a real one. But in a trap, the page offers to add
the very folders that its own path has just been made of.
"""

import re

_SLASHES = 3  # in a URL with no folder
_WORDS = 3  # so many repeated folder names in a row make a trap
_NUMBERS = 6  # dates, map tiles and indexes repeat numbers and single letters in honest paths
_IS_SHORT = re.compile(r"\d*|.|\d[a-f]|[a-f]\d").fullmatch

Folders = tuple[str, ...]


def repeating_links(urls: list[str], page_url: str) -> list[str]:
    if page_url.count("/") < _SLASHES + _WORDS:
        return []
    own = _folders(page_url)
    slashes = len(own) + _SLASHES
    site = page_url.split("/", 3)[2]
    deeper = [url for url in urls if url.count("/") > slashes and url.split("/", 3)[2] == site]
    added = {url: found for url in deeper if (found := _insertion(own, _folders(url)))}
    if not added:
        return []
    repeating = _places_made_of(own, {step for _, step in added.values()})
    return [url for url, (place, _) in added.items() if place in repeating]


def _folders(url: str) -> Folders:
    return tuple(url.partition("#")[0].partition("?")[0].split("/")[3:-1])


def _insertion(own: Folders, linked: Folders) -> tuple[int, Folders] | None:
    """Where the link adds folders to the page's path, and which. None if it differs in any other way."""
    growth = len(linked) - len(own)
    if growth <= 0:
        return None
    place = next((place for place, name in enumerate(own) if name != linked[place]), len(own))
    return (place, linked[place : place + growth]) if linked[place + growth :] == own[place:] else None


def _places_made_of(own: Folders, steps: set[Folders]) -> set[int]:
    """The places in and around each part of the path where enough of those steps follow one another."""
    # Weighted so that `_WORDS` words and `_NUMBERS` numbers both add up to `_WORDS * _NUMBERS`.
    weights = {step: _WORDS if all(map(_IS_SHORT, step)) else _NUMBERS for step in steps}
    lengths = {len(step) for step in steps}
    runs = [(0, end) for end in range(len(own) + 1)]  # the weight and the start of the run that ends there
    for end in range(1, len(own) + 1):
        for length in lengths:
            if length <= end and (weight := weights.get(own[end - length : end])):
                before, start = runs[end - length]
                runs[end] = max(runs[end], (before + weight, start))
    ends = {start: end for end, (weight, start) in enumerate(runs) if weight >= _WORDS * _NUMBERS}
    return {place for start, end in ends.items() for place in range(start, end + 1)}
