"""Time limits. The sleeps here are the hangs under test: each is cut short."""

import asyncio
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pyspider_like import BaseHandler, config
from pyspider_like.model.reasons import Reason
from pyspider_like.testing import run_callback
from tests.rigs.support import ROOT


def sleeps(self):
    time.sleep(100)


def spins(self):
    while True:
        pass


def backtracks(self):
    re.match("(a+)+$", "a" * 60 + "b")


def catches_everything(self):
    while True:
        try:
            time.sleep(0.01)
        except BaseException:
            continue


def swallows_it_once(self):
    try:
        spins(self)
    except BaseException:
        return "late"


async def waits(self):
    await asyncio.Event().wait()


async def spins_in_a_coroutine(self):
    spins(self)


def limited(callback):
    workers = {"on_start": callback, "crawl_config": {"process_time_limit": 0.05}}
    return run_callback(type("Handler", (BaseHandler,), workers), "on_start", check=False)


ANYWHERE = [spins, catches_everything, swallows_it_once, waits, spins_in_a_coroutine]


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGURG, signal.SIGVTALRM)]
    return handlers, signal.getitimer(signal.ITIMER_VIRTUAL), sys.gettrace(), sys.stdout


@pytest.mark.parametrize("callback", [sleeps, backtracks, *ANYWHERE])
def test_in_the_main_thread(callback):
    before, threads = process_state(), set(threading.enumerate())
    outcome = limited(callback)
    assert outcome.reason is Reason.SCRIPT_TIMEOUT
    assert "on_start ran for more than its process_time_limit of 0.05 s" in outcome.error
    assert process_state() == before
    assert set(threading.enumerate()) <= threads


def test_in_another_thread():
    with ThreadPoolExecutor(1) as pool:
        assert {outcome.reason for outcome in pool.map(limited, ANYWHERE)} == {Reason.SCRIPT_TIMEOUT}


def test_the_error_names_the_line_and_config_beats_crawl_config():
    outcome = limited(config(process_time_limit=0.01)(lambda self: sleeps(self)))
    assert outcome.error.endswith(
        f"0.01 s (test_limits.py, line {sleeps.__code__.co_firstlineno + 1}: time.sleep(100))"
    )


def test_a_coroutine_cleans_up_within_its_own_task():
    async def on_start(self):
        try:
            await waits(self)
        finally:
            print("cleaned")

    assert "cleaned" in limited(on_start).log


def test_a_process_that_may_exit_does_so_when_stuck_in_c():
    program = """
from pyspider_like.script.running import hard_kill
from pyspider_like.script.running import time_limit
hard_kill._LEAST_GRACE, hard_kill._MOST_GRACE = 0.1, 0.2
time_limit.enable_hard_kill()
time_limit.run_limited(lambda: sum(range(10**15)), 0.05)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, timeout=30
    )
    assert done.returncode == 1
    assert done.stderr.startswith("Timeout")
