"""Selecting, previewing and changing sessions."""

import pytest

from tests.fleet.rollouts.fleet import Fleet, agent_of, counted
from tests.support import scripted_agent
from tests.support.api import ok
from tests.support.scripted_agent import ScriptedAgent

LARGE = {"model": "large"}
RESULTS = {"pending", "applied", "deferred", "unchanged", "refused", "failed", "rolled_back"}


def test_each_session_has_its_own_result_and_a_dry_run_foretells_it(any_fleet):
    fleet = any_fleet
    live, stored = fleet.live(model="large"), fleet.stored(model="large")
    running, _ = fleet.busy(model="large")
    same, unable = fleet.stored(model="large", effort="high"), fleet.stored(model="small")
    outsider = fleet.api.create_session("scripted", model="large")
    everyone = (live, stored, running, same, unable)
    etags = [fleet.api.session(session)["etag"] for session in everyone]

    preview = fleet.preview({"effort": "high"})
    assert [fleet.api.session(session)["etag"] for session in everyone] == etags
    rollout = fleet.roll_out({"effort": "high"})

    results = fleet.results(rollout)
    expected = ["applied", "deferred", "deferred", "unchanged", "refused"]
    assert [results[session["id"]]["result"] for session in everyone] == expected
    assert [item["result"] for item in preview["items"]] == expected
    assert [item["diff"] for item in preview["items"]] == [r["diff"] for r in results.values()]
    assert (preview["total"], preview["counts"]) == (5, rollout["counts"])
    assert set(rollout["counts"]) == RESULTS
    assert results[live["id"]]["diff"] == {"effort": {"before": None, "after": "high"}}
    assert results[unable["id"]]["invalid"] == ["effort"]
    assert list(fleet.results(rollout, result="refused")) == [unable["id"]]
    efforts = [fleet.next_prompt(session)["effort"] for session in (live, stored, unable, outsider)]
    assert efforts == ["high", "high", "medium", "medium"]
    assert len(agent_of(live).starts()) == 1


def test_a_dry_run_names_what_would_restart_and_what_is_unsupported(fleet, cluster, tmp_path):
    live, stored = fleet.live(), fleet.stored()
    (folder := cluster.workspaces / tmp_path.name).mkdir()
    patch = {"workspace": str(folder), "instructions": "Be brief."}

    items = {item["session_id"]: item for item in fleet.preview(patch)["items"]}

    assert (items[live["id"]]["restart"], items[stored["id"]]["restart"]) == (True, False)
    assert items[live["id"]]["unsupported"] == ["instructions"]
    assert "instructions" in items[live["id"]]["reasons"]
    assert counted(fleet.roll_out(patch)) == {"deferred": 2}
    fleet.api.run(live)
    assert ScriptedAgent.of_workspace(folder).prompts()[-1]["cwd"] == str(folder)


def test_a_session_that_supports_no_key_is_refused(fleet):
    session = fleet.stored()
    result = fleet.results(fleet.roll_out({"instructions": "Be brief."}))[session["id"]]
    assert (result["result"], result["unsupported"]) == ("refused", ["instructions"])


def test_a_selector_matches_the_open_sessions_that_have_every_field(any_fleet):
    fleet, api = any_fleet, any_fleet.api
    agent = api.create_agent("scripted")
    of_agent, plain, demo = fleet.stored(agent=agent["name"]), fleet.stored(), fleet.stored("demo")
    api.close_session(fleet.stored())

    def selected(**selector):
        rollout = fleet.roll_out({"permission_mode": "ask"}, selector=selector)
        return list(fleet.results(rollout))

    assert selected(labels=fleet.labels) == [of_agent["id"], plain["id"], demo["id"]]
    assert selected(agent=agent["name"]) == [of_agent["id"]]
    assert selected(labels=fleet.labels, provider="demo") == [demo["id"]]
    assert selected(ids=[plain["id"], plain["id"], demo["id"]], provider="demo") == [demo["id"]]
    assert selected(labels={**fleet.labels, "other": "x"}) == []


