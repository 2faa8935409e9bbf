import json
import re
import uuid

from playwright.sync_api import expect

from tests.api.console.pages import button, field, lose_next_reply, wait_for_polls
from tests.support.api import ok
from tests.support.waiting import eventually


def revision(page, number):
    return page.get_by_role("article", name=f"Revision {number}")


def test_an_edit_reaches_the_agents_sessions_and_shows_as_a_diff(visit, api):
    name = f"reviewer-{uuid.uuid4().hex[:6]}"
    page = visit(api, "/agents")
    button(page, "New agent").click()
    field(page, "Name").fill(name)
    field(page, "Provider").select_option("scripted")
    button(page, "Create agent").click()
    field(page, "Model").fill("small")
    button(page, "Save revision").click()
    expect(page.get_by_text("Saved as revision 2.")).to_be_visible()
    expect(revision(page, 2).locator("ins")).to_have_text("small")
    session = api.create_session(agent=name)
    api.run(session)

    field(page, "Model").fill("large")
    button(page, "Save revision").click()

    expect(
        page.get_by_text("Saved as revision 3. 1 live session: changed in place.")
    ).to_be_visible()
    expect(revision(page, 3).locator("del, ins")).to_have_text(["small", "large"])
    assert "model=large" in api.run(session, "settings")["text"]


def test_a_diff_marks_only_the_lines_that_changed(visit, api):
    def servers(command):
        return {"docs": {"command": command, "args": ["--stdio"]}}

    agent = api.create_agent("scripted", mcp_servers=servers("old-server"))
    api.configure_agent(agent, mcp_servers=servers("new-server"))

    page = visit(api, f"/agents/{agent['name']}")

    expect(revision(page, 2).locator("del, ins")).to_contain_text(["old-server", "new-server"])
    expect(revision(page, 2).locator("del, ins")).to_have_count(2)


def test_a_save_over_someone_elses_edit_is_held_back_and_keeps_the_typing(visit, api):
    agent = api.create_agent("scripted", model="small")
    page = visit(api, f"/agents/{agent['name']}")
    field(page, "Effort").fill("low")
    api.configure_agent(agent, model="large")
    expect(revision(page, 2)).to_be_visible()
    wait_for_polls(page, agent["name"])

    button(page, "Save revision").click()

    expect(page.get_by_text("someone else made revision 2")).to_be_visible()
    expect(field(page, "Model")).to_have_value("large")
    expect(field(page, "Effort")).to_have_value("low")
    assert "effort" not in api.get(f"/v1/agents/{agent['name']}").json()["config"]
    button(page, "Save revision").click()
    expect(revision(page, 3).locator("del, ins")).to_have_text(["low"])


def test_a_refused_value_is_explained_and_makes_no_revision(visit, api):
    agent = api.create_agent("scripted", model="small")
    page = visit(api, f"/agents/{agent['name']}")

    page.get_by_text("More settings").click()
    field(page, "MCP servers").fill("{not json")
    button(page, "Save revision").click()
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("MCP servers:")
    field(page, "MCP servers").clear()
    expect(page.get_by_role("main").get_by_role("alert")).to_have_count(0)
    field(page, "Effort").fill("high")
    button(page, "Save revision").click()

    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("high")
    assert len(api.items(f"/v1/agents/{agent['name']}/revisions")) == 1


def config_of(api, agent):
    return ok(api.get(f"/v1/agents/{agent['name']}"))["config"]


def test_two_tabs_that_each_add_a_server_keep_both_and_a_real_conflict_is_shown(visit, api):
    docs = {"docs": {"command": "docs-server", "args": ["x" * 100]}}
    agent = api.create_agent("scripted", mcp_servers=docs)
    tabs = [visit(api, f"/agents/{agent['name']}") for _ in range(2)]

    def save_in_each(*edits):
        for tab, servers in zip(tabs, edits, strict=True):
            field(tab, "MCP servers").fill(json.dumps(servers))
        button(tabs[0], "Save revision").click()
        expect(tabs[0].get_by_text("Saved as revision")).to_be_visible()
        button(tabs[1], "Save revision").click()

    for tab in tabs:
        tab.get_by_text("More settings").click()
    one, two = {"one": {"command": "first"}}, {"two": {"command": "second"}}
    save_in_each(docs | one, docs | two)
    expect(tabs[1].get_by_text("both their edits and yours")).to_be_visible()
    button(tabs[1], "Save revision").click()
    expect(tabs[1].get_by_text("Saved as revision 3.")).to_be_visible()
    expect(revision(tabs[0], 3)).to_be_visible()
    # The list of revisions can be a poll ahead of the form.
    expect(field(tabs[0], "MCP servers")).to_have_value(re.compile("second"))
    assert config_of(api, agent)["mcp_servers"] == docs | one | two

    save_in_each(*({**docs, **two, "one": {"command": name}} for name in ("theirs", "mine")))
    conflict = tabs[1].get_by_role("status").filter(has_text="You both changed")
    expect(conflict.locator("del, ins")).to_have_text(["theirs", "mine"])


