"""The commands, run as processes against a real cluster."""

import json

import pytest

from tests.client.conftest import Commands
from tests.support import scripted_agent
from tests.support.cluster import clean_environment, run_midflight
from tests.support.servers import free_port
from tests.support.teams import Team
from tests.support.up import Up
from tests.support.waiting import eventually


def row(output, first):
    return next(line.split() for line in output.splitlines() if line.startswith(first))


@pytest.mark.quick
def test_help_loads_no_server_code_and_no_heavy_library(tmp_path):
    env = {**clean_environment(tmp_path), "PYTHONPROFILEIMPORTTIME": "1"}
    result = run_midflight("--help", env=env)
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in result.stderr.splitlines()}
    assert "typer" in loaded
    server = {"midflight_api", "midflight_workers", "midflight_shared", "sqlalchemy", "celery"}
    assert not loaded & {*server, "httpx", "prompt_toolkit", "yaml"}


def test_an_unreachable_api_is_one_line_with_its_own_exit_code(tmp_path):
    env = clean_environment(tmp_path, {"URL": f"http://127.0.0.1:{free_port()}", "TOKEN": "t"})
    result = run_midflight("sessions", env=env)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (3, "", 1)
    result = run_midflight("doctor", env=env)
    assert result.returncode == 1
    assert "midflight up" in result.stdout


def test_a_local_up_is_found_unaided(tmp_path):
    with Up(tmp_path) as up:
        up.wait_for_cluster()
        result = run_midflight("status", "--json", env=up.env)
        assert (result.returncode, json.loads(result.stdout)["url"]) == (0, up.url)


def test_sessions_are_created_listed_and_closed_with_labels_kept_as_text(cli, api, name):
    labels = ["-l", f"batch={name}", "-l", "note=[/red]\x1b[2J"]
    created = cli("sessions", "create", "-p", "scripted", *labels, "model=large").stdout.strip()
    listed = cli("sessions", *labels).stdout
    assert row(listed, created)[1:5] == ["idle", "scripted", "-", "large"]
    shown = cli("sessions", "show", created[:-1]).stdout
    assert "[/red]" in shown
    assert "\x1b" not in listed + shown
    cli("sessions", "close", created, "no-such-session", code=1)
    assert api.session(created)["status"] == "idle"
    cli("sessions", "close", "last")
    assert [s["status"] for s in cli.json("sessions", "list", *labels)] == ["closed"]


@pytest.mark.quick
def test_config_prints_each_keys_bucket_and_reason(cli, session, agent):
    session.prompt("hello")
    output = cli("config", session.id, "model=large", "max_model_calls=3", code=1).stdout
    assert row(output, "model")[1:3] == ["large", "applied"]
    assert row(output, "max_model_calls")[2] == "unsupported"
    assert row(output, "max_model_calls")[3:] != ["-"]
    assert row(cli("config", session.id).stdout, "model")[1:] == ["large", "large", "session"]
    assert cli.json("config", session.id, "effort=wild", code=1)["code"] == "invalid_config"
    session.prompt("hello")
    assert agent.prompts()[-1]["model"] == "large"


def test_an_approval_is_listed_and_answered(cli, api, session, workspace):
    turn = session.submit("write note.txt")
    approval = api.wait_approval(session.id)["id"]
    assert "note.txt" in cli("approvals").stdout
    cli("approvals", "allow", approval)
    assert "approval_resolved" in cli("approvals", "deny", approval, code=1).stderr
    session.wait(turn)
    assert (workspace / "note.txt").exists()
    assert "> write note.txt" in cli("sessions", "transcript", session.id).stdout


def test_apply_makes_a_revision_only_for_a_real_and_valid_change(cli, name, tmp_path):
    def apply(*flags, code=0, **agents):
        file = tmp_path / "agents.json"
        file.write_text(json.dumps({"agents": agents}))
        return cli("apply", "-f", file, *flags, code=code)

    def on(model):
        return {"provider": "scripted", "config": {"model": model}}

    assert "created (revision 1)" in apply(**{name: on("small")}).stdout
    exported = cli("agents", "show", name).stdout
    assert "unchanged (revision 1)" in cli("apply", "-f", "-", input=exported).stdout
    diff = apply("--dry-run", **{name: on("large")}).stdout
    assert '  - model: "small"\n  + model: "large"' in diff
    refused = apply(code=1, **{name: on("large"), "broken": on(["x"])})
    assert "agents.broken.config.model" in refused.stderr
    assert row(cli("agents").stdout, name)[1:4] == ["scripted", "small", "1"]
    cli("agents", "set", name, "model=large")
    assert diff.splitlines()[1] in cli("agents", "history", name).stdout


def test_a_rollout_reports_the_sessions_that_refused_it(cli, client, name):
    labels, select = {"batch": name}, ["-l", f"batch={name}"]
    able = client.create_session("scripted", config={"model": "large"}, labels=labels)
    unable = client.create_session("scripted", config={"model": "small"}, labels=labels)
    cli("rollout", "start", "effort=high", code=2)
    preview = cli("rollout", "start", "effort=high", *select, "--dry-run", code=1).stdout
    assert row(preview, unable.id)[1] == "refused"
    assert "effort" not in able.get().config
    result = cli("rollout", "start", "effort=high", *select, code=1)
    assert row(result.stdout, unable.id)[1] == "refused"
    assert "2/2" in result.stderr
    assert able.get().config["effort"] == "high"
    cli("rollout", "rollback", row(result.stdout, "Rollout")[1].rstrip(":"))
    assert "effort" not in able.get().config


