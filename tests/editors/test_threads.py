"""`midflight acp`, as the official SDK sees it through two API nodes."""

import base64
import json
from pathlib import Path

import pytest

from tests.support.editor import Refused, current_values, editor_on
from tests.support.scripted_agent import ScriptedAgent
from tests.support.waiting import eventually

PNG = b"\x89PNG\r\n\x1a\n"
IMAGE = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}
HELD = "echo before\nwait gate\necho after"


def link(path):
    return {"type": "resource_link", "uri": path.as_uri(), "name": path.name}


def said(thread):
    chunks = thread.updates("user_message_chunk", "agent_message_chunk")
    return [(c["sessionUpdate"].split("_")[0], c["content"].get("text", "image")) for c in chunks]


def test_a_prompt_with_files_and_an_image_runs_in_the_editors_folder(thread, agent, folder):
    agent.behave(images=True)
    file = {"type": "resource", "resource": {"uri": "file:///a.py", "text": "x = 1"}}
    assert thread.run("think hm\nchunks a|b", IMAGE, file, link(folder / "b.py")) == "ab"
    [received] = agent.prompts()
    assert received["cwd"] == str(folder)
    assert received["params"]["prompt"][1:] == [
        IMAGE,
        {"type": "text", "text": "Contents of file:///a.py:\n\nx = 1"},
        link(folder / "b.py"),
    ]
    assert thread.updates("agent_thought_chunk")[0]["content"]["text"] == "hm"
    assert thread.updates("session_info_update")[-1]["title"].startswith("think hm")
    assert (thread.remarks, thread.updates("user_message_chunk")) == ("", [])


def test_a_session_elsewhere_says_so_and_is_sent_the_linked_files(editor, api, tmp_path):
    (tmp_path / "né w.txt").write_bytes("\ufeffcafé".encode())
    (tmp_path / "shot.png").write_bytes(PNG)
    thread = editor.new(tmp_path)
    workspace = api.session(thread.id)["config"]["workspace"]
    agent = ScriptedAgent.of_workspace(workspace)
    agent.behave(images=True)

    for bad, why in ((tmp_path / "gone", "No such file"), (tmp_path, "not a file")):
        with pytest.raises(Refused, match=f"was not sent.*{why}"):
            thread.run("echo no", link(bad))
    thread.run("echo ok", link(tmp_path / "né w.txt"), link(tmp_path / "shot.png"))
    [received] = agent.prompts()
    assert received["text"].endswith(":\n\ncafé") and received["params"]["prompt"][2] == IMAGE
    assert thread.remarks.count(f"not work in the editor's folder, {tmp_path}") == 1
    assert workspace in thread.remarks and "outside the workspace roots" in thread.remarks
    listed = editor.call("session/list", cwd=str(tmp_path))["sessions"]
    assert [(one["sessionId"], one["cwd"]) for one in listed] == [(thread.id, str(tmp_path))]


def test_mcp_servers_are_passed_on_or_named(editor, open_editor, api, folder, agent):
    plain = {"name": "docs", "command": "/bin/docs", "args": ["${HOME}"], "env": []}
    keyed = {**plain, "name": "db", "env": [{"name": "KEY", "value": "hunter2"}]}
    thread = editor.new(folder, [plain, keyed])
    thread.run("echo ok")
    assert agent.prompts()[-1]["mcp_servers"] == [plain]
    assert "cannot use the editor's MCP servers (db)" in thread.remarks
    assert "hunter2" not in json.dumps(api.session(thread.id))

    thread = editor.new(folder, [{**plain, "name": "no/good"}])
    thread.run("echo ok")
    assert "MCP servers (no/good)" in thread.remarks

    member = open_editor("-p", "scripted", token=api.issue_token("member"), session={"notices": {}})
    thread = member.new(folder, [plain])
    thread.run("echo ok")
    assert [prompt["mcp_servers"] for prompt in agent.prompts()[1:]] == [[], []]
    [notice] = thread.updates("notice")
    assert "(docs): only admins" in notice["title"] and not thread.remarks


def test_a_session_is_listed_replayed_and_followed_from_the_middle_of_a_turn(
    editor, api, folder, agent
):
    agent.behave(images=True)
    session = api.create_session("scripted", workspace=str(folder), model="large")
    closed = api.create_session("scripted", workspace=str(folder))
    api.close_session(closed)
    large = {**IMAGE, "data": "A" * 1_200_000}  # its event is cut
    api.run(session, [{"type": "text", "text": "echo one"}, large])
    api.prompt(session, HELD)
    api.prompt(session, "echo three")
    eventually(lambda: len(api.events(session, "update")) == 3)

    [listed] = editor.call("session/list", cwd=str(folder))["sessions"]
    assert listed == {"sessionId": session["id"], "cwd": str(folder), "title": "echo one"}
    assert listed in editor.call("session/list")["sessions"]
    thread = editor.load(session["id"], folder)
    so_far = [("user", "echo one"), ("user", "image"), ("agent", "one"), ("user", HELD)]
    assert said(thread) == [*so_far, ("agent", "before")]
    assert thread.updates("user_message_chunk")[1]["content"] == large
    assert thread.chosen["model"] == "large"

    (folder / "gate").touch()
    assert thread.run("echo four").endswith("four")
    rest = [("agent", "after"), ("user", "echo three"), ("agent", "three"), ("agent", "four")]
    assert said(thread)[5:] == rest

    editor.call("session/close", sessionId=thread.id)
    resumed = editor.load(thread.id, folder, "session/resume")
    resumed.run("echo five")
    assert said(resumed) == [("agent", "five")]


