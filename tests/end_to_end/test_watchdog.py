"""A processor subprocess has no thread to watch its callbacks, so another process does."""

import os
import signal

import psutil
import pytest

from tests.end_to_end.test_all import gone
from tests.rigs.support import until

pytestmark = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="threads do this work here")

SCRIPT = """
import os, time
from pyspider.libs.base_handler import *

class Handler(BaseHandler):
    def on_start(self):
        self.crawl("data:,a", callback=self.page, retries=0, process_time_limit=LIMIT)
        self.crawl("data:,b", callback=self.threads, priority=-1)

    def page(self):
        first = not os.path.exists("started")
        open("started", "w").close()
        if first:
            HANG

    def threads(self):
        names = [open(f"/proc/self/task/{each}/comm").read() for each in os.listdir("/proc/self/task")]
        return {"threads": sum(not name.startswith("iou-") for name in names)}  # the kernel's, for an older uvloop
"""


def script(cli, hang, limit):
    return cli.script(SCRIPT.replace("HANG", hang).replace("LIMIT", str(limit)))


def test_a_sleeping_callback_is_interrupted_without_a_thread(cli):
    done = cli.run("one", script(cli, "time.sleep(100)", 0.1), "--processor-num", 1, status=1)
    assert "ran for more than its process_time_limit of 0.1 s" in done.stderr
    assert '{"threads":1}' in done.stdout


def test_a_callback_stuck_in_c_is_killed_and_its_line_is_shown(cli):
    crawl = cli.start("one", script(cli, "sum(range(10**15))", 0.1), "--processor-num", 1)
    assert crawl.process.wait(30) == 0
    assert "cannot be interrupted" in crawl.output
    assert "line 15 in page" in crawl.output


def test_a_stuck_callback_without_a_limit_ends_with_a_killed_supervisor(cli):
    crawl = cli.start("one", script(cli, "sum(range(10**15))", 0), "--processor-num", 1)
    until((cli.folder / "started").exists)
    descendants = psutil.Process(crawl.process.pid).children(recursive=True)
    crawl.stop(signal.SIGKILL)
    until(lambda: all(map(gone, descendants)))


def test_a_processor_whose_watchdog_dies_is_replaced(cli):
    service = cli.start_all()
    (processor,) = until(lambda: service.children("processor"))
    until(processor.children)[0].kill()
    service.wait_for("The processor exited with status 0; starting it again")
