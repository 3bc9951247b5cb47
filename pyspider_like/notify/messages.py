"""What a notification says."""

import re
from collections.abc import Sequence
from functools import partial

from msgspec import Raw, json, structs
from sqlalchemy import Connection

from pyspider_like.http.forms import split_cookies
from pyspider_like.model.credentials import is_private_header
from pyspider_like.model.deliveries import DeliveryRecord
from pyspider_like.model.fields import records_of
from pyspider_like.model.masking import Masker, in_json
from pyspider_like.model.project import Project
from pyspider_like.model.runs import Change, Event, Run
from pyspider_like.model.spellings import SHORTEST_SECRET, spellings_of
from pyspider_like.model.task import Pairs
from pyspider_like.model.urls import mask_userinfo
from pyspider_like.model.wording import counted
from pyspider_like.storage import notifications

_HEADLINES = {
    Event.BROKEN: ("is broken", "failure"),
    Event.STALLED: ("has stalled", "warning"),
    Event.RECOVERED: ("has recovered", "success"),
    Event.DELIVERY_FAILED: ("could not be delivered", "failure"),
    Event.DELIVERY_RECOVERED: ("has been delivered", "success"),
    Event.PARTIAL: ("is partial", "warning"),
    Event.CHANGES: ("has changes", "info"),
}
_SECRET_WORD = r"key|token|secret|passw(?:or)?d|pwd|sig(?:nature)?|auth|session(?:_?id)?|sid|jwt|credentials?"
_SECRET_NAME = rf"[\w.-]{{0,40}}(?:{_SECRET_WORD})"
_IN_QUERY = re.compile(rf"""([?&;]{_SECRET_NAME}=)[^&#\s"'\\]+""", re.IGNORECASE)
# An error quotes its line of the script.
_IN_CODE = re.compile(rf"""(\b{_SECRET_NAME}["']? ?[=:] ?)(["'])(?:(?!\2).)*\2?""", re.IGNORECASE)
_LONGEST_LINE = 300


def add_notifications(
    connection: Connection,
    project: Project,
    events: Sequence[Event],
    run: Run,
    now: float,
    examples: bytes = b"[]",
    delivery: DeliveryRecord | None = None,
) -> bool:
    """Store a notification for each target that wants any of these events. False if none does."""
    is_added = False
    for target in project.info.runs.notify:
        if wanted := [event for event in events if event in target.on]:
            payload = _payload(project, wanted, run, examples, delivery)
            notifications.add(connection, project.name, target.url, payload, now)
            is_added = True
    return is_added


def _payload(
    project: Project, events: Sequence[Event], run: Run, examples: bytes, delivery: DeliveryRecord | None
) -> str:
    """JSON. `title`, `message` and `type` are what Apprise's receivers read, and `text` what Slack's do."""
    headline, kind = _HEADLINES[events[0]]
    masked = partial(_masked, Masker((), _private_texts(project)))
    changes = json.decode(in_json(examples.decode(), masked, keys=False), type=list[Change])
    run = structs.replace(run, why=masked(run.why))
    title = f"{project.name}: run {run.run} {headline}"
    counts = f"{counted(run.pages, 'page')}, {run.failed:,} failed"
    if events[0] is not Event.STALLED:
        counts += f". Results: {run.new:,} new, {run.changed:,} changed, {run.removed:,} removed"
    message = "\n".join([run.why, f"{counts}.", *map(_line, changes)])
    fields = {"project": project.name, "event": events[0], "events": events, **structs.asdict(run)}
    if delivery is not None:
        fields["delivery"] = structs.replace(delivery, to=masked(delivery.to), error=masked(delivery.error))
    text = {"title": title, "message": message, "type": kind, "text": _for_chat(f"{title}\n{message}")}
    return json.encode({**fields, "examples": changes, **text}).decode()


def _for_chat(text: str) -> str:
    """Slack reads <!channel> and <url|words> as markup, and crawled text must stay text."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _line(change: Change) -> str:
    def shown(value: Raw | None) -> str:
        return "nothing" if value is None else bytes(value).decode()

    details = shown(change.previous if change.change == "removed" else change.result)
    if change.change == "changed":
        before, after = records_of(change.previous)[0], records_of(change.result)[0]
        names = [name for name in before | after if before.get(name) != after.get(name)]
        pairs = (f"{name} {shown(before.get(name))} -> {shown(after.get(name))}" for name in names)
        details = ", ".join(pairs) or details
    return " ".join(f"{change.change}: {change.url} {details}".split())[:_LONGEST_LINE]


def _masked(masker: Masker, text: str) -> str:
    """A notification leaves the machine, so it hides more than an export does."""
    return _IN_CODE.sub(r"\1\2***\2", _IN_QUERY.sub(r"\1***", mask_userinfo(masker.mask(text))))


def _private_texts(project: Project) -> Pairs:
    """Masks for the private values that the script or its arguments spell out, without using `secret`."""
    fetch = project.info.fetch
    values = [value.rpartition(" ")[2] for name, value in fetch.headers if is_private_header(name)]
    values += [value for _, value in fetch.cookies]
    lines = [value for name, value in fetch.headers if name.lower() == "cookie"]
    values += [value for line in lines for _, value in split_cookies(line)]
    values += [
        value for name, value in project.args.items() if re.fullmatch(_SECRET_NAME, name, re.IGNORECASE)
    ]
    values += [target.url for target in project.info.runs.notify]
    long = [value for value in values if len(value) >= SHORTEST_SECRET]
    return tuple((text, "***") for value in long for text in spellings_of(value))
