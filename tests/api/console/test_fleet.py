import pytest
from playwright.sync_api import expect

from tests.api.console.pages import (
    LAPTOP,
    NARROW,
    button,
    field,
    region,
    rows,
    transcript,
    wait_for_polls,
)
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.scripted_agent import ScriptedAgent


@pytest.fixture(scope="module")
def own_cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    agent = ScriptedAgent(folder / "agent", models={"up": [], "down": []})
    with Cluster(folder, providers={"scripted": agent.definition()}) as cluster:
        yield cluster


def test_the_fleet_follows_sessions_and_workers(visit, member, tmp_path):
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
    expected = ["helloteam=webtier=1", "RunningDrifting", "largescripted", "worker-1"]
    expect(cells).to_contain_text(expected)
    expect(region(page, "Workers")).to_contain_text("worker-1Ready")
    button(page, "Drifting 1").click()
    (tmp_path / "go").touch()
    member.run(session)
    expect(page.get_by_text("No session matches")).to_be_visible()


def test_ten_thousand_sessions_are_filtered_and_paged_by_the_server(visit, own_cluster):
    api = own_cluster.client_as("member")
    needle = api.create_session("demo", labels={"team": "rare"})
    copy_session(own_cluster, api.create_session("demo"), 9998)
    page = visit(api)
    expect(page.get_by_text("10,000 sessions")).to_be_visible()
    expect(rows(page)).to_have_count(25)
    newest = rows(page).first.get_by_role("link").inner_text()

    button(page, "Next").click()
    expect(page.get_by_text("26\N{EN DASH}50")).to_be_visible()
    second_page = rows(page).first.get_by_role("link").inner_text()
    assert second_page != newest
    rows(page).first.get_by_role("link").click()
    expect(transcript(page)).to_be_visible()
    page.go_back()
    page.reload()
    expect(rows(page).first).to_contain_text(second_page)
    # The counts come after the rows, and move them.
    expect(page.get_by_text("10,000 sessions")).to_be_visible()
    expect(region(page, "Workers")).to_contain_text("worker-1")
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
        "/": "yyyy",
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


def titles(page):
    return rows(page).locator("td:first-child a")


def test_filters_take_several_labels_commas_and_the_default_model(visit, member):
    for title, labels in (("both", {"a": "1", "b": "x, y=z"}), ("one", {"a": "1"})):
        member.run(member.create_session("scripted", labels=labels), title)
    member.create_session("scripted", model="large")
    page = visit(member, "/?label=a%3D1&label=b%3Dx%2C+y%3Dz")
    expect(titles(page)).to_have_text(["both"])
    expect(field(page, "Labels")).to_have_value('a=1, b="x, y=z"')

    page.get_by_text("More filters").click()
    field(page, "Model").fill("small")
    page.wait_for_url("**model=small*")
    expect(titles(page)).to_have_text(["both"])
    field(page, "Labels").fill("half")
    expect(page.get_by_text("Not applied.")).to_be_visible()
    field(page, "Labels").clear()

    expect(titles(page)).to_have_text(["one", "both"])
    assert [row["key"] for row in member.items("/v1/usage", by="model")] == ["small"]


def test_sessions_are_filtered_by_team_and_creator(visit, cluster, api, member):
    name = ok(member.get("/v1/me"))["name"]
    ok(api.put(f"/v1/teams/of-{name}", json={}))
    token = ok(
        api.post("/v1/tokens", json={"name": f"in-{name}", "role": "member", "team": f"of-{name}"})
    )
    teammate = cluster.client(token["token"])
    teammate.run(teammate.create_session("scripted"), "teamwork")
    member.run(member.create_session("scripted"), "steady")
    page = visit(api, f"/?team=of-{name}")
    expect(titles(page)).to_have_text(["teamwork"])

    field(page, "Team").clear()
    field(page, "Started by").fill(name)
    expect(titles(page)).to_have_text(["steady"])


def test_sessions_on_a_fallback_are_marked_and_filtered(visit, own_cluster):
    api = own_cluster.api
    api.run(api.create_session("scripted", model="down", fallback=[{"model": "up"}]), "troubled")
    api.create_session("scripted", model="up")
    page = visit(api)

    page.get_by_text("More filters").click()
    field(page, "Fallback").select_option("On a fallback")

    expect(titles(page)).to_have_text(["troubled"])
    expect(rows(page)).to_contain_text("in place of down")


def test_a_long_model_name_pushes_no_column_out(visit, member):
    session = member.create_session("scripted", labels={"long": "x" * 300})
    member.run(session, "y" * 200)
    page = visit(member, viewport=LAPTOP)

    def lengthen(route):
        listed = route.fetch().json()
        listed["items"][0]["config"]["model"] = "m" * 62
        route.fulfill(json=listed)

    page.route("**/v1/sessions?*", lengthen)

    expect(rows(page)).to_contain_text("m" * 62)
    assert page.locator(".scroll-x").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.unroute_all(behavior="wait")
