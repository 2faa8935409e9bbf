"""A purge leaves nothing that a session wrote, and takes nothing of anyone else's."""

import fcntl
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.operations.test_retention import rows_of
from tests.support.api import id_of, ok
from tests.support.checkouts import NO_SHARED_VOLUME, Job
from tests.support.disks import files_holding
from tests.support.git_server import GitServer
from tests.support.scripted_agent import definition
from tests.support.waiting import eventually

CHECKPOINT_LOCK = 121  # the byte of the -shm file that SQLite locks


def purge(api, session):
    return api.delete(f"/v1/sessions/{id_of(session)}", params={"purge": True})


def folder_of(session):
    return Path(session["config"]["workspace"])


def test_a_purge_ends_a_session_and_leaves_none_of_its_words(cluster, api):
    marker = f"marker-{uuid.uuid4().hex}"
    body = {"provider": "scripted", "config": {"env": {"NOTE": marker}}}
    session = ok(api.post("/v1/sessions", json=body, headers={"Idempotency-Key": marker}))
    route = f"/v1/sessions/{session['id']}"
    turn = api.prompt(session, f"write {marker}.txt {marker}")
    api.answer(api.wait_approval(session))
    api.wait_turn(turn, "completed")
    ok(api.put(f"{route}/files/up-{marker}", content=marker))
    ok(api.patch(route, json={"title": marker}))
    api.wait_turn(api.prompt(session, f"echo {marker}\nsleep 600"), "running")
    api.prompt(session, marker)
    assert files_holding(marker, cluster.folder)
    assert rows_of(cluster, session)["idempotency_keys"] == 1

    assert purge(cluster.client_as("member"), session).status_code == 404
    ok(purge(api, session), 204)

    assert files_holding(marker, cluster.folder) == []  # SQLite's file and its log too
    left = {table for table, rows in rows_of(cluster, session).items() if rows}
    assert left <= {"erasures", "usage_lines"}
    log = api.items("/v1/audit", target=session["id"])
    assert marker not in str(log)
    assert {"session.create", "session.purge"} <= {entry["action"] for entry in log}
    assert not folder_of(session).exists()
    assert api.get(route).status_code == purge(api, session).status_code == 404


def test_a_purge_outwaits_another_checkpoint_of_sqlites_log(make_cluster):
    cluster, marker = make_cluster(settings={"SQL_TIMEOUT_SECONDS": 50}), uuid.uuid4().hex
    session = cluster.api.create_session()
    cluster.api.run(session, marker)
    ok(cluster.api.put(f"/v1/sessions/{session['id']}/files/notes", content="work"))

    with ThreadPoolExecutor() as pool, (cluster.folder / "midflight.db-shm").open("r+b") as index:
        fcntl.lockf(index, fcntl.LOCK_EX, 1, CHECKPOINT_LOCK)
        purging = pool.submit(purge, cluster.api, session)
        eventually(lambda: not folder_of(session).exists())

    ok(purging.result(), 204)
    assert files_holding(marker, cluster.folder) == []


def test_a_purge_keeps_a_named_folder_and_one_that_another_session_uses(single_cluster):
    api = single_cluster.api
    named = single_cluster.workspaces / uuid.uuid4().hex
    named.mkdir()
    guest, lender, linker = (api.create_session(**c) for c in ({"workspace": str(named)}, {}, {}))
    for session in (guest, lender, linker):
        ok(api.put(f"/v1/sessions/{session['id']}/files/in/work", content="work"))
    borrower = api.create_session(workspace=str(folder_of(lender) / "in"))
    (folder_of(linker) / "link").symlink_to(named)

    for session in (guest, lender, linker):
        ok(purge(api, session), 204)

    assert (named / "in/work").read_text() == "work"
    assert api.get(f"/v1/sessions/{borrower['id']}/files/work").text == "work"
    assert not folder_of(linker).exists()


def test_a_worker_that_was_down_erases_its_part_when_it_is_back(make_cluster, tmp_path):
    options = {"providers": {"scripted": definition()}, "settings": {"APPLY_TIMEOUT_SECONDS": 1}}
    cluster = make_cluster(**options, **NO_SHARED_VOLUME)
    api, worker, marker = cluster.api, cluster.workers[0], f"marker-{uuid.uuid4().hex}"
    with GitServer(tmp_path) as server:
        job = Job(cluster, server.repository().register(api), provider="scripted")
        sessions = [job.id, api.create_session("scripted")["id"]]
        for session in sessions:
            ok(api.put(f"/v1/sessions/{session}/files/notes", content=marker))
        api.run(job.id, f"echo {marker}")
    worker.kill()

    for session in sessions:
        ok(purge(api, session), 204)
    left = files_holding(marker, cluster.folder)
    assert {path.parent.name for path in left if path.name == "notes"} == set(sessions)
    worker.start()

    eventually(lambda: not files_holding(marker, cluster.folder))
    eventually(lambda: not list((worker.data_dir / "workspaces").iterdir()))