def test_cancel_stops_the_editors_turn_and_nobody_elses(thread, api, agent):
    theirs = api.prompt(thread.id, HELD)
    thread.wait_text("before")
    queued = thread.begin("echo never")
    eventually(lambda: api.session(thread.id)["queued_turns"])
    thread.cancel()
    assert queued() == "cancelled"
    assert api.turn(theirs)["status"] == "running"
    api.interrupt(thread.id)

    running = thread.begin("echo mine\nwait gate")
    thread.wait_text("mine")
    thread.cancel()
    assert running() == "cancelled"
    assert len(agent.log("session/cancel")) == 2 and "echo never" not in agent.texts()

    stopped_elsewhere = thread.begin("echo again\nwait gate")
    thread.wait_text("again")
    api.interrupt(thread.id)
    assert stopped_elsewhere() == "cancelled"
    assert thread.remarks.count("Turn interrupted") == 2

    withdrawn = thread.begin("echo last\nwait gate")
    thread.wait_text("last")
    thread.editor.send(withdraw=True)
    with pytest.raises(Refused, match="cancelled"):
        withdrawn()
    eventually(lambda: len(agent.log("session/cancel")) == 4)


def test_permission_requests_are_answered_in_the_editor(thread, folder):
    for button, outcome in (("reject_once", "denied"), ("allow_once", "wrote")):
        ended = thread.begin("write a.txt hi")
        request = thread.next_request()
        assert request["toolCall"]["rawInput"] == {"path": "a.txt"}
        thread.press(request, button)
        assert ended() == "end_turn" and thread.text.endswith(outcome)
        assert (folder / "a.txt").exists() == (outcome == "wrote")

    ended = thread.begin("write b.txt 1\nwrite b.txt 1\nwrite c.txt")
    thread.press(thread.next_request(), "allow_always")
    request = thread.next_request()
    assert request["toolCall"]["rawInput"] == {"path": "c.txt"}
    thread.reply(request, outcome={"outcome": "cancelled"})
    assert ended() == "end_turn" and thread.text.endswith("wrote\n\nwrote\n\ndenied")
    assert thread.remarks == ""


def test_a_request_that_someone_else_answers_first_is_taken_back(thread, api, folder):
    ended = thread.begin("write a.txt")
    request = thread.next_request()
    api.answer(api.wait_approval(thread.id), "deny")
    assert ended() == "end_turn"
    eventually(lambda: request["number"] in thread.editor.heard["withdrawn"])
    assert "was denied by admin" in thread.remarks
    thread.press(request, "allow_once")
    assert thread.run("echo on") == "on" and not (folder / "a.txt").exists()


def test_a_request_that_is_not_valid_acp_is_left_to_other_clients(thread, api, agent, folder):
    thread.run("echo warm")
    call = {"toolCallId": "odd", "content": "not a list"}
    params = {"sessionId": agent.prompts()[0]["session"], "toolCall": call, "options": []}
    request = {"jsonrpc": "2.0", "id": 1, "method": "session/request_permission", "params": params}
    ended = thread.begin(f"raw {json.dumps(request)}\nwait gate\necho after")
    approval = api.wait_approval(thread.id)
    thread.wait_remark(f"Answer {approval['id']} with `midflight approvals`")
    api.answer(approval)
    (folder / "gate").touch()
    assert ended() == "end_turn" and thread.text.endswith("after")


def test_a_request_outlives_its_editor_and_is_put_to_the_next(cluster, url, editor, folder, api):
    with editor_on(url, cluster.token, folder, "-p", "scripted") as first:
        left = first.new(folder)
        left.begin("write a.txt hi\nwait gate")
        left.next_request()
    thread = editor.load(left.id, folder)
    thread.press(thread.next_request(), "allow_once")
    thread.wait_text("wrote")
    thread.cancel()
    assert api.wait_event(thread.id, "turn.ended")["data"]["status"] == "interrupted"


def test_options_and_modes_reach_the_agent(thread, editor):
    start = {"mode": "ask", "provider": "scripted", "model": "small", "effort": "default"}
    assert current_values(thread.opened) == start
    assert thread.opened["modes"]["currentModeId"] == "ask"
    thread.choose("model", "large")
    assert thread.choose("effort", "high") == {**start, "model": "large", "effort": "high"}
    editor.call("session/set_mode", sessionId=thread.id, modeId="read_only")
    assert thread.run("settings") == "model=large effort=high mode=plan"

    thread.choose("effort", "default")
    thread.choose("mode", "full_access")
    assert thread.run("settings") == "model=large effort=medium mode=yolo"
    assert thread.remarks == ""


