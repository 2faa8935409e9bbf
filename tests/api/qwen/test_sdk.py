"""The unmodified `@qwen-code/sdk` against a real cluster."""

from pathlib import Path

import pytest

from tests.api.qwen.conftest import of_type, said
from tests.support.waiting import eventually

END_TURN = {"stopReason": "end_turn"}


def test_a_blocking_prompt_reaches_the_agent_in_the_named_folder(js, agent, workspace):
    assert js("return session.prompt(text('hello'))") == END_TURN
    assert [(p["text"], p["cwd"]) for p in agent.prompts()] == [("hello", workspace)]


def test_very_short_turns_all_resolve_with_a_stream_open(js, agent):
    results = js("""
        seen = await watch(session);
        const results = [];
        for (let n = 0; n < 30; n += 3)
            results.push(...await Promise.all(
                [n, n + 1, n + 2].map((k) => session.prompt(text(`echo ${k}`)))));
        return results""")
    assert results == [END_TURN] * 30
    assert sorted(agent.texts()) == sorted(f"echo {n}" for n in range(30))
    frames = js("return seen.frames")
    assert said(frames) == [sent.removeprefix("echo ") for sent in agent.texts()]
    ids = [frame["id"] for frame in frames if "id" in frame]
    assert ids == sorted(set(ids))


@pytest.mark.parametrize("opening", ["", "await watch(session)"], ids=["blocking", "streaming"])
def test_a_failed_turn_rejects_the_waiting_prompt(js, opening):
    js(opening)
    assert "no luck" in js("return refusal(session.prompt(text('fail no luck')))")["message"]
    assert js("return refusal(session.prompt(text('crash')))")["body"] == "provider_exited"
    assert js("return session.prompt(text('hello'))") == END_TURN


@pytest.mark.parametrize(
    ("method", "outcome", "written"),
    [
        ("respondToSessionPermission", "{outcome: 'selected', optionId: ids.allow_once}", True),
        ("respondToPermission", "{outcome: 'selected', optionId: ids.reject_once}", False),
        ("respondToPermission", "{outcome: 'cancelled'}", False),
    ],
)
def test_the_first_vote_decides_a_tool_call(js, workspace, method, outcome, written):
    votes = js(f"""
        seen = await watch(session);
        const turn = session.prompt(text('write note.txt'));
        const {{requestId, options}} = (await seen.first('permission_request')).data;
        const ids = Object.fromEntries(options.map((option) => [option.kind, option.optionId]));
        const vote = () => session.{method}(requestId, {{outcome: {outcome}}});
        return [await vote(), await vote(), await turn]""")
    assert votes == [True, False, END_TURN]
    assert Path(workspace, "note.txt").exists() == written
    [resolved] = of_type(js("return seen.frames"), "permission_resolved")
    assert resolved["outcome"]["optionId"] == ("proceed_once" if written else "cancel")


def test_a_new_model_and_mode_reach_the_live_agent(js, agent):
    changed = js("""
        seen = await watch(session);
        await session.prompt(text('one'));
        await session.setModel('large');
        const changed = await client.setSessionApprovalMode(session.sessionId, 'yolo');
        await session.prompt(text('two'));
        return changed""")
    first, second = agent.prompts()
    assert (first["model"], first["mode"]) == ("small", "default")
    assert (second["model"], second["mode"], second["pid"]) == ("large", "yolo", first["pid"])
    assert (changed["previous"], changed["mode"]) == ("default", "yolo")
    frames = js("return seen.frames")
    assert [data["modelId"] for data in of_type(frames, "model_switched")] == ["large"]
    assert [data["next"] for data in of_type(frames, "approval_mode_changed")] == ["yolo"]


@pytest.mark.parametrize("fault", ["refuse_live", "lie_live"])
def test_a_model_that_is_unknown_or_refused_is_an_error(js, agent, fault):
    agent.behave(**{fault: {"model": ["large"]}})
    js("await session.prompt(text('one'))")
    unknown = js("return refusal(session.setModel('imaginary'))")
    assert (unknown["status"], unknown["body"]["code"]) == (400, "invalid_config")
    refused = js("return refusal(session.setModel('large'))")
    assert refused.get("status") == 409, refused
    assert (refused["body"]["code"], refused["body"]["stored"]) == ("reconfigure_failed", True)
    js("await session.prompt(text('two'))")
    assert [prompt["model"] for prompt in agent.prompts()] == ["small", "large"]


def test_a_model_that_a_starting_agent_refuses_fails_the_prompt(js, agent):
    agent.behave(refuse={"model": ["large"]})
    js("await session.setModel('large')")
    assert "model" in js("return refusal(session.prompt(text('hello')))")["message"]
    assert agent.prompts() == []


def test_joining_applies_the_mode_and_model_that_it_names(js, agent):
    assert js("""
        const request = {workspaceCwd, approvalMode: 'plan', modelServiceId: 'large'};
        const joined = await DaemonSessionClient.createOrAttach(client, request);
        seen = await watch(joined);
        await joined.prompt(text('hello'));
        return joined.attached && joined.sessionId === session.sessionId""")
    assert [(p["model"], p["mode"]) for p in agent.prompts()] == [("large", "plan")]
    types = [frame["type"] for frame in js("return seen.frames")]
    assert types[:2] == ["model_switched", "approval_mode_changed"]


