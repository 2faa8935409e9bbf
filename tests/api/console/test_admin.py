import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, field, region, rows, wait_for_polls, wait_for_toast
from tests.api.console.test_untrusted_text import MARKUP
from tests.support import scripted_agent
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.teams import Team, unique


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its own, since these tests change the policy and look for rows on a list's first page."""
    providers = {"scripted": scripted_agent.definition()}
    with Cluster(tmp_path_factory.mktemp("admin"), providers=providers) as cluster:
        yield cluster


def row(page, text):
    return rows(page).filter(has_text=text)


def lose_next_answer(page, method):
    def lose(route):
        if route.request.method != method or lost:
            return route.fallback()
        lost.append(route.fetch())
        return route.abort()

    lost = []
    page.route("**/v1/**", lose)


def press_twice(scope, name):
    """The first press gets no answer."""
    button(scope, name).click()
    expect(scope.locator(".notice.bad")).to_contain_text("did not answer")
    button(scope, name).click()


def save(page):
    button(page, "Save").click()
    expect(page.get_by_text("Not saved")).to_have_count(0)


def actions_on(api, target):
    return [entry["action"] for entry in api.items("/v1/audit", target=target)]


def test_a_team_is_created_once_edited_and_deleted(api, visit):
    name, agent = unique("team"), api.create_agent()["name"]
    page = visit(api, "/admin")
    page.get_by_role("link", name="New team").click()
    field(page, "Name").fill(f" {name} ")
    field(page, "Budget in US dollars").fill("12.5")
    field(page, "Allow only some agents").check()
    field(page, agent).check()
    field(page, "Allow only some repositories").check()
    field(page, "Loosest permission mode").select_option("Ask")
    page.reload()
    lose_next_answer(page, "PUT")
    press_twice(page, "Create team")

    expect(row(page, name)).to_contain_text(" of $12.50 this month")
    team = ok(api.get(f"/v1/teams/{name}"))
    assert (team["agents"], team["repositories"], team["allowed_models"]) == ([agent], [], None)
    assert team["max_permission_mode"] == "ask"

    page.get_by_role("link", name=name).click()
    field(page, "Budget in US dollars").fill("")
    field(page, "Turns at once").fill("0")
    field(page, "Allow only some agents").uncheck()
    save(page)
    team = ok(api.get(f"/v1/teams/{name}"))
    assert (team["budget_usd"], team["max_running"], team["agents"]) == (None, 0, None)

    button(page, "Delete team").click()
    lose_next_answer(page, "DELETE")
    press_twice(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("heading", name="Teams", exact=True)).to_be_visible()
    ok(api.get(f"/v1/teams/{name}"), 404)


def test_a_new_team_does_not_replace_one_of_the_same_name(cluster, api, visit):
    team = Team(cluster, max_running=3)
    page = visit(api, "/admin/teams?new")
    field(page, "Name").fill(team.name)

    for _ in range(2):
        with page.expect_response(f"**/v1/teams/{team.name}"):
            button(page, "Create team").click()
        expect(page.locator(".notice.bad")).to_contain_text("is taken")
    assert actions_on(api, team.name) == ["team.set"]


def test_two_tabs_keep_both_edits_of_a_team_and_show_a_real_conflict(cluster, api, visit):
    team = Team(cluster, allowed_models=["a"], max_running=1)
    first, second = (visit(api, f"/admin/teams/{team.name}") for _ in range(2))
    field(first, "Allowed models").fill("a\nb")
    field(first, "Run every session in a sandbox").check()
    field(second, "Allowed models").fill("a\nc")
    save(first)
    save(second)
    stored = ok(api.get(f"/v1/teams/{team.name}"))
    assert (stored["allowed_models"], stored["require_sandbox"]) == (["a", "b", "c"], True)
    expect(field(first, "Allowed models")).to_have_value("a\nb\nc")

    field(first, "Turns at once").fill("2")
    field(second, "Turns at once").fill("3")
    save(first)
    button(second, "Save").dblclick()
    expect(second.locator(".diff :is(del, ins)")).to_have_text(["2", "3"])
    assert ok(api.get(f"/v1/teams/{team.name}"))["max_running"] == 2
    save(second)
    assert ok(api.get(f"/v1/teams/{team.name}"))["max_running"] == 3


