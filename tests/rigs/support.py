"""A scripted web site, and the command line as a user runs it."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


def until(condition, timeout=30):
    """Wait for `condition` to give something truthy, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.02)
    return value


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    time: float
    port: int  # the client's, which tells its connections apart


class Site:
    """`pages` maps a path to an answer, or to a function from the Request to one. An answer is a body, or
    `(status, headers, body)`; a function may give None to hang up. `default` answers the other paths."""

    def __init__(self, host="127.0.0.1", port=0, tls=None):
        self.pages = {}
        self.default = (404, {}, "Not found")
        self.robots = (404, {}, "Not found")
        self.requests = []  # but for robots.txt
        self.robots_requests = []
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Lock()
        self._server = _Server((host, port), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def hits(self, path):
        return [request for request in self.requests if request.path == path]

    def tree(self, size, fanout=3):
        """Pages /0 to /size-1, each with one link to it, so that any lost link shows."""
        for page in range(size):
            children = range(page * fanout + 1, min(page * fanout + fanout + 1, size))
            self.pages[f"/{page}"] = f"<h1>{page}</h1>" + "".join(
                f'<a href="/{child}">x</a>' for child in children
            )

    def answer(self, request):
        if request.path.endswith("/robots.txt") and request.path not in self.pages:
            self.robots_requests.append(request)
            return self.robots(request) if callable(self.robots) else self.robots
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            answer = self.pages.get(request.path, self.default)
            return answer(request) if callable(answer) else answer
        finally:
            with self._lock:
                self._at_once -= 1

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # killed crawlers hang up
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(
            self.command, self.path, self.headers, body, time.monotonic(), self.client_address[1]
        )
        answer = self.server.site.answer(request)
        if answer is None:
            self.close_connection = True
            return
        status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, values in {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Length": len(body),
            **headers,
        }.items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = do_PATCH = respond

    def log_message(self, *_):
        pass


TREE_SCRIPT = """
    class Handler(BaseHandler):
        def on_start(self):
            self.crawl(self.args["url"], callback=self.page)

        def page(self, response):
            self.follow(callback=self.page)
            return {"page": int(response.doc("h1").text())}
"""


class Cli:
    """Runs `run.py` in `folder`, so the default data folder is `folder/data`."""

    def __init__(self, folder):
        self.folder = folder
        self._background = []

    def script(self, body, name="spider"):
        """Save a script, after pyspider's import line."""
        path = self.folder / f"{name}.py"
        path.write_text(
            "from pyspider.libs.base_handler import *\n" + textwrap.dedent(body), encoding="utf-8"
        )
        return path

    def _command(self, arguments):
        return [sys.executable, str(ROOT / "run.py"), *map(str, arguments)]

    def run(self, *arguments, status=0, input="", env=None, timeout=90, shows_stacks=False):
        done = subprocess.run(
            self._command(arguments),
            cwd=self.folder,
            input=input,
            env={**os.environ, **(env or {})},
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
        assert done.returncode == status, done.stderr
        assert shows_stacks or "pyspider_like/" not in done.stderr, done.stderr  # a traceback of ours
        return done

    def lines(self, *arguments, **options):
        """The JSON Lines that a command prints."""
        return [json.loads(line) for line in self.run(*arguments, **options).stdout.split("\n") if line]

    def results(self, *arguments, **options):
        return [record["result"] for record in self.lines(*arguments, **options)]

    def status(self, name="spider"):
        return self.lines("project", "status", name, "--json")[0]

    def start(self, *arguments, env=None):
        background = Background(self._command(arguments), self.folder, len(self._background), env)
        self._background.append(background)
        return background

    def start_all(self, *arguments):
        """With no arguments, `all`. Returns when its queues can be joined."""
        service = self.start(*(arguments or ["all"]))
        service.wait_for("Running")
        until((self.folder / "data" / "supervisor.queues").exists)
        return service

    def close(self):
        for background in self._background:
            background.kill_tree()


class Background:
    def __init__(self, command, folder, number, env=None):
        self._log = folder / f"background{number}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def output(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def wait_for(self, text, times=1):
        try:
            until(lambda: self.output.count(text) >= times)
        except AssertionError:
            raise AssertionError(f"{text!r} is not in:\n{self.output}") from None

    def address(self, words):
        """The URL that it prints after these words, up to its port."""
        self.wait_for(words)
        return re.search(re.escape(words) + r" (http://[^/]+)", self.output)[1]

    def children(self, role=None):
        found = []
        for child in psutil.Process(self.process.pid).children():
            try:
                if role is None or child.cmdline()[-1:] == [role]:
                    found.append(child)
            except psutil.Error:
                continue
        return found

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)

    def kill_tree(self):
        if self.process.poll() is None:
            children = self.children()
            self.process.kill()
            self.process.wait()
            for child in children:
                try:
                    child.kill()
                except psutil.NoSuchProcess:
                    continue
