"""What makes a debug run differ from an attempt in a crawl."""

from dataclasses import dataclass, field

from pyspider_like.model.reasons import Reason

Dropped = list[tuple[str, Reason]]


@dataclass
class DebugMode:
    own_on_result: bool = False  # off by default, since a script's own may write to the user's database
    dropped: Dropped = field(default_factory=list)  # a crawl only counts these
