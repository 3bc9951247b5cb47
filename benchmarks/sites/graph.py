"""Which page of a generated site links to which."""

from random import Random

BRANCHING = 8


def link_targets(page: int, pages: int, count: int, rng: Random) -> list[int]:
    """The page's children in a tree over the site, which keeps all pages reachable, then random ones."""
    first = page * BRANCHING + 1
    children = list(range(first, min(first + BRANCHING, pages)))
    return children + [rng.randrange(pages) for _ in range(count - len(children))]
