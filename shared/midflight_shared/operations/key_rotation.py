"""Rotating `MIDFLIGHT_SECRET_KEY`. From `begin` to `finish` a process may start with either key.

Each step is one transaction, proves that the operator holds a key that stays, and may be repeated.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import delete, select

from midflight_shared.access.audit import audit
from midflight_shared.errors import StartupError
from midflight_shared.settings import Settings
from midflight_shared.store.data_key import WrongKey, unwrap, wrap
from midflight_shared.store.database import Database
from midflight_shared.store.engine import OUTAGES, cause_of
from midflight_shared.store.migrate import upgrade
from midflight_shared.store.tables.fleet import CLUSTER, ClusterRow
from midflight_shared.store.tables.keys import NEXT_KEY, NextKeyRow
from midflight_shared.store.unit import Tx

_BY = "operator"  # who has the database and the key, and needs no token


def begin(settings: Settings, new_key: str) -> None:
    old_key = settings.secret_key_value
    if not new_key:
        raise StartupError("The new key is empty. Nothing was changed.")
    if new_key == old_key:
        raise StartupError("The new key is the same as MIDFLIGHT_SECRET_KEY. Nothing was changed.")
    with _keys(settings) as (tx, cluster, next_key):
        if next_key and not unwrap(next_key, new_key):
            raise StartupError(
                "A rotation to another key is under way. Run `midflight secret-key finish` with "
                "that key, or `midflight secret-key cancel` with the old one."
            )
        data_key = unwrap(cluster, old_key)
        if data_key is None:
            raise WrongKey
        if next_key is None:
            tx.insert(NEXT_KEY, wrap(data_key, new_key))
            audit(tx, _BY, "secret_key.rotate", "secret_key")


def finish(settings: Settings) -> bool:
    """Keep only the new key. False if no rotation is under way."""
    with _keys(settings) as (tx, cluster, next_key):
        if next_key is None:
            _require_current(cluster, settings)
            return False
        if not unwrap(next_key, settings.secret_key_value):
            raise StartupError("To finish the rotation, set MIDFLIGHT_SECRET_KEY to the new key.")
        cluster.salt, cluster.key_check = next_key.salt, next_key.key_check
        _end(tx, "secret_key.finish")
        return True


def cancel(settings: Settings) -> bool:
    """Keep only the old key. False if no rotation is under way."""
    with _keys(settings) as (tx, cluster, next_key):
        if next_key is None:
            _require_current(cluster, settings)
            return False
        if not unwrap(cluster, settings.secret_key_value):
            raise StartupError("To cancel the rotation, set MIDFLIGHT_SECRET_KEY to the old key.")
        _end(tx, "secret_key.cancel")
        return True


def _require_current(cluster: ClusterRow, settings: Settings) -> None:
    if not unwrap(cluster, settings.secret_key_value):
        raise WrongKey


def _end(tx: Tx, action: str) -> None:
    tx.connection.execute(delete(NEXT_KEY))
    audit(tx, _BY, action, "secret_key")


@contextmanager
def _keys(settings: Settings) -> Iterator[tuple[Tx, ClusterRow, NextKeyRow | None]]:
    upgrade(settings, only_if_empty=True)
    database = Database(settings, send=lambda _: None, threads=1)
    try:
        with closing(database), database.unit(writing=True) as tx:
            cluster = tx.first(ClusterRow, select(CLUSTER).with_for_update())
            if cluster is None:
                raise StartupError(
                    "No process has used this database, so it has no key yet. "
                    "Check MIDFLIGHT_DATABASE_URL and MIDFLIGHT_DATA_DIR."
                )
            yield tx, cluster, tx.first(NextKeyRow, select(NEXT_KEY))
            tx.flush()
            tx.connection.commit()
    except OUTAGES as error:
        raise StartupError(f"Cannot use the database: {cause_of(error)}") from error