def test_a_rollout_waits_on_its_canary_until_promoted(cli, client, name):
    sessions = [client.create_session("scripted", labels={"batch": name}) for _ in range(3)]
    select = ["-l", f"batch={name}", "--canary", "1", "--detach"]
    rollout = cli.json("rollout", "start", "model=large", *select)["id"]
    eventually(lambda: client.rollout(rollout).status == "canary")
    assert cli.json("rollout", "pause", rollout)["status"] == "paused"
    cli("rollout", "watch", rollout, code=1)
    assert row(cli("rollout").stdout, rollout)[1] == "paused"
    assert "3/3 completed" in cli("rollout", "promote", rollout).stderr  # the progress bar
    assert [session.get().config["model"] for session in sessions] == ["large"] * 3
    assert len(cli.json("rollout", "show", rollout)["sessions"]) == 3


@pytest.mark.quick
def test_stop_ends_the_selected_sessions_turns(cli, session, agent):
    turns = [session.submit("sleep 600"), session.submit("never")]
    eventually(agent.prompts)
    cli("stop", "-s", session.id)
    assert [session.wait(turn).status for turn in turns] == ["interrupted", "cancelled"]


@pytest.mark.parametrize("command", [["stop"], ["rollout", "start", "model=large"]])
def test_a_selector_that_matches_nothing_is_no_success(cli, command):
    assert "misspelt" in cli(*command, "--agent", "typo", code=1).stderr


def test_an_agent_edit_that_breaks_a_session_is_no_success(cli, api):
    agent = api.create_agent("scripted", model="large")["name"]
    session = api.create_session(agent=agent, effort="high")
    assert session["id"] in cli("agents", "set", agent, "model=small", code=1).stdout


def test_a_secret_comes_from_stdin_and_never_from_the_command_line(cli, session, agent, name):
    assert "sk-hush" not in cli("secret", "set", name, "sk-hush", code=2).stderr
    cli("secret", "set", name, input="\n", code=1)
    assert cli.json("secret", "set", name, input="\ufeffsk-hush-hush\r\n")["version"] == 1
    assert row(cli("secret").stdout, name)[1] == "1"
    cli("config", session.id, f'api_key={{"secret": "{name}"}}')
    session.prompt("hello")
    assert agent.prompts()[0]["api_key"] == "sk-hush-hush"


def test_a_token_works_in_its_role_until_revoked(cli, cluster, name):
    token = cli("token", "create", name, "--role", "viewer").stdout.strip()
    env = cluster.environment(settings={"URL": cluster.url, "TOKEN": token})
    assert "forbidden" in run_midflight("sessions", "create", "-p", "demo", env=env).stderr
    assert name in cli("token").stdout
    cli("token", "revoke", name)
    assert name in cli("audit").stdout
    assert row(run_midflight("doctor", env=env).stdout, "fail")[1] == "token"


def test_completion_offers_the_clusters_sessions(cluster, session):
    env = cluster.environment(settings={"URL": cluster.url, "TOKEN": cluster.token})
    words = {"COMP_WORDS": f"midflight config {session.id[:-1]}", "COMP_CWORD": "2"}
    result = run_midflight(env={**env, **words, "_MIDFLIGHT_COMPLETE": "complete_bash"})
    assert result.stdout.split() == [session.id]


@pytest.mark.parametrize(
    ("command", "word"),
    [("status", "worker-1"), ("providers scripted", "large"), ("usage --by provider", "scripted")],
)
def test_a_report_has_a_form_for_people_and_one_for_programs(cli, session, command, word):
    session.prompt("hello")
    assert word in cli(*command.split()).stdout
    assert word in json.dumps(cli.json(*command.split()))


def test_policy_changes_only_the_limits_named(make_cluster):
    cluster = make_cluster(providers={"scripted": scripted_agent.definition()}, workers=0)
    cli = Commands(cluster)
    cli("policy", "--max-mode", "ask")
    policy = cli.json("policy", "--disable", "scripted=Bash,Edit")
    assert policy["max_permission_mode"] == "ask"
    policy = cli.json("policy", "--max-mode", "null")
    assert policy["max_permission_mode"] is None
    assert policy["disabled_tools"] == {"scripted": ["Bash", "Edit"]}


def test_doctor_warns_of_a_lead_whom_nothing_confines(make_cluster):
    cluster = make_cluster()

    def warned():
        checks = Commands(cluster).json("doctor", "demo")["checks"]
        return "members" in [check["name"] for check in checks if check["status"] == "warn"]

    assert not warned()
    Team(cluster).client("lead")
    assert warned()


def test_doctor_gives_a_remedy_for_each_broken_part(make_cluster):
    providers = {
        "absent": {"kind": "acp", "command": ["no-such-program"]},
        "crashing": {"kind": "acp", "command": ["false"]},
    }
    cluster = make_cluster(providers=providers)
    cli = Commands(cluster)

    def failures(*names):
        checks = cli.json("doctor", *names, code=1)["checks"]
        return {check["name"]: check["remedy"] for check in checks if check["status"] == "fail"}

    assert "2 models" in cli("doctor", "demo").stdout
    broken = failures("demo", "absent", "crashing")
    assert set(broken) == {"provider absent", "provider crashing"}
    assert "no-such-program" in broken["provider absent"]
    cluster.workers[0].stop()
    assert "midflight worker" in failures("demo")["workers"]
    cluster.redis.stop()
    assert "MIDFLIGHT_REDIS_URL" in failures("demo")["redis"]
    assert "not ready" in cli("status", code=1).stdout
