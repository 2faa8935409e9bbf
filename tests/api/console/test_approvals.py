import json

from playwright.sync_api import expect

from tests.api.console.gestures import click_twice
from tests.api.console.pages import button, field, region, transcript


def waiting(member, title, command):
    session = member.create_session("scripted")
    member.patch(f"/v1/sessions/{session['id']}", json={"title": title})
    turn = member.prompt(session, command)
    member.wait_approval(session)
    return turn


def test_a_double_click_in_the_inbox_allows_only_the_call_that_was_read(visit, member):
    harmless = waiting(member, "<i>Listing</i>", "write a.txt")
    harmful = waiting(member, "Cleaning", "write b.txt")
    page = visit(member, "/approvals")
    cards = region(page, "Approval")
    expect(cards.get_by_role("link")).to_have_text(["<i>Listing</i>", "Cleaning"])
    expect(page.get_by_role("link", name="Approvals 2")).to_be_visible()

    click_twice(
        page, button(cards.first, "Allow"), between=page.locator(".approval:only-child").wait_for
    )

    assert member.wait_turn(harmless)["text"] == "wrote"
    button(page, "Deny").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert member.wait_turn(harmful)["text"] == "denied"


def test_a_card_that_slides_under_the_pointer_takes_no_click_at_first(visit, member):
    first = waiting(member, "One", "write a.txt")
    second = waiting(member, "Two", "write b.txt")
    page = visit(member, "/approvals")
    place = button(region(page, "Approval").first, "Allow").bounding_box()
    # In the page, since on a busy machine the moment would pass before the test could act.
    page.evaluate(
        """({x, y}) => void new MutationObserver(() => {
            if (document.querySelectorAll(".approval").length === 1)
                window.hit ??= document.elementFromPoint(x + 9, y + 9).tagName;
        }).observe(document.body, { subtree: true, childList: true })""",
        place,
    )

    member.answer(member.wait_approval(first["session_id"]))

    expect(region(page, "Approval")).to_have_count(1)
    assert button(page, "Allow").bounding_box() == place
    assert page.evaluate("window.hit") not in ("BUTTON", None)
    member.close_session(second["session_id"])


def test_a_call_that_was_cut_says_so_in_the_session_and_in_the_inbox(chat, api):
    page, session, _ = chat()
    call = {"toolCallId": "1", "title": "Run", "rawInput": {"command": "ls " * 240_000}}
    options = [{"optionId": "y", "name": "Yes", "kind": "allow_once"}]
    params = {"sessionId": "any", "toolCall": call, "options": options}
    request = {
        "jsonrpc": "2.0",
        "id": "x",
        "method": "session/request_permission",
        "params": params,
    }
    api.prompt(session, f"raw {json.dumps(request)}\nsleep 600")

    expect(region(page, "Approval")).to_contain_text("too large to be shown whole")
    page.goto("/#/approvals")
    expect(region(page, "Approval").filter(has_text="too large to be shown whole")).to_be_visible()
    api.close_session(session)


def test_the_keyboard_allows_a_call_for_the_session_and_keeps_its_place(chat, api):
    page, session, _ = chat()
    turn = api.prompt(session, "write a.txt\nwrite a.txt")
    card = region(page, "Approval")
    card.get_by_text("Add a message").press("Enter")
    field(card, "Message for the agent").fill("<b>Go on</b>")
    for key in ("Enter", "Tab", "Space", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)

    expect(transcript(page)).to_contain_text("for the rest of the session")
    expect(transcript(page)).to_contain_text("cannot pass on a message")
    expect(transcript(page)).to_contain_text("Ran unasked")
    assert api.wait_turn(turn)["text"].split() == ["wrote", "wrote"]
    expect(page.locator(".composer:focus-within")).to_have_count(1)
