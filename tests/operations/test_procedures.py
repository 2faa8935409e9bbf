"""The manual's procedures, followed step by step."""

from tests.operations.conftest import PROVIDERS
from tests.support.api import ok
from tests.support.sessions import HeldTurn, warm


def test_a_live_sqlite_backup_restores_and_its_queued_turns_can_be_kept_from_running_again(
    make_cluster,
):
    cluster = make_cluster(providers=PROVIDERS, settings={"LEASE_SECONDS": 10})
    api, [node], [worker] = cluster.api, cluster.apis, cluster.workers
    ok(api.put("/v1/secrets/key", json={"value": "the old key"}))
    session, agent = warm(api, api_key={"secret": "key"})
    held = HeldTurn(api, session, agent)
    queued = api.prompt(session, "only once")
    backup = cluster.folder / "backup.db"
    cluster.sql(f"VACUUM INTO '{backup}'")
    held.release()
    api.wait_turn(queued, "completed")
    ok(api.put("/v1/secrets/key", json={"value": "the new key"}))

    worker.drain()
    node.stop()
    for path in cluster.folder.glob("midflight.db*"):
        path.unlink()
    backup.rename(cluster.folder / "midflight.db")
    node.start()
    ok(api.post("/v1/interrupts", json={"selector": {"all": True}}), 202)
    worker.start()

    api.wait_turn(held.turn, "interrupted")
    api.wait_turn(queued, "cancelled")
    api.run(session, "after")
    assert agent.texts()[2:] == ["only once", "after"]
    assert agent.prompts()[-1]["api_key"] == "the old key"


def test_a_token_that_is_rotated_under_the_same_name_keeps_its_sessions(fleet):
    body = {"name": "rotated", "role": "member"}
    old, new = (ok(fleet.api.post("/v1/tokens", json=body), 201) for _ in range(2))
    session = fleet.client(old["token"]).create_session()

    ok(fleet.api.delete(f"/v1/tokens/{old['id']}"), 204)

    for node in fleet.apis:
        ok(fleet.client(old["token"], node.url).get("/v1/sessions"), 401)
        assert fleet.client(new["token"], node.url).session(session)["id"] == session["id"]
