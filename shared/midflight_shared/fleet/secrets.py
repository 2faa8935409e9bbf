"""Secrets: written, rotated and deleted here, and opened only by the worker that needs one."""

from collections import Counter

from sqlalchemy import select, update

from midflight.types import Page, Secret
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.errors import NotFound
from midflight_shared.fleet.fanout import Notice, announce, await_fanout
from midflight_shared.node import Node
from midflight_shared.sessions.choices import SECRET, secret_named
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.fleet import SECRETS, SecretRow
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx
from midflight_shared.vault import Vault

_HELD = select(SESSIONS.c.held_secrets).where(SESSIONS.c.worker_id.is_not(None))
# Shared-locked, so that a rotation cannot report 0 while a process is being given the old value.
_FOR_USE = SECRET.with_for_update(read=True)


def _context(name: str) -> str:
    return f"secret {name}"


def _view(tx: Tx, secret: SecretRow) -> Secret:
    holders: Counter[tuple[str, int]] = tx.once(
        "held secrets",
        lambda: Counter(pair for held in tx.connection.scalars(_HELD) for pair in held.items()),
    )
    stale = sum(
        count
        for (name, version), count in holders.items()
        if name == secret.name and version < secret.version
    )
    return Secret(name=secret.name, version=secret.version, stale_sessions=stale)


def get_secret(tx: Tx, name: str) -> Secret:
    secret = secret_named(tx, name)
    if secret is None:
        raise NotFound("secret", name)
    return _view(tx, secret)


def list_secrets(tx: Tx, window: Window) -> Page[Secret]:
    query = select(SECRETS).where(SECRETS.c.sealed.is_not(None))
    found = read_page(tx, SecretRow, query, SECRETS.c.name, window)
    return page_of(found, lambda secret: _view(tx, secret))


def open_secret(tx: Tx, vault: Vault, name: str) -> tuple[str, int] | None:
    """The value and its version."""
    secret = tx.first(SecretRow, _FOR_USE, name=name)
    if secret is None or secret.sealed is None:
        return None
    return vault.open(secret.sealed, _context(name)).decode(), secret.version


def _store(tx: Tx, caller: Caller, name: str, sealed: bytes | None) -> SecretRow:
    named = SECRETS.c.name == name
    old = tx.first(SecretRow, select(SECRETS).where(named).with_for_update())
    if sealed is None and not (old and old.sealed):
        raise NotFound("secret", name)
    new = SecretRow(
        name=name,
        version=old.version + 1 if old else 1,
        sealed=sealed,
        updated_by=caller.name,
        updated_at=tx.now,
    )
    if old:
        tx.connection.execute(update(SECRETS).where(named), columns_of(new))
    else:
        tx.insert(SECRETS, new)
    before, after = ({"version": row.version} if row and row.sealed else None for row in (old, new))
    audit(tx, caller.name, "secret.set" if sealed else "secret.delete", name, before, after)
    return new


async def put_secret(node: Node, caller: Caller, name: str, value: str) -> Secret:
    sealed = node.vault.seal(value.encode(), _context(name))

    def put(tx: Tx) -> tuple[SecretRow, Notice]:
        return _store(tx, caller, name, sealed), announce(tx, node)

    secret, notice = await node.write(put)
    await await_fanout(node, notice)
    return await node.read(lambda tx: _view(tx, secret))


async def delete_secret(node: Node, caller: Caller, name: str) -> None:
    """Sessions that use it become invalid until it is set again."""

    def remove(tx: Tx) -> Notice:
        _store(tx, caller, name, None)
        return announce(tx, node)

    await await_fanout(node, await node.write(remove))
