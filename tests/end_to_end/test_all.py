import json
import random
import signal
import threading

import psutil
import pytest
import redis

from benchmarks.servers import free_port
from tests.rigs.support import ROOT, TREE_SCRIPT, until

ROLES = ("scheduler", "fetcher", "processor", "result_worker")


def add_tree(cli, site, size, rate="inf", source=TREE_SCRIPT):
    site.tree(size)
    cli.run("project", "add", cli.script(source), "-a", f"url={site.url}/0", "--rate", rate, "--start")


def finished_pages(cli):
    cli.run("project", "wait", "spider", "--timeout", 80)
    return sorted(result["page"] for result in cli.results("export", "spider"))


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("run_in", "number"), [("subprocess", signal.SIGINT), ("thread", signal.SIGTERM)])
def test_a_project_runs_and_all_stops_cleanly(cli, site, queue_options, run_in, number):
    service = cli.start_all(*queue_options, "all", "--run-in", run_in, "--processor-num", 2)
    add_tree(cli, site, 200)
    assert finished_pages(cli) == list(range(200))
    service.wait_for("pages     200 succeeded, 0 failed")
    pipeline = cli.lines("status", "--json")[0]
    assert [len(pipeline["components"][role]) for role in ROLES] == [1, 1, 2, 1]
    children = service.children()
    bridges = 1 if queue_options else 0  # it runs by default where there is a Redis
    assert len(children) == (6 + bridges if run_in == "subprocess" else 0)
    assert service.stop(number) == 0
    assert all(map(gone, children))
    assert "Traceback" not in service.output
    assert "WARNING" not in service.output
    assert len(site.requests) == 200


def test_the_python_documentation_on_redis(cli, nginx, python_docs, redis_url, tmp_path):
    with nginx(tmp_path / "nginx", python_docs) as server:
        cli.start_all("--message-queue", redis_url, "all")
        script, start = ROOT / "examples/python_docs.py", f"url={server.url}/index.html"
        cli.run("project", "add", script, "-a", start, "--rate", "inf", "--start")
        cli.run("project", "wait", "python_docs")
    urls = [record["url"] for record in cli.lines("export", "python_docs")]
    assert len(set(urls)) == len(urls) == cli.status("python_docs")["succeeded"] > 500


def test_a_clean_stop_fetches_nothing_twice(cli, site, queue_options):
    add_tree(cli, site, 300, rate=60)
    service = cli.start_all(*queue_options, "all")
    until(lambda: len(site.requests) > 30)
    assert service.stop() == 0
    assert cli.status()["reason"] == "no_scheduler"
    cli.run("project", "add", "spider.py", "--rate", "inf")
    cli.start_all(*queue_options, "all")
    assert finished_pages(cli) == list(range(300))
    assert len(site.requests) == 300


def test_components_run_alone_on_redis(cli, site, redis_url):
    components = [cli.start("--message-queue", redis_url, role) for role in ROLES]
    add_tree(cli, site, 100)
    assert finished_pages(cli) == list(range(100))
    assert [component.stop() for component in components] == [0] * 4


def test_a_lone_component_joins_the_folders_supervisor(cli, site):
    cli.start_all("all", "--processor-num", 0)
    add_tree(cli, site, 20)
    until(lambda: cli.status()["why"].startswith("No processor is alive"))
    assert "No processor is alive" in cli.run("status").stdout
    cli.start("processor")
    assert finished_pages(cli) == list(range(20))


def test_killed_components_lose_nothing(cli, site, queue_options):
    service = cli.start_all(*queue_options, "all", "--processor-num", 2)
    add_tree(cli, site, 900, rate=150)
    chance = random.Random(1)
    for role in chance.sample(ROLES * 2, 8):
        seen = len(site.requests)
        until(lambda seen=seen: len(site.requests) > min(seen + 20, 899))
        chance.choice(until(lambda role=role: service.children(role))).kill()
    assert finished_pages(cli) == list(range(900))
    assert "was killed by signal 9; starting it again" in service.output
    assert (cli.status()["succeeded"], cli.status()["results"]) == (900, 900)


def test_children_end_with_a_killed_supervisor_and_the_crawl_resumes(cli, site, queue_options):
    service = cli.start_all(*queue_options, "all")
    add_tree(cli, site, 300, rate=100)
    until(lambda: len(site.requests) > 50)
    children = service.children()
    service.stop(signal.SIGKILL)
    until(lambda: all(map(gone, children)))
    cli.start_all(*queue_options, "all")
    assert finished_pages(cli) == list(range(300))


