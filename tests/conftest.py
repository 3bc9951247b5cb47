import os
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks import servers
from tests.support import Cli, Site

PYTHON_DOCS = Path("/usr/share/doc/python3.11/html")


def require(present, package):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            f"needs the Debian package {package}"
        )


@pytest.fixture(scope="session")
def python_docs():
    require((PYTHON_DOCS / "index.html").exists(), "python3.11-doc")
    return PYTHON_DOCS


@pytest.fixture(scope="session")
def redis_server():
    """Starts one: `with redis_server(folder, port=None, *arguments) as server`."""
    require(servers.find_program("redis-server"), "redis-server")
    return servers.redis_server


@pytest.fixture(scope="session")
def nginx():
    """Starts one: `with nginx(folder, root) as server`."""
    require(servers.find_program("nginx"), "nginx-light")
    return servers.nginx


@pytest.fixture
def redis_url(redis_server, tmp_path):
    with redis_server(tmp_path / "redis") as server:
        yield server.url


@pytest.fixture(params=["embedded", "redis"])
def queue_options(request):
    """The global options that choose each queue back end."""
    return ["--message-queue", request.getfixturevalue("redis_url")] if request.param == "redis" else []


@pytest.fixture
def site():
    with closing(Site()) as site:
        yield site


@pytest.fixture
def other_site():
    with closing(Site()) as site:
        yield site


@pytest.fixture
def cli(tmp_path):
    with closing(Cli(tmp_path)) as cli:
        yield cli
