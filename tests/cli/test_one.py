import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
import threading
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import pytest
import redis

from benchmarks.servers import free_port
from tests.rigs.support import ROOT, TREE_SCRIPT, until

FAST = ("--rate", "inf")


def pages_of(results):
    return sorted(result["page"] for result in results)


def one_page(cli, site, body, *options, **expectations):
    """Crawl `/` with a callback named `page`."""
    head = """
    class Handler(BaseHandler):
        def on_start(self):
            self.crawl(self.args["url"], callback=self.page)
    """
    return cli.run("one", cli.script(head + body), "-a", f"url={site.url}/", *FAST, *options, **expectations)


@pytest.mark.parametrize("processors", [[], ["--processor-num", 2]])
def test_each_page_is_crawled_once(cli, site, queue_options, processors):
    site.tree(300)
    records = cli.lines(
        *queue_options, "one", cli.script(TREE_SCRIPT), "-a", f"url={site.url}/0", *FAST, *processors
    )
    assert pages_of(record["result"] for record in records) == list(range(300))
    assert set(records[0]) == {"taskid", "url", "result", "updatetime"}
    assert {len(site.hits(f"/{page}")) for page in range(300)} == {1}
    assert [path.name for path in cli.folder.iterdir() if path.name != "redis"] == ["spider.py"]
    if queue_options:
        assert redis.Redis.from_url(queue_options[1]).keys() == []


def test_the_python_documentation(cli, nginx, python_docs, tmp_path):
    with nginx(tmp_path / "nginx", python_docs) as server:
        records = cli.lines(
            "one", ROOT / "examples/python_docs.py", "-a", f"url={server.url}/index.html", *FAST
        )
    by_url = {record["url"].removeprefix(server.url): record["result"] for record in records}
    assert len(by_url) == len(records) > 500
    assert by_url["/library/json.html"]["sections"][:2] == ["json — JSON encoder and decoder", "Basic Usage"]


def test_the_summary_names_failures_and_drops(cli, site):
    links = ("/", "/gone", "mailto:a@example.invalid", "http://[x", "http://elsewhere.invalid/")
    site.pages["/"] = "".join(f'<a href="{link}">x</a>' for link in links)
    done = one_page(cli, site, """
        def page(self, response):
            self.follow(callback=self.page)
            yield from ({"n": 1}, {"n": 2})
    """)  # fmt: skip
    assert "1 succeeded, 1 failed\n  results   2\n" in done.stderr
    assert "failures  1 http_4xx\n" in done.stderr
    for reason in ("duplicate", "unsupported_scheme", "invalid_url", "other_host"):
        assert f"1 {reason}" in done.stderr
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize("options", [[], ["--processor-num", 1]])
def test_standard_output_holds_only_results(cli, site, options):
    site.pages["/"] = "x"
    done = one_page(cli, site, """
        print("loading")
        def page(self, response):
            import os
            print("from Python")
            os.write(1, b"from C\\n")
            return "中"
    """, *options)  # fmt: skip
    assert json.loads(done.stdout)["result"] == "中"
    assert all(text in done.stderr for text in ("loading", "from Python", "from C"))


def test_a_retry_replaces_the_failed_attempts_results(cli, site):
    site.pages["/"] = "x"
    done = one_page(cli, site, """
        retry_delay = {"": 0}
        def page(self, response, task):
            yield {"retried": task["schedule"].get("retried", 0)}
            assert task["schedule"].get("retried") == 2
    """)  # fmt: skip
    assert [json.loads(line)["result"] for line in done.stdout.splitlines()] == [{"retried": 2}]


def test_results_made_before_a_final_failure_are_kept(cli, site):
    site.pages["/"] = "x"
    done = one_page(cli, site, """
        retry_delay = {"": 0}
        def page(self, response):
            yield "early"
            raise KeyError("late")
    """, status=1)  # fmt: skip
    assert json.loads(done.stdout)["result"] == "early"
    assert "KeyError: 'late' (spider.py, line 10" in done.stderr
    assert len(site.requests) == 4


def test_it_fails_when_on_start_raises(cli):
    done = cli.run("one", cli.script(TREE_SCRIPT), status=1)
    assert "KeyError: 'url' (spider.py, line 5" in done.stderr
    assert "as in -a url=VALUE.\n" in done.stderr


def test_it_fails_when_no_page_succeeds(cli, site):
    assert "1 http_4xx" in cli.run("one", cli.script(TREE_SCRIPT), "-a", f"url={site.url}/", status=1).stderr