def test_a_wiped_or_restarted_redis_loses_nothing(cli, site, redis_server, tmp_path):
    port = free_port()
    with redis_server(tmp_path / "redis", port) as server:
        cli.start_all("--message-queue", server.url, "all")
        add_tree(cli, site, 400, rate=100)
        until(lambda: len(site.requests) > 50)
        redis.Redis(port=port).flushall()
        until(lambda: len(site.requests) > 150)
        server.process.kill()
    with redis_server(tmp_path / "redis", port):
        assert finished_pages(cli) == list(range(400))


def test_a_task_is_not_done_until_its_results_are_stored(cli, site):
    cli.start_all("all", "--result-worker-num", 0)
    add_tree(cli, site, 4)
    until(lambda: cli.lines("status", "--json")[0]["queues"]["processor2result"]["items"])
    until(lambda: cli.status()["reason"] == "no_result_worker")
    assert (cli.status()["succeeded"], cli.status()["pending"], len(site.requests)) == (0, 1, 1)
    cli.start("result_worker")
    assert finished_pages(cli) == [0, 1, 2, 3]


def test_a_second_scheduler_stands_by(cli, site, redis_url):
    first = cli.start("--message-queue", redis_url, "scheduler")
    add_tree(cli, site, 20)
    until(lambda: cli.status()["reason"] == "no_processor")
    cli.start_all("--message-queue", redis_url, "all").wait_for("Standing by")
    first.stop(signal.SIGKILL)
    assert finished_pages(cli) == list(range(20))


def test_a_hanging_project_does_not_hold_up_another(cli, site, other_site):
    other_site.default = "slow"
    slow = cli.script(f"""
        import time
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl([f"{other_site.url}/{{n}}" for n in range(2000)], callback=self.page, process_time_limit=0.2)
            def page(self, response):
                time.sleep(1000)
    """, "slow")  # fmt: skip
    cli.start_all("all")
    cli.run("project", "add", slow, "--rate", "inf", "--start")
    until(lambda: cli.status("slow")["retries"])
    add_tree(cli, site, 13)
    assert finished_pages(cli) == list(range(13))
    assert len(other_site.requests) < 200


def test_a_saved_script_takes_effect_and_a_broken_one_does_not(cli, site):
    cli.start_all("all", "--processor-num", 2)
    add_tree(cli, site, 30)
    assert finished_pages(cli) == list(range(30))
    cli.run("project", "add", cli.script("def broken(:"), status=1)
    (cli.folder / "helpers.py").write_text("OFFSET = 100")
    cli.run(
        "project",
        "add",
        cli.script("\n    from helpers import OFFSET" + TREE_SCRIPT.replace("int(", "OFFSET + int(")),
    )
    (cli.folder / "helpers.py").unlink()
    cli.run("project", "rerun", "spider")
    assert finished_pages(cli) == list(range(100, 130))
    assert len(cli.run("project", "history", "spider").stdout.splitlines()) == 2
    assert "OFFSET" not in cli.run("project", "history", "spider", 1).stdout


def test_timers_and_on_finished(cli, site):
    site.default = "x"
    script = cli.script(f"""
        class Handler(BaseHandler):
            @every(seconds=0.3)
            def on_start(self):
                self.crawl("{site.url}/", callback=self.page, age=0)
            def page(self, response):
                return "page"
            def on_finished(self):
                print("all done")
    """)
    cli.run("project", "add", script, "--start")
    service = cli.start_all("all")
    service.wait_for("all done", times=3)
    assert len(site.requests) >= 3
    assert cli.results("export", "spider") == ["page"]


