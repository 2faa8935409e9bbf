import json
import uuid

import pytest

from tests.support.api import ok
from tests.support.sessions import HeldTurn, is_alive, problem, scripted, warm
from tests.support.waiting import eventually


class Secret:
    def __init__(self, api):
        self._api = api
        self.name = f"key-{uuid.uuid4().hex[:8]}"
        self.path = f"/v1/secrets/{self.name}"
        self.reference = {"secret": self.name}
        self.rotate()

    def rotate(self):
        self.value = f"sk-{uuid.uuid4().hex}"
        return ok(self._api.put(self.path, json={"value": self.value}))

    def stale_sessions(self):
        return ok(self._api.get(self.path))["stale_sessions"]


@pytest.fixture
def secret(api):
    return Secret(api)


def test_a_secret_is_write_only_and_encrypted(cluster, api, secret):
    assert ok(api.get(secret.path)) == {"name": secret.name, "version": 1, "stale_sessions": 0}
    [(sealed,)] = cluster.sql(f"SELECT sealed FROM secrets WHERE name = '{secret.name}'")
    assert secret.value.encode() not in bytes(sealed)
    refused = api.put(secret.path, json={"value": [secret.value]})
    assert secret.value not in json.dumps(problem(refused, 400, "invalid_request"))


def test_a_rotation_reaches_an_idle_session_at_once(api, secret):
    session, agent = warm(api, api_key=secret.reference)
    assert secret.rotate() == {"name": secret.name, "version": 2, "stale_sessions": 0}
    assert not is_alive(agent.pids()[0])
    assert api.run(session)["generation"] == session["generation"] + 1
    assert (agent.prompts()[-1]["api_key"], agent.prompts()[-1]["earlier"]) == (secret.value, 1)


def test_a_running_turn_keeps_the_old_key_and_counts_as_stale(api, secret):
    session, agent = scripted(api, api_key=secret.reference)
    held = HeldTurn(api, session, agent)
    assert secret.rotate()["stale_sessions"] == 1
    assert api.session(session)["drift"] == ["api_key"]
    held.release()
    eventually(lambda: secret.stale_sessions() == 0)
    assert not is_alive(agent.pids()[0])


def test_a_process_that_is_still_starting_counts_as_stale_and_gets_no_turn(api, secret, tmp_path):
    gate = tmp_path / "gate"
    session, agent = scripted(api, behaviour={"start_gate": gate}, api_key=secret.reference)
    turn = api.prompt(session)
    eventually(agent.pids)
    assert secret.rotate()["stale_sessions"] == 1
    gate.touch()
    api.wait_turn(turn, "completed")
    assert [prompt["api_key"] for prompt in agent.prompts()] == [secret.value]


def test_an_mcp_server_gets_its_secret_and_follows_a_rotation(api, secret):
    servers = {"x": {"command": "true", "env": {"TOKEN": secret.reference}}}
    session, agent = warm(api, mcp_servers=servers)
    secret.rotate()
    api.run(session)
    [server] = agent.prompts()[-1]["mcp_servers"]
    assert server["env"] == [{"name": "TOKEN", "value": secret.value}]


def test_the_agents_environment_has_no_server_setting_and_its_key_is_masked(cluster, api, secret):
    session, agent = scripted(api, api_key=secret.reference)
    assert json.loads(api.run(session, "env")["text"])["SCRIPTED_API_KEY"] == "[secret]"
    received = json.dumps(agent.starts()[0]["env"])
    for setting in ("MIDFLIGHT", cluster.token, cluster.redis.url, cluster.database_url):
        assert setting not in received
    assert api.run(session, "spell SCRIPTED_API_KEY")["text"] == "[secret]"
    assert (
        "[secret]"
        in api.wait_turn(api.prompt(session, [{"type": "text", "text": f"crash {secret.value}"}]))[
            "detail"
        ]
    )
    said = [event for event in api.events(session) if event["type"] != "turn.queued"]
    assert secret.value not in json.dumps(said)


def test_deleting_a_secret_invalidates_its_sessions_until_it_is_set_again(api, secret):
    session, agent = warm(api, api_key=secret.reference)
    ok(api.delete(secret.path), 204)
    problem(api.get(secret.path), 404, "secret_not_found")
    assert api.session(session)["status"] == "invalid"
    assert not is_alive(agent.pids()[0])
    assert secret.rotate()["version"] > 1
    api.run(session)
    assert agent.prompts()[-1]["api_key"] == secret.value
