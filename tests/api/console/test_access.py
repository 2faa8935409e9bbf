from playwright.sync_api import expect

from tests.api.console.pages import button, field, region, sign_out, wait_for_toast
from tests.support.api import ok


def test_the_form_takes_a_token_until_it_is_revoked(visit, api, member):
    page = visit(member, "/approvals", signed_in=False)
    field(page, "Token").fill("wrong → token")
    button(page, "Sign in").click()
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("token")

    field(page, "Token").fill(f" {member.token} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Approvals")).to_be_visible()

    ok(api.delete(f"/v1/tokens/{ok(member.get('/v1/me'))['name']}"))
    expect(page.get_by_text("no longer accepts")).to_be_visible()


def test_signing_out_forgets_the_token_and_the_drafts(chat):
    page, _, _ = chat()
    field(page, "Prompt").fill("private")

    sign_out(page)

    expect(field(page, "Token")).to_be_visible()
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_a_viewer_watches_and_is_offered_no_change(visit, cluster, api):
    agent = api.create_agent("scripted")
    session = api.create_session(agent=agent["name"])
    api.prompt(session, "write note.txt")
    page = visit(cluster.client_as("viewer"), f"/sessions/{session['id']}")

    expect(region(page, "Approval")).to_contain_text("Write note.txt")
    expect(button(page, "large")).to_be_disabled()
    expect(page.get_by_role("main").get_by_role("button", disabled=False)).to_have_count(0)
    expect(field(page, "Prompt")).to_be_hidden()

    page.get_by_role("link", name=agent["name"]).click()
    expect(region(page, "Config").get_by_label("Model", exact=True)).to_be_disabled()
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    api.close_session(session)


def test_a_member_is_offered_neither_admin_keys_nor_others_sessions(visit, api, member):
    page = visit(member, f"/sessions/{member.create_session('scripted')['id']}")
    page.get_by_text("More settings").click()
    expect(button(page, "Edit workspace")).to_be_visible()
    expect(region(page, "MCP servers")).to_contain_text("Admins only")
    expect(region(page, "MCP servers").get_by_role("button")).to_have_count(0)

    page.goto(f"/#/sessions/{api.create_session()['id']}")

    expect(page.get_by_role("heading", name="Not found")).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_switched(visit, api):
    page = visit(api, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 18, 20)")

    button(page, "Switch between light and dark").click()
    page.reload()

    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 248)")


def test_a_tab_keeps_its_identity_when_another_signs_in_as_someone_else(visit, api, member):
    name = ok(member.get("/v1/me"))["name"]
    page = visit(member)
    expect(page.get_by_role("banner")).to_contain_text(name)
    other = page.context.new_page()
    other.goto(f"/#token={api.token}")
    expect(other.get_by_role("link", name="Admin", exact=True)).to_be_visible()

    button(page, "Run the demo").click()
    page.wait_for_url("**/sessions/*")
    page.reload()

    expect(page.get_by_role("banner")).to_contain_text(name)
    expect(page.get_by_role("link", name="Admin", exact=True)).to_have_count(0)
    (session,) = member.items("/v1/sessions")
    member.close_session(session)
    button(other, "Sign out").click()
    expect(field(page, "Token")).to_be_visible()


def test_a_link_with_a_mistyped_token_signs_no_one_out(visit, member):
    page = visit(member)
    expect(page.get_by_role("heading", name="Fleet")).to_be_visible()

    with page.expect_event("load"):
        page.goto("/#token=mistyped")

    wait_for_toast(page, "You are still signed in")
    expect(page.get_by_text("No sessions yet")).to_be_visible()
