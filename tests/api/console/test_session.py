import re

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import (
    NARROW,
    button,
    field,
    lose_next_reply,
    region,
    send,
    transcript,
    wait_for_polls,
    wait_for_toast,
)


def test_two_clicks_from_the_link_switch_the_model_of_a_running_agent(visit, member):
    member.items("/v1/providers/demo/models")  # so that a slow probe cannot outlast the tour
    page = visit(member)
    button(page, "Run the demo").click()
    expect(transcript(page)).to_contain_text("Written as demo-small")

    button(region(page, "Model"), "demo-large").click()

    expect(transcript(page)).to_contain_text("My settings just changed. I hold model demo-large")
    expect(transcript(page)).to_contain_text("model: not set → demo-largeIn this turn")
    expect(region(page, "Model")).to_contain_text("Applied")
    expect(region(page, "Model")).to_contain_text("Observeddemo-large")
    button(page, "Stop").click()
    expect(transcript(page)).to_contain_text("Interrupted")
    assert "token" not in page.url


def test_a_change_for_the_next_turn_shows_as_drift_until_it_bites(chat, tmp_path):
    page, _, agent = chat()
    send(page, f"echo begun\nwait {tmp_path}/go\nsettings")
    expect(transcript(page).get_by_text("begun", exact=True)).to_be_visible()

    field(page, "Next turn").check()
    model = region(page, "Model")
    button(model, "large").click()
    expect(model).to_contain_text("From the next turn")
    expect(model).to_contain_text("DesiredlargeObservedsmall")
    expect(model).to_contain_text("in force by the next turn")
    expect(transcript(page)).to_contain_text("model: not set → largeFrom the next turn")
    send(page, "settings")
    (tmp_path / "go").touch()

    expect(transcript(page)).to_contain_text(re.compile("model=small.*model=large"))
    expect(model).to_contain_text("DesiredlargeObservedlarge")
    expect(model).not_to_contain_text("From the next turn")
    expect(transcript(page)).not_to_contain_text("In this turn")
    assert [prompt["model"] for prompt in agent.prompts()] == ["small", "large"]


@pytest.mark.parametrize("way_back", ["small", "Reset model"])
def test_efforts_follow_the_model_and_one_that_it_lacks_is_dropped(chat, way_back):
    page, _, _ = chat()
    effort = region(page, "Effort")
    expect(effort.locator(".chip")).to_have_text(["Low", "Medium"])
    button(page, "large").click()
    button(effort, "High").click()
    expect(effort).to_contain_text("Desiredhigh")

    button(page, way_back).press("Enter")

    expect(transcript(page)).to_contain_text("effort: high → not set")
    expect(region(page, "Model").locator(":focus")).to_have_count(1)
    send(page, "settings")
    expect(transcript(page)).to_contain_text("model=small effort=medium")


def test_other_keys_are_edited_in_a_dialog_that_keeps_a_refused_value(chat, cluster):
    page, _, _ = chat()
    page.get_by_text("More settings").click()
    button(page, "Edit workspace").click()
    dialog = page.get_by_role("dialog")
    field(dialog, "Workspace").fill(str(cluster.workspaces / "missing" / ".." / ".."))
    button(dialog, "Apply").click()
    expect(dialog.get_by_role("alert")).to_contain_text("workspace")
    expect(field(dialog, "Workspace")).to_have_value(re.compile("missing"))

    folder = cluster.workspaces / "chosen-in-the-console"
    folder.mkdir()
    field(dialog, "Workspace").fill(f" {folder} ")
    button(dialog, "Apply").click()
    expect(dialog).to_have_count(0)
    send(page, "write note.txt hello")
    button(page, "Allow").click()

    expect(transcript(page)).to_contain_text("wrote")
    assert (folder / "note.txt").read_text() == "hello"


def test_a_draft_survives_streaming_polling_and_a_reload(chat, api):
    page, session, _ = chat()
    field(page, "Prompt").press_sequentially("half a thou")
    api.run(session, "think hmm\necho from elsewhere")
    expect(transcript(page).get_by_text("from elsewhere", exact=True)).to_be_visible()
    expect(transcript(page)).to_contain_text("Completed")
    wait_for_polls(page, session["id"])
    page.keyboard.type("ght")
    before = transcript(page).inner_text()

    page.reload()

    expect(field(page, "Prompt")).to_have_value("half a thought")
    expect(transcript(page)).to_have_text(before, use_inner_text=True)