def test_a_dead_host_does_not_keep_it_from_ending(cli, site):
    site.default = "alive"
    script = cli.script(f"""
        class Handler(BaseHandler):
            retry_delay = {{"": 0.1}}
            def on_start(self):
                urls = [f"http://127.0.0.1:{free_port()}/{{n}}" for n in range(100)]
                self.crawl([*urls, "{site.url}/"], callback=self.page, errback=self.failed)
            def page(self, response):
                return "page"
            def failed(self, response):
                return "errback"
    """)
    results = cli.results("one", script, *FAST, env={"PYSPIDER_LIKE_SCHEDULER_HOST_PATIENCE": "2"}, status=1)
    assert Counter(results) == {"page": 1, "errback": 100}


def test_the_rate_spaces_requests(cli, site):
    site.tree(6)
    cli.run(
        "one",
        cli.script("# rate: 5\n# burst: 1\n" + TREE_SCRIPT.replace("\n    ", "\n")),
        "-a",
        f"url={site.url}/0",
    )
    assert site.requests[-1].time - site.requests[1].time > 3 / 5


def test_a_host_sees_no_more_than_its_limit(cli, site):
    eight = threading.Barrier(8, timeout=30)
    site.default = lambda _: str(eight.wait())
    script = cli.script(f"""
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl([f"{site.url}/{{n}}" for n in range(64)], callback=self.page)
            def page(self, response):
                return response.url
    """)
    assert len(cli.results("one", script, *FAST)) == 64
    assert site.most_at_once == 8


def test_a_redirect_to_another_host_obeys_that_hosts_limits(cli, site, other_site):
    site.default = lambda request: (302, {"Location": other_site.url + request.path}, "")
    other_site.default = "there"
    script = cli.script(f"""
        class Handler(BaseHandler):
            crawl_config = {{"host_delay": 0.1}}
            def on_start(self):
                self.crawl([f"{site.url}/{{n}}" for n in range(4)], callback=self.page)
            def page(self, response):
                return [response.orig_url, response.url]
    """)
    assert sorted(cli.results("one", script)) == [
        [f"{site.url}/{n}", f"{other_site.url}/{n}"] for n in range(4)
    ]
    assert all(later.time - earlier.time >= 0.1 for earlier, later in pairwise(other_site.requests))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_crawl_resumes(cli, site, number):
    site.tree(200)
    command = (
        "--data-path",
        "state",
        "one",
        cli.script(TREE_SCRIPT),
        "-a",
        f"url={site.url}/0",
        "-o",
        "out.jsonl",
    )
    crawl = cli.start(*command, "--rate", 20)
    until(lambda: len(site.requests) > 30)
    assert crawl.stop(number) == (-number if number == signal.SIGKILL else 128 + number)
    assert (cli.folder / "out.jsonl").exists() == (number != signal.SIGKILL)
    cli.run(*command, *FAST)
    records = map(json.loads, (cli.folder / "out.jsonl").read_text().splitlines())
    assert pages_of(record["result"] for record in records) == list(range(200))
    assert len(site.requests) <= (220 if number == signal.SIGKILL else 200)


def test_ctrl_c_ends_a_stuck_callback(cli):
    crawl = cli.start("one", cli.script("""
        import time
        class Handler(BaseHandler):
            crawl_config = {"process_time_limit": 0}
            def on_start(self):
                print("stuck")
                time.sleep(1000)
    """))  # fmt: skip
    crawl.wait_for("stuck")
    assert crawl.stop(signal.SIGINT) == 130
    assert "Traceback" not in crawl.output


def test_a_page_that_kills_its_processor_fails_alone(cli, site):
    site.tree(40, fanout=39)
    script = cli.script(TREE_SCRIPT.replace("self.follow(", """
            if response.url.endswith("/7"):
                import os; os._exit(3)
            self.follow(retries=0, """))  # fmt: skip
    done = cli.run("one", script, "-a", f"url={site.url}/0", *FAST, "--processor-num", 2)
    assert pages_of(json.loads(line)["result"] for line in done.stdout.splitlines()) == [
        *range(7),
        *range(8, 40),
    ]
    assert "failures  1 processor_died" in done.stderr


def test_a_callback_that_hangs_in_c_fails_alone(cli, site):
    site.tree(3)
    script = cli.script(TREE_SCRIPT.replace("self.follow(", """
            if response.url.endswith("/1"):
                sum(range(10**15))
            self.follow(retries=0, process_time_limit=0.5, """))  # fmt: skip
    done = cli.run("one", script, "-a", f"url={site.url}/0", "--processor-num", 1, shows_stacks=True)
    assert pages_of(json.loads(line)["result"] for line in done.stdout.splitlines()) == [0, 2]
    assert '/spider.py", line 10' in done.stderr


