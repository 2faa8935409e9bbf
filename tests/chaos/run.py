"""One chaos run: 2 API nodes, 3 workers, Redis and PostgreSQL, broken under load.

The seed fixes each saboteur's faults and each user's dice. Their timing is up to the machine.
"""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass

from tests.chaos.checker import violations
from tests.chaos.faults import Saboteur
from tests.chaos.users import PATIENCE, AgentOwner, SessionUser
from tests.support.cluster import Cluster, processes_under
from tests.support.scripted_agent import ScriptedAgent
from tests.support.waiting import DEADLINE, eventually

_SESSIONS = 8
_LEASE_SECONDS = 6
# The short idle time has sessions released and placed again all through the run.
_SETTINGS = {
    "LEASE_SECONDS": _LEASE_SECONDS,
    "IDLE_TTL_SECONDS": 0.6,
    "STREAM_HEARTBEAT_SECONDS": 1,
}


@dataclass
class Report:
    counts: Counter
    violations: list[tuple[str, str]]


def run_chaos(folder, seed, seconds, note=print, database="private-postgres"):
    last_version = int(seconds) + 60
    agent = ScriptedAgent(folder / "agent", models={f"m{n}": [] for n in range(last_version + 1)})
    providers = {"scripted": agent.definition()}
    with Cluster(folder, database, 2, 3, providers, _SETTINGS) as cluster:
        owner = AgentOwner(cluster, f"{seed} agent", last_version)
        users = [
            SessionUser(cluster, owner, n % 2, f"{seed} {n}", last_version)
            for n in range(_SESSIONS)
        ]
        saboteurs = [
            Saboteur(kind, parts, seed, _LEASE_SECONDS, calm_seconds)
            for kind, parts, calm_seconds in (
                ("api", cluster.apis, 4),
                ("worker", cluster.workers, 4),
                ("redis", [cluster.redis], 6),
                ("postgres", [cluster.postgres], 8),
            )
            if all(parts)
        ]
        _play(cluster, owner, users, saboteurs, seconds, note)
        for user in users:
            user.collect(cluster.api, agent.folder)
        found = [
            (rule, f"{user.id}: {breach}")
            for user in users
            for rule, breach in violations(user.history)
        ]
        strays = set(agent.pids()) & {process.pid for process in processes_under(cluster.folder)}
        found += [("no_strays", f"agent {pid} outlived its session") for pid in strays]
    return Report(_count(owner, users, saboteurs), found)


def _play(cluster, owner, users, saboteurs, seconds, note):
    stop_working, stop_reading = threading.Event(), threading.Event()
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(2 * len(users) + len(saboteurs) + 1) as pool:
        readers = [pool.submit(user.read, stop_reading) for user in users]
        workers = [pool.submit(user.work, stop_working) for user in (owner, *users)]
        try:
            faults = [pool.submit(each.work, stop_working, deadline, note) for each in saboteurs]
            for sabotage in as_completed(faults):
                sabotage.result()
            stop_working.set()
            for work in workers:
                work.result()
            _settle(cluster, users)
        finally:
            stop_working.set()
            stop_reading.set()
        for reader in readers:
            reader.result()


def _settle(cluster, users):
    """A stuck turn is cancelled by the close, and a stuck stream falls short: the checker tells."""
    eventually(lambda: cluster.api.get("/ready").is_success, what="the cluster to be ready")
    with suppress(TimeoutError):
        eventually(lambda: not any(user.unended > 0 for user in users), PATIENCE)
    for user in users:
        cluster.api.close_session(user.id)
    with suppress(TimeoutError):
        eventually(lambda: all(user.stream_closed.is_set() for user in users), DEADLINE)


def _count(owner, users, saboteurs):
    counts = Counter({"agent edits": sum(owner.acknowledged.values())})
    for saboteur in saboteurs:
        counts.update({f"{saboteur.kind} {fault}": n for fault, n in saboteur.done.items()})
    for user in users:
        counts["session edits"] += sum(user.acknowledged.values())
        counts["turns accepted"] += len(user.history.accepted)
        counts.update(f"turns {status}" for _, (status, _) in user.history.endings())
        counts["prompts received"] += len(user.history.received)
        counts["events streamed"] += len(user.history.streamed)
        counts["stream reconnections"] += user.connections - 1
    return counts
