from midflight import Client
from tests.support.api import ok
from tests.support.sessions import problem


def tail(api, session, **params):
    return api.get(f"/v1/sessions/{session['id']}/transcript/tail", params=params)


def test_pages_are_bounded_and_together_are_the_whole_transcript(api):
    session = api.create_session("scripted")
    assert ok(tail(api, session)) == {"events": [], "openers": [], "before": None}
    for prompt in ("burst 300 4000", "echo short", "burst 3000"):
        api.run(session, prompt)
    api.close_session(session)
    whole = api.events(session)

    replies = [tail(api, session, before=len(whole) + 1)]
    while before := ok(replies[0])["before"]:
        replies.insert(0, tail(api, session, before=before))

    assert [event for reply in replies for event in reply.json()["events"]] == whole
    assert max(len(reply.content) for reply in replies) < 550_000
    assert ok(tail(api, session, before=3))["events"] == whole[:2]
    assert ok(tail(api, session, before=1))["events"] == []
    assert ok(tail(api, session, before=10**30))["events"][-1]["type"] == "session.closed"
    problem(tail(api, session, before=0), 400, "invalid_request")


def test_a_page_comes_with_the_beginnings_of_its_turns(api, tmp_path):
    session = api.create_session("scripted")
    api.run(session, "echo long ago")
    long = api.prompt(session, f"wait {tmp_path}/go\nburst 200 4000\nask")
    api.wait_turn(long, "running")
    queued = api.prompt(session, "echo next")
    (tmp_path / "go").touch()
    approval = api.wait_approval(session)
    assert approval["session_title"] == "echo long ago"
    expected = [
        ("turn.queued", long["id"]),
        ("turn.started", long["id"]),
        ("turn.queued", queued["id"]),
    ]

    def openers():
        with Client(api.url, api.token) as client:
            return [(one.type, one.turn_id) for one in client.session(session["id"]).tail().openers]

    assert openers() == expected
    api.answer(approval)
    api.wait_turn(queued)
    assert openers() == expected
