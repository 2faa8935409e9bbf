"""A long session opens at its end, and what happened is shown where it happened."""

import json
import re

from playwright.sync_api import expect

from tests.api.console.pages import button, region, transcript


def test_opening_a_long_session_fetches_only_its_end(visit, api):
    session = api.create_session("scripted")
    for number in range(4):
        api.run(session, f"think {number}\nburst 100 4000")
    api.run(session, "echo the end")
    last_id = api.session(session)["last_event_id"]
    page = visit(api)
    # A console that starts just as its address changes opens the page twice.
    expect(page.get_by_role("heading", name="Fleet")).to_be_visible()
    asked = []
    page.on(
        "request",
        lambda sent: re.search("/events|/transcript|/turns", sent.url) and asked.append(sent),
    )

    with page.expect_request("**/events*"):
        page.goto(f"/#/sessions/{session['id']}")

    expect(transcript(page).get_by_text("the end", exact=True)).to_be_in_viewport()
    tail, stream = asked
    assert len(tail.response().body()) < 550_000
    assert stream.url.endswith(f"/events?after={last_id}")
    prompts = page.locator(".bubble")
    expect(prompts).to_contain_text(["think 2", "think 3", "echo the end"])
    expect(prompts).to_have_count(3)
    expect(transcript(page)).to_contain_text("The start of this reply is not shown")

    for count in (4, 5):
        button(page, "Show earlier").click()
        expect(prompts).to_have_count(count)
    button(page, "Show earlier").click()

    expect(button(page, "Show earlier")).to_have_count(0)
    expect(page.locator(".thought .markdown")).to_have_text(["0", "1", "2", "3"])
    replies = [turn["text"].strip() for turn in api.items(f"/v1/sessions/{session['id']}/turns")]
    assert [
        text.strip() for text in page.locator("[data-kind=message]").all_text_contents()
    ] == replies


def test_a_turn_longer_than_a_page_keeps_its_prompt_queue_and_approval(visit, api, tmp_path):
    session = api.create_session("scripted")
    api.prompt(session, f"wait {tmp_path}/go\nburst 200 4000\nwrite a.txt")
    api.prompt(session, "echo next")
    (tmp_path / "go").touch()
    api.wait_approval(session)

    page = visit(api, f"/sessions/{session['id']}")

    expect(page.locator(".bubble")).to_contain_text(["burst 200"])
    expect(page.get_by_label("Queue", exact=True)).to_contain_text("echo next")
    button(region(page, "Approval"), "Allow").click()
    expect(page.locator(".bubble").last).to_have_text("echo next")


def test_a_long_transcript_keeps_a_small_page_and_its_start_within_reach(chat, api):
    page, session, _ = chat()
    expect(transcript(page)).to_contain_text("Nothing said yet")
    steps = "\n".join(f"think idea {n}\necho step {n}" for n in range(200))
    api.run(session, f"{steps}\nthink last\nburst 5000")

    expect(transcript(page)).to_contain_text("4998 4999")
    expect(transcript(page).get_by_text("Completed")).to_be_in_viewport()
    expect(page.locator(".entry")).to_have_count(150)
    for _ in range(2):
        button(page, "Show earlier").click()
    oldest = transcript(page).get_by_text("step 0", exact=True)
    oldest.scroll_into_view_if_needed()

    api.run(session, "echo newer")
    expect(transcript(page).get_by_text("newer", exact=True)).to_be_attached()
    expect(oldest).to_be_in_viewport()
    button(page, "Latest").click()
    expect(transcript(page).get_by_text("newer", exact=True)).to_be_in_viewport()


def test_notices_are_shown_in_their_place_and_as_text(visit, api):
    odd = "<img src=x>"
    choices = {"from": {"provider": "a", "model": "m"}, "to": {"provider": "b", "model": odd}}
    notices = [
        ("turn.fell_back", {**choices, "reason": "529"}, f"from m on a to {odd} on b: 529"),
        ("network.denied", {"host": odd}, f"refused a connection: {odd}"),
        (
            "budget.warning",
            {"team": odd, "budget_usd": 5, "spent_usd": 4},
            f"{odd} has spent $4",
        ),
        ("steer.undelivered", {"id": "s", "prompt": odd, "detail": "Ended."}, f"Ended.{odd}"),
        ("workspace.unsaved", {"reason": odd}, f"disk only: {odd}"),
        ("workspace.lost", {"reason": odd}, f"as they were left: {odd}"),
        ("output.lost", {"reason": odd}, f"could not be stored: {odd}"),
        ("config.changed", {"keys": ["api_key"], "values": {}}, "its secret has a new value"),
    ]
    events = [
        {"id": number, "type": kind, "turn_id": "t", "data": data}
        for number, (kind, data, _) in enumerate([("of.a.later.release", {}, ""), *notices], 1)
    ]
    page = visit(api)
    body = json.dumps({"events": events, "openers": [], "before": None})
    page.route("**/transcript/tail", lambda route: route.fulfill(body=body))

    page.goto(f"/#/sessions/{api.create_session()['id']}")

    expect(page.locator(".entry:visible")).to_contain_text([text for _, _, text in notices])
    expect(page.locator(".entry:visible")).to_have_count(len(notices))
