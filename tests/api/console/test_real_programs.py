"""The console drives the real Claude Code and Codex, on PostgreSQL with two workers."""

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, field, region, rows, send, transcript
from tests.real.chat import Chat, lacks
from tests.real.programs import CLAUDE, CODEX
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.model_server import Gate, ModelServer, Say
from tests.support.teams import Team, unique
from tests.support.waiting import wait_out_midnight

BOTH = (CLAUDE, CODEX)
# A dollar for each thousand tokens in, two for those out, and ten cents for cached ones.
PRICE = {"input": 1000, "output": 2000, "cached": 100}


@pytest.fixture(scope="module")
def models():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def cluster(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    providers = {program.name: program.define(models, folder / program.name) for program in BOTH}
    file = {"prices": {program.models[0]: PRICE for program in BOTH}}
    with Cluster(folder, "postgres", workers=2, providers=providers, file=file) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def _close_sessions(api, models):
    yield
    models.reset()
    for session in api.items("/v1/sessions", live=True):
        api.close_session(session)


@pytest.mark.parametrize("program", BOTH, ids=lambda program: program.name)
def test_two_tabs_edit_an_agents_instructions_and_the_model_gets_both(
    cluster, models, visit, program
):
    config = {"model": program.models[0], "instructions": "Be terse.\nCite files.\nUse tabs."}
    chat = Chat(cluster, models, program, "agent", config)
    chat.run(Say("first reply"))
    first, second = (visit(chat.api, f"/agents/{chat.agent['name']}") for _ in range(2))
    field(first, "Instructions").fill("Be florid.\nCite files.\nUse tabs.")
    field(second, "Instructions").fill("Be terse.\nCite files.\nUse spaces.")

    button(first, "Save revision").click()
    expect(first.get_by_text("Saved as revision 2")).to_be_visible()
    button(second, "Save revision").click()
    expect(field(second, "Instructions")).to_have_value("Be florid.\nCite files.\nUse spaces.")
    button(second, "Save revision").click()
    expect(second.get_by_text("Saved as revision 3")).to_be_visible()

    said = ("Be terse.", "Be florid.", "Cite files.", "Use tabs.", "Use spaces.", "first reply")
    assert lacks(chat.run(), *said) == ["Be terse.", "Use tabs."]


def test_a_rollout_of_instructions_and_a_key_reaches_both_programs_and_is_undone(
    cluster, api, models, visit
):
    old, new = unique("old"), unique("new")
    ok(api.put(f"/v1/secrets/{old}", json={"value": "sk-old-dummy-key"}))
    config = {"instructions": "Be terse.", "api_key": {"secret": old}}
    chats = [
        Chat(cluster, models, one, "session", {**config, "model": one.models[0]}) for one in BOTH
    ]
    gates = [Gate(Say("first reply")) for _ in chats]
    turns = [chat.begin(gate) for chat, gate in zip(chats, gates, strict=True)]
    assert len({chat.session["worker"] for chat in chats}) == 2

    def received():
        requests = [chat.run() for chat in chats]
        said = ("Be terse.", "Be florid.", "first reply")
        return {(request.api_key, *lacks(request, *said)) for request in requests}

    page = visit(api, "/admin/secrets")
    button(page, "New secret").click()
    field(page, "Name").fill(new)
    field(page, "Value").fill(" sk-new-dummy-key\n")
    button(page, "Create secret").click()
    expect(rows(page).filter(has_text=new)).to_be_visible()
    page.goto("/#/rollouts/new")
    field(page, "Session ids").fill(" ".join(chat.id for chat in chats))
    for key, label, value in (
        ("instructions", "Instructions", "Be florid."),
        ("api_key", "API key", new),
    ):
        field(page, "Setting to add").select_option(key)
        button(page, "Add setting").click()
        field(page, label).fill(value)
    button(page, "Dry run").click()
    button(page, "Start rollout").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Completed")
    for chat, gate, turn in zip(chats, gates, turns, strict=True):
        gate.open()
        chat.finish(turn)
    assert {request.api_key for request in models.requests} == {"sk-old-dummy-key"}
    assert received() == {("sk-new-dummy-key", "Be terse.")}

    button(page, "Roll back").click()
    button(page.get_by_role("dialog"), "Roll back").click()
    expect(region(page, "Progress")).to_contain_text("Rolled back: 2")
    assert received() == {("sk-old-dummy-key", "Be florid.")}


def test_a_session_changes_provider_and_usage_counts_each_ones_cached_tokens(
    cluster, models, visit
):
    wait_out_midnight()
    lead = Team(cluster, budget_usd=100).client("lead")
    session = lead.create_session("claude", model=CLAUDE.models[0])
    models.script(
        Say("noted, captain", input_tokens=1000, cached_tokens=20_000, output_tokens=500),
        Say("aye aye", input_tokens=2000, cached_tokens=70_000, output_tokens=250),
    )
    page = visit(lead, f"/sessions/{session['id']}")
    send(page, "my ship is Kestrel")
    expect(transcript(page)).to_contain_text("Completed")

    button(region(page, "Provider"), "codex").click()
    button(region(page, "Model"), CODEX.models[0]).click()
    expect(region(page, "Model").get_by_role("definition").first).to_have_text(CODEX.models[0])
    send(page, "my port is Leith")
    expect(transcript(page)).to_contain_text("aye aye")
    expect(transcript(page).get_by_text("Completed")).to_have_count(2)

    asked = [(request.path, request.model) for request in models.turn_requests]
    assert asked == [("/v1/messages", CLAUDE.models[0]), ("/v1/responses", CODEX.models[0])]
    said = ("my ship is Kestrel", "noted, captain", "my port is Leith")
    assert not lacks(models.turn_requests[-1], *said)

    page.get_by_role("link", name="Usage").click()
    expect(region(page, "Groups").get_by_role("cell")).to_have_text(
        [
            *(CODEX.models[0], "$9.50", "1", "2,000", "70,000", "250", ""),
            *(CLAUDE.models[0], "$4.00", "1", "1,000", "20,000", "500", ""),
        ]
    )
    expect(region(page, "Totals")).to_contain_text("Cached tokens90K")
    expect(region(page, "Budgets")).to_contain_text("$13.50 of $100.00")
