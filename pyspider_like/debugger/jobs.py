"""What passes between the debugger and the process that runs a script."""

from msgspec import Struct

from pyspider_like.launch.settings import Settings
from pyspider_like.model.cookies import Jar
from pyspider_like.model.local_storage import Storage
from pyspider_like.model.logins import Login
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.page import Page
from pyspider_like.model.project import Project, ScriptInfo
from pyspider_like.model.referrer import Referrer
from pyspider_like.model.task import Fetch, Options
from pyspider_like.script.running.effects import Dropped


class StoredTask(Struct, frozen=True):
    """What is needed to find out how an edited script would ask for a task of the crawl."""

    taskid: str
    link_code: str | None  # the digest of the code that asked for links when it was opened


class LinkContext(Struct, frozen=True, omit_defaults=True):
    """What a step inherits from the run that found its link. The browser holds it, so it has no cookies."""

    options: Options
    url: str = ""  # that the options are for, with its password masked
    depth: int = 0
    is_start: bool = False
    referrer: Referrer | None = None
    digest: str = ""  # of the script that gave the options
    defaults: Options = Options()  # what its `@config` and `crawl_config` had put into them
    previous: str | None = None  # the id of the run before it
    latest: str | None = None  # and of its own latest run
    edited_from: str | None = None  # the URL that was typed over
    stored: StoredTask | None = None
    repeated: frozenset[str] = frozenset()  # the callbacks that must run again for their values on `self`


class LeftValues(Struct, frozen=True):
    """What a callback changed for later ones. It never reaches the browser, and only a script's process opens it."""

    pickled: dict[str, bytes]  # by "owner name"
    lost: list[str]  # the names of the values that cannot be copied


class TaskStep(Struct, frozen=True):
    """A step, with its context unpacked."""

    url: str  # empty: the callback takes no page
    callback: str
    context: LinkContext | None = None  # None: as `self.crawl(url, callback=callback)` would make it
    left: LeftValues | None = None  # by a callback that writes, to stand in for running it again


class PageRequest(Struct, frozen=True):
    """What a site is asked, with `crawl_config` applied and the secrets concealed."""

    url: str
    fetch: Fetch


class HeldPage(Struct, frozen=True):
    page: Page
    request: PageRequest


class SessionChanges(Struct, frozen=True):
    """What the steps so far have done to a session, deletions included."""

    cookies: Jar = ()
    storage: Storage = ()


class StepState(Struct, frozen=True):
    """What a crawl would keep in taskdb from one step to the next."""

    uses_stored_sessions: bool = False  # its changes lie over the crawl's sessions, and not over empty ones
    sessions: dict[str, SessionChanges] = {}
    start_origins: tuple[str, ...] = ()  # which decide who gets the project's credentials


class DebugJob(Struct, frozen=True):
    """What the subprocess is to do: load a script, and perhaps run one step."""

    settings: Settings
    project: Project
    step: TaskStep | None = None  # None: only load the script
    held: HeldPage | None = None  # to replay
    earlier: list[tuple[TaskStep, HeldPage | None]] = []  # the steps that led here, in order
    state: StepState = StepState()
    own_on_result: bool = False
    last_run: bytes | None = None  # for `on_finished`
    logins: dict[str, Login] = {}  # the crawl's, by session


class DebugJobResult(Struct):
    """The subprocess's answer. It is sent each time it grows, since a run may be stopped at any point."""

    error: str | None = None  # the callback could not be run, or did not end
    is_final: bool = False
    doing: str = "loading the script"
    info: ScriptInfo = ScriptInfo()
    warnings: list[str] = []
    notes: list[str] = []
    callbacks: list[str] = []
    step: TaskStep | None = None  # as this script gives it
    options: Options | None = None  # with `crawl_config` applied
    held: HeldPage | None = None
    is_replayed: bool = False
    outcome: Outcome | None = None
    dropped: Dropped = []
    encoding: str | None = None  # that the callback assigned
    log: str = ""  # all that the process wrote, which the sandbox adds
