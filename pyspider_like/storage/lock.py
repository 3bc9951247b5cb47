"""The scheduler's lock. Every write to taskdb begins at this one row, so writers take turns, and a
scheduler that has lost the lock cannot write at all."""

import os
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from pyspider_like.storage.statements import Update, claim_row
from pyspider_like.storage.tables import scheduler_lock

LOCK_SECONDS = 8.0

_c = scheduler_lock.c
_READ = select(_c.installation, _c.holder, _c.expires, _c.lease, _c.commands)
_RENEW = Update(
    scheduler_lock.update()
    .where(_c.holder == bindparam("me"), _c.expires == bindparam("last"), _c.commands == bindparam("seen"))
    .values(expires=bindparam("until"), lease=bindparam("ceiling")),
    *("me", "last", "seen", "until", "ceiling"),
)


class Lock(NamedTuple):
    """The one row of `scheduler_lock`."""

    installation: str
    holder: str | None
    expires: float
    lease: int
    commands: int

    def is_held(self, now: float) -> bool:
        return self.holder is not None and self.expires > now

    def is_far_off(self, now: float) -> bool:
        """Whether the clock has gone back since it was renewed, which a live holder does every second."""
        return self.expires > now + 2 * LOCK_SECONDS


def read(connection: Connection) -> Lock | None:
    row = connection.execute(_READ).first()
    return Lock(*row) if row else None


def lock_row(connection: Connection, commands: int = 0) -> Lock:
    """Lock the row, waiting for other writers. `commands=1` tells the scheduler that something has changed under it."""
    while not connection.execute(scheduler_lock.update().values(commands=_c.commands + commands)).rowcount:
        first = {"id": 1, "installation": os.urandom(16).hex(), "expires": 0, "lease": 0, "commands": 0}
        claim_row(connection, scheduler_lock, first)
    return Lock(*connection.execute(_READ).one())


def renew(
    connection: Connection, holder: str, expires: float, commands: int, ceiling: int, now: float
) -> float | None:
    """Lock the row as its holder, and return the new expiry. None if the lock has changed hands, a command has
    been made, or the last renewal is missing, as after a server's crash or failover."""
    until = now + LOCK_SECONDS
    return until if _RENEW.run(connection, holder, expires, commands, until, ceiling) else None


def hand_to(connection: Connection, holder: str | None, now: float) -> float:
    """Returns the expiry."""
    expires = now + LOCK_SECONDS
    connection.execute(scheduler_lock.update().values(holder=holder, expires=expires))
    return expires


def next_lease(highest: int, now: float) -> int:
    """Lease numbers are times in nanoseconds, so they go on growing even if taskdb is deleted and resultdb is kept."""
    return max(highest + 1, int(now * 1e9))


def draw_lease(connection: Connection, lock: Lock, now: float) -> int:
    """A number above every lease so far, and below every later one."""
    lease = next_lease(lock.lease, now)
    connection.execute(scheduler_lock.update().values(lease=lease))
    return lease