def test_stop_retry_failed_reset_and_delete(cli, site):
    cli.start_all("all")
    site.tree(5)
    missing, release = site.pages.pop("/2"), threading.Event()
    cli.run("project", "add", cli.script(TREE_SCRIPT), "-a", f"url={site.url}/0", "--start")
    assert finished_pages(cli) == [0, 1, 3, 4]
    failed = cli.lines("project", "tasks", "spider", "--state", "failed", "--json")
    assert [(t["url"], t["parent"], t["attempts"], t["track"]["error"]) for t in failed] == [
        (f"{site.url}/2", f"{site.url}/0", 1, "HTTP 404")
    ]
    assert "failed (http_4xx)" in cli.run("project", "task", "spider", f"{site.url}/2").stdout

    site.pages["/2"] = missing
    cli.run("project", "stop", "spider")
    assert "Stopped" in cli.run("project", "retry-failed", "spider").stdout
    assert "Stopped" in cli.run("project", "wait", "spider", status=1).stderr
    cli.run("project", "start", "spider")
    assert finished_pages(cli) == [0, 1, 2, 3, 4]

    # A page that is under way during a reset must not leave its result behind.
    site.pages["/2"] = lambda _: release.wait(60) and missing
    cli.run("project", "rerun", "spider")
    until(lambda: len(site.hits("/2")) == 3)
    cli.run("project", "reset", "spider", input="n\n", status=1)
    assert cli.status()["results"] == 5
    cli.run("project", "reset", "spider", input="y\n")
    release.set()
    until(lambda: not any(queue["items"] for queue in cli.lines("status", "--json")[0]["queues"].values()))
    assert cli.lines("export", "spider") == cli.lines("project", "tasks", "spider", "--json") == []

    cli.run("project", "delete", "spider", status=1)
    cli.run("project", "delete", "spider", "--yes")
    assert cli.lines("project", "list", "--json") == [[]]


def test_send_message_keeps_until_something_runs(cli):
    cli.run("project", "add", "--start", cli.script("""
        class Handler(BaseHandler):
            def on_message(self, project, msg):
                return [project, msg]
    """))  # fmt: skip
    cli.run("send_message", "spider", "hello")
    cli.start_all("all")
    cli.run("project", "wait", "spider")
    assert cli.results("export", "spider") == [["__command__", "hello"]]


@pytest.mark.parametrize(
    ("answer", "config", "rate", "words"),
    [
        ("ok", {}, 0.01, "Held to its rate of 0.01"),
        ("ok", {}, 0, "Held by its rate of 0"),
        ("ok", {"host_delay": 500}, 10, "Pausing between requests to 127.0.0.1"),
        ((429, {"Retry-After": 500}, ""), {}, 10, "Backing off from 127.0.0.1"),
        ((500, {}, ""), {}, 10, "Backing off from 127.0.0.1"),
        (
            (200, {"Content-Encoding": "gzip"}, "not gzip"),
            {},
            100,
            "not yet due are left; the next is due in 10 min",
        ),
        ("ok", {}, 100, "everything is already crawled"),
    ],
)
def test_status_says_why_it_waits(cli, site, answer, config, rate, words):
    site.default = answer
    script = cli.script(f"""
        class Handler(BaseHandler):
            crawl_config = {config}
            retry_delay = {{"": 600}}
            def on_start(self):
                self.crawl([f"{site.url}/{{n}}" for n in range(30)], callback=self.page)
            def page(self, response):
                pass
    """)
    cli.run("project", "add", script, "--rate", rate, "--start")
    cli.start_all("all", "--run-in", "thread")
    until(lambda: words in cli.run("project", "status", "spider").stdout)


def test_watch_saves_each_edit_that_loads(cli):
    (cli.folder / "helpers.py").write_text("A = 1")
    watch = cli.start("project", "add", cli.script("\n    import helpers" + TREE_SCRIPT), "--watch")
    watch.wait_for("Watching")
    (cli.folder / "helpers.py").write_text("A = (")
    watch.wait_for("helpers.py, line 1")
    (cli.folder / "helpers.py").write_text("A = 2")
    watch.wait_for("Saved")
    assert watch.stop(signal.SIGINT) == 0
    assert len(cli.run("project", "history", "spider").stdout.splitlines()) == 2


def test_the_demo_gives_a_newcomer_results(cli):
    service = cli.start_all("all", "--demo", "--demo-port", 0)
    service.wait_for("export demo")
    assert '{"title":"The Patient Spider","price":5.37}' in service.output
    cli.run("export", "demo", "-o", "books.json")
    assert len(json.loads((cli.folder / "books.json").read_text())) == 60


def test_no_command_runs_all_with_its_section(cli):
    (cli.folder / "config.json").write_text('{"all": {"fetcher-num": 2}}')
    service = cli.start_all("-c", "config.json")
    until(lambda: len(service.children("fetcher")) == 2)


def test_the_command_that_it_suggests_names_the_config_file(cli):
    (cli.folder / "config.json").write_text('{"projectdb": "sqlite:///elsewhere.sqlite"}')
    cli.start("-c", "config.json", "all").wait_for("run.py -c config.json project add SCRIPT")