def test_cancel_ends_the_running_turn_and_leaves_the_queue(js, agent):
    js("running = session.prompt(text('sleep 600'))")
    eventually(agent.prompts)
    js("""
        queued = session.prompt(text('next'));
        await until(() => requests.filter((request) => request === 'prompt 202').length === 2);
        await session.cancel()""")
    assert js("return Promise.all([running, queued])") == [{"stopReason": "cancelled"}, END_TURN]
    assert agent.texts() == ["sleep 600", "next"]


def test_a_prompt_cancelled_while_the_agent_starts_never_reaches_it(js, agent, tmp_path):
    agent.behave(start_gate=tmp_path / "gate")
    js("waiting = session.prompt(text('never'))")
    eventually(agent.starts)
    assert js("await session.cancel(); return waiting") == {"stopReason": "cancelled"}
    (tmp_path / "gate").touch()
    js("await session.prompt(text('later'))")
    assert agent.texts() == ["later"]


def test_load_gives_finished_turns_and_the_running_one_and_the_stream_goes_on(js):
    snapshot = js("""
        seen = await watch(session);
        await session.prompt(text('chunks a|b|c'));
        await session.submitPrompt(text('ask'));
        asked = (await seen.first('permission_request')).data;
        loaded = await DaemonSessionClient.load(client, session.sessionId);
        return {...loaded.replaySnapshot, active: loaded.hasActivePrompt}""")
    assert snapshot["active"]
    assert said(snapshot["compactedReplay"], "user_message_chunk") == ["chunks a|b|c"]
    assert said(snapshot["compactedReplay"]) == ["abc"]
    assert snapshot["liveJournal"][-1]["type"] == "permission_request"
    later = js("""
        const later = await watch(loaded);
        await loaded.respondToPermission(asked.requestId, {outcome: {outcome: 'cancelled'}});
        await later.first('turn_complete');
        return later.frames""")
    assert [frame["type"] for frame in later[:2]] == ["replay_complete", "permission_resolved"]


def test_a_resumed_client_continues_the_conversation(js, agent):
    state = js("""
        await session.setModel('large');
        await session.prompt(text('one'));
        await session.detach();
        const resumed = await DaemonSessionClient.resume(client, session.sessionId);
        await resumed.heartbeat();
        await resumed.prompt(text('two'));
        return resumed.state""")
    assert state == {"models": {"currentModelId": "large"}, "modes": {"currentModeId": "default"}}
    assert [(p["text"], p["earlier"]) for p in agent.prompts()] == [("one", 0), ("two", 1)]


def test_close_rejects_the_waiting_prompt_and_ends_the_stream(js, agent):
    js("seen = await watch(session); running = refusal(session.prompt(text('sleep 600')))")
    eventually(agent.prompts)
    frames = js("await session.close(); await session.close(); await seen.done; return seen.frames")
    assert frames[-1]["type"] == "session_closed"
    assert js("return running")["body"] == "session_closed"
    assert js("return refusal(session.prompt(text('late')))")["body"]["code"] == "session_not_found"


def expire_clients(js, cluster):
    session_id = js("return session.sessionId")
    cluster.sql(f"UPDATE clients SET last_seen_at = 0 WHERE session_id = '{session_id}'")


@pytest.mark.parametrize("cause", ["expired", "detached"])
def test_a_stale_id_heals_and_the_prompt_runs_once(js, cluster, agent, cause):
    if cause == "expired":
        expire_clients(js, cluster)
    else:
        js("await session.detach()")
    assert js("requests.length = 0; return session.prompt(text('hello'))") == END_TURN
    assert js("return requests") == ["prompt 400", "resume 200", "prompt 202", "events 200"]
    assert agent.texts() == ["hello"]


def test_concurrent_prompts_all_heal_with_a_stream_open(js, agent):
    results = js("""
        await watch(session);
        await session.detach();
        return Promise.all([...'abcd'].map((letter) => session.prompt(text(letter))))""")
    assert results == [END_TURN] * 4
    assert sorted(agent.texts()) == list("abcd")
    assert js("return requests").count("prompt 400") == 4


def test_a_client_heals_and_keeps_its_cursor_after_a_restart(js, cluster, agent):
    js("seen = await watch(session); await session.prompt(text('echo one'))")
    cluster.apis[0].drain()
    cluster.apis[0].start()
    assert js("await seen.done; return seen.frames")[-1]["type"] == "client_evicted"
    expire_clients(js, cluster)
    frames = js("""
        seen = await watch(session);
        await session.prompt(text('echo two'));
        return seen.frames""")
    assert said(frames) == ["two"]
    assert "resume 200" in js("return requests")
    assert [(p["text"], p["earlier"]) for p in agent.prompts()] == [
        ("echo one", 0),
        ("echo two", 1),
    ]
