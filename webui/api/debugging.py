"""Debug runs, and the pages that they fetch."""

from msgspec import Struct

from pyspider_like.debugger.preview import tree_of
from pyspider_like.debugger.runs import Replay, Run, RunRequest
from pyspider_like.debugger.selectors import Selection, SelectionRequest, find_selection
from pyspider_like.script.response import Response

from ..services import control, services
from .data import TaskName
from .routing import route

_LONGEST_SOURCE = 2**20


class PageSource(Struct, frozen=True):
    text: str
    encoding: str
    is_whole: bool


@route("POST", "/projects/<name>/debug")
def debug(name: str, body: RunRequest) -> Run:
    """Run one task in a process of its own. Nothing is stored."""
    return services().debugger.run(name, body)


@route("POST", "/projects/<name>/replay")
def replay_task(name: str, body: TaskName) -> Replay:
    """A stored task as a step to debug, with its failed page if that was kept."""
    return services().debugger.replay(name, control().task(name, body.id).taskid)


@route("GET", "/pages/<page_id>/source")
def get_page_source(page_id: str) -> PageSource:
    """The text of a page that a debug run fetched, up to a million characters."""
    response = Response(services().debugger.page(page_id))
    return PageSource(
        response.text[:_LONGEST_SOURCE], response.encoding, len(response.text) <= _LONGEST_SOURCE
    )


@route("POST", "/pages/<page_id>/selection")
def select_in_page(page_id: str, body: SelectionRequest) -> Selection:
    """Try a selector on that page, or find one for some of its elements."""
    return find_selection(tree_of(services().debugger.page(page_id)), body)
