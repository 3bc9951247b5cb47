"""The class that every script extends."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from pyspider_like.document.links import PAGE_LINKS
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.outcome import MESSAGE_URL
from pyspider_like.model.values import unpack
from pyspider_like.script.following import links_to_follow
from pyspider_like.script.task_view import view_id

if TYPE_CHECKING:
    from pyspider_like.document.response import Response
    from pyspider_like.script.running.effects import Effects


class _NoTask:
    """The handler's `_effects_` while no callback runs."""

    view = debug_mode = None

    def __getattr__(self, name: str) -> Any:
        raise ScriptError(
            "This can be called only while a callback runs, and not from __init__. Move it to on_start."
        )


class _CurrentTask:
    """Built only if it is read. Not a property, since a script may assign to `self.task`."""

    def __get__(self, handler: BaseHandler | None, _owner: type) -> Any:
        return None if handler is None else handler._effects_.view


class RunView(dict[str, Any]):
    """A run, whose fields can be read as keys or as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"A run has no {name!r}. It has: {', '.join(self)}.") from None


class _LastRun:
    """Not a property, since a pyspider script may have its own use for the name."""

    def __get__(self, handler: BaseHandler | None, _owner: type) -> Any:
        if handler is None or handler._effects_ is NO_TASK:
            return None
        run: Any = unpack(handler._effects_.task.options.last_run)
        return run and RunView(run)


NO_TASK: Any = _NoTask()


class BaseHandler:
    """One instance lives for each project in each processor. It needs no `super().__init__()`."""

    crawl_config: dict[str, Any] = {}
    retry_delay: Mapping[int | str, float] = {}
    search_fields: Sequence[str] = ()
    project_name: str = ""
    project: dict[str, Any] = {}
    args: dict[str, Any] = {}
    secrets: Mapping[str, str] = {}
    logger = logging.getLogger("project")
    response: Response = None  # type: ignore[assignment]
    task = _CurrentTask()
    last_run = _LastRun()
    _effects_: Effects = NO_TASK

    def crawl(self, url: Any, **options: Any) -> None:
        """Crawl a URL, a list of them, or a cURL command."""
        effects = self._effects_
        if (
            options == effects.last_keywords
            and type(url) is str
            and "curl" not in url
            and self.crawl_config == effects.last_config
        ):
            effects.last_urls.append(url)
        else:
            effects.crawl(url, options)

    def follow(
        self,
        css: str = PAGE_LINKS,
        allow: Any = None,
        deny: Any = None,
        same_host: bool = True,
        *,
        strip_params: Any = None,
        **options: Any,
    ) -> None:
        """Crawl the links that `self.response.links(css, allow, deny)` gives."""
        effects = self._effects_
        urls = links_to_follow(effects, self.response, css, allow, deny, same_host, strip_params, options)
        with effects.following(same_host):
            self.crawl(urls, **options)

    def submit(
        self, css: str = "form", data: Any = None, *, button: str | bool = True, **options: Any
    ) -> None:
        """Send one of the page's forms as a browser would, with `data` filled in.

        `button` selects the one to press. By default it is the form's first, and False presses none.
        """
        from pyspider_like.script.submitting import form_request

        url, options, kind = form_request(self._effects_, self.response, css, data, button, options)
        with self._effects_.submitting(kind):
            self.crawl(url, **options)

    def crawl_sitemap(self, url: Any, **options: Any) -> None:
        """Crawl every page that a sitemap, a sitemap index or a robots.txt lists. The options are the pages'."""
        from pyspider_like.script.sitemaps import request_sitemap

        request_sitemap(self, url, options)

    def _read_sitemap_(self, response: Response) -> None:
        from pyspider_like.script.sitemaps import read_sitemap

        read_sitemap(self, response)

    def download(self, url: Any, local_path: Any = None, **options: Any) -> str | None:
        """Stream a URL to a file in the project's download folder. Returns its path there."""
        from pyspider_like.script.downloads import request_download

        return request_download(self._effects_, url, local_path, options)

    def _downloaded_(self) -> None:
        """The callback of a download that names none."""

    def send_message(self, project: str, msg: object, url: str = MESSAGE_URL) -> None:
        """Have `project`'s `on_message` called. What that returns is stored under `url`, if one is given."""
        self._effects_.send_message(project, msg, url)

    def get_taskid(self, task: Mapping[str, Any]) -> str:
        """Tasks with the same id are one task."""
        return view_id(task, self.crawl_config.get("session"))

    def is_blocked(self, response: Response) -> bool:
        """Whether the site has refused the crawler with this page, which then never reaches its callback.

        By default: the common challenge pages, and a 403 through a pool of proxies.
        """
        from pyspider_like.http.blocks import block_of

        return block_of(response._page) is not None

    def is_logged_out(self, response: Response) -> bool:
        """Whether this page shows that the login has ended. See `logs_in`."""
        from pyspider_like.script.running.refusals import is_unauthorized

        return is_unauthorized(response)

    def on_start(self) -> Any:
        """Called when the project is started."""

    def on_finished(self, response: Response, task: dict[str, Any]) -> Any:
        """Called each time the project runs out of tasks, after their results are stored. See `self.last_run`."""

    def on_message(self, project: str, msg: Any) -> Any:
        """Called with each message sent to this project."""

    def on_result(self, result: Any) -> None:
        """Called with what each callback returns or yields, None included. Stores what is truthy."""
        if result:
            self._effects_.add_result(result)

    def is_debugger(self) -> bool:
        """Whether a debugger, and not a crawl, runs this callback."""
        return self._effects_.debug_mode is not None

    @property
    def __env__(self) -> dict[str, Any]:
        """An `on_result` modelled on pyspider's own stores a result by putting `(task, result)` here."""
        return {"result_queue": SimpleNamespace(put=lambda pair: self._effects_.add_result(pair[1]))}

    def __call__(self, response: Response) -> Any:
        """The callback of tasks that name none."""
        raise ScriptError(
            "This task was given no callback. Pass one, as in self.crawl(url, callback=self.page)."
        )
