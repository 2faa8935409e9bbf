"""One chaos run: 2 API nodes, 3 workers, Redis, PostgreSQL and PgBouncer, broken under load.

The seed fixes each saboteur's faults and each user's dice. Their timing is up to the machine.
"""

import pickle
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import psutil

from tests.chaos.checker import team_violations, violations
from tests.chaos.cluster import BreakableCluster
from tests.chaos.faults import faults_for, require_alive
from tests.chaos.habits import ModelChanger, ProviderSwitcher, Spender, Tightener
from tests.chaos.history import HOOKED, TURN_USD
from tests.chaos.network import leave_the_machine
from tests.chaos.saboteur import Saboteur
from tests.chaos.supervisor import Supervisor
from tests.chaos.tally import tally
from tests.chaos.users import PATIENCE, AgentOwner, SessionUser, versioned
from tests.chaos.witness import Witness
from tests.support.api import ok
from tests.support.cluster import processes_under
from tests.support.git_server import GitServer
from tests.support.receiver import Receiver
from tests.support.scripted_agent import TURN_USAGE
from tests.support.spending import new_team, spent_by
from tests.support.waiting import DEADLINE, eventually

# Each session's user, whether it has a repository, and whether it has a sandbox.
_CAST = (
    (SessionUser, True, False),
    (ModelChanger, True, True),
    (ModelChanger, False, False),
    (ProviderSwitcher, True, False),
    (Tightener, False, False),
    (Tightener, False, True),
    (Spender, False, False),
)
_PRICE = {"input": TURN_USD * 1e6 / TURN_USAGE["input_tokens"], "output": 0, "cached": 0}


def run_chaos(folder, seed, seconds, note, database):
    """Its counts and violations. It leaves this process in namespaces of its own."""
    leave_the_machine()
    last_version = int(seconds) // 3 + 30
    models = [versioned("model", version) for version in range(last_version + 1)]
    witness = Witness(folder / "agent", models)
    prices = dict.fromkeys(models, _PRICE)
    with (
        BreakableCluster(folder, database, witness.providers(), prices) as cluster,
        GitServer(folder) as git,
        Receiver(cluster.api, HOOKED) as receiver,
    ):
        receiver.reply = lambda _: (500 if random.random() < 0.02 else 204, {}, b"")
        upstream = git.repository({".gitignore": "draft\n"}).register(cluster.api).name
        team, member = new_team(cluster, budget_usd=10**6, budget_period="month")
        month = time.gmtime().tm_mon
        owner = AgentOwner(cluster, f"{seed} agent", last_version)
        users = [
            user(
                cluster, member, owner, f"{seed} {n}", last_version, upstream if repo else None, box
            )
            for n, (user, repo, box) in enumerate(_CAST)
        ]
        supervisor = Supervisor(cluster.pgbouncer)
        saboteurs = [Saboteur(seed, *kind) for kind in faults_for(cluster, supervisor)]
        _play(cluster, owner, users, saboteurs, supervisor, seconds, note)
        with suppress(TimeoutError):
            receiver.wait_idle()
        found = [
            ("no_strays", f"agent {pid} outlived its session") for pid in _strays(folder, witness)
        ]
        witness.finish()
        by_session = _usage(cluster, "session")
        for user in users:
            user.collect(cluster.api, witness, receiver)
            user.history.totals["the usage report"] = by_session.get(user.id)
        totals = {"the team's usage report": _usage(cluster, "team").get(team)}
        team_spent = spent_by(cluster, team)
        if time.gmtime().tm_mon == month:  # its count starts again with each
            totals["the team"] = team_spent
    histories = {user.id: user.history for user in users}
    (folder / "histories.pickle").write_bytes(pickle.dumps(histories))
    for id, history in histories.items():
        found += [(rule, f"{id}: {breach}") for rule, breach in violations(history)]
    return tally(owner, users, saboteurs, supervisor), found + team_violations(
        histories.values(), totals
    )


def _play(cluster, owner, users, saboteurs, supervisor, seconds, note):
    stop_working, stop_watching = threading.Event(), threading.Event()
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(2 * len(users) + len(saboteurs) + 2) as pool:
        watchers = [pool.submit(user.read, stop_watching) for user in users]
        watchers.append(pool.submit(supervisor.work, stop_watching))
        workers = [pool.submit(user.work, stop_working) for user in (owner, *users)]
        try:
            faults = [pool.submit(each.work, stop_working, deadline, note) for each in saboteurs]
            for done in as_completed([*faults, *workers]):  # a user ends early only by failing
                done.result()
                if all(sabotage.done() for sabotage in faults):
                    stop_working.set()
            note("The faults are over")
            _settle(cluster, users)
        finally:
            stop_working.set()
            stop_watching.set()
        for watcher in watchers:
            watcher.result()


def _settle(cluster, users):
    """A stuck turn is cancelled by the close, and a stuck stream falls short: the checker tells."""
    for node in (*cluster.apis, *cluster.workers):
        require_alive(node)
    for cable in cluster.cables:
        cable.silence(ports=())
    eventually(lambda: cluster.api.get("/ready").is_success, what="the cluster to be ready")
    with suppress(TimeoutError):
        eventually(lambda: not any(user.unended > 0 for user in users), PATIENCE)
    for user in users:
        eventually(lambda user=user: cluster.api.delete(user.path).is_success, what="the close")
    with suppress(TimeoutError):
        eventually(lambda: all(user.stream_closed.is_set() for user in users), DEADLINE)


def _strays(folder, witness):
    def left():
        pids = []
        for process in processes_under(folder):
            with suppress(psutil.Error):
                pids += [process.pid] * (witness.program in process.cmdline())
        return pids

    with suppress(TimeoutError):
        eventually(lambda: not left())
    return left()


def _usage(cluster, by):
    rows = eventually(lambda: ok(cluster.api.get("/v1/usage", params={"by": by})))["items"]
    return {row["key"]: row["usage"]["cost_usd"] for row in rows}
