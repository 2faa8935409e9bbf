import json

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, field, send, transcript
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def chunk(text):
    content = {"type": "text", "text": text}
    return "update", {"sessionUpdate": "agent_message_chunk", "content": content}


def test_discarded_text_goes_and_retries_and_notices_are_shown(visit, api):
    events = [
        ("turn.started", {"config": {}}),
        chunk("Kept."),
        chunk(" void\n\nvoid\n\nvoid"),
        ("model.retry", {"attempt": 1, "status": 529, "detail": "<b>Overloaded</b>"}),
        chunk("\n\nvoid"),
        ("reply.discarded", {"after_event_id": 2}),
        ("session.notice", {"code": "left_out", "detail": "A hook was left out."}),
        chunk("Approved."),
    ]
    frames = [
        f"data: {json.dumps({'id': n, 'type': kind, 'turn_id': 't', 'at': 0, 'data': data})}\n\n"
        for n, (kind, data) in enumerate(events, 1)
    ]
    streams = []
    page = visit(api)
    page.route("**/v1/sessions/*/events*", lambda route: streams.append(route))
    page.goto(f"/#/sessions/{api.create_session()['id']}")
    for part, last_words in ((frames[:5], "void"), (frames[5:], "Approved.")):
        eventually(lambda: page.wait_for_timeout(20) or streams)  # routes run only in page calls
        streams.pop().fulfill(body="".join(part), content_type="text/event-stream")
        expect(transcript(page)).to_contain_text(last_words)
    expect(page.locator("[data-kind=message]")).to_have_text(["Kept.", "Approved."])
    expect(transcript(page)).to_contain_text("status 529): <b>Overloaded</b>")
    expect(transcript(page)).to_contain_text("A hook was left out.")


def test_a_session_whose_answer_was_lost_is_created_once_and_can_be_renamed(visit, member):
    page = visit(member)
    page.route("**/v1/sessions", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "New session").click()
    dialog = page.get_by_role("dialog")
    field(dialog, "Provider").select_option("scripted")
    button(dialog, "Start session").click()
    expect(dialog).to_contain_text("did not answer")
    button(dialog, "Start session").click()
    send(page, "First words")
    expect(page.get_by_role("heading", level=1)).to_contain_text("First words")

    button(page, "Rename").click()
    field(dialog, "Title").fill("<i>Mine</i>")
    button(dialog, "Save").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("<i>Mine</i>")
    assert [session["title"] for session in member.items("/v1/sessions")] == ["<i>Mine</i>"]