def test_edits_survive_a_link_and_a_lost_reply_makes_one_revision(visit, api):
    agent = api.create_agent("scripted")
    page = visit(api, f"/agents/{agent['name']}")
    field(page, "Model").fill("large")
    page.get_by_role("link", name="View sessions").click()
    expect(page.get_by_role("heading", name="Fleet")).to_be_visible()
    page.go_back()
    expect(field(page, "Model")).to_have_value("large")

    lose_next_reply(page, "**/config?*")
    button(page, "Save revision").click()
    expect(page.get_by_text("did not answer")).to_be_visible()
    page.reload()
    button(page, "Save revision").click()

    expect(page.get_by_text("Saved as revision 2.")).to_be_visible()
    assert len(api.items(f"/v1/agents/{agent['name']}/revisions")) == 2


def test_an_agent_that_is_deleted_and_created_again_shows_its_new_config(visit, api):
    agent = api.create_agent("scripted", model="small")
    api.configure_agent(agent, model="large")
    page = visit(api, f"/agents/{agent['name']}")
    expect(revision(page, 2)).to_be_visible()

    ok(api.delete(f"/v1/agents/{agent['name']}"))
    api.create_agent("demo", name=agent["name"], model="demo-large")

    expect(field(page, "Model")).to_have_value("demo-large")
    expect(field(page, "Provider")).to_have_value("demo")
    expect(page.get_by_role("article")).to_have_count(1)
    expect(page.get_by_role("article")).to_contain_text("demo-large")
    expect(page.get_by_role("main").get_by_role("alert")).to_have_count(0)


def test_a_saved_edit_can_be_hurried_into_a_running_turn(visit, api, tmp_path):
    agent = api.create_agent("scripted", model="small")
    session = api.create_session(agent=agent["name"])
    turn = api.prompt(session, f"wait {tmp_path}/go\nsettings")
    api.wait_turn(turn, "running")
    page = visit(api, f"/agents/{agent['name']}")
    field(page, "Model").fill("large")
    button(page, "Save revision").click()
    expect(page.get_by_text("choose Now and save again")).to_be_visible()

    field(page, "Now").check()
    button(page, "Save revision").click()

    eventually(lambda: api.session(session)["observed"]["config"]["model"] == "large")
    (tmp_path / "go").touch()
    assert "model=large" in api.wait_turn(turn)["text"]


def test_every_kind_of_key_is_edited_and_read_back(visit, api):
    secret = f"key-{uuid.uuid4().hex[:6]}"
    ok(api.put(f"/v1/secrets/{secret}", json={"value": "dummy-value"}))
    agent = api.create_agent("demo")
    page = visit(api, f"/agents/{agent['name']}")
    expect(field(page, "Provider")).to_have_value("demo")
    expect(field(page, "Network")).to_be_hidden()

    field(page, "Provider").select_option("scripted")
    field(page, "Sandbox").select_option("Off")
    page.get_by_text("More settings").click()
    field(page, "Network").fill(" pypi.org \n\n*.github.com")
    field(page, "Lock Effort").check()
    button(page, "Add fallback").click()
    field(page, "Fallback's model").fill("small")
    for name, kind, value in (("NOTE", "Text", "two\nlines"), ("TOKEN", "Secret", secret)):
        button(page, "Add variable").click()
        page.keyboard.type(name)
        field(page, "Kind of value").last.select_option(kind)
        field(page, "Value").last.fill(value)
    page.reload()
    button(page, "Save revision").click()

    expect(page.get_by_text("Saved as revision 2.")).to_be_visible()
    expect(revision(page, 2)).to_contain_text("scripted")
    assert config_of(api, agent) == {
        "sandbox": False,
        "network": ["pypi.org", "*.github.com"],
        "locked_keys": ["effort"],
        "fallback": [{"model": "small"}],
        "env": {"NOTE": "two\nlines", "TOKEN": {"secret": secret}},
    }
    button(page, "Save revision").click()
    expect(page.get_by_text("Nothing has changed.")).to_be_visible()


def test_a_change_deep_in_a_long_value_is_in_view(visit, api):
    def servers(word):
        return {"docs": {"command": "docs", "args": [*map(str, range(40)), word]}}

    agent = api.create_agent("scripted", mcp_servers=servers("old"))
    api.configure_agent(agent, mcp_servers=servers("new"))

    page = visit(api, f"/agents/{agent['name']}")

    expect(revision(page, 2).locator("ins")).to_be_in_viewport()
