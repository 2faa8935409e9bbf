"""The migration that gives released turns their `final_text`, and lost ones their text."""

import importlib
import pkgutil

import sqlalchemy as sa

from midflight_shared.encoding import encode
from midflight_shared.settings import Settings
from midflight_shared.store.frames import MESSAGE_CHUNK, chunk_of, frame
from midflight_shared.store.migrate import upgrade
from midflight_shared.store.tables.logs import EVENTS
from midflight_shared.store.tables.turns import TURNS


def test_released_turns_get_their_text_and_last_message_from_their_events(tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=None)
    upgrade(settings)
    versions = importlib.import_module("midflight_shared.store.migrations.versions")
    [name] = [m.name for m in pkgutil.iter_modules(versions.__path__) if m.name[4:] == "_replies"]
    migration = importlib.import_module(f"{versions.__name__}.{name}")
    said = [
        (b"turn.started", {}),
        (b"update", chunk_of(MESSAGE_CHUNK, "Let me look.")),
        (b"update", {"sessionUpdate": "tool_call"}),
        (b"update", chunk_of(MESSAGE_CHUNK, "# Re")),
        (b"update", chunk_of(MESSAGE_CHUNK, "port")),
        (b"turn.ended", {}),
    ]
    texts = {"completed": "Let me look.# Report", "lost": None}
    drafts = [(kind, encode(turn), encode(data)) for turn in texts for kind, data in said]
    common = {"session_id": "s", "status": "over", "created_at": 1, "started_at": 1, "prompt": "p"}
    engine = sa.create_engine(settings.sql_url)
    with engine.begin() as connection:
        batch = frame(drafts, len(drafts), now=1)
        connection.execute(EVENTS.insert(), {"session_id": "s", **batch._asdict()})
        for position, (turn, text) in enumerate(texts.items()):
            row = {**common, "id": turn, "position": position, "text": text}
            connection.execute(TURNS.insert(), row)

        migration._gather_replies(connection, "s")

        rows = connection.execute(sa.select(TURNS.c.text, TURNS.c.final_start)).all()
    engine.dispose()
    assert [(text, text[start:]) for text, start in rows] == [(texts["completed"], "# Report")] * 2
