"""Rates and latencies. Systems take turns, so that they share whatever else the machine does."""

import asyncio
import itertools
import time
from contextlib import AsyncExitStack
from functools import partial
from statistics import median

from benchmarks.rig import DATABASES, warm_sessions
from benchmarks.systems import DirectSession, MidflightSession, PeerSession, connect
from tests.support import anthropic_api
from tests.support.model_server import ModelServer

SESSIONS, EVENTS = 50, 2000
BURSTS = 5
ROUNDS, SAMPLES = 20, 50


def models():
    return itertools.cycle(("large", "small"))


async def burst(sessions):
    """Events delivered a second, and the number lost."""
    before = [session.chunks.count for session in sessions]
    began = time.perf_counter()
    await asyncio.gather(*(session.run(f"burst {EVENTS}") for session in sessions))
    pairs = list(zip(sessions, before, strict=True))
    await asyncio.gather(*(s.chunks.reach(count + EVENTS, patience=1) for s, count in pairs))
    delivered = sum(session.chunks.count - count for session, count in pairs)
    seconds = max(session.chunks.last_at for session in sessions) - began
    return delivered / seconds, len(sessions) * EVENTS - delivered


async def first_chunk(session):
    expected, began = session.chunks.count + 1, time.perf_counter()
    await session.run("hello")
    await session.chunks.reach(expected)
    return (session.chunks.last_at - began) * 1000


async def timed(work):
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def interleaved(measures):
    """Name → the median of its measure."""
    samples = {name: [] for name in measures}
    for _ in range(ROUNDS):
        for name, measure in measures.items():
            for _ in range(SAMPLES):
                samples[name].append(await measure())
    return {name: median(taken) for name, taken in samples.items()}


def switcher(session):
    choices = models()
    return lambda: timed(session.switch(next(choices)))


def _openers(rig):
    clusters = {database: rig.cluster(database) for database in DATABASES}
    openers = {"direct": partial(DirectSession.open, rig.agent["command"])}
    if peer := rig.peer():
        openers["peer"] = partial(PeerSession.open, peer)
    return openers | {
        name: partial(MidflightSession.open, c) for name, c in clusters.items()
    }, clusters


async def latency(rig, report):
    openers, _ = _openers(rig)
    async with AsyncExitStack() as stack:
        sessions = {}
        for name, opener in openers.items():
            [sessions[name]] = await stack.enter_async_context(warm_sessions(opener, 1))
        prompts = await interleaved({name: partial(first_chunk, s) for name, s in sessions.items()})
        switches = await interleaved({name: switcher(s) for name, s in sessions.items()})
    report.against_peer("Warm prompt to first chunk, ms", prompts, at_most=20)
    report.against_peer("Hot model switch, ms", switches, at_most=20)


async def streaming(rig, report):
    openers, clusters = _openers(rig)
    rates, lost = ({name: [] for name in openers} for _ in range(2))
    stored = {}
    async with AsyncExitStack() as stack:
        fleets = {
            name: await stack.enter_async_context(warm_sessions(opener, SESSIONS))
            for name, opener in openers.items()
        }
        for _, (name, fleet) in itertools.product(range(BURSTS), fleets.items()):
            rate, missing = await burst(fleet)
            rates[name].append(rate)
            lost[name].append(missing)
        for name, cluster in clusters.items():
            transcripts = (cluster.api.get(f"{s.path}/transcript").text for s in fleets[name])
            stored[name] = sum(text.count("agent_message_chunk") - 1 for text in transcripts)
    medians = {name: median(taken) for name, taken in rates.items()}
    report.against_peer(f"{SESSIONS} sessions x {EVENTS} events, a second", medians, at_least=1.25)
    sent = BURSTS * SESSIONS * EVENTS
    report.row(f"  lost, of {sent}", {name: sum(counts) for name, counts in lost.items()})
    report.row("  stored", stored)


async def edit_all(cluster, agent, live, edits):
    """The median time until all of an agent's live sessions hold a change, from the small model."""
    admin, taken = await connect(cluster), []
    for model in itertools.islice(models(), edits):
        began = time.perf_counter()
        edited = await admin.call("PATCH", f"/v1/agents/{agent}/config", {"model": model})
        taken.append((time.perf_counter() - began) * 1000)
        assert edited["verdicts"] == {"patched": live}, edited
        await asyncio.sleep(0.3)
    admin.close()
    return median(taken)


async def fleet_edit(rig, report):
    edits, switches = {}, {}
    for database in DATABASES:
        cluster = rig.cluster(database)
        agent = cluster.api.create_agent("scripted", model="small")["name"]
        opener = partial(MidflightSession.open, cluster, agent=agent)
        async with (
            warm_sessions(partial(MidflightSession.open, cluster), 1) as [single],
            warm_sessions(opener, 200),
        ):
            edits[database] = await edit_all(cluster, agent, 200, 11)
            switches |= await interleaved({database: switcher(single)})
        cluster.close()
    report.ratio(
        "One edit to 200 live sessions, ms", edits, "a single switch", switches, at_most=50
    )


async def real_claude(rig, report):
    hot, restarted = {}, {}
    with ModelServer() as server:
        for database in DATABASES:
            table = anthropic_api.definition(server, rig.folder / f"claude-{database}")
            cluster = rig.cluster(database, providers={"claude": table})
            session = await MidflightSession.open(cluster, provider="claude")
            await session.run("warm up")
            choices = itertools.cycle(("sonnet", "opus"))
            taken = {False: [], True: []}
            for count in range(40):
                model, restart = next(choices), count % 4 > 1
                # New instructions make the worker stop the process and resume it.
                patch = {"model": model, **({"instructions": f"Take {count}."} if restart else {})}
                began = time.monotonic()
                reply = await session.configure(**patch)
                await session.run("hello")
                request = server.turn_requests[-1]
                assert model in request.model and bool(reply["applied"]) != restart, reply
                taken[restart].append((request.at - began) * 1000)
                await asyncio.sleep(0.2)
            hot[database], restarted[database] = median(taken[False]), median(taken[True])
            await session.close()
            cluster.close()
    title = "Claude Code: stop and resume, to the next request, ms"
    report.ratio(title, restarted, "a hot switch", hot, at_least=3)
