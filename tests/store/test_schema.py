from importlib import import_module
from pkgutil import iter_modules

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import exc
from sqlmodel import SQLModel

from midflight_shared.settings import Settings
from midflight_shared.store import tables
from midflight_shared.store.engine import make_engine
from midflight_shared.store.migrate import upgrade
from midflight_shared.store.tables.turns import TURNS
from tests.support.servers import shared_postgres


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def connection(request, tmp_path):
    url = f"sqlite:///{tmp_path}/test.db"
    if request.param == "postgres":
        url = shared_postgres().url(shared_postgres().create_database())
    settings = Settings(database_url=url, data_dir=tmp_path)
    upgrade(settings)
    engine = make_engine(settings)
    with engine.connect() as connection:
        yield connection
    engine.dispose()


def test_the_migrations_make_the_tables_that_the_code_declares(connection):
    for module in iter_modules(tables.__path__, f"{tables.__name__}."):
        import_module(module.name)
    assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


def test_the_database_refuses_a_second_running_turn(connection):
    def start(position):
        turn = {"session_id": "s", "status": "running", "prompt": "p", "created_at": 0}
        connection.execute(TURNS.insert(), {"id": f"t{position}", "position": position, **turn})

    start(1)
    with pytest.raises(exc.IntegrityError):
        start(2)
