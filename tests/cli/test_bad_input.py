"""Each mistake gets one message that names it, a non-zero exit, and no traceback (`Cli.run` checks that)."""

import codecs
import json
import sqlite3
from contextlib import closing

import pytest

from benchmarks.servers import free_port
from tests.rigs.support import TREE_SCRIPT, until


def complaint(cli, *arguments, status=1):
    done = cli.run(*arguments, status=status)
    assert done.stderr.count("Error: ") >= 1
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def broken(:", "(spider.py, line 2: def broken(:)"),
        ("import no_such_module", "No module named 'no_such_module' (spider.py, line 2"),
        ("x = 1", "no subclass of BaseHandler"),
        ("print 'hello'", "Python 2"),
        ("class H(BaseHandler):\n  crawl_config = {'timeout': 'soon'}", "timeout='soon'"),
        ("# rate: fast\nclass H(BaseHandler): pass", "rate comment on line 2"),
    ],
)
def test_a_script_that_does_not_load(cli, source, words):
    for command in (["one"], ["project", "add"]):
        assert words in complaint(cli, *command, cli.script(source))
    assert cli.lines("project", "list", "--json") == [[]]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("one missing.py", 1, "missing.py: No such file"),
        ("one spider.py --rate -1", 2, "0 or more, or inf"),
        ("one spider.py --rate nan", 2, "0 or more, or inf"),
        ("one spider.py -a url", 2, "KEY=VALUE"),
        ("one spider.py --rat 1", 2, "--rate"),
        ("one spider.py -o nowhere/out.jsonl", 1, "Cannot write nowhere/out.jsonl"),
        ("one spider.py -o out.xls", 1, "cannot be written as xls"),
        ("one spider.py spider.py", 1, "both be the project spider"),
        ("project status nobody", 1, "no project 'nobody'"),
        ("project add spider.py --name a/b", 1, "cannot name a project"),
        ("export nobody", 1, "no project 'nobody'"),
        ("fetcher", 1, "no `all` is running"),
        ("-c missing.json all", 1, "Cannot read the config file"),
        ("--logging-config missing.conf all", 1, "--logging-config missing.conf"),
        ("--data-path spider.py all", 1, "spider.py"),
        ("--message-queue amqp://guest:guest@127.0.0.1/ all", 1, "Use Redis"),
        ("--message-queue redis://127.0.0.1:port/ all", 1, "not a Redis URL"),
        ("--taskdb mongodb+taskdb://127.0.0.1/t all", 1, "mongodb, which is not supported. Use SQLite"),
        ("--resultdb results.db all", 1, "not a database URL"),
    ],
)
def test_a_wrong_command(cli, arguments, status, words):
    cli.script(TREE_SCRIPT)
    assert words in complaint(cli, *arguments.split(), status=status)


@pytest.mark.parametrize("command", ["all", "fetcher", "status", "one spider.py"])
def test_an_unreachable_redis(cli, command):
    cli.script(TREE_SCRIPT)
    port = free_port()
    message = complaint(cli, "--message-queue", f"redis://:hunter2@127.0.0.1:{port}/0", *command.split())
    assert f"Cannot use Redis at redis://:***@127.0.0.1:{port}/0" in message
    assert "hunter2" not in message
    assert len(message.splitlines()) == 1


def test_an_unreachable_database(cli):
    message = complaint(cli, "--taskdb", f"postgresql://me:hunter2@127.0.0.1:{free_port()}/t", "all")
    assert "Cannot use taskdb at postgresql+psycopg://me:***@127.0.0.1" in message
    assert "hunter2" not in message
    assert not (cli.folder / "data").exists()


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('{"fetcher": {"poolsise": 5}}', "unknown key 'poolsise'. Did you mean 'poolsize'?"),
        ('{"poolsize": 5}', "It belongs in the section 'fetcher'"),
        ('{"fetcher": {"poolsize": 2.5}}', "wrong 'poolsize'"),
        ('{"fetcher": 5}', "must be a JSON object"),
        ('{"debug": true,\n}', "line "),
        ('{"result_worker": {"result-cls": "nowhere.Sink"}}', "--result-cls nowhere.Sink cannot be loaded"),
        ('{"fetcher": {"fetcher-cls": "json.JSONDecoder"}}', "must be a subclass of"),
    ],
)
def test_a_wrong_config(cli, config, words):
    (cli.folder / "config.json").write_text(config)
    assert words in complaint(cli, "-c", "config.json", "all")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_applies_however_it_is_saved(cli, site, encoding):
    site.tree(1)
    config = {"fetcher": {"user-agent": "mine"}, "one": {"arg": {"url": f"{site.url}/0"}, "rate": "inf"}}
    (cli.folder / "config.json").write_bytes(
        codecs.encode(json.dumps(config, indent=1).replace("\n", "\r\n"), encoding)
    )
    assert cli.results("-c", "config.json", "one", cli.script(TREE_SCRIPT)) == [{"page": 0}]
    assert site.requests[0].headers["User-Agent"] == "mine"


