"""Takes a running turn's steers from SQL to its program, and records what becomes of each."""

import asyncio
from functools import partial

from midflight_shared.rules.prompts import blocks_of
from midflight_shared.sessions.steers import announce_steer, claim_steers, close_steer
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import SteerRow
from midflight_workers.providers.masked import MaskedProvider
from midflight_workers.session.writes import WriteQueue


class Steering:
    def __init__(self, writes: WriteQueue) -> None:
        self._writes = writes

    def deliver(self, session: SessionRow, provider: MaskedProvider) -> None:
        """Returns at once. Whatever stays open is reported when the turn ends."""
        if session.open_steers and session.running_turn:
            claim = self._writes.run(partial(claim_steers, turn_id=session.running_turn))
            claim.add_done_callback(partial(self._hand_over, provider))

    def _hand_over(self, provider: MaskedProvider, claim: asyncio.Future[list[SteerRow]]) -> None:
        if not (claim.cancelled() or claim.exception()):
            for row in claim.result():
                provider.steer(_StoredSteer(row, self._writes))


class _StoredSteer:
    """A `Steer` whose reports are committed in order with the turn's events."""

    def __init__(self, row: SteerRow, writes: WriteQueue) -> None:
        self.blocks = blocks_of(row.prompt)
        self._row = row
        self._writes = writes
        self._announced = False

    def taken(self) -> None:
        if not self._announced:
            self._announced = True
            self._writes.post(partial(announce_steer, steer=self._row))

    def delivered(self) -> None:
        self.taken()
        self._writes.post(partial(close_steer, steer=self._row, failure=None))

    def dropped(self, why: str) -> None:
        self._writes.post(partial(close_steer, steer=self._row, failure=why))