def test_an_id_that_names_no_open_session_is_refused_alone(any_fleet):
    fleet = any_fleet
    good, closed = fleet.stored(), fleet.stored()
    fleet.api.close_session(closed)
    selector = {"ids": [good["id"], closed["id"], "ses_nothing"]}

    assert counted(fleet.preview(LARGE, selector=selector)) == {"deferred": 1, "refused": 2}
    rollout = fleet.roll_out(LARGE, selector=selector)

    assert counted(rollout) == {"deferred": 1, "refused": 2}
    assert "no open session" in fleet.results(rollout)["ses_nothing"]["reasons"]["session"]


def test_the_selection_is_fixed_when_the_rollout_is_created(fleet):
    fleet.live()
    closing = fleet.stored()
    rollout = fleet.roll_out(LARGE, canary=1)
    late = fleet.stored()
    fleet.api.close_session(closing)

    done = fleet.wait(fleet.steer(rollout, "promote"), "completed")

    assert counted(done) == {"applied": 1, "refused": 1}
    assert fleet.next_prompt(late)["model"] == "small"


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("fields", "code", "named"),
    [
        ({"selector": {}}, "invalid_request", "empty"),
        ({"selector": {"labels": {}, "all": False}}, "invalid_request", "empty"),
        ({"selector": {"ids": []}}, "invalid_request", "empty"),
        ({"selector": {"provider": "nobody"}}, "unknown_provider", "nobody"),
        ({"config": {}}, "invalid_config", "no key"),
        ({"config": {"modle": "large"}}, "invalid_config", "modle"),
        ({"config": {"model": 3}}, "invalid_config", "model"),
        ({"config": {"permission_mode": "loose"}}, "invalid_config", "loose"),
        ({"config": {"api_key": "sk-plain"}}, "invalid_config", "api_key"),
        ({"config": {"max_permission_mode": "ask"}}, "invalid_config", "policy"),
        ({"canary": -1}, "invalid_request", "canary"),
    ],
)
def test_a_request_that_no_session_could_take_is_refused_at_once(api, fields, code, named, dry_run):
    newest = ok(api.get("/v1/rollouts?limit=1"))["items"]
    problem = ok(Fleet(api).post(**{"config": LARGE, **fields}, dry_run=dry_run), 400)
    assert problem["code"] == code
    assert named in problem["detail"]
    assert "sk-plain" not in str(problem)
    assert [r["id"] for r in ok(api.get("/v1/rollouts?limit=1"))["items"]] == [
        r["id"] for r in newest
    ]


def test_when_now_reaches_a_running_turn(fleet, tmp_path):
    _, turn = fleet.busy(f"wait {tmp_path / 'go'}\nsettings")
    assert counted(fleet.roll_out(LARGE, when="now")) == {"applied": 1}
    (tmp_path / "go").touch()
    assert "model=large" in fleet.api.wait_turn(turn, "completed")["text"]


def test_a_tightening_that_is_not_confirmed_fails_and_stops_that_session_only(fleet):
    (stubborn, turn), willing = fleet.busy(), fleet.live()
    agent_of(stubborn).behave(refuse_live={"mode": ["*"]})

    rollout = fleet.roll_out({"permission_mode": "read_only"})

    assert counted(rollout) == {"failed": 1, "applied": 1}
    assert list(fleet.results(rollout, result="failed")) == [stubborn["id"]]
    assert fleet.api.wait_turn(turn)["reason"] == "policy_tightened"
    assert [fleet.next_prompt(session)["mode"] for session in (stubborn, willing)] == ["plan"] * 2


def test_a_mode_that_a_limit_holds_down_is_stored_and_said_so(fleet):
    session = fleet.stored(
        agent=fleet.api.create_agent("scripted", max_permission_mode="ask")["name"]
    )
    result = fleet.results(fleet.roll_out({"permission_mode": "yolo"}))[session["id"]]
    assert result["result"] == "deferred"
    assert "limit" in result["reasons"]["permission_mode"]
    assert fleet.next_prompt(session)["mode"] == "default"


