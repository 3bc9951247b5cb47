"""Finding a row by a URL or an id as it is shown, with its password masked."""

from sqlalchemy import Column, Connection, select

from pyspider_like.model.urls import MASK, mask_userinfo

_LONGEST_PATTERN = 1000  # SQLite refuses a very long one


def unmasked(connection: Connection, column: Column[str], project: str, shown: str) -> str:
    """The stored value that is shown like this. For a masked one, this reads the whole project."""
    if MASK not in shown:
        return shown
    candidates = select(column).where(
        column.table.c.project == project,
        column.startswith(shown.partition(MASK)[0][:_LONGEST_PATTERN], autoescape=True),
        column.endswith(shown[shown.rindex(MASK) + len(MASK) - 1 :][-_LONGEST_PATTERN:], autoescape=True),
    )
    return next(
        (value for value in connection.scalars(candidates).all() if mask_userinfo(value) == shown), shown
    )
