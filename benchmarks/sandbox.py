"""What a sandbox costs: at a start, on each model call, and while it is idle."""

import asyncio
import json
import tempfile
import time
from functools import partial
from itertools import product
from statistics import median
from types import SimpleNamespace

from benchmarks.rig import own_processes, warm_sessions
from benchmarks.systems import MidflightSession
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.settings import Settings
from midflight_workers.execution.sandbox.view import PYTHON
from midflight_workers.execution.sites import prepare_site
from midflight_workers.providers.claude.program import command
from tests.support import anthropic_api
from tests.support.cluster import clean_environment
from tests.support.model_server import ModelServer
from tests.support.provider_host import RecordingGuard

STARTS, ROUNDS, IDLE = 15, 10, 50

# Prints the milliseconds to the first byte of 50 streamed calls of 100 kB, on one connection.
CALLER = """
import http.client, json, sys, time, urllib.parse
url = urllib.parse.urlsplit(sys.argv[1])
connection, taken = http.client.HTTPConnection(url.netloc), []
body = json.dumps({"model": "m", "stream": True, "system": "x" * 100_000}).encode()
for _ in range(50):
    began = time.perf_counter()
    connection.request("POST", url.path + "/v1/messages", body, {"x-api-key": sys.argv[2]})
    reply = connection.getresponse()
    reply.read(1)
    taken.append((time.perf_counter() - began) * 1000)
    assert reply.read() and reply.status == 200
print(taken)
"""


async def sandbox(rig, report):
    await _first_byte(rig, report)
    await _idle_memory(rig, report)


async def cold_start(rig, report):
    """From a prompt to Claude Code's first model request: bare, in a session, and in a sandbox."""
    with ModelServer() as server:
        table = anthropic_api.definition(server, rig.folder / "claude")
        cluster = rig.cluster("sqlite", providers={"claude": table})

        async def until_request(work):
            server.reset()
            began = time.monotonic()
            await work
            return (server.turn_requests[0].at - began) * 1000

        async def hosted(confined):
            config = {"sandbox": confined}
            session = await MidflightSession.open(cluster, provider="claude", config=config)
            milliseconds = await until_request(session.run("hello"))
            await session.close()
            return milliseconds

        ways = {
            "bare": lambda: until_request(_run_bare(table, rig.folder)),
            "plain": partial(hosted, False),
            "inside": partial(hosted, True),
        }
        taken = {name: [] for name in ways}
        for _, name in product(range(rig.scaled(STARTS) + 1), ways):
            taken[name].append(await ways[name]())
            await asyncio.sleep(0.2)
    bare, plain, inside = ({"sqlite": median(times[1:])} for times in taken.values())
    title = "Claude Code in a sandbox: cold start, to the first request, ms"
    report.ratio(title, inside, "the bare program", bare, at_most=1.3)
    report.ratio("  the same", inside, "a session with no sandbox", plain, at_most=1.15)


async def _run_bare(table, folder):
    """As a person would script it, in an empty folder, with the session's own variables."""
    program = await asyncio.create_subprocess_exec(
        *command(ProviderDefinition.model_validate(table)),
        *("--print", "hello"),
        cwd=tempfile.mkdtemp(dir=folder),
        env=clean_environment(table["env"]["HOME"]) | table["env"],
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
    )
    assert await program.wait() == 0


async def _first_byte(rig, report):
    settings = Settings(data_dir=rig.folder / "data")
    own = str(settings.ensure_data_dir() / "workspaces" / "one")
    config = {"workspace": own, "sandbox": True}
    session = SimpleNamespace(id="one", own_workspace=own, config=config, repository=None)
    site = await prepare_site(settings, RecordingGuard(), "demo", session)
    direct, relayed = [], []
    with ModelServer() as server:
        ways = (
            (direct, site.outside, server.url, "key"),
            (relayed, site, site.gateway.route_models(server.url), site.gateway.hold("key")),
        )
        for taken, where, url, key in ways * ROUNDS:
            ran = await where.run([PYTHON, "-c", CALLER, url, key], seconds=60)
            taken += json.loads(ran.output)
            server.reset()
    await site.close()
    added = {"sqlite": median(relayed) - median(direct)}
    report.row("Added by the gateway to a model call's first byte, ms", added, at_most=3)


async def _idle_memory(rig, report):
    """Shared pages count once, since each sandbox has processes of the same small program."""
    cluster = rig.cluster("sqlite")

    def megabytes():
        [worker] = cluster.workers
        processes = {*own_processes(worker), *(p for p in worker.tree() if p.name() == "bwrap")}
        return sum(process.memory_full_info().pss for process in processes) / 1e6

    opener = partial(MidflightSession.open, cluster, provider="scripted", config={"sandbox": True})
    async with warm_sessions(opener, 1):
        before = megabytes()
        async with warm_sessions(opener, IDLE):
            each = {"sqlite": (megabytes() - before) / IDLE}
    report.row("Worker and bubblewrap memory per idle sandbox, MB", each, at_most=3)
