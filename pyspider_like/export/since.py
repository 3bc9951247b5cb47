"""A moment in the past, as people type it."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

from pyspider_like.model.errors import FieldError

_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        7 * 86400: "w wk wks week weeks",
        30 * 86400: "mo month months",
        365 * 86400: "y yr yrs year years",
    }.items()
    for name in names.split()
}
_AMOUNT = r"(\d+(?:\.\d+)?|an? ) ?([a-z]+)"
_DURATION = re.compile(rf"-?(?:{_AMOUNT}(?: and | )?)+?(?: ago)?")
_CLOCK = re.compile(
    r"(?:^|(?<=\d)t| )(?P<hour>\d\d?)(?=:| ?[ap]m)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?)?"
    # An unescaped + in a query string arrives as a space.
    r" ?(?P<half>[ap]m)?(?P<zone> ?(?:z|utc|gmt)| ?[-+ ]\d\d(?::?\d\d)?)?$"
)
_DATES = ("%Y %m %d", "%Y %m", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")
_LONGEST = 100
_MILLISECONDS_FROM = 1e11  # as seconds, it would be in the year 5138


def parse_since(text: str | None, now: datetime | None = None) -> float | None:
    """As a Unix time. A date or a time without a zone is local."""
    if text is None:
        return None
    if len(text) <= _LONGEST:
        with suppress(ValueError, KeyError, OverflowError, OSError):
            return _moment(" ".join(text.lower().replace(",", " ").split()), now or datetime.now())
    raise FieldError(
        "since",
        f"{text[:_LONGEST]!r} is not a time. Write a date (2026-03-01), a time (2026-03-01 14:30), "
        "a duration (2h, 3 days) or a Unix time.",
    )


def _moment(text: str, now: datetime) -> float:
    # A shorter number is more likely a duration that lacks its unit, and would select everything.
    if re.fullmatch(r"0|\d{9,13}(\.\d+)?", text):
        return float(text) / (1000 if float(text) >= _MILLISECONDS_FROM else 1)
    if not (clock := _CLOCK.search(text)):
        if _DURATION.fullmatch(text) and all(unit in _UNITS for _, unit in re.findall(_AMOUNT, text)):
            amounts = re.findall(_AMOUNT, text)
            return now.timestamp() - sum(
                (1 if count[0] == "a" else float(count)) * _UNITS[unit] for count, unit in amounts
            )
        return _day(text, now).timestamp()
    date = text[: clock.start()]
    moment = datetime.combine(_day(date or "today", now), _time(clock)).timestamp()
    if not date and moment > now.timestamp():  # the last time that the clock showed it
        return datetime.combine(_day("yesterday", now), _time(clock)).timestamp()
    return moment


def _day(text: str, now: datetime) -> datetime:
    if text in ("today", "yesterday"):
        return datetime.combine(now, time()) - timedelta(days=text == "yesterday")
    if re.fullmatch(r"20\d\d", text):
        return datetime(int(text), 1, 1)
    for form in _DATES:
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-/.]", " ", text), form)
    return datetime.fromisoformat(text.upper())


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    zone = (clock["zone"] or "").strip()
    zone = "Z" if zone.isalpha() else f"+{zone}" if zone[:1].isdigit() else zone
    return time.fromisoformat(f"{hour:02}:{clock['minute'] or '00'}:{clock['second'] or '00'}{zone}")
