"""The watchdog, under a small stand-in for the worker."""

import os
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack

import psutil
import pytest

from tests.support.provider_host import is_running
from tests.support.waiting import eventually

WORKER = """
import os, subprocess, sys, time
from midflight_workers.execution.tree import MARK_VARIABLE, mark_prefix
from midflight_workers.runtime.watchdog import Watchdog

watchdog = Watchdog(sys.argv[1], frozen_after=float(sys.argv[2]))
watchdog.start()

def spawn():
    agent = subprocess.Popen(
        ["sh", "-c", "trap '' TERM; (setsid sleep 600 & echo $!); exec sleep 600"],
        env={**os.environ, MARK_VARIABLE: mark_prefix(watchdog.tag) + "1"},
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    grandchild = agent.stdout.readline().decode().strip()  # none if the watchdog was quicker
    watchdog.watch(agent.pid)
    return f"{agent.pid} {grandchild}"

def beat(lease_seconds):
    watchdog.beat(time.monotonic() + lease_seconds)

for line in sys.stdin:
    print(eval(line), flush=True)
"""


class Worker:
    def __init__(self, tag=None, frozen_after=600):
        self.tag = tag or uuid.uuid4().hex
        self.process = subprocess.Popen(
            [sys.executable, "-c", WORKER, self.tag, str(frozen_after)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert self.run("watchdog.alive") == "True"
        [self.watchdog] = psutil.Process(self.process.pid).children()

    def run(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def spawn(self):
        return [int(pid) for pid in self.run("spawn()").split()]


@pytest.fixture
def make_worker():
    with ExitStack() as stack:

        def make(**options):
            worker = Worker(**options)
            stack.enter_context(worker.process)
            stack.callback(worker.process.kill)
            return worker

        yield make


def wait_until_gone(pids):
    eventually(lambda: not any(map(is_running, pids)))


def test_a_killed_workers_trees_end_and_another_workers_do_not(make_worker):
    worker = make_worker()
    neighbour = make_worker(tag=worker.tag + "0")
    pids, spared = worker.spawn(), neighbour.spawn()
    assert all(map(is_running, pids))
    os.killpg(worker.process.pid, signal.SIGKILL)
    wait_until_gone([*pids, worker.watchdog.pid])
    assert all(map(is_running, spared))


def test_a_silent_worker_is_killed_with_its_trees(make_worker):
    worker = make_worker(frozen_after=0.2)
    pids = worker.spawn()
    worker.run("beat(600), os.kill(os.getpid(), __import__('signal').SIGSTOP)")
    assert worker.process.wait() == -signal.SIGKILL
    wait_until_gone([*pids, worker.watchdog.pid])


def test_an_expired_lease_ends_trees_now_and_later_but_spares_the_worker(make_worker):
    worker = make_worker()
    pids = worker.spawn()
    worker.run("beat(0.1)")
    wait_until_gone(pids)
    worker.run("beat(600)")
    wait_until_gone(worker.spawn())
    assert worker.run("watchdog.alive") == "True"


def test_a_held_lease_keeps_trees_until_the_watchdog_is_closed(make_worker):
    worker = make_worker()
    pids = worker.spawn()
    worker.watchdog.terminate()
    worker.run("beat(600), time.sleep(0.3)")
    assert all(map(is_running, pids))
    worker.run("watchdog.close(), watchdog.close()")
    assert not any(map(is_running, pids))
    assert worker.run("watchdog.alive") == "False"


def test_beats_never_block_on_a_stopped_or_dead_watchdog(make_worker):
    worker = make_worker()
    worker.watchdog.suspend()
    try:
        assert worker.run("len([beat(600) for _ in range(20_000)])") == "20000"
    finally:
        worker.watchdog.kill()
    eventually(lambda: worker.run("beat(600), watchdog.alive") == "(None, False)")
