import uuid

from playwright.sync_api import expect

from tests.api.console.pages import button, field, wait_for_polls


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
    expect(revision(page, 2).locator("ins")).to_have_text("small")
    session = api.create_session(agent=name)
    api.run(session)

    field(page, "Model").fill("large")
    button(page, "Save revision").click()

    expect(page.get_by_text("Saved as revision 3. 1 live session: patched.")).to_be_visible()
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

    field(page, "MCP servers").fill("{not json")
    button(page, "Save revision").click()
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("MCP servers:")
    field(page, "MCP servers").clear()
    field(page, "Effort").fill("high")
    button(page, "Save revision").click()

    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("high")
    assert len(api.items(f"/v1/agents/{agent['name']}/revisions")) == 1
