"""What logs say, and what nothing may say."""

import base64
import json
import re
import threading
import uuid
from contextlib import contextmanager

import pytest
import redis

from tests.operations.conftest import DATABASES
from tests.operations.flower import Flower
from tests.operations.scraping import Scrape
from tests.support.scripted_agent import definition
from tests.support.sessions import scripted
from tests.support.waiting import DEADLINE, eventually


def test_log_lines_are_json_and_name_their_session_and_turn(fleet):
    api = fleet.api
    session = api.create_session("scripted")
    completed = api.run(session, "echo private words")
    failed = api.wait_turn(api.prompt(session, "fail"), "failed")
    owner = fleet.owner(session)
    eventually(lambda: failed["id"] in owner.log)

    logs = [server.log for server in (*fleet.apis, *fleet.workers)]
    lines = [json.loads(line) for log in logs for line in log.splitlines()]
    assert all(line.keys() >= {"at", "level", "process", "logger", "message"} for line in lines)
    assert [
        (line["process"], line["level"], line["turn_id"])
        for line in lines
        if line.get("session_id") == session["id"] and line["message"].startswith("Turn ")
    ] == [(owner.name, "info", completed["id"]), (owner.name, "warning", failed["id"])]
    assert "private words" not in "".join(logs)


@contextmanager
def monitored(url):
    """Every command that Redis gets, with the base64 bodies of Celery's messages decoded."""
    heard, last = [], uuid.uuid4().hex
    with redis.Redis.from_url(url) as client, client.monitor() as monitor:

        def listen():
            while last not in (command := monitor.next_command()["command"]):
                bodies = re.findall(r'"body": ?"([\w+/=]+)"', command)
                heard.extend([command, *(base64.b64decode(body).decode() for body in bodies)])

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        yield heard
        client.echo(last)
        listener.join(DEADLINE)


def stored(cluster):
    if cluster.database == "sqlite":
        files = cluster.folder.glob("midflight.db*")
        return b"".join(path.read_bytes() for path in files).decode("latin-1")
    tables = cluster.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return repr([cluster.sql(f"SELECT * FROM {table}") for (table,) in tables])


@pytest.mark.parametrize("database", DATABASES)
def test_a_key_that_a_failing_agent_prints_is_found_nowhere(make_cluster, database):
    key = f"sk-{uuid.uuid4().hex}"
    blurt = ["sh", "-c", 'echo "my key is $SCRIPTED_API_KEY" >&2; exec "$@"', "sh"]
    leaky = definition(command=[*blurt, *definition()["command"]])
    cluster = make_cluster(
        database=database, providers={"scripted": leaky}, settings={"LOG_LEVEL": "debug"}
    )
    api, replies = cluster.api, []
    with Flower(cluster) as flower, monitored(cluster.redis.url) as broker:
        replies.append(api.put("/v1/secrets/key", json={"value": key}))
        replies.append(api.put("/v1/secrets/key", json={"value": key, "misspelt": key}))
        replies.append(api.post("/v1/sessions", json={"config": {"api_key": key}}))
        assert [reply.status_code for reply in replies] == [200, 400, 400]
        pages = []
        for when in ("initialize", "prompt"):
            session, agent = scripted(api, behaviour={"crash": [when]}, api_key={"secret": "key"})
            turn = api.wait_turn(api.prompt(session), "failed")
            assert agent.starts()[0]["env"]["SCRIPTED_API_KEY"] == key
            assert "my key is " in turn["detail"]
            flower.wait("FAILURE", uuid=turn["id"])
            pages += [f"/task/{turn['id']}", f"/api/task/info/{turn['id']}"]
            for path in ("", "/turns", "/transcript"):
                replies.append(api.get(f"/v1/sessions/{session['id']}{path}"))
        replies.append(api.get("/v1/audit"))
        pages += ["/", "/tasks", "/broker", "/api/tasks", "/api/workers?refresh=1", "/metrics"]
        shown = [flower.get(page).raise_for_status().text for page in pages]

    # Each place comes with something that it must hold, which shows that it was really searched.
    places = {
        "broker": ("\n".join(broker), "task-failed"),
        "flower": ("\n".join(shown), turn["id"]),
        "logs": (cluster.logs(tail=10**9), "Turn started"),
        "replies": ("\n".join(reply.text for reply in replies), "my key is "),
        "metrics": (Scrape(api).text, "midflight_workers"),
        "database": (stored(cluster), "my key is "),
    }
    for place, (text, expected) in places.items():
        assert expected in text, place
        assert key not in text, place
