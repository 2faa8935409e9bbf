import socket
from contextlib import ExitStack

from tests.support.sessions import problem, scripted, warm
from tests.support.waiting import DEADLINE


def open_raw_stream(cluster, session):
    """A reader that has had its headers, and reads nothing more unless told to."""
    connection = socket.create_connection(("127.0.0.1", cluster.apis[0].port), DEADLINE)
    connection.sendall(
        f"GET /v1/sessions/{session['id']}/events HTTP/1.1\r\nHost: test\r\n"
        f"Authorization: Bearer {cluster.token}\r\n\r\n".encode()
    )
    assert connection.recv(15) == b"HTTP/1.1 200 OK"
    return connection


def test_a_stream_replays_from_any_cursor_on_any_node(cluster, api):
    session, _ = scripted(api)
    api.run(session, "burst 20")
    events = api.events(session)
    for cursor in range(len(events)):
        with cluster.apis[cursor % 2].api.follow(session, after=cursor) as stream:
            assert stream.until("turn.ended") == events[cursor:]


def test_the_header_wins_over_the_query_and_a_bad_cursor_is_refused(api):
    session, _ = warm(api)
    api.close_session(session)
    path = f"/v1/sessions/{session['id']}/events"
    assert "id: 2\nevent: turn.started\n" in api.get(path, params={"after": 1}).text
    resumed = api.get(path, params={"after": 1}, headers={"Last-Event-ID": "2"})
    assert "turn.started" not in resumed.text
    problem(api.get(path, params={"after": 999}), 400, "invalid_cursor")
    problem(api.get(path, headers={"Last-Event-ID": "x"}), 400, "invalid_request")


def test_a_reader_that_stalls_through_a_burst_misses_nothing_and_blocks_nobody(api):
    session, _ = scripted(api)
    with api.follow(session) as stalled:
        turn = api.run(session, "burst 10000 2000")
        events = stalled.until("turn.ended")
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    chunks = [event["data"]["content"]["text"] for event in events if "content" in event["data"]]
    assert [int(chunk.split()[0]) for chunk in chunks] == list(range(10_000))
    assert turn["text_truncated"]
    assert turn["text"] and "".join(chunks).startswith(turn["text"])


def test_an_edit_succeeds_with_500_open_streams_and_a_pool_of_5(own_cluster):
    cluster = own_cluster(database="postgres", settings={"SQL_POOL_SIZE": 5})
    session, _ = warm(cluster.api)
    with ExitStack() as stack:
        readers = [stack.enter_context(open_raw_stream(cluster, session)) for _ in range(500)]
        assert cluster.api.configure(session, model="large")["applied"] == ["model"]
        for reader in readers:
            seen = b""
            while b"event: config.changed" not in seen:
                chunk = reader.recv(65536)
                assert chunk
                seen += chunk