def test_the_environment_beats_the_config(cli, site):
    site.tree(1)
    (cli.folder / "config.json").write_text('{"fetcher": {"user_agent": "config"}}')
    env = {"PYSPIDER_LIKE_CONFIG": "config.json", "PYSPIDER_LIKE_FETCHER_USER_AGENT": "environment"}
    cli.run("one", cli.script(TREE_SCRIPT), "-a", f"url={site.url}/0", env=env)
    assert site.requests[0].headers["User-Agent"] == "environment"


def test_a_pyspider_config_works_with_one_warning(cli):
    config = {
        "projectdb": "sqlite+projectdb:///db/projects.db",
        "taskdb": "sqlalchemy+sqlite+taskdb:///db/tasks.db",
        "phantomjs-proxy": "127.0.0.1:25555",
        "scheduler": {"inqueue-limit": 0, "delete-time": 10, "scheduler-cls": "pyspider.scheduler.Scheduler"},
        "webui": {"username": "me", "password": "secret", "need-auth": True, "cdn": "//cdn.example"},
    }
    (cli.folder / "config.json").write_text(json.dumps(config))
    done = cli.run("-c", "config.json", "project", "add", cli.script(TREE_SCRIPT))
    assert done.stderr.count("Warning") == 1
    assert "phantomjs-proxy, scheduler.inqueue-limit, scheduler.delete-time, webui.cdn." in done.stderr
    assert (cli.folder / "db" / "projects.db").exists()


def test_one_leaves_a_configs_databases_alone(cli, site):
    site.tree(1)
    (cli.folder / "config.json").write_text('{"resultdb": "sqlite:///production.db"}')
    assert cli.results("-c", "config.json", "one", cli.script(TREE_SCRIPT), "-a", f"url={site.url}/0")
    assert not (cli.folder / "production.db").exists()


def test_a_proxy_port_that_cannot_exist(cli):
    env = {"PYSPIDER_LIKE_FETCHER_PROXY": "me:secret@127.0.0.1:65536"}
    script = cli.script("class H(BaseHandler):\n  def on_start(self): pass")
    message = cli.run("one", script, env=env, status=1).stderr
    assert "'127.0.0.1:65536' is not valid. A port is a number from 1 to 65535." in message
    assert "secret" not in message


def test_a_port_in_use(cli, site):
    message = complaint(cli, "all", "--demo", "--demo-port", site.port)
    assert f"127.0.0.1:{site.port}: Address already in use. Choose another with --demo-port" in message


def test_a_second_all_on_one_data_folder(cli):
    first = cli.start_all()
    assert "Another `all` or `one` is running on the data folder data" in complaint(cli, "all")
    assert "COMPONENT" in cli.run("status").stdout
    assert first.stop() == 0


def test_two_installations_on_one_redis(cli, redis_url):
    cli.start_all("--message-queue", redis_url, "all")
    until(lambda: cli.lines("status", "--json")[0]["components"]["scheduler"])
    assert "?prefix=NAME" in complaint(cli, "--data-path", "other", "--message-queue", redis_url, "all")


def test_a_newer_data_folder_is_left_untouched(cli):
    cli.run("project", "add", cli.script(TREE_SCRIPT))
    with closing(sqlite3.connect(cli.folder / "data" / "resultdb.sqlite")) as database, database:
        database.execute("UPDATE resultdb_version SET version_num = '9999'")

    def contents():
        return {path.name: path.read_bytes() for path in (cli.folder / "data").iterdir()}

    before = contents()
    for command in ("all", "project start spider", "--data-path data one spider.py"):
        assert "written by a newer version" in complaint(cli, *command.split())
    assert contents() == before
