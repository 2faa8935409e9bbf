import re

from playwright.sync_api import expect

from tests.api.console.pages import NARROW, button, field, region, send, transcript, wait_for_polls


def test_two_clicks_from_the_link_switch_the_model_of_a_running_agent(visit, member):
    member.items("/v1/providers/demo/models")  # so that a slow probe cannot outlast the tour
    page = visit(member)
    button(page, "Run the demo").click()
    expect(transcript(page)).to_contain_text("Written as demo-small")

    button(region(page, "Model"), "demo-large").click()

    expect(transcript(page)).to_contain_text("My settings just changed. I hold model demo-large")
    expect(transcript(page)).to_contain_text("model: not set → demo-large")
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
    expect(model).to_contain_text("Deferred")
    expect(model).to_contain_text("DesiredlargeObservedsmall")
    expect(model).to_contain_text("in force by the next turn")
    send(page, "settings")
    (tmp_path / "go").touch()

    expect(transcript(page)).to_contain_text(re.compile("model=small.*model=large"))
    expect(model).to_contain_text("DesiredlargeObservedlarge")
    expect(model).not_to_contain_text("Deferred")
    assert [prompt["model"] for prompt in agent.prompts()] == ["small", "large"]


def test_efforts_follow_the_model_and_one_that_it_lacks_is_dropped(chat):
    page, _, _ = chat()
    effort = region(page, "Effort")
    expect(effort.locator(".chip")).to_have_text(["Low", "Medium"])
    button(page, "large").click()
    button(effort, "High").click()
    expect(effort).to_contain_text("Desiredhigh")

    button(page, "small").click()

    expect(transcript(page)).to_contain_text("effort: high → not set")
    send(page, "settings")
    expect(transcript(page)).to_contain_text("model=small effort=medium")


def test_other_keys_are_edited_in_a_dialog_that_keeps_a_refused_value(chat, cluster):
    page, _, _ = chat()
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


def test_an_approval_is_answered_from_the_inbox(visit, member):
    session = member.create_session("scripted")
    page = visit(member, "/approvals")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    turn = member.prompt(session, "write secret.txt")

    expect(region(page, "Approval")).to_contain_text("Write secret.txt")
    expect(page.get_by_role("link", name="Approvals 1")).to_be_visible()
    button(page, "Deny").click()

    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert member.wait_turn(turn)["text"] == "denied"


def test_a_queued_prompt_can_be_cancelled_and_never_reaches_the_agent(chat, tmp_path):
    page, _, agent = chat()
    for text in (f"wait {tmp_path}/go", "unwanted", "echo kept"):
        send(page, text)
        expect(field(page, "Prompt")).to_have_value("")
    queued = field(page, "Queue").get_by_role("listitem")
    expect(queued).to_have_count(2)

    button(queued.filter(has_text="unwanted"), "Cancel").click()
    expect(queued).to_have_count(1)
    (tmp_path / "go").touch()

    expect(transcript(page).get_by_text("kept", exact=True)).to_be_visible()
    assert agent.texts()[1:] == ["echo kept"]


def test_a_draft_survives_streaming_polling_and_a_reload(chat, api):
    page, session, _ = chat()
    field(page, "Prompt").press_sequentially("half a thou")
    api.run(session, "think hmm\necho from elsewhere")
    expect(transcript(page).get_by_text("from elsewhere", exact=True)).to_be_visible()
    wait_for_polls(page, session["id"])
    page.keyboard.type("ght")
    before = transcript(page).inner_text()

    page.reload()

    expect(field(page, "Prompt")).to_have_value("half a thought")
    expect(transcript(page)).to_have_text(before, use_inner_text=True)


def test_a_prompt_sent_again_after_a_lost_answer_runs_once(chat, api):
    page, session, agent = chat()

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/turns", lose_the_answer, times=1)
    field(page, "Prompt").fill("only once")
    button(page, "Send").click()
    expect(page.get_by_text("The server did not answer.")).to_be_visible()

    page.reload()
    field(page, "Prompt").press("Enter")
    expect(field(page, "Prompt")).to_have_value("")

    api.run(session, "after")
    assert agent.texts() == ["only once", "after"]


def test_a_long_transcript_keeps_a_small_page_and_its_start_within_reach(chat, api):
    page, session, _ = chat()
    steps = "\n".join(f"think idea {n}\necho step {n}" for n in range(200))
    api.run(session, f"{steps}\nthink last\nburst 20000")
    page.reload()

    expect(transcript(page)).to_contain_text("19998 19999")
    expect(transcript(page).get_by_text("Completed")).to_be_in_viewport()
    expect(page.locator(".entry")).to_have_count(150)
    for _ in range(2):
        page.get_by_role("button", name="Show earlier").click()
    oldest = transcript(page).get_by_text("step 0", exact=True)
    oldest.scroll_into_view_if_needed()

    api.run(session, "echo newer")
    expect(transcript(page).get_by_text("newer", exact=True)).to_be_attached()
    expect(oldest).to_be_in_viewport()
    button(page, "Latest").click()
    expect(transcript(page).get_by_text("newer", exact=True)).to_be_in_viewport()


def test_a_narrow_screen_and_a_keyboard_are_enough_to_switch_the_model(chat):
    page, _, _ = chat(viewport=NARROW)
    button(page, "Settings").press("Enter")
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
