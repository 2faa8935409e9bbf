"""The data key, which seals everything that is stored encrypted.

The database holds it in `key_check`, wrapped (encrypted) by `MIDFLIGHT_SECRET_KEY`. So changing
that key rewrites one row, whatever has been sealed, and a running process has nothing to learn.
"""

import os

from cryptography.exceptions import InvalidTag
from sqlalchemy import select

from midflight_shared.errors import StartupError
from midflight_shared.store.database import Database
from midflight_shared.store.engine import is_sqlite
from midflight_shared.store.tables.fleet import CLUSTER, ClusterRow
from midflight_shared.store.tables.keys import NEXT_KEY, NextKeyRow
from midflight_shared.vault import KEY_BYTES, Vault, derive_key

_CONTEXT = "key check"


class WrongKey(StartupError):
    def __init__(self) -> None:
        super().__init__(
            "MIDFLIGHT_SECRET_KEY is not the key that this database was set up with, or last "
            "rotated to. Give every process the same one."
        )


def wrap(data_key: bytes, secret_key: str) -> NextKeyRow:
    salt = os.urandom(16)
    wrapped = Vault(derive_key(secret_key, salt)).seal(data_key, _CONTEXT)
    return NextKeyRow(salt=salt, key_check=wrapped)


def unwrap(row: ClusterRow | NextKeyRow | None, secret_key: str) -> bytes | None:
    """The data key, if `row` was wrapped by `secret_key`."""
    if row is None:
        return None
    derived = derive_key(secret_key, row.salt)
    try:
        # The first release wrapped nothing, and sealed its data with the derived key.
        return Vault(derived).open(row.key_check, _CONTEXT) or derived
    except InvalidTag:
        return None


def open_vault(database: Database, secret_key: str) -> Vault:
    """The first process to use a database makes its data key."""
    with database.unit(writing=False) as tx:
        # In this order, a rotation that finishes between the two reads cannot hide its key.
        next_key = tx.first(NextKeyRow, select(NEXT_KEY))
        cluster = tx.first(ClusterRow, select(CLUSTER))
    if cluster is None:
        _found_cluster(database, secret_key)
        return open_vault(database, secret_key)
    if data_key := unwrap(cluster, secret_key) or unwrap(next_key, secret_key):
        return Vault(data_key)
    raise WrongKey


def _found_cluster(database: Database, secret_key: str) -> None:
    first = wrap(os.urandom(KEY_BYTES), secret_key)
    with database.unit(writing=True) as tx:
        if not is_sqlite(tx.connection):
            tx.connection.exec_driver_sql("LOCK TABLE cluster")
        if tx.first(ClusterRow, select(CLUSTER)) is None:
            tx.insert(CLUSTER, ClusterRow(salt=first.salt, key_check=first.key_check))
            tx.connection.commit()
