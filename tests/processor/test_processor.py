"""What a processor does about scripts that would hold up the other projects."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pyspider_like.model.page import Page
from pyspider_like.model.project import Project, Script
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Options, Task
from pyspider_like.processor.processor import Processor
from pyspider_like.queues import codec
from pyspider_like.queues.memory import MemoryQueues
from pyspider_like.queues.protocol import Limits, Put, Queue
from pyspider_like.runtime import loop
from pyspider_like.runtime.stop import Stop
from pyspider_like.script.running import time_limit

SCRIPT = """\
from pyspider_like import BaseHandler, config
print("loading")
class Handler(BaseHandler):
    @config(age=1)
    def page(self):
        raise KeyboardInterrupt
"""
PAGE = Page(Task("p", "id", "data:,", Options("page")), "data:,", 200)


@pytest.fixture(autouse=True)
def _unwatched():
    yield
    time_limit.stop_watching()


def processor_of(projects):
    return Processor(lambda name: Project(name, Script(projects[name])), 30, {})


def test_a_scripts_own_keyboard_interrupt_fails_only_its_task():
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(processor_of({"p": SCRIPT}).process, PAGE).result()
        pool.submit(time_limit.stop_watching)
    assert outcome.reason is Reason.SCRIPT_ERROR
    assert "p.py, line 6" in outcome.track.error


@pytest.mark.parametrize(
    "callback",
    [
        "def page(self): return asyncio.run(asyncio.sleep(0, threading.get_ident()))",
        "async def page(self): return await asyncio.sleep(0, threading.get_ident())",
    ],
)
def test_a_callback_can_use_asyncio_in_the_processors_own_thread(callback):
    source = (
        f"import asyncio, threading\nfrom pyspider_like import *\nclass Handler(BaseHandler):\n {callback}"
    )
    processor, stop = processor_of({"p": source}), Stop()

    async def main():
        broker = MemoryQueues(Limits()).join(info := processor.worker_info())
        await broker.send([Put(Queue.PROCESS, codec.encode([PAGE]))])
        running = asyncio.create_task(processor.run(broker, info, stop))
        (delivery,) = await broker.get([Queue.RESULT, Queue.STATUS], 1, 10)
        stop.set()
        await running
        return codec.decode(codec.OUTCOMES, delivery.body)

    assert loop.run(main())[0].results == [str(threading.get_ident())]


def test_an_error_while_the_loop_is_paused_reaches_the_coroutine():
    async def main():
        with pytest.raises(ZeroDivisionError):
            await loop.call_paused(lambda: 1 / 0)

    loop.run(main())


def test_ctrl_c_still_ends_a_program():
    with pytest.raises(KeyboardInterrupt):
        processor_of({"p": SCRIPT}).process(PAGE)


def test_a_callback_that_kills_processors_is_named_with_its_line():
    outcome = processor_of({"p": SCRIPT}).process(PAGE, deaths=2)
    assert outcome.reason is Reason.PROCESSOR_DIED
    assert outcome.track.error.endswith("(p.py, line 5: def page(self):)")


def test_after_a_third_death_none_of_the_script_runs(capsys):
    assert processor_of({"p": SCRIPT}).process(PAGE, deaths=3).reason is Reason.PROCESSOR_DIED
    assert "loading" not in capsys.readouterr().out


def test_a_script_that_is_slow_to_fail_is_not_loaded_for_every_task(capsys):
    projects = {"p": f"{SCRIPT}import time; time.sleep(0.2); 1 / 0"}
    processor = processor_of(projects)
    for _ in range(3):
        assert "ZeroDivisionError" in processor.process(PAGE).track.error
    assert capsys.readouterr().out.count("loading") == 1
    projects["p"] = SCRIPT.replace("raise KeyboardInterrupt", "return 1")
    assert processor.process(PAGE).results == ["1"]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://a.test:8080/@ann/1", "http://a.test:8080/@ann/1"),
        ("http://me:hush@a.test/@ann/1", "http://me:***@a.test/@ann/1"),
    ],
)
def test_a_failure_is_logged_with_all_of_its_url_but_the_password(caplog, url, shown):
    processor_of({"p": SCRIPT}).process(Page(Task("p", "id", url, Options("page")), url, 404))
    assert f"{shown} failed" in caplog.text