def test_several_scripts_talk_and_import(cli):
    sender = cli.script("""
        from projects import receiver
        class Handler(BaseHandler):
            def on_start(self):
                for n in (1, 2):
                    self.send_message("receiver", n * receiver.FACTOR, url=f"data:,{n}")
    """, "sender")  # fmt: skip
    receiver = cli.script("""
        FACTOR = 10
        class Handler(BaseHandler):
            def on_message(self, project, msg):
                return [project, msg]
    """, "receiver")  # fmt: skip
    records = cli.lines("one", sender, receiver)
    assert {r["url"]: r["result"] for r in records} == {"data:,1": ["sender", 10], "data:,2": ["sender", 20]}


def test_a_second_pass_is_conditional(cli, site):
    site.default = lambda request: (
        (304, {}, "") if request.headers["If-None-Match"] else (200, {"ETag": '"1"'}, "<h1>1</h1>")
    )
    source = TREE_SCRIPT.replace('"url"], ', '"url"], age=0, ')
    command = ("--data-path", "state", "one", cli.script(source), "-a", f"url={site.url}/")
    assert cli.results(*command) == cli.results(*command) == [{"page": 1}]
    cli.script(source.replace('"page"', '"edited"'))
    assert cli.results(*command) == [{"edited": 1}]
    assert [request.headers["If-None-Match"] for request in site.requests] == [None, '"1"', None]


def test_a_result_worker_of_pyspiders(cli, site):
    site.tree(5)
    (cli.folder / "sink.py").write_text(
        "from pyspider.result import ResultWorker\n"
        "class Sink(ResultWorker):\n"
        "    failed = False\n"
        "    def on_result(self, task, result):\n"
        "        if not self.failed:\n"
        "            self.failed = True\n"
        "            raise OSError('not yet')\n"
        "        print(task['project'], task['process']['callback'], result['page'], file=open('sunk', 'a'))\n"
        "        if result['page'] == 3:\n"
        "            super().on_result(task, result)\n"
    )
    (cli.folder / "config.json").write_text('{"result_worker": {"result_cls": "sink.Sink"}}')
    results = cli.results("-c", "config.json", "one", cli.script(TREE_SCRIPT), "-a", f"url={site.url}/0")
    assert results == [{"page": 3}]
    assert sorted((cli.folder / "sunk").read_text().splitlines()) == [f"spider page {n}" for n in range(5)]


def test_the_interactive_console(cli, site):
    site.tree(3)
    typed = "print('seen', response.doc('h1').text(), results, len(links))\n"
    typed += "print('fetched', crawl('/2').doc('h1').text())\nquit_interactive()\n"
    done = cli.run("one", cli.script(TREE_SCRIPT), "-a", f"url={site.url}/0", "-i", input=typed)
    assert "seen 0 [{'page': 0}] 2" in done.stderr
    assert "fetched 2" in done.stderr
    assert len(done.stdout.splitlines()) == 3


def test_breakpoint_in_a_callback(cli, site):
    site.pages["/"] = "x"
    done = one_page(cli, site, """
        @config(process_time_limit=0.3, retries=0)
        def page(self, response):
            answer = 6
            breakpoint()
            return answer
    """, input="p answer * 7\n!__import__('time').sleep(1)\nc\n")  # fmt: skip
    assert "(Pdb) 42" in done.stderr
    assert json.loads(done.stdout)["result"] == 6


def test_a_reader_that_leaves_ends_the_crawl(cli, site):
    site.tree(10_000)
    command = [sys.executable, ROOT / "run.py", "one", cli.script(TREE_SCRIPT), "-a", f"url={site.url}/0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as crawl:
        assert json.loads(crawl.stdout.readline())["result"] == {"page": 0}
        crawl.stdout.close()
        errors = crawl.stderr.read().decode()
    assert "Traceback" not in errors
    assert "Exception ignored" not in errors


def test_a_terminal_shows_live_progress(cli, site):
    site.tree(25)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 30, 120, 0, 0))
    command = [sys.executable, ROOT / "run.py", "one", cli.script(TREE_SCRIPT), "-a", f"url={site.url}/0"]
    shown = b""
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ):
        os.close(theirs)
        with suppress(OSError):  # how a terminal says that the other side has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"\x1b[2K" in shown
    assert b"Held to its rate of 10" in shown
    assert b"25 succeeded" in shown


def test_bench(cli):
    assert cli.run("bench", "--total", 300, "--show", 5).stdout.startswith("300 pages in ")
