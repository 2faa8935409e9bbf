"""The prompt box: nothing typed is lost or doubled, and a click acts once."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.api.console.gestures import click_twice
from tests.api.console.pages import button, field, send, transcript
from tests.support.waiting import eventually


def enter(page, text):
    field(page, "Prompt").press_sequentially(text)
    field(page, "Prompt").press("Enter")


def hold_next_prompt(page):
    """Returns the function that lets it go on."""
    held = []
    page.route("**/turns", lambda route: held.append(route), times=1)
    # Routes run only during calls to the page.
    return lambda: eventually(lambda: page.wait_for_timeout(20) or held)[0].continue_()


def queued(page):
    return field(page, "Queue").get_by_role("listitem")


def statuses(api, session):
    return [turn["status"] for turn in api.items(f"/v1/sessions/{session['id']}/turns")]


def test_prompts_typed_while_an_answer_is_slow_are_turns_of_their_own(chat, api):
    page, session, agent = chat()
    release = hold_next_prompt(page)
    for text in ("one", "two", "two"):
        enter(page, text)
    expect(field(page, "Not sent yet").get_by_role("listitem")).to_have_count(3)

    release()

    expect(field(page, "Not sent yet")).to_be_hidden()
    api.run(session, "last")
    assert agent.texts() == ["one", "two", "two", "last"]


def test_a_prompt_whose_answer_is_lost_runs_once_and_can_be_said_again(chat, api):
    page, session, agent = chat()
    page.route("**/turns", lambda route: (route.fetch(), route.abort()))
    enter(page, "continue")
    expect(field(page, "Not sent yet")).to_contain_text("The server did not answer.")
    page.reload()
    expect(field(page, "Not sent yet")).to_contain_text("continue")

    page.unroute_all(behavior="wait")
    enter(page, "continue")

    expect(field(page, "Not sent yet")).to_be_hidden()
    api.run(session, "last")
    assert agent.texts() == ["continue", "continue", "last"]


def test_a_refused_prompt_is_kept_and_holds_back_the_one_behind_it(chat, api):
    page, session, agent = chat()
    api.run(session, "spend")
    api.configure(session, model="plain", budget_usd=0.01)
    release = hold_next_prompt(page)
    enter(page, "first")
    enter(page, "second")
    release()
    unsent = field(page, "Not sent yet").get_by_role("listitem")
    expect(unsent).to_contain_text(["budget", "The prompt before it was not sent."])

    api.configure(session, budget_usd=None)
    button(unsent.last, "Edit").click()
    button(unsent, "Send again").click()

    expect(field(page, "Prompt")).to_have_value("second")
    expect(unsent).to_have_count(0)
    api.run(session, "last")
    assert agent.texts() == ["spend", "first", "last"]


def test_a_double_click_ends_one_turn_only(chat, api, tmp_path):
    page, session, _ = chat()
    for word in ("a", "b", "c", "d"):
        api.prompt(session, f"echo {word}\nwait {tmp_path}/go")
    replies = page.locator("[data-kind=message]")
    expect(replies).to_have_text(["a"])

    click_twice(page, button(page, "Stop"), between=replies.nth(1).wait_for)
    cancel = button(queued(page).last, "Cancel")
    click_twice(page, cancel, between=field(page, "Queue").locator("li:only-child").wait_for)

    (tmp_path / "go").touch()
    api.run(session)
    assert statuses(api, session)[:4] == ["interrupted", "completed", "completed", "cancelled"]


def test_a_prompt_cancelled_during_a_reply_does_not_take_the_rest_of_it(chat, tmp_path):
    page, _, agent = chat()
    for text in (f"echo begun\nwait {tmp_path}/go\nthink hm\necho rest", "unwanted", "echo kept"):
        send(page, text)
    expect(page.locator("[data-kind=message]")).to_have_text("begun")
    expect(queued(page)).to_have_count(2)

    button(queued(page).filter(has_text="unwanted"), "Cancel").click()
    expect(queued(page)).to_have_count(1)
    (tmp_path / "go").touch()

    told = page.locator("[data-kind=message], .bubble")
    expect(told).to_have_text(
        [re.compile("^echo"), "begun", "rest", "unwanted", "echo kept", "kept"]
    )
    expect(page.locator(".turn-end").nth(1)).to_have_text("Cancelled")
    expect(button(page, "Steer")).to_have_count(0)
    assert agent.texts()[1:] == ["echo kept"]


def test_an_attached_file_is_put_in_the_workspace_but_replaces_no_other(chat):
    page, session, agent = chat()
    name = "<b>100% #1?.csv"

    def attach(content):
        with page.expect_file_chooser() as chooser:
            button(page, "Attach").press("Enter")
        chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": content})
        expect(field(page, "Attachments")).to_contain_text(name)
        enter(page, "Chart it")

    attach(b"\xff\x00a,b")
    expect(transcript(page)).to_contain_text("Completed")
    attach(b"another")

    expect(field(page, "Not sent yet")).to_contain_text(f"already has another “{name}”")
    assert (Path(session["config"]["workspace"]) / name).read_bytes() == b"\xff\x00a,b"
    assert agent.texts() == [f"Chart it\n\nAttached, in your working folder:\n- {name}"]

    page.reload()
    expect(field(page, "Not sent yet")).to_contain_text("attach them again")
    expect(button(page, "Send again")).to_have_count(0)


def test_a_file_over_the_limit_is_refused_with_its_cause(chat, tmp_path):
    page, _, agent = chat()
    (tmp_path / "big.bin").write_bytes(bytes(11 * 1024 * 1024))
    page.locator("input[type=file]").set_input_files(tmp_path / "big.bin")

    button(page, "Send").click()

    expect(field(page, "Not sent yet")).to_contain_text("MIDFLIGHT_MAX_BODY_BYTES")
    button(page, "Edit").click()
    expect(field(page, "Attachments")).to_contain_text("big.bin")
    assert agent.texts() == []
