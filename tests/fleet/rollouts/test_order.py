"""The database decides which of two rollouts is the newer."""

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table, create_engine

from tests.fleet.rollouts.fleet import Fleet, counted
from tests.support.api import ok
from tests.support.cluster import ApiNode, migrate, run_sql
from tests.support.servers import shared_postgres

SLOW_CLOCK = """
import time
real_ns = time.time_ns
time.time_ns = lambda: real_ns() - 600 * 10**9
time.time = lambda: time.time_ns() / 1e9
"""


def node_with_a_slow_clock(cluster, folder):
    (folder / "sitecustomize.py").write_text(SLOW_CLOCK)
    node = ApiNode(cluster, "slow-api", {})
    node.popen["env"]["PYTHONPATH"] = str(folder)
    return node


@pytest.mark.slow
@pytest.mark.parametrize("on", ["cluster", "postgres_cluster"], ids=["sqlite", "postgres"])
def test_a_later_tightening_wins_though_its_nodes_clock_is_behind(request, on, tmp_path):
    cluster = request.getfixturevalue(on)
    fleet = Fleet(cluster.api)
    session = fleet.live()
    loosening = fleet.roll_out({"permission_mode": "full_access"})
    with node_with_a_slow_clock(cluster, tmp_path) as node:
        body = {"selector": fleet.selector, "config": {"permission_mode": "read_only"}}
        tightening = ok(node.api.post("/v1/rollouts", json=body), 202)

    assert counted(fleet.wait(tightening, "completed")) == {"applied": 1}
    assert fleet.next_prompt(session)["mode"] == "plan"
    first = ok(fleet.api.get("/v1/rollouts", params={"limit": 1}))
    second = ok(fleet.api.get("/v1/rollouts", params={"limit": 1, "after": first["next"]}))
    listed = [rollout["id"] for rollout in first["items"] + second["items"]]
    assert listed == [tightening["id"], loosening["id"]]

    fleet.roll_back(loosening)
    assert fleet.next_prompt(session)["mode"] == "plan"
    fleet.roll_back(tightening)
    assert fleet.overrides(session) == {}
    fleet.api.close_session(session)


def test_a_cursor_that_names_no_rollout_is_refused(api):
    assert "cursor" in ok(api.get("/v1/rollouts", params={"after": "rol_0"}), 400)["detail"]


def store_unnumbered_rollouts(url, ids):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "midflight_shared.store:migrations")
        command.upgrade(config, "0003")
        table = Table("rollouts", MetaData(), autoload_with=connection)
        blank = {column.name: column.type.python_type() for column in table.columns}
        connection.execute(table.insert(), [{**blank, "id": id_} for id_ in ids])
    engine.dispose()


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_rollouts_stored_before_they_had_numbers_keep_the_order_of_their_ids(database, tmp_path):
    url = f"sqlite:///{tmp_path}/old.db"
    if database == "postgres":
        url = shared_postgres().url(shared_postgres().create_database())
    store_unnumbered_rollouts(url, ["rol_0b", "rol_0c", "rol_09"])

    migrate(url)

    numbered = run_sql(url, "SELECT number, id FROM rollouts ORDER BY number")
    assert numbered == [(1, "rol_09"), (2, "rol_0b"), (3, "rol_0c")]
