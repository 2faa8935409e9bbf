"""What a change of provider costs, and how long sessions wait when their vendor fails."""

import asyncio
import time
from statistics import median

from tests.support import anthropic_api
from tests.support.model_server import ModelServer
from tests.support.scripted_agent import ScriptedAgent

SWITCHES, LENGTHS, SESSIONS, AT_ONCE = 8, (10, 1000), 100, 10


async def switching(rig, report):
    await asyncio.to_thread(_switch, rig, report)
    await asyncio.to_thread(_outage, rig, report)


def _switch(rig, report):
    """Each switch is to a Claude Code that has yet to see the session, so it is told all of it."""
    with ModelServer() as server:
        table = anthropic_api.definition(server, rig.folder / "claude")
        fresh = [f"claude-{number}" for number in range(SWITCHES)]
        providers = {"scripted": rig.agent, **dict.fromkeys(fresh, table)}
        cluster = rig.cluster("sqlite", providers=providers)
        api = cluster.api

        def to_first_request(session, began):
            server.reset()
            api.run(session)
            return (server.turn_requests[0].at - began) * 1000

        cold = []
        for name in fresh:
            session = api.create_session(name)  # this also fills the catalog
            cold.append(to_first_request(session, time.monotonic()))
            api.close_session(session)
        for length in LENGTHS:
            session, taken = _conversation(api, length), []
            for name in fresh:
                began = time.monotonic()
                api.configure(session, provider=name)
                taken.append(to_first_request(session, began))
            api.close_session(session)
            title = f"Switch after {length} turns: from the edit to Claude Code's request, ms"
            baseline = {"sqlite": median(cold)}
            report.ratio(title, {"sqlite": median(taken)}, "a cold start", baseline, at_most=1.2)
        cluster.close()


def _conversation(api, length):
    session = api.create_session("scripted")
    for start in range(0, length, AT_ONCE):
        turns = [api.prompt(session, f"echo {start} {'word ' * 40}") for _ in range(AT_ONCE)]
        api.wait_turn(turns[-1], "completed")
    return session


def _outage(rig, report):
    program = ScriptedAgent(rig.folder / "failing", models={"down": [], "spare": []})
    api = rig.cluster("sqlite", providers={"scripted": program.definition()}).api
    config = {"model": "down", "fallback": [{"model": "spare"}]}
    first, *later = (api.create_session("scripted", **config) for _ in range(SESSIONS))
    api.run(first)
    for session in later:
        api.run(session)
        api.close_session(session)
    tried = sum(prompt["model"] == "down" for prompt in program.prompts()) - 1
    title = f"Of {len(later)} sessions that start after a fallback, those that try the failed model"
    report.row(title, {"sqlite": tried}, at_most=0)
