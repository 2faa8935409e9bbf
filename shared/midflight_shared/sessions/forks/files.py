"""Copying all that a worker needs to build a fork's checkout."""

from midflight_shared.node import Node
from midflight_shared.sessions.checkpoints import checkpoints_of, diff_name, pack_name
from midflight_shared.sessions.forks.transcript import TranscriptCopy
from midflight_shared.sessions.large_values import LargeValues
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.repositories import CHECKPOINT_PIECES, CHECKPOINTS
from midflight_shared.store.tables.sessions import SessionRow

_IGNORED_UPLOADS = "upload/always/"  # Git ignores them, so no checkpoint holds them


async def copy_files(
    node: Node, parent: SessionRow, fork: SessionRow, transcript: TranscriptCopy
) -> bool:
    """As of the transcript's end. False if the last changes before then were not saved."""
    every = await node.read(lambda tx: checkpoints_of(tx, parent.id))
    checkpoints = [
        one
        for one in every
        # That of a turn which lost its worker is taken after the turn's end.
        if one.event_id <= transcript.event_ids[-1] or one.turn_id in transcript.turn_ids
    ]
    theirs = LargeValues(node, parent, CHECKPOINT_PIECES, fenced=False)
    ours = LargeValues(node, fork, CHECKPOINT_PIECES, fenced=False)
    names = [name(one.number) for one in checkpoints for name in (pack_name, diff_name)]
    names += [name for name in await theirs.names() if name.startswith(_IGNORED_UPLOADS)]
    for name in names:
        await ours.write(name, theirs.read(name))
    rows = [
        {
            **columns_of(one),
            "session_id": fork.id,
            "turn_id": transcript.turn_ids.get(one.turn_id or ""),
            "event_id": min(transcript.event_id(one.event_id), len(transcript.event_ids)),
        }
        for one in checkpoints
    ]
    await node.write(lambda tx: tx.insert(CHECKPOINTS, *rows))
    return not checkpoints or checkpoints[-1].snapshot is not None
