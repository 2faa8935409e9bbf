"""Timeouts, titles, and creating things over a connection that loses replies."""

import os
import time

import pytest

from midflight import Client, TurnTimeout, Unreachable
from midflight.types.events import TurnEnded
from tests.support.proxy import bad_gateway, lose_reply, relay
from tests.support.servers import free_port


def test_a_timeout_leaves_the_turn_running_to_be_waited_for_again(session, workspace):
    with pytest.raises(TurnTimeout) as late:
        session.prompt(f"wait {workspace / 'gate'}\necho done", timeout=0.2)
    assert late.value.turn.ended_at is None
    (workspace / "gate").touch()
    assert session.wait(late.value.turn, timeout=60).text == "done"
    ending = list(session.follow(late.value.turn))[-1].typed
    assert isinstance(ending, TurnEnded)
    assert ending.status == "completed"


def test_a_creation_whose_reply_is_lost_is_sent_again_under_its_key(cluster, proxy, name):
    proxy.on("POST sessions", lose_reply, bad_gateway)
    with Client(proxy.url, cluster.token) as client:
        created = client.create_session("demo", labels={name: "1"})
        assert [session.id for session in client.sessions(labels={name: "1"})] == [created.id]
    assert len(proxy.seen("POST sessions")) == 3


def test_a_creation_does_not_wait_for_a_server_that_was_never_reached():
    client = Client(f"http://127.0.0.1:{free_port()}", "token", retry_seconds=3600)
    with pytest.raises(Unreachable) as raised:
        client.create_session()
    assert raised.value.idempotency_key


@pytest.mark.slow
def test_commands_rename_find_wait_for_and_stop_by_id(cli, session, name):
    turn = session.submit("echo hello")
    assert cli("sessions", "wait", session.id).stdout == "hello\n"
    assert "already ended" in cli("sessions", "interrupt", session.id, "--turn", turn.id).stdout
    cli("sessions", "update", session.id, "--title", name, "-l", "a=b")
    (found,) = cli.json("sessions", "-q", name.upper())
    assert (found["id"], found["labels"]) == (session.id, {"a": "b"})
    assert "no session" in cli("sessions", "close", name, code=1).stderr


@pytest.mark.slow
def test_a_dot_is_the_shells_folder_and_other_paths_start_at_the_root(cluster, client, workspace):
    (workspace / "sub").mkdir()
    for given, meant in ((".", "."), ("./sub", "sub"), (f"{workspace.name}/sub", "sub")):
        result = cluster.cli("chat", "-p", "scripted", "--workspace", given, "hi", cwd=workspace)
        assert result.returncode == 0, result.stderr
        (newest,) = client.sessions(order="newest", limit=1)
        assert newest.config["workspace"] == str(workspace / meant)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["chat -p demo", "secret set x", "apply -f -"])
def test_a_closed_standard_input_is_explained_and_creates_nothing(cluster, client, command):
    before = client.sessions(order="newest", limit=1)
    result = cluster.cli(*command.split(), preexec_fn=lambda: os.close(0))
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "Standard input is closed" in line
    assert [s.id for s in client.sessions(order="newest", limit=1)] == [s.id for s in before]


@pytest.mark.slow
def test_doctor_fails_for_a_missing_default_provider_only_if_somebody_chose_it(make_cluster):
    providers = {"claude": {"kind": "acp", "command": ["no-such-program"]}}
    providers["codex"] = providers["claude"]
    for file, code in (({}, 0), ({"default_provider": "claude"}, 1)):
        cluster = make_cluster(providers=providers, file=file)
        result = cluster.cli("doctor")
        assert result.returncode == code, result.stdout
        assert "no-such-program" in result.stdout


def test_a_fork_that_outlasts_the_clients_timeout_is_not_sent_again(cluster, proxy):
    proxy.on("POST fork", lambda exchange: (time.sleep(1.5), relay(exchange)))
    with Client(proxy.url, cluster.token, timeout=1) as client:
        parent = client.create_session("demo")
        cluster.api.run(parent.id)
        assert parent.fork().id != parent.id
    assert len(proxy.seen("POST fork")) == 1
