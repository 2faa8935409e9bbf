"""What can be done to each kind of part. A fault returns when its part is mended."""

import shutil
import time
from functools import partial

from tests.chaos.users import PATIENCE
from tests.support.cluster import Worker
from tests.support.waiting import eventually

_MOST_SKEW_SECONDS = 3600
_MOST_STARTS = 20


def faults_for(cluster, supervisor):
    """For each kind of part: its name, the parts, their faults, and the mean pause between two."""
    stops = {"kill": _kill, "freeze": _freeze, "restart": _restart}
    supervised = {name: partial(supervisor.deal, fault) for name, fault in stops.items()}
    cuts = {"partition": partial(_partition, cluster), "silence": partial(_silence, cluster)}
    kinds = (
        ("api", cluster.apis, stops, 6),
        ("worker", cluster.workers, {**stops, "wipe": _wipe}, 4),
        ("redis", [cluster.redis], stops, 6),
        ("postgres", [cluster.postgres], stops, 10),
        ("pgbouncer", [cluster.pgbouncer], supervised, 8),
        ("network", cluster.cables, cuts, 3),
        ("clock", cluster.clocks, {"skew": _skew}, 10),
        ("disk", cluster.disks, {"fill": _fill}, 6),
    )
    return [kind for kind in kinds if all(kind[1])]


def require_alive(part):
    if not part.alive:
        raise RuntimeError(f"{part.name} exited by itself:\n{part.log[-4000:]}")


def _kill(part, seconds, dice):
    require_alive(part)
    part.kill()
    time.sleep(seconds)
    _revive(part)


def _wipe(worker, seconds, dice):
    """It is killed, and comes back with an empty disk."""
    require_alive(worker)
    worker.kill()
    time.sleep(seconds)
    shutil.rmtree(worker.data_dir, ignore_errors=True)  # the mount point stays
    _revive(worker)


def _freeze(part, seconds, dice):
    require_alive(part)
    part.freeze()
    time.sleep(seconds)
    part.thaw()
    time.sleep(1)  # a worker's watchdog may be killing it just now
    if not part.alive:
        _revive(part)


def _restart(part, seconds, dice):
    require_alive(part)
    if isinstance(part, Worker):
        part.drain()
    else:
        part.stop()
    _revive(part)


def _partition(cluster, cable, seconds, dice):
    port = dice.choice([None, *cluster.ports_of(cable.name).values()])
    with cable.cut(port, replies_only=dice.random() < 0.3):
        time.sleep(seconds)


def _silence(cluster, cable, seconds, dice):
    cable.silence(cluster.ports_of(cable.name).values())
    time.sleep(seconds)


def _skew(clock, seconds, dice):
    clock.skew(dice.randint(-_MOST_SKEW_SECONDS, _MOST_SKEW_SECONDS))


def _fill(disk, seconds, dice):
    with disk.full():
        time.sleep(seconds)


def _revive(part):
    """As a supervisor would: a process that starts while the database is away exits."""
    leases = part.log.count("Taking sessions")

    def serving():
        if isinstance(part, Worker):
            return part.log.count("Taking sessions") > leases
        return part.ready()

    for _ in range(_MOST_STARTS):  # each has its own time, since one is slow on a busy machine
        if not part.alive:
            part.start(wait=False)
        eventually(lambda: not part.alive or serving(), PATIENCE, what=f"{part.name} to come back")
        if part.alive:
            return
    require_alive(part)
