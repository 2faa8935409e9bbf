"""The client's calls against a real cluster."""

import asyncio
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from midflight import ApiError, AsyncClient, Client, MidflightError
from midflight.client import http
from midflight.types import Selector
from tests.support.waiting import eventually


def test_a_model_switch_between_prompts_reaches_the_agent(session, agent):
    assert "".join(event.text for event in session.stream("chunks a\u2028|b")) == "a\u2028b"
    assert session.configure({"effort": "high"}, model="large").applied
    assert session.prompt("hello").status == "completed"
    assert [(p["model"], p["effort"]) for p in agent.prompts()][-1] == ("large", "high")


def test_the_async_client_makes_the_same_calls(cluster, workspace, agent):
    async def converse():
        async with AsyncClient(cluster.url, cluster.token) as client:
            session = await client.create_session("scripted", config={"workspace": workspace})
            await session.configure(model="large")
            turns = await asyncio.gather(session.prompt("one"), session.prompt("two"))
            await session.close()
            live = [event async for event in session.events()]
            assert live == [event async for event in session.transcript()]
            return [turn.text for turn in turns]

    assert asyncio.run(converse()) == ["one", "two"]
    assert [prompt["model"] for prompt in agent.prompts()] == ["large", "large"]


def test_events_end_with_a_closed_session_even_from_its_last_event(session):
    session.close()
    assert list(session.events())[-1].type == "session.closed"
    assert list(session.events()) == []


def test_turns_are_queued_cancelled_and_interrupted(session, agent):
    running, queued = session.submit("sleep 600"), session.submit("never")
    eventually(agent.prompts)
    session.cancel_turn(queued.id)
    assert session.interrupt().turn_id == running.id
    assert [session.wait(turn).status for turn in (running, queued)] == ["interrupted", "cancelled"]
    assert [turn.id for turn in session.turns(status="cancelled")] == [queued.id]
    assert agent.texts() == ["sleep 600"]


def test_an_approval_is_answered_from_inside_a_stream(client, session, workspace):
    for event in session.stream("write note.txt hi"):
        if event.type == "approval.requested":
            (approval,) = client.approvals(session_id=session.id)
            client.answer(approval.id, "allow")
    assert (workspace / "note.txt").exists()


def test_resume_keeps_a_valid_id_and_detach_gives_it_up(session):
    first = session.client_id
    assert session.heartbeat().client_id == session.resume().client_id == first
    session.detach()
    assert session.resume().client_id != first


def test_a_refusal_carries_its_code_and_reasons(session):
    with pytest.raises(ApiError) as raised:
        session.configure(model="small", effort="high")
    assert (raised.value.code, list(raised.value.reasons)) == ("invalid_config", ["effort"])
    etag = session.get().etag
    session.configure(model="large", if_match=etag)
    with pytest.raises(ApiError, match="precondition_failed"):
        session.configure(model="small", if_match=etag)


def test_lists_follow_every_page(client, name, monkeypatch):
    monkeypatch.setattr(http, "PAGE_SIZE", 2)
    labels = {"batch": name, "odd": "a=b&c #é"}
    ids = [client.create_session("scripted", labels=labels).id for _ in range(5)]
    assert [found.id for found in client.sessions(labels=labels)] == ids
    newest = client.sessions(labels=labels, order="newest", limit=3)
    assert [found.id for found in newest] == ids[:1:-1]


@pytest.mark.parametrize("bad", ["", "..", "x/revisions"])
def test_a_name_never_becomes_another_route(cluster, proxy, bad):
    with Client(proxy.url, cluster.token) as client, pytest.raises(MidflightError, match="valid"):
        client.delete_agent(bad)
    assert proxy.exchanges == []


def test_an_agents_edit_reaches_its_session(client, name, workspace, agent):
    created = client.create_agent(name, "scripted", config={"workspace": str(workspace)})
    session = client.create_session(agent=name)
    client.configure_agent(name, model="large", if_match=created.etag)
    session.prompt("hello")
    assert agent.prompts()[0]["model"] == "large"
    assert [entry.revision for entry in client.agent_revisions(name)] == [1, 2]
    assert client.agent(name) in client.agents()
    session.close()
    client.delete_agent(name)
    with pytest.raises(ApiError, match="agent_not_found"):
        client.agent(name)


def test_a_rollout_is_previewed_watched_and_rolled_back(client, session):
    selector = Selector(ids=[session.id])
    assert client.preview_rollout(selector, {"model": "large"}).total == 1
    assert "model" not in session.get().overrides
    rollout = client.start_rollout(selector, {"model": "large"})
    assert list(client.watch_rollout(rollout.id))[-1].status == "completed"
    assert session.get().config["model"] == "large"
    client.roll_back(rollout.id)
    eventually(lambda: client.rollout_sessions(rollout.id, result="rolled_back"))
    assert "model" not in session.get().overrides


def test_usage_and_audit_are_filtered(client, session):
    session.prompt("hello")
    rows = client.usage("session", since=datetime.now() - timedelta(hours=1))
    assert [row.turns for row in rows if row.key == session.id] == [1]
    assert client.usage("session", since=datetime.now() + timedelta(hours=1)) == []
    assert client.audit(by="nobody-at-all") == []


def test_the_client_has_a_call_for_every_route(api):
    """A new route fails this test until the client covers it."""
    spec = api.get("/openapi.json").json()
    source = "".join(file.read_text() for file in Path(http.__file__).parent.glob("*.py"))
    segments = {s for route in spec["paths"] if route.startswith("/v1/") for s in route.split("/")}
    assert [s for s in segments - {"", "v1"} if "{" not in s and f'"{s}"' not in source] == []
