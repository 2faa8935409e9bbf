"""Values as people really give them."""

import uuid

import pytest

from tests.support.api import ok
from tests.support.scripted_agent import ScriptedAgent
from tests.support.sessions import patch, problem, scripted, warm


def test_mcp_servers_are_taken_as_they_are_published(api):
    name = f"T{uuid.uuid4().hex}"
    servers = {
        "remote": {
            "type": "http",
            "url": "https://docs.example/mcp",
            "headers": {"Authorization": f"Bearer ${{{name}}}"},
        },
        "local": {"type": "stdio", "command": "/bin/sh", "args": ["-c", "echo $${HOME}"]},
    }
    body = {"provider": "scripted", "config": {"mcp_servers": servers}}
    assert name in problem(api.post("/v1/sessions", json=body), 400, "invalid_config")["detail"]
    ok(api.put(f"/v1/secrets/{name}", json={"value": "first-token"}))
    session, program = warm(api, behaviour={"http_mcp": True}, mcp_servers=servers)
    ok(api.put(f"/v1/secrets/{name}", json={"value": "second-token"}))
    api.run(session)
    first, second = ({s["name"]: s for s in one["mcp_servers"]} for one in program.prompts())
    assert first["remote"]["headers"] == [{"name": "Authorization", "value": "Bearer first-token"}]
    assert second["remote"]["headers"][0]["value"] == "Bearer second-token"
    assert first["local"]["args"] == ["-c", "echo ${HOME}"]
    assert "-token" not in str(api.session(session))


@pytest.mark.parametrize("closed", [False, True])
def test_a_member_can_reuse_the_folder_of_their_own_session_and_no_other(cluster, closed):
    owner, other = cluster.client_as("member"), cluster.client_as("member")
    earlier, program = warm(owner)
    if closed:
        owner.close_session(earlier)
    folder = earlier["config"]["workspace"]
    owner.run(owner.create_session("scripted", workspace=folder), "again")
    assert ScriptedAgent.of_workspace(folder).texts() == program.texts() == ["first", "again"]
    theirs, _ = scripted(other)
    refusal = problem(patch(other, theirs, {"workspace": folder}), 400, "invalid_config")
    assert "belongs to another session" in refusal["detail"]


def test_hosts_for_a_session_with_no_sandbox_are_not_reported_as_in_force(api):
    session, _ = warm(api)
    reply = api.configure(session, network=["pypi.org"])
    assert reply["deferred"] == ["network"]
    assert "`sandbox` true" in reply["reasons"]["network"]
