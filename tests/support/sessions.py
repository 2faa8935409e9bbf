"""Sessions of the scripted agent, each with a log and a behaviour of its own."""

import psutil

from tests.support.scripted_agent import ScriptedAgent
from tests.support.servers import running
from tests.support.waiting import eventually


def scripted(api, *, behaviour=None, agent=None, provider="scripted", **config):
    """A new session, and the handle on its agent."""
    session = api.create_session(provider, agent=agent and agent["name"], **config)
    handle = ScriptedAgent.of_workspace(session["config"]["workspace"])
    handle.behave(**(behaviour or {}))
    return session, handle


def warm(api, **options):
    """The same, with a live process that has had one turn."""
    session, handle = scripted(api, **options)
    api.run(session, "first")
    return session, handle


class HeldTurn:
    """A turn that the agent has received, and goes on with `then` once released."""

    def __init__(self, api, session, handle, then="settings"):
        self._api = api
        self._gate = handle.folder / f"gate-{len(handle.prompts())}"
        text = f"wait {self._gate}\n{then}"
        self.turn = api.prompt(session, text)
        eventually(lambda: text in handle.texts(), what="the agent to get the prompt")

    def release(self, status="completed"):
        self._gate.touch()
        return self._api.wait_turn(self.turn, status)


def is_alive(pid):
    try:
        return running(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False


def wait_gone(pid):
    eventually(lambda: not is_alive(pid), what=f"process {pid} to end")


def problem(response, status, code):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["code"] == code, response.text
    return response.json()


def patch(api, session, body, **params):
    return api.patch(f"/v1/sessions/{session['id']}/config", json=body, params=params)


def verdicts(api, session):
    return [event["data"]["verdict"] for event in api.events(session, "config.reconciled")]