def test_a_narrow_screen_and_a_keyboard_are_enough_to_switch_the_model(chat):
    page, _, _ = chat(viewport=NARROW)
    button(page, "Settings").press("Enter")
    expect(page.get_by_role("complementary", name="Settings")).to_be_focused()
    expect(button(page, "large")).to_be_in_viewport(ratio=1)
    button(page, "small").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    expect(button(page, "large")).to_have_attribute("aria-pressed", "true")
    expect(button(page, "large")).to_be_focused()
    send(page, "settings")
    expect(transcript(page).get_by_text("model=large effort")).to_be_in_viewport()


def test_a_closed_session_stays_readable(chat):
    page, _, _ = chat()
    send(page, "echo goodbye")
    expect(transcript(page)).to_contain_text("Completed")

    button(page, "Close").click()
    button(page, "Close session").click()

    expect(transcript(page)).to_contain_text(re.compile("goodbye.*The session was closed"))
    expect(field(page, "Prompt")).to_be_hidden()


def test_a_change_of_provider_shows_where_it_happened_and_brings_its_own_models(chat, api):
    page, session, _ = chat()
    send(page, "echo first")
    expect(transcript(page)).to_contain_text("Completed")

    button(region(page, "Provider"), "demo").click()

    expect(button(region(page, "Model"), "demo-large")).to_be_visible()
    send(page, "second")
    story = "first.*provider: scripted → demo.*second.*demo took over from scripted"
    expect(transcript(page)).to_contain_text(re.compile(story))
    api.close_session(session)


def test_a_budget_is_set_with_the_other_settings_and_warns_in_its_turn(chat):
    page, _, _ = chat()
    button(page, "plain").click()  # the model that has a price
    expect(region(page, "Model")).to_contain_text("Desiredplain")
    button(page, "Edit budget_usd").click()
    field(page.get_by_role("dialog"), "Budget (USD)").fill("0.3")
    button(page, "Apply").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(region(page, "Budget (USD)")).to_contain_text("Desired0.3")

    send(page, "echo spend")

    expect(transcript(page)).to_contain_text("This session has spent $0.25 of its $0.30 budget")


def test_a_session_that_waits_for_a_worker_says_why(visit, own_cluster):
    cluster = own_cluster()
    session = cluster.api.create_session("scripted")
    cluster.workers[0].stop()
    page = visit(cluster.api, f"/sessions/{session['id']}")

    send(page, "hello")

    expect(transcript(page)).to_contain_text(cluster.api.session(session)["reason"])
    expect(page.get_by_text(re.compile("Working|is running"))).to_have_count(0)


def test_a_fork_goes_on_from_the_turn_that_was_chosen(chat, api):
    page, session, _ = chat()
    for prompt in ("echo one", "echo two"):
        api.run(session, prompt)
    expect(button(page, "Fork from here")).to_have_count(2)

    button(page, "Fork from here").first.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("same folder")
    button(page, "Fork").press("Enter")

    wait_for_toast(page, "This is the fork.")
    expect(page.locator("[data-kind=message]")).to_have_text(["one"])
    fork_id = page.url.rpartition("/")[2]
    assert fork_id != session["id"]
    assert [turn["prompt"] for turn in api.items(f"/v1/sessions/{fork_id}/turns")] == ["echo one"]


def test_a_long_model_name_stays_within_a_phone(visit, api):
    name = "m" * 62
    page = visit(api, viewport=NARROW)
    page.route(
        "**/models?*", lambda route: route.fulfill(json={"items": [{"id": name, "efforts": []}]})
    )

    page.goto(f"/#/sessions/{api.create_session('scripted')['id']}?panel=settings")

    expect(button(page, name)).to_be_in_viewport(ratio=1)


def test_the_new_session_form_outlasts_a_lost_answer_and_a_reload(visit, member):
    page = visit(member)
    lose_next_reply(page, "**/v1/sessions")
    dialog = page.get_by_role("dialog")
    button(page, "New session").click()
    field(dialog, "Provider").select_option("scripted")
    field(dialog, "Labels").fill("kept=yes")
    button(dialog, "Start session").click()
    expect(dialog).to_contain_text("did not answer")

    page.reload()
    button(page, "New session").click()
    button(dialog, "Start session").click()

    expect(field(page, "Prompt")).to_be_visible()
    assert [session["labels"] for session in member.items("/v1/sessions")] == [{"kept": "yes"}]
