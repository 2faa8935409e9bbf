import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, field, rows, send, transcript
from tests.support import scripted_agent
from tests.support.up import Up, break_database


def test_errors_come_and_go_with_their_cause(visit, member):
    member.create_session("scripted")
    page = visit(member)
    expect(rows(page)).to_have_count(1)
    outage = {"status": 503, "json": {"detail": "The database is away."}}

    page.route("**/v1/sessions?*", lambda route: route.fulfill(**outage))
    field(page, "Status").select_option("running")
    expect(page.get_by_text("The database is away.")).to_be_visible()
    expect(rows(page)).to_have_count(0)
    page.unroute_all()
    expect(page.get_by_text("No session matches")).to_be_visible()
    expect(page.get_by_text("The database is away.")).to_be_hidden()

    page.route("**/v1/me", lambda route: route.fulfill(**outage))
    page.reload()
    expect(page.get_by_text("The database is away. Trying again.")).to_be_visible()
    page.unroute_all()
    page.get_by_role("link", name="Rollouts").click()
    page.get_by_role("link", name="New rollout").click()
    field(page, "Every open session").check()
    field(page, "Model").fill("large")

    page.route("**/*", lambda route: route.abort())
    button(page, "Dry run").click()
    expect(page.get_by_text("The server did not answer.")).to_be_visible()
    expect(page.get_by_text("The server is unreachable.")).to_be_visible()
    page.unroute_all()
    expect(page.get_by_text("The server is back. Try again.")).to_be_visible()


def test_a_server_restart_shows_a_notice_and_loses_nothing(visit, make_cluster, tmp_path):
    cluster = make_cluster(providers={"scripted": scripted_agent.definition()})
    session = cluster.api.create_session("scripted")
    page = visit(cluster.api, f"/sessions/{session['id']}")
    send(page, f"echo before,\nwait {tmp_path}/go\nchunks during|,after")
    reply = page.locator("[data-kind=message]")
    expect(reply).to_have_text("before,")
    field(page, "Prompt").fill("history")

    cluster.apis[0].kill()
    notice = page.get_by_text("The server is unreachable.")
    expect(notice).to_be_visible()
    expect(page.get_by_role("alertdialog")).to_have_count(0)
    (tmp_path / "go").touch()
    cluster.apis[0].start()

    expect(notice).to_be_hidden()
    expect(reply).to_have_text("before,during,after")
    field(page, "Prompt").press("Enter")
    expect(transcript(page)).to_contain_text('["echo before,')


@pytest.fixture
def broken(tmp_path):
    up = Up(tmp_path, "--dev")
    break_database(up.data_dir)
    with up:
        yield up


def test_recovery_cannot_be_dismissed_and_resets_with_sample_data(visit, broken):
    page = visit(broken)
    dialog = page.get_by_role("alertdialog")
    expect(dialog).to_contain_text("sessions")
    for _ in range(3):
        page.keyboard.press("Escape")
    page.mouse.click(5, 5)
    expect(dialog).to_be_visible()
    expect(page.get_by_text("The server is unreachable.")).to_be_hidden()

    button(dialog, "Reset with sample data").click()

    expect(rows(page).filter(has_text="sample=true")).to_have_count(4)
    expect(dialog).to_have_count(0)


def test_a_plain_reset_asks_for_the_admin_token_and_starts_empty(visit, broken):
    page = visit(broken, signed_in=False)
    dialog = page.get_by_role("alertdialog")
    field(dialog, "Admin token").fill("wrong")
    button(dialog, "Reset").click()
    expect(dialog).to_contain_text("Recovery needs the admin token.")

    field(dialog, "Admin token").fill(broken.token)
    button(dialog, "Reset").click()

    expect(page.get_by_text("No sessions yet")).to_be_visible()


def test_cancelling_recovery_stops_the_server_and_keeps_the_database(visit, broken):
    database = broken.data_dir / "midflight.db"
    before = database.read_bytes()
    page = visit(broken)

    button(page, "Cancel").click()

    expect(page.get_by_text("The server is unreachable.")).to_be_visible()
    expect(page.get_by_role("alertdialog")).to_have_count(0)
    assert broken.wait_exit() == 1
    assert database.read_bytes() == before
