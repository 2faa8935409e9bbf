"""The statements that webhooks add to a commit."""

from contextlib import closing

from midflight.types import SessionClosed, Update
from midflight_shared.settings import Settings
from midflight_shared.store.database import Database
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.tables.webhooks import WEBHOOKS, WebhookRow
from tests.support.cluster import copy_migrated_sqlite


def test_only_an_event_that_a_webhook_may_want_adds_a_statement(tmp_path):
    settings = Settings(database_url=f"sqlite:///{copy_migrated_sqlite(tmp_path / 'test.db')}")
    chunk, closed = Update(sessionUpdate="agent_message_chunk"), SessionClosed(reason="closed")
    ran = []

    def commit(work):
        ran.clear()
        with database.unit(writing=True) as tx:
            tx.connection.connection.driver_connection.set_trace_callback(ran.append)
            work(tx)
            tx.flush()
            tx.connection.commit()
        return len(ran)

    def statements_for(data):
        return commit(lambda tx: tx.emit(tx.session("a"), data))

    with closing(Database(settings, lambda _: None, threads=1)) as database:
        owner = {"provider": "demo", "created_by": "me", "created_at": 0, "own_workspace": "/w"}
        commit(lambda tx: tx.insert(SESSIONS, SessionRow(id="a", labels={}, **owner)))
        plain = statements_for(chunk)
        assert statements_for(closed) == plain
        assert sum("webhooks" in statement for statement in ran) == 1  # the session's lock

        unused = {"url": "", "sealed_secret": b"", "updated_by": "", "updated_at": 0}
        webhook = WebhookRow(id="h", name="h", events=["*"], selector=None, **unused)
        commit(lambda tx: tx.insert(WEBHOOKS, webhook))
        assert (statements_for(chunk), statements_for(closed)) == (plain, plain + 2)
