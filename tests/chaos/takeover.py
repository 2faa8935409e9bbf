"""Measures recovery with the default lease: `python -m tests.chaos.takeover`."""

import random
import statistics
import tempfile
import time

from tests.support.rig import Rig
from tests.support.waiting import eventually

_ROUNDS = 5


def measure(rig, fault):
    """Seconds from the fault until the agent is gone, and until the next prompt reaches one."""
    rig.mend()
    session = rig.session()
    session.hold()
    queued, worker = session.prompt("echo next"), session.owner
    [process] = session.processes()
    time.sleep(random.uniform(0, 2))  # out of step with renewals and sweeps
    began_at = time.time()
    getattr(worker, fault)()
    eventually(lambda: process not in session.processes())
    gone_at = time.time()
    rig.api.wait_turn(queued, "completed")
    rig.close_sessions()
    return gone_at - began_at, session.agent.prompts()[-1]["time"] - began_at


def measure_hearing(rig):
    """Seconds from Redis's return, after a long absence, until `/ready` says so."""
    rig.mend()
    rig.redis.kill()
    time.sleep(random.uniform(10, 20))
    rig.redis.start()
    began_at = time.time()
    rig.wait_for_problems()
    return time.time() - began_at


def show(name, times):
    print(f"{name}: median {statistics.median(times):.1f} s, {min(times):.1f} to {max(times):.1f}")


def main():
    with tempfile.TemporaryDirectory() as tmp, Rig(tmp, database="postgres", workers=2) as rig:
        for fault in ("kill", "freeze"):
            gone, resumed = zip(*(measure(rig, fault) for _ in range(_ROUNDS)), strict=True)
            show(f"{fault}, agent gone", gone)
            show(f"{fault}, next turn", resumed)
        show("Redis back, ready", [measure_hearing(rig) for _ in range(_ROUNDS)])


if __name__ == "__main__":
    main()