def test_a_member_reaches_only_its_own_sessions_and_rollouts(fleet, cluster):
    member, viewer = Fleet(cluster.client_as("member")), Fleet(cluster.client_as("viewer"))
    mine, theirs = member.stored(), fleet.stored()
    admins = fleet.roll_out({"effort": "low"})

    everything = member.roll_out(LARGE, selector={"all": True})
    by_id = member.roll_out(LARGE, selector={"ids": [theirs["id"]]})

    assert list(member.results(everything)) == [mine["id"]]
    assert counted(by_id) == {"refused": 1}
    assert fleet.next_prompt(theirs)["model"] == "small"
    assert [r["id"] for r in member.api.items("/v1/rollouts")] == [by_id["id"], everything["id"]]
    path = f"/v1/rollouts/{admins['id']}"
    for reply in (
        *(member.api.get(path + tail) for tail in ("", "/sessions")),
        *(member.api.post(f"{path}/{command}") for command in ("promote", "pause", "rollback")),
    ):
        assert ok(reply, 404)["code"] == "rollout_not_found"
    assert viewer.read(everything)["total"] == 1
    ok(viewer.post(LARGE), 403)


def test_a_members_rollout_passes_the_gates_of_a_members_edit(fleet, cluster):
    member = Fleet(cluster.client_as("member"))
    member.stored()
    others_folder = fleet.live()["config"]["workspace"]
    ok(member.post({"mcp_servers": {}}), 403)
    assert counted(member.roll_out({"workspace": others_folder})) == {"refused": 1}


@pytest.mark.slow
def test_a_provider_that_cannot_be_probed_refuses_its_own_sessions_only(make_cluster, tmp_path):
    broken = ScriptedAgent(tmp_path / "broken", crash=["initialize"])
    providers = {"scripted": scripted_agent.definition(), "broken": broken.definition()}
    fleet = Fleet(make_cluster(providers=providers).api)
    lost, fine, _ = fleet.stored("broken"), fleet.stored(), fleet.stored("broken")

    assert counted(fleet.preview(LARGE)) == {"deferred": 1, "refused": 2}
    rollout = fleet.roll_out(LARGE)

    assert counted(rollout) == {"deferred": 1, "refused": 2}
    assert "models of broken" in fleet.results(rollout)[lost["id"]]["reasons"]["provider"]
    assert fleet.next_prompt(fine)["model"] == "large"


def test_a_request_repeated_with_its_idempotency_key_makes_one_rollout(any_fleet):
    fleet = any_fleet
    session = fleet.stored()
    body = {"selector": fleet.selector, "config": LARGE}
    headers = {"Idempotency-Key": session["id"]}

    first, second = (
        ok(fleet.api.post("/v1/rollouts", json=body, headers=headers), 202) for _ in range(2)
    )

    made = [r for r in fleet.api.items("/v1/rollouts") if r["selector"]["labels"] == fleet.labels]
    assert [rollout["id"] for rollout in made] == [first["id"]] == [second["id"]]
    fleet.wait(first, "completed")
    assert fleet.next_prompt(session)["model"] == "large"


def test_every_action_is_audited(fleet):
    session = fleet.live()
    rollout = fleet.roll_out(LARGE, canary=1)
    fleet.steer(rollout, "pause")
    fleet.wait(fleet.steer(rollout, "promote"), "completed")
    fleet.roll_back(rollout)

    entries = fleet.api.items("/v1/audit", target=rollout["id"])[::-1]
    actions = ["create", "pause", "promote", "end", "rollback", "end"]
    assert [entry["action"] for entry in entries] == [f"rollout.{action}" for action in actions]
    assert (entries[0]["by"], entries[0]["after"]["config"]) == ("admin", LARGE)
    edits = fleet.api.items("/v1/audit", target=session["id"])[:2]
    assert [edit["after"] for edit in edits] == [{"model": None}, LARGE]


def test_repeating_a_postponed_tightening_makes_it_take_effect(fleet, tmp_path):
    _, turn = fleet.busy(f"wait {tmp_path}/gate\nwrite out.txt", permission_mode="full_access")
    tight = {"permission_mode": "read_only"}
    assert counted(fleet.roll_out(tight, when="next_turn")) == {"deferred": 1}
    assert counted(fleet.roll_out(tight)) == {"applied": 1}
    (tmp_path / "gate").touch()
    assert fleet.api.wait_turn(turn, "completed")["text"] == "read-only"
