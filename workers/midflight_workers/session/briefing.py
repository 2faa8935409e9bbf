"""What a turn's program is told besides the prompt: the turns that it missed, and its own start.

A hand-over counts as given only once the program is known to hold it. So one that a failure cut
off is given again, and one that got through is not.
"""

from functools import partial

from midflight.types.events import ContextHandedOver
from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.rules.prompts import blocks_of
from midflight_shared.sessions.conversations import (
    conversation_of,
    first_provider,
    note_telling,
    note_told,
)
from midflight_shared.sessions.hand_over import Recount, continuation, progress_of, recount
from midflight_shared.store.database import Value, Work
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.base import Json
from midflight_workers.session.dispatch import Claim
from midflight_workers.session.process import Process
from midflight_workers.session.writes import WriteQueue


class Briefing:
    def __init__(
        self,
        node: Node,
        writes: WriteQueue,
        session: SessionRow,
        claim: Claim,
        process: Process,
    ) -> None:
        self._node = node
        self._writes = writes
        self._session = session
        self._claim = claim
        self._provider = process.provider
        self._knows_last_prompt = process.knows_last_prompt
        self._conversation = conversation_of(session, session.provider)
        self.due = bool(claim.begun) or self._conversation.missed_from is not None
        self._keeps_files = True
        self._telling = False

    async def blocks(self) -> list[Json]:
        """Waits for nothing unless it is `due`."""
        turn, begun = self._claim.turn, self._claim.begun
        missed = await self._hand_over()
        blocks = [*(blocks_of(missed.text) if missed else ()), *blocks_of(turn.prompt)]
        if begun:
            progress = await self._read(partial(progress_of, turn=begun))
            same_conversation = begun.provider == turn.provider and self._knows_last_prompt
            if progress and same_conversation and not missed:
                blocks = []  # it has answered the prompt in part, so it has it
            blocks += blocks_of(continuation(progress))
        self._announce(missed)
        return blocks

    def answered(self) -> None:
        """With no history to look in, the program's first word is the only proof there is."""
        if not self._keeps_files:
            self.confirm()

    def confirm(self) -> None:
        """Call it when a turn has completed, and its history is saved."""
        if self._telling:
            self._telling, provider = False, self._session.provider
            self._writes.post(lambda _, session: note_told(session, provider))

    async def _hand_over(self) -> Recount | None:
        since, unconfirmed = self._conversation.missed_from, self._conversation.unconfirmed
        if since is None:
            return None
        if unconfirmed:
            earlier_mark, after_it = unconfirmed
            since = after_it if await off_loop(self._history_holds, earlier_mark) else since
        self._keeps_files = bool(await off_loop(self._provider.history_folder))
        provider, position = self._session.provider, self._claim.turn.position
        mark = new_id("told")
        read = partial(recount, session_id=self._session.id, since=since, before=position)
        missed = await self._read(partial(read, mark=mark))
        if missed:
            self._telling = True
            await self._writes.run(
                lambda _, row: note_telling(row, provider, since, mark, position)
            )
        else:
            self._writes.post(lambda _, session: note_told(session, provider))
        return missed

    async def _read(self, work: Work[Value]) -> Value:
        return await self._node.outwait(partial(self._node.read, work))

    def _announce(self, missed: Recount | None) -> None:
        turn, begun = self._claim.turn, self._claim.begun
        taken_over = begun.provider if begun and begun.provider != turn.provider else None
        if not (missed or taken_over):
            return
        earlier = taken_over or (missed and missed.last_provider) or first_provider(self._session)
        told = {
            "from": earlier,
            "to": turn.provider,
            "turns": (missed.turns if missed else 0) + bool(taken_over),
            "shortened": bool(missed and missed.shortened),
        }

        def emit(tx: Tx, session: SessionRow) -> None:
            tx.emit(session, ContextHandedOver.model_validate(told), turn.id)

        self._writes.post(emit)

    def _history_holds(self, mark: str) -> bool:
        files, word = self._provider.launch.site.files, mark.encode()
        for path in filter(files.is_file, self._provider.history_files()):
            with files.open(path) as lines:
                if any(word in line for line in lines):
                    return True
        return False
