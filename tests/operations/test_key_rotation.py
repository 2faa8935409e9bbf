import sqlite3
from contextlib import closing

import pytest

from midflight_shared.settings import Settings
from midflight_shared.store.data_key import open_vault
from midflight_shared.store.database import Database
from tests.compatibility.test_releases import restore
from tests.support.api import ok
from tests.support.cluster import SECRET_KEY, clean_environment, migrate, run_midflight
from tests.support.sessions import warm

NEW_KEY = "the new key"


def secret_key(env, step, key, new=""):
    return run_midflight("secret-key", step, env={**env, "MIDFLIGHT_SECRET_KEY": key}, input=new)


def vault_of(url, key):
    with closing(Database(Settings(database_url=url), lambda _: None, 1)) as database:
        return open_vault(database, key)


@pytest.fixture
def released(tmp_path):
    """The environment and URL of a database that the first release wrote."""
    url = migrate(restore("sqlite", tmp_path))
    return clean_environment(tmp_path / "home", {"DATABASE_URL": url}), url


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_cluster_runs_through_a_rotation_and_then_takes_only_the_new_key(own_cluster, database):
    cluster = own_cluster(database=database)
    api, env, old_worker = cluster.api, cluster.environment(), cluster.workers[0]
    ok(api.put("/v1/secrets/vendor", json={"value": "sealed before"}))
    session, agent = warm(api, api_key={"secret": "vendor"})
    issuing = {"json": {"name": "ci", "role": "viewer"}, "headers": {"Idempotency-Key": "once"}}
    issued = ok(api.post("/v1/tokens", **issuing))

    assert secret_key(env, "rotate", SECRET_KEY, f"\ufeff{NEW_KEY}\r\n").returncode == 0
    new_node = cluster.add_api({"SECRET_KEY": NEW_KEY})
    vault_of(cluster.database_url, SECRET_KEY)  # a process could still start with it
    assert secret_key(env, "finish", NEW_KEY).returncode == 0

    refused = run_midflight("worker", env=env)
    assert refused.returncode == 1 and "MIDFLIGHT_SECRET_KEY is not" in refused.stderr
    assert ok(new_node.api.post("/v1/tokens", **issuing)) == issued
    # What a process of one key seals, a process of the other opens.
    ok(new_node.api.put("/v1/secrets/vendor", json={"value": "sealed after"}))
    api.run(session)
    assert agent.prompts()[-1]["api_key"] == "sealed after"
    old_worker.drain()
    cluster.add_worker({"SECRET_KEY": NEW_KEY})
    api.run(session)
    assert (agent.prompts()[-1]["api_key"], agent.prompts()[-1]["earlier"]) == ("sealed after", 2)
    audited = {entry["action"] for entry in api.items("/v1/audit", target="secret_key")}
    assert audited == {"secret_key.rotate", "secret_key.finish"}


def test_released_secrets_open_with_the_new_key_alone(released):
    env, url = released
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        name, sealed = connection.execute("SELECT name, sealed FROM secrets").fetchone()
    before = vault_of(url, SECRET_KEY).open(sealed, f"secret {name}")

    secret_key(env, "rotate", SECRET_KEY, NEW_KEY)
    secret_key(env, "finish", NEW_KEY)

    assert vault_of(url, NEW_KEY).open(sealed, f"secret {name}") == before
    with pytest.raises(Exception, match="MIDFLIGHT_SECRET_KEY is not"):
        vault_of(url, SECRET_KEY)


@pytest.mark.slow
def test_no_step_drops_a_key_unless_the_operator_holds_the_other(released):
    env, url = released
    steps = [
        ("rotate", "a guess", NEW_KEY, 1, "is not the key"),
        ("rotate", SECRET_KEY, " \n", 1, "empty"),
        ("rotate", SECRET_KEY, NEW_KEY, 0, "Both keys"),
        ("rotate", SECRET_KEY, NEW_KEY, 0, "Both keys"),
        ("rotate", SECRET_KEY, "a third", 1, "under way"),
        ("finish", SECRET_KEY, "", 1, "to the new key"),
        ("cancel", NEW_KEY, "", 1, "to the old key"),
        ("cancel", SECRET_KEY, "", 0, "Only the old key"),
        ("finish", NEW_KEY, "", 1, "is not the key"),
    ]
    for step, key, new, code, words in steps:
        result = secret_key(env, step, key, new)
        assert result.returncode == code and words in result.stdout + result.stderr, result
        vault_of(url, SECRET_KEY)