def test_an_unsaved_edit_outlasts_leaving_and_a_clean_form_follows_the_server(cluster, api, visit):
    team = Team(cluster, max_running=1)
    page = visit(api, f"/admin/teams/{team.name}")
    field(page, "Turns at once").fill("7")
    page.get_by_role("link", name="Tokens").click()
    expect(button(page, "New token")).to_be_visible()
    page.go_back()
    wait_for_polls(page, f"/v1/teams/{team.name}")
    expect(field(page, "Turns at once")).to_have_value("7")

    button(page, "Discard").click()
    expect(field(page, "Turns at once")).to_have_value("1")
    ok(api.delete(f"/v1/teams/{team.name}"))
    team.put(max_running=4)
    expect(field(page, "Turns at once")).to_have_value("4")


def test_the_policy_holds_a_session_and_is_lifted_again(api, visit):
    session = api.create_session("scripted", model="large", permission_mode="full_access")
    page = visit(api, "/admin/policy")
    field(page, "Allow only some models").check()
    field(page, "Allowed models").fill(" small \n\npl*")
    field(page, "Loosest permission mode").select_option("Read only")
    lose_next_answer(page, "PUT")
    press_twice(page, "Save")

    wait_for_toast(page, "Saved.")
    assert actions_on(api, "policy") == ["policy.set"]
    assert ok(api.get("/v1/policy"))["allowed_models"] == ["small", "pl*"]
    assert api.session(session)["status"] == "invalid"

    page.get_by_text("Disabled tools").click()
    field(page, "Tools of scripted").fill("Bash")
    save(page)
    assert ok(api.get("/v1/policy"))["disabled_tools"] == {"scripted": ["Bash"]}
    field(page, "Tools of scripted").fill("")
    field(page, "Allow only some models").uncheck()
    field(page, "Loosest permission mode").select_option("No limit")
    save(page)
    assert api.run(session)["config"]["permission_mode"] == "full_access"


def test_a_token_is_issued_once_shown_once_and_revoked_alone(cluster, api, visit):
    team, name = Team(cluster), unique("lead")
    older = team.client(name=name)
    page = visit(api, "/admin/tokens", permissions=["clipboard-read", "clipboard-write"])
    button(page, "New token").click()
    dialog = page.get_by_role("dialog", name="New token")
    field(dialog, "Name").fill(name)
    field(dialog, "Role").select_option("lead")
    field(dialog, "Last day").fill("2999-01-15")
    button(dialog, "Create token").click()
    expect(dialog.get_by_role("alert")).to_have_text("Team: a lead needs one")
    field(dialog, "Team").select_option(team.name)
    lose_next_answer(page, "POST")
    press_twice(dialog, "Create token")

    button(page, "Copy").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    issued = cluster.client(page.evaluate("navigator.clipboard.readText()"))
    assert ok(issued.get("/v1/me")) == {"name": name, "role": "lead", "team": team.name}
    button(page, "Done").click()
    expect(page.locator("dialog")).to_have_count(0)  # it leaves the page a moment after it closes
    expect(row(page, name)).to_contain_text(["Never", "Jan 15, 2999"])
    assert issued.token not in page.content() + page.evaluate("JSON.stringify(sessionStorage)")

    button(row(page, name).first, f"Revoke {name}").click()
    button(page.get_by_role("dialog"), "Revoke").dblclick()
    expect(row(page, name)).to_have_count(1)
    expect(row(page, name)).to_contain_text("Jan 15, 2999")
    assert [client.get("/v1/me").status_code for client in (older, issued)] == [401, 200]


def test_a_rotated_secret_is_safe_to_revoke_once_no_process_holds_it(api, visit, tmp_path):
    name, gate = unique("key"), tmp_path / "gate"
    page = visit(api, "/admin/secrets")
    button(page, "New secret").click()
    field(page, "Name").fill(name)
    field(page, "Value").fill("first-value\n")
    assert "first-value" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    button(page, "Create secret").click()
    expect(row(page, name)).to_contain_text("v1None")
    session = api.create_session("scripted", api_key={"secret": name})
    turn = api.prompt(session, f"echo started\nwait {gate}")
    api.wait_event(session, "update")

    button(page, f"Rotate {name}").click()
    field(page, "New value").fill("second-value")
    button(page.get_by_role("dialog"), "Rotate").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(row(page, name)).to_contain_text("Still held by 1 session")
    gate.touch()
    api.wait_turn(turn, "completed")
    expect(row(page, name)).to_contain_text("Safe to revoke")

    button(page, f"Delete {name}").focus()
    page.keyboard.press("Enter")
    button(page.get_by_role("dialog"), "Delete").press("Enter")
    expect(row(page, name)).to_have_count(0)
    expect(page.locator("main :focus, main:focus")).to_have_count(1)
    assert api.session(session)["status"] == "invalid"


