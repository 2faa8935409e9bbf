"""What a checkout and a checkpoint cost on a large repository, beside git's own commands."""

import os
import statistics
import time
from datetime import datetime

from benchmarks.rig import DATABASES
from tests.support.checkouts import Job
from tests.support.git_server import GitServer, git

FILES = 20_000
CHECKOUTS = 3
TURNS = 9


def _milliseconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - began) * 1000


def _between(first, last):
    began, ended = (datetime.fromisoformat(event["at"]) for event in (first, last))
    return (ended - began).total_seconds() * 1000


def _start_milliseconds(api, session_id):
    """From the first prompt to the start of its turn."""
    api.run(session_id, "echo ready")
    return _between(*(api.events(session_id, type)[0] for type in ("turn.queued", "turn.started")))


def _turn_milliseconds(api, session_id):
    api.run(session_id, "echo done")
    return _between(*(api.events(session_id, type)[-1] for type in ("turn.started", "turn.ended")))


def _stored_bytes(cluster):
    return cluster.sql("SELECT COALESCE(SUM(LENGTH(sealed)), 0) FROM checkpoint_pieces")[0][0]


def _measure(cluster, server, upstream):
    """Each time of ours is a session's with the repository, less a session's with none."""
    api = cluster.api
    job = Job(cluster, upstream.register(api), provider="scripted")
    job.run()
    packs, checkouts, worktrees = len(server.packs), [], []
    for _ in range(CHECKOUTS):
        plain, further = api.create_session("scripted"), Job(cluster, upstream, provider="scripted")
        checkouts.append(_start_milliseconds(api, further.id) - _start_milliseconds(api, plain))
        worktree = cluster.workspaces / f"worktree-{further.id}"
        worktrees.append(_milliseconds(git, upstream.clone, "worktree", "add", worktree))

    checkpoints, statuses = [], []
    for number in range(TURNS):
        (job.folder / "src/0/0.txt").write_text(f"version {number}\n")
        checkpoints.append(_turn_milliseconds(api, job.id) - _turn_milliseconds(api, plain))
        statuses.append(_milliseconds(job.git, "status", "--porcelain"))
    stored = _stored_bytes(cluster)
    job.run()
    return {
        "checkout": statistics.median(checkouts),
        "worktree": statistics.median(worktrees),
        "fetched": len(server.packs) - packs,
        "checkpoint": statistics.median(checkpoints),
        "status": statistics.median(statuses),
        "stored": stored / TURNS,
        "unchanged": _stored_bytes(cluster) - stored,
    }


async def checkouts(rig, report):
    server = rig.enter_context(GitServer(rig.folder))
    files = {f"src/{n // 100}/{n}.txt": os.urandom(500).hex() + "\n" for n in range(FILES)}
    upstream = server.repository(files)
    measured = {name: _measure(rig.cluster(name), server, upstream) for name in DATABASES}

    def figure(name):
        return {database: figures[name] for database, figures in measured.items()}

    title = f"A further checkout of {FILES:,} files, ms"
    report.ratio(title, figure("checkout"), "`git worktree add`", figure("worktree"), at_most=1.3)
    report.row("Packs fetched for further checkouts", figure("fetched"), at_most=0)
    allowed = round(3 * figure("status")["sqlite"] + 50)
    report.row("A checkpoint of one changed file, ms", figure("checkpoint"), at_most=allowed)
    report.row("  against `git status`", figure("status"))
    report.row("Bytes stored for that checkpoint", figure("stored"))
    report.row("Bytes stored for a turn that changed nothing", figure("unchanged"), at_most=0)