def test_another_provider_brings_its_own_models(thread, api):
    thread.run("echo one")
    chosen = thread.choose("provider", "demo")
    assert (chosen["provider"], chosen["model"][:5]) == ("demo", "demo-")
    thread.run("Hello")
    assert api.items(f"/v1/sessions/{thread.id}/turns")[-1]["provider"] == "demo"
    assert "demo was told of the 1 turn" in thread.remarks


def test_a_change_made_elsewhere_shows_in_the_editor(thread, api):
    api.configure(thread.id, model="large", permission_mode="read_only")
    thread.wait_remark("by admin")
    assert (thread.chosen["model"], thread.chosen["mode"]) == ("large", "read_only")
    assert thread.updates("current_mode_update")[-1]["currentModeId"] == "read_only"
    thread.run("switch mode yolo")  # the program's own names for things are not the editor's
    assert "yolo" not in json.dumps(thread.updates("current_mode_update", "config_option_update"))


def test_a_refused_or_deferred_change_is_reported(thread, agent, folder):
    for option, value in (("model", "huge"), ("colour", "red"), ("provider", "nobody")):
        with pytest.raises(Refused, match=f"{option}.*{value}|{option}'"):
            thread.choose(option, value)
    ended = thread.begin(HELD)
    thread.wait_text("before")
    assert thread.choose("model", "large")["model"] == "large"
    assert "model = large is not in force yet. A turn is running" in thread.remarks
    (folder / "gate").touch()
    ended()
    assert thread.run("settings").startswith("model=large")

    agent.behave(refuse={"model": ["plain"]})
    thread.choose("model", "plain")
    assert "model = plain is not in force yet" in thread.remarks
    with pytest.raises(Refused, match="refused 'plain'"):
        thread.run("settings")


def test_an_agents_folder_limits_and_budget_hold(open_editor, api, folder, tmp_path):
    config = {"max_permission_mode": "ask", "locked_keys": ["model"], "budget_usd": 0.6}
    made = api.create_agent("scripted", workspace=str(folder), model="plain", **config)
    thread = open_editor("--agent", made["name"]).new(tmp_path)
    api.configure_agent(made, permission_mode="read_only")
    eventually(lambda: thread.chosen["mode"] == "read_only")
    with pytest.raises(Refused, match="locked_keys"):
        thread.choose("model", "large")
    assert thread.choose("mode", "full_access")["mode"] == "ask"
    assert "a limit holds the session to ask" in thread.remarks
    assert thread.run("settings").endswith("mode=default")
    assert f"the agent {made['name']} sets it" in thread.remarks
    with pytest.raises(Refused, match="budget") as refusal:
        for _ in range(4):
            thread.run("echo spend")
    assert refusal.value.data == {"code": "budget_exhausted"}
    thread.wait_remark("$0.50 of the $0.60")


def test_turns_that_do_not_end_well_say_why(thread, api):
    with pytest.raises(Refused, match=r"Turn failed.*out of luck") as refusal:
        thread.run("fail out of luck")
    assert refusal.value.data == {"code": "provider_error"}
    with pytest.raises(Refused, match="takes no image"):
        thread.run("look", IMAGE)
    with pytest.raises(Refused, match="empty"):
        thread.run(" ")
    assert thread.begin("stop max_tokens")() == "max_tokens"
    assert thread.run("huge 1200000") and "too long to store" in thread.remarks

    ended = thread.begin(HELD)
    thread.wait_text("before")
    api.close_session(thread.id)
    with pytest.raises(Refused, match="closed"):
        ended()
    thread.wait_remark("The session is closed")
    with pytest.raises(Refused, match="closed"):
        thread.run("echo more")


def test_a_fallback_is_remarked_on(thread, api, agent):
    agent.behave(accept_unknown=True, models={"down": [], "small": []})
    api.configure(thread.id, fallback=[{"model": "small"}])
    thread.run("echo hi")
    assert "Going on with scripted small" in thread.remarks
    assert thread.chosen["model"] == "small"


@pytest.mark.timeout(600)
def test_mistakes_get_errors_that_name_them(editor, open_editor, cluster, folder):
    with pytest.raises(Refused, match="absolute"):
        editor.new(Path("here"))
    with pytest.raises(Refused, match="ses_none"):
        editor.load("ses_none", folder)
    with pytest.raises(Refused, match="not open"):
        editor.call("session/prompt", sessionId="ses_none", prompt=[])
    with pytest.raises(Refused, match="Check MIDFLIGHT_TOKEN"):
        open_editor(token="wrong").new(folder)
    with pytest.raises(Refused, match="No cluster was found"):
        open_editor(token=None, url=None).new(folder)

    both = cluster.cli("acp", "-p", "demo", "-a", "any", input="")
    assert (both.returncode, both.stdout) == (2, "") and "not both" in both.stderr
    with open(__file__) as file:
        by_hand = cluster.cli("acp", stdin=file)
    assert (by_hand.returncode, by_hand.stdout) == (1, "") and "An editor" in by_hand.stderr
