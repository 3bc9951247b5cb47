"""Every setting that a component needs, as one value that can be handed to a subprocess."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from pyspider_like.bridge.settings import BridgeSettings
from pyspider_like.model.project import Project
from pyspider_like.queues.protocol import Limits, Role

if TYPE_CHECKING:
    from pyspider_like.storage.database import Database
    from pyspider_like.storage.tables import Part


class Listener(Struct, frozen=True):
    """Where a component serves XML-RPC."""

    host: str
    port: int
    is_explicit: bool = True  # set by the user. A default listener is skipped if its port is taken


class WebSettings(Struct, frozen=True, kw_only=True):
    """The options of `webui`."""

    host: str = "127.0.0.1"
    port: int = 5000
    allowed_hosts: tuple[str, ...] = ()
    username: str | None = None
    password: str | None = None
    max_rate: float | None = None
    max_burst: float | None = None
    fetcher_rpc: str | None = None
    debug_time_limit: float = 60
    public_search: tuple[str, ...] = ()


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The global options, then those of the scheduler, fetcher, renderer, processor and result worker."""

    data_path: str = "data"
    message_queue: str | None = None
    taskdb: str | None = None
    projectdb: str | None = None
    resultdb: str | None = None
    search_url: str | None = None
    queue_maxsize: int = Limits().items
    logging_config: str | None = None
    log_format: str = "text"
    debug: bool = False
    xmlrpc_secret: str | None = None
    secrets: dict[str, str] = {}  # the environment's too
    listeners: dict[Role, Listener] = {}
    # Wait for unreachable queues or databases instead of failing. A supervisor sets it once it has reached them.
    patient: bool = False

    host_patience: float | None = None
    only: tuple[Project, ...] | None = None  # under `one`: crawl only these, and exit when they finish
    is_temporary: bool = False  # the databases are deleted at the end, so commits skip fsync
    scheduler_cls: str | None = None

    poolsize: int = 100
    proxy: str | None = None
    user_agent: str | None = None
    timeout: float | None = None
    public_networks: tuple[str, ...] = ()
    download_dir: str | None = None
    middleware: tuple[str, ...] = ()
    fetcher_cls: str | None = None
    warc_index: str | None = None  # under `one --replay`: the index of the WARC files

    tabs: int = 8
    browser: str | None = None
    recycle_pages: int = 200
    recycle_megabytes: int = 1500

    process_time_limit: float = 30
    processor_cls: str | None = None
    # Unless their number is given, the first processor asks for spare ones, which run only stateless scripts.
    rank: Literal["first", "spare"] | None = None

    result_cls: str | None = None
    indexes: bool = True

    webui: WebSettings = WebSettings()
    bridge: BridgeSettings = BridgeSettings()

    @property
    def folder(self) -> Path:
        return Path(self.data_path).expanduser()

    @property
    def downloads(self) -> str:
        return self.download_dir or str(self.folder / "downloads")

    @property
    def limits(self) -> Limits:
        return Limits(items=self.queue_maxsize or 2**31)  # 0 is pyspider's "no limit"

    @property
    def bridge_redis(self) -> str | None:
        is_redis = self.message_queue is not None and not self.message_queue.startswith("embedded:")
        return self.bridge.redis or (self.message_queue if is_redis else None)

    @contextmanager
    def databases(self, parts: Iterable[Part], durable: bool = True) -> Iterator[dict[Part, Database]]:
        from pyspider_like.storage.database import open_databases

        urls = {"taskdb": self.taskdb, "projectdb": self.projectdb, "resultdb": self.resultdb}
        opened = open_databases(urls, self.folder, parts, durable and not self.is_temporary)
        try:
            yield opened
        finally:
            for database in opened.values():
                database.close()
