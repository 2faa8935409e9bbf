from playwright.sync_api import expect

from tests.api.console.pages import (
    NARROW,
    button,
    field,
    region,
    rows,
    transcript,
    wait_for_polls,
)


def test_the_fleet_follows_sessions_workers_and_usage(visit, member, tmp_path):
    page = visit(member)
    button(page, "New session").click()
    dialog = page.get_by_role("dialog")
    field(dialog, "Provider").select_option("scripted")
    field(dialog, "Labels").fill(" team = web, tier=1,")
    button(dialog, "Start session").click()
    expect(transcript(page)).to_contain_text("Nothing said yet")
    (session,) = member.items("/v1/sessions")
    member.run(session)
    page.get_by_role("link", name="Fleet").click()
    expect(rows(page)).to_contain_text("Idle")

    member.wait_turn(member.prompt(session, f"wait {tmp_path}/go"), "running")
    member.configure(session, model="large")

    cells = rows(page).get_by_role("cell")
    expected = ["Running", "scripted", "large", "model", "worker-1", "team=webtier=1"]
    expect(cells).to_contain_text(expected)
    expect(region(page, "Workers")).to_contain_text("worker-1Ready")
    expect(region(page, "Usage by model")).to_contain_text("15 tokens")
    button(page, "Drifting 1").click()
    (tmp_path / "go").touch()
    member.run(session)
    expect(page.get_by_text("No session matches")).to_be_visible()


def test_ten_thousand_sessions_are_filtered_and_paged_by_the_server(visit, make_cluster):
    cluster = make_cluster()
    api = cluster.api
    needle = api.create_session("demo", labels={"team": "rare"})
    copy_session(cluster, api.create_session("demo"), 9998)
    page = visit(api)
    expect(page.get_by_text("10,000 sessions")).to_be_visible()
    expect(rows(page)).to_have_count(25)
    newest = rows(page).first.inner_text()

    button(page, "Next").click()
    expect(page.get_by_text("26\N{EN DASH}50")).to_be_visible()
    assert rows(page).first.inner_text() != newest
    link = rows(page).last.get_by_role("link")
    link.focus()
    scrolled = page.locator("main").evaluate("main => main.scrollTop")
    wait_for_polls(page, "/v1/sessions?")
    expect(link).to_be_focused()
    assert page.locator("main").evaluate("main => main.scrollTop") == scrolled > 0

    field(page, "Labels").press_sequentially("team=rare")
    expect(rows(page).get_by_role("link")).to_have_text([needle["id"]])
    page.reload()
    expect(rows(page).get_by_role("link")).to_have_text([needle["id"]])
    button(page, "Clear filters").click()
    expect(rows(page)).to_have_count(25)


def copy_session(cluster, session, times):
    """Much quicker than that many requests."""
    columns = cluster.sql("SELECT name, pk FROM pragma_table_info('sessions')")
    names = [name for name, is_key in columns if name == "id" or not is_key]
    values = ["id || '-' || n" if name == "id" else name for name in names]
    cluster.sql(
        f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION SELECT n + 1 FROM copies WHERE n < {times}) "
        f"INSERT INTO sessions ({', '.join(names)}) "
        f"SELECT {', '.join(values)} FROM sessions, copies WHERE id = '{session['id']}'"
    )


def test_no_page_scrolls_sideways_on_a_phone(visit, api, member):
    agent = api.create_agent("scripted", model="large")
    session = member.create_session(agent=agent["name"], labels={"long": "x" * 300})
    member.run(session, "y" * 500)
    page = visit(member, viewport=NARROW)
    landmarks = {
        "/": session["id"],
        f"/sessions/{session['id']}": "Completed",
        "/agents": "just now|ago",
        f"/agents/{agent['name']}": "Revision 1",
        "/rollouts/new": "See it before",
        "/approvals": "Nothing is waiting",
    }

    for route, text in landmarks.items():
        page.goto(f"/#{route}")
        page.locator(f"text=/{text}/ >> visible=true").first.wait_for()
        assert page.locator("main").evaluate("main => main.scrollWidth") == NARROW["width"], route