def test_a_repository_is_registered_edited_and_kept_while_in_use(api, visit):
    name = unique("repo")
    ok(api.put(f"/v1/secrets/{name}", json={"value": "a-token"}))
    page = visit(api, "/admin/repositories?new")
    field(page, "Name").fill(name)
    field(page, "Address").fill("https://me:password@git.invalid/shop.git")
    button(page, "Create repository").click()
    expect(page.locator(".notice.bad")).to_contain_text("must not hold a password")
    field(page, "Address").fill("https://git.invalid/shop.git")
    field(page, "Credential").select_option(name)
    button(page, "Create repository").click()

    page.get_by_role("link", name=name).click()
    field(page, "Setup command").fill("make\nmake test")
    body = {"url": "https://git.invalid/moved.git", "credential": {"secret": name}}
    ok(api.put(f"/v1/repositories/{name}", json=body))
    save(page)
    stored = ok(api.get(f"/v1/repositories/{name}"))
    assert stored.items() >= {**body, "setup": "make\nmake test"}.items()

    session = ok(api.post("/v1/sessions", json={"provider": "demo", "repository": name}))
    button(page, "Delete repository").click()
    button(page, "Delete").click()
    expect(page.locator(".notice.bad")).to_contain_text(session["id"])
    api.close_session(session)
    button(page, "Delete").click()
    wait_for_toast(page, f"Deleted {name}.")
    ok(api.get(f"/v1/repositories/{name}"), 404)


def test_people_are_offboarded_and_readmitted(cluster, api, visit):
    person, holder = "oidc:<b>di?#@example.com", Team(cluster).client()
    cluster.sql(f"INSERT INTO people (id, name, created_at) VALUES ('1', '{person}', 0)")
    page = visit(api, "/admin/people")
    button(page, f"Offboard {person}").click()
    button(page, "Offboard").click()
    expect(row(page, person)).to_contain_text("Offboarded")
    button(page, f"Readmit {person}").dblclick()
    expect(row(page, person)).to_contain_text("Can sign in")

    button(page, "Offboard someone").click()
    field(page, "Name").fill(holder.name)
    button(page, "Offboard").click()
    wait_for_toast(page, "1 token revoked")
    ok(holder.get("/v1/me"), 401)


def test_the_audit_log_keeps_its_filter_and_page_and_shows_a_change_as_text(api, visit):
    name = unique("repo")
    for setup in (f"first\n{MARKUP}", *map(str, range(26))):
        ok(api.put(f"/v1/repositories/{name}", json={"url": f"/{MARKUP}", "setup": setup}))
    page = visit(api, "/admin/audit")
    with page.expect_response(f"**/v1/audit?*target={name}*"):
        field(page, "Target").fill(name)
    button(page, "Next").click()
    expect(rows(page)).to_have_count(2)

    page.get_by_role("link", name=name).first.click()
    expect(field(page, "Address")).to_have_value(f"/{MARKUP}")
    page.get_by_role("link", name="Repositories").click()
    expect(region(page, "Repositories")).to_contain_text(MARKUP)
    page.evaluate("history.go(-2)")
    expect(field(page, "Target")).to_have_value(name)
    expect(rows(page)).to_have_count(2)
    button(page, "setup").click()
    expect(page.locator("dialog :is(del, ins)")).to_have_text(["first", MARKUP, "0"])
    expect(page.locator(":is(main, dialog) :is(img, script)")).to_have_count(0)


def test_only_an_admin_is_offered_these_pages(cluster, visit):
    page = visit(cluster.client_as("viewer"), "/admin/tokens")
    expect(page.get_by_role("heading", name="This page is for admins")).to_be_visible()
    expect(page.get_by_role("link", name="Admin")).to_have_count(0)
