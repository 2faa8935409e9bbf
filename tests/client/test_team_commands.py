import json

from midflight import Client


def test_a_team_from_its_creation_to_a_members_leaving(cli, cluster, client, name, tmp_path):
    cli("teams", "set", name, "--budget", "12.50", "--allow-model", "small,plain")
    team = cli.json("teams", "set", name, "--max-running", "3", "--allow-model", "null")
    assert (team["budget_usd"], team["max_running"], team["allowed_models"]) == (12.5, 3, None)
    assert "of $12.50 this month" in cli("teams").stdout
    cli("teams", "set", name, "--budget", "nan", code=2)
    client.set_team(name)

    issued = cli.json("token", "create", name, "--role", "lead", "--team", name, "--days", "2")
    assert (issued["team"], bool(issued["expires_at"])) == (name, True)
    with Client(cluster.url, issued["token"]) as lead:
        session = lead.create_session("scripted")
        session.wait(session.submit("fail out of luck"))
    assert "out of luck" in cli("failures", "--team", name).stdout

    (tmp_path / "taken").touch()
    failed = cli("offboard", name, "--export", str(tmp_path / "taken"), "--purge", code=1)
    assert "Nothing was erased" in failed.stderr
    done = cli.json("offboard", name, "--export", str(tmp_path), "--purge")
    assert done["exported"] == done["purged"] == [session.id]
    turn = json.loads((tmp_path / session.id / "turns.jsonl").read_text())
    assert turn["prompt"] == "fail out of luck"
    assert "turn.ended" in (tmp_path / session.id / "events.jsonl").read_text()
    assert client.failures(team=name) == []


def test_a_folder_of_files_is_applied(cli, client, name, tmp_path):
    (tmp_path / "agents.toml").write_text(f"[agents.{name}]\nprovider = 'demo'\n")
    (tmp_path / "teams.yaml").write_text(f"teams:\n  {name}:\n    agents: [{name}]\n")
    (tmp_path / "notes.txt").touch()
    applied = cli("apply", "-f", str(tmp_path))
    assert f"team {name}: created" in applied.stdout
    assert "notes.txt: skipped" in applied.stderr
    assert client.team(name).agents == [client.agent(name).name]
