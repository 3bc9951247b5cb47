"""A whole crawl, and the commands on it, with private PostgreSQL and MariaDB servers."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy

from benchmarks.servers import HOST, find_program, free_port
from tests.conftest import require
from tests.support import until

USER = "nobody" if os.geteuid() == 0 else None  # neither server runs as root


def postgresql(folder, port):
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    require(programs, "postgresql")
    create = [
        programs[-1].with_name("initdb"),
        "-D",
        folder,
        "-U",
        "me",
        "-A",
        "trust",
        "-E",
        "UTF8",
        "--no-sync",
    ]
    serve = [programs[-1], "-D", folder, "-h", HOST, "-p", str(port), "-k", "", "-F"]
    return (
        create,
        serve,
        f"postgresql+psycopg://me@{HOST}:{port}/postgres",
        "sqlalchemy+postgresql+{}://me@{}/postgres",
    )


def mariadb(folder, port):
    require(find_program("mariadbd") and find_program("mariadb-install-db"), "mariadb-server")
    common = ["--no-defaults", f"--datadir={folder}", "--innodb-log-file-size=16M"]
    create = [find_program("mariadb-install-db"), *common, "--auth-root-authentication-method=normal"]
    serve = [
        find_program("mariadbd"),
        *common,
        f"--bind-address={HOST}",
        f"--port={port}",
        f"--socket={folder}/socket",
    ]
    serve += ["--character-set-server=latin1"]
    return create, serve, f"mysql+pymysql://root@{HOST}:{port}/test", "mysql+{}://root@{}/test"


def answers(url):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    try:
        engine.connect().close()
    except sqlalchemy.exc.DBAPIError:
        return False
    return True


@contextmanager
def database_options(server):
    """Yields the options that name it, in pyspider's spelling."""
    with tempfile.TemporaryDirectory() as parent:
        os.chmod(parent, 0o777)
        port = free_port()
        create, serve, url, template = server(f"{parent}/data", port)
        subprocess.run(create, user=USER, cwd=parent, check=True, capture_output=True)
        with subprocess.Popen(serve, user=USER, cwd=parent, stderr=subprocess.DEVNULL) as process:
            try:
                until(lambda: answers(url))
                yield [
                    f"--{part}={template.format(part, f'{HOST}:{port}')}"
                    for part in ("taskdb", "projectdb", "resultdb")
                ]
            finally:
                process.send_signal(signal.SIGQUIT)  # SIGTERM would wait for the clients to leave


@pytest.mark.parametrize("server", [postgresql, mariadb])
def test_a_crawl_and_its_commands(cli, site, server):
    site.tree(60)
    site.robots = "User-agent: *\nDisallow: /59"
    site.pages["/0"] = 200, {"Set-Cookie": "id=1"}, site.pages["/0"]
    script = cli.script(f"""
        class Handler(BaseHandler):
            crawl_config = {{"session": "me"}}
            def on_start(self):
                self.crawl("{site.url}/0", callback=self.page)
                for taskid in ("aB", "Ab", "中\\0"):
                    self.crawl("data:,x", taskid=taskid, callback=self.odd, save="中😀\\0" * 600_000)
            def page(self, response):
                self.follow(callback=self.page)
                return int(response.doc("h1").text()) + 1
            def odd(self, response):
                return response.save
    """)
    with database_options(server) as options:
        cli.run(*options, "project", "add", script, "--rate", "inf", "--start")
        service = cli.start_all(*options, "all", "--result-worker-num", 2)
        for command in ("retry-failed", "rerun", "reset --yes"):
            cli.run(*options, "project", "wait", "spider", "--timeout", 40)
            results = cli.results(*options, "export", "spider")
            assert sorted(result for result in results if isinstance(result, int)) == list(range(1, 60))
            assert results.count("中😀\0" * 600_000) == 3
            cli.run(*options, "project", *command.split(), "spider")
        assert cli.results(*options, "export", "spider") == []
        assert site.hits("/58")[0].headers["Cookie"] == "id=1"
        assert service.stop() == 0
    assert "is waiting" not in service.output
