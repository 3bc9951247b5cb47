"""The web UI as a user starts it, and a client for it."""

import http.client
import json
import textwrap
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlencode, urlsplit

from tests.rigs.support import Cli, until


@dataclass
class Answer:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body) if self.body else None


class Web:
    """`url` has no final slash. `get`, `post` and the like take a path under /api, and check the status."""

    def __init__(self, cli, service):
        self.cli = cli
        self.service = service
        self.url = service.address("The web UI is at")
        self.token = (cli.folder / "data" / "webui.token").read_text().strip()
        self.login_link = f"{self.url}/?token={self.token}"
        self.bearer = {"Authorization": f"Bearer {self.token}"}

    def send(self, method, path, body=None, headers=None):
        """Sends no login of its own, and follows no redirect."""
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=90)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def page(self, path):
        return self.send("GET", path, headers=self.bearer)

    def api(self, method, path, body=None, status=None):
        headers = {**self.bearer, "Content-Type": "application/json"}
        answer = self.send(method, f"/api{path}", None if body is None else json.dumps(body), headers)
        is_expected = answer.status == status if status else answer.status < 300
        assert is_expected, f"{answer.status} {answer.text}\n{self.service.output[-3000:]}"
        return answer.json()

    def get(self, path, status=None, **query):
        return self.api("GET", f"{path}?{urlencode(query)}" if query else path, status=status)

    def post(self, path, status=None, **body):
        return self.api("POST", path, body, status)

    def put(self, path, status=None, **body):
        return self.api("PUT", path, body, status)

    def patch(self, path, status=None, **body):
        return self.api("PATCH", path, body, status)

    def delete(self, path, status=None):
        return self.api("DELETE", path, status=status)

    def add(self, name, body, **options):
        """Create a project from a script that lacks only pyspider's import line."""
        return self.post("/projects", name=name, source=script(body), **options)

    def results(self, name, count):
        """Wait until it has that many."""

        def enough():
            found = self.get(f"/projects/{name}/results", limit=1000)["items"]
            return found if len(found) >= count else None

        return until(enough)


def script(body):
    return "from pyspider.libs.base_handler import *\n" + textwrap.dedent(body)


def start_web(cli, *arguments, env=None):
    """With no arguments, `all --webui`."""
    return Web(cli, cli.start(*(arguments or ["all", "--webui", "--renderer-num", "0"]), env=env))


@contextmanager
def running_web(folder, *arguments, env=None):
    """For a fixture that a module shares."""
    with closing(Cli(folder)) as cli:
        yield start_web(cli, *arguments, env=env)
