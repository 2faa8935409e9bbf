"""What a release stored still opens, and what it offered is still there.

Each `release_SCHEMA` folder has a database that the release wrote, as SQL text, what its API
answered for that database, and the output of `surface.py`. None of them is ever edited.
"""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.compatibility.surface import surface
from tests.support import anthropic_api, scripted_agent
from tests.support.api import ok
from tests.support.cluster import Cluster, migrate, run_sql
from tests.support.model_server import ModelServer
from tests.support.scripted_agent import ScriptedAgent
from tests.support.servers import shared_postgres
from tests.support.waiting import eventually

RELEASE = Path(__file__).with_name("release_0003")
RECORDED_ROOT = "/srv/midflight/workspaces"
DATABASES = ["sqlite", "postgres"]


def restore(database, folder, workspaces=RECORDED_ROOT):
    script = (RELEASE / f"{database}.sql").read_text().replace(RECORDED_ROOT, str(workspaces))
    if database == "sqlite":
        with closing(sqlite3.connect(folder / "released.db")) as connection:
            connection.executescript(script)
        return f"sqlite:///{folder}/released.db"
    url = shared_postgres().url(shared_postgres().create_database())
    with psycopg.connect(url) as connection:
        connection.execute(script)
    return url


def columns_by_table(database):
    script = (RELEASE / f"{database}.sql").read_text()
    tables = re.findall(r"CREATE TABLE (?:public\.)?(\w+) \((.*?)\n\);", script, re.DOTALL)
    return {name: re.findall(r'^\s+("?[a-z_]+"?) ', body, re.MULTILINE) for name, body in tables}


def known_part(now, then):
    """`now`, less the fields that a later release added."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: known_part(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_part, now, then))
    return now


def test_nothing_that_was_released_is_gone():
    released = (RELEASE / "surface.txt").read_text().splitlines()
    assert sorted(set(released) - set(surface())) == []


@pytest.mark.parametrize("database", DATABASES)
def test_migrating_keeps_every_released_value(database, tmp_path):
    url, tables = restore(database, tmp_path), columns_by_table(database)
    del tables["alembic_version"]
    # The release left a lost turn's text in its events. The API's replies show that it is whole.
    tables["turns"][tables["turns"].index("text")] = "CASE WHEN reason IS NULL THEN text END"

    def rows():
        return {
            name: sorted(run_sql(url, f"SELECT {', '.join(columns)} FROM {name}"), key=repr)
            for name, columns in tables.items()
        }

    before = rows()
    assert len(before) == 20 and all(before.values())
    migrate(url)
    after = rows()
    # A cache, from which a program's words are removed: they could quote a key.
    assert len(after.pop("catalogs")) == len(before.pop("catalogs"))
    assert after == before


@pytest.fixture(params=DATABASES)
def upgraded(request, tmp_path):
    """A cluster with no worker yet, on the released database, and what the release answered."""
    workspaces = tmp_path / "workspaces"
    url = migrate(restore(request.param, tmp_path, workspaces))
    recorded = json.loads((RELEASE / f"{request.param}.json").read_text())
    replies = json.dumps(recorded["replies"]).replace(RECORDED_ROOT, str(workspaces))
    with ModelServer() as models:
        providers = {"scripted": scripted_agent.definition(), "claude": {"kind": "claude"}}
        if request.node.get_closest_marker("slow"):
            providers["claude"] = anthropic_api.definition(models, tmp_path / "home")
        options = {"settings": {"DATABASE_URL": url}, "file": {"workspace_roots": [workspaces]}}
        with Cluster(tmp_path, workers=0, providers=providers, **options) as cluster:
            cluster.models = models
            yield cluster, {**recorded, "replies": json.loads(replies)}


def test_the_api_answers_as_the_release_did(upgraded):
    cluster, recorded = upgraded
    for path, then in recorded["replies"].items():
        now = ok(cluster.api.get(path))
        for session in (*now["items"], *then["items"]) if path == "/v1/sessions" else ():
            del session["reason"]  # in words, and about the workers of today
        assert known_part(now, then) == then, path
    for session_id, events in recorded["transcripts"].items():
        assert cluster.api.events(session_id) == events
    member = cluster.client(recorded["member_token"])
    assert [one["id"] for one in member.items("/v1/sessions")] == [recorded["ids"]["queued"]]


@pytest.mark.slow
def test_released_work_carries_on(upgraded):
    cluster, recorded = upgraded
    api, ids = cluster.api, recorded["ids"]
    [queued] = api.items(f"/v1/sessions/{ids['queued']}/turns", status="queued")
    cluster.add_worker()
    api.wait_turn(queued, "completed")
    program = ScriptedAgent.of_workspace(api.session(ids["queued"])["config"]["workspace"])
    [prompt] = program.prompts()
    assert (prompt["model"], prompt["api_key"]) == ("large", "second-value")
    assert prompt["mcp_servers"][0]["args"] == ["-c", "echo ${HOME}"]

    api.run(ids["claude"], "Which word?")
    assert "walrus" in cluster.models.turn_requests[-1].text

    ok(api.post(f"/v1/rollouts/{ids['rollout']}/rollback"))
    eventually(lambda: api.session(ids["queued"])["config"]["model"] == "small")
