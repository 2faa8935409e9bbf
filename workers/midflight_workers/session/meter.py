"""Prices one process's model calls, and has each stored as it ends."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from midflight.types import Usage
from midflight_shared.rules.prices import Prices, has_price, operators_price, published_cost
from midflight_shared.sessions.budgets import budgets_of
from midflight_shared.sessions.holds import why_stop
from midflight_shared.sessions.ledger import charge
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.session.writes import NotOwner, WriteQueue

# A turn that ends within this time stores its usage in the commit of its end.
_WAIT_FOR_END_SECONDS = 0.003
_WAIT_FOR_INTERRUPT_SECONDS = 2
_LONGEST_MODEL = 200


class Meter:
    def __init__(
        self,
        writes: WriteQueue,
        prices: Prices,
        provider: str,
        current_model: Callable[[], str | None],
        poke: Callable[[], None],
    ) -> None:
        self._writes = writes
        self._prices = prices
        self._provider = provider
        self._current_model = current_model
        self._poke = poke
        self._witnessed = False  # whether a gateway counts the calls
        self._witnessed_no_price = False
        self._budgeted: bool | None = None  # as of the last call that was stored
        # Model → what was billed at its published price, until the program names its own.
        self._estimated: dict[str | None, float] = defaultdict(float)
        self._timer: asyncio.TimerHandle | None = None

    def witnessed(self, usage: Usage, model: str, cache_writes: int) -> None:
        """What the gateway counted. From now on, the program's counts are not billed."""
        self._witnessed = True
        self._witnessed_no_price |= not has_price(self._prices, model)
        self._bill(usage, model, cache_writes)

    def reported(self, usage: Usage, model: str | None, cache_writes: int) -> None:
        """What the program says. A cost covers the model's calls since the last cost."""
        model = model or self._current_model()
        if not self._witnessed:
            self._bill(usage, model, cache_writes)
        elif usage.cost_usd and self._witnessed_no_price and not has_price(self._prices, model):
            self._bill(Usage(cost_usd=usage.cost_usd), model, 0)

    async def may_spend(self) -> bool:
        """Waits until the calls so far are counted. False if the next must not be made."""
        if self._budgeted is False:
            return True
        try:
            if await self._writes.run(why_stop) is None:
                return True
        except NotOwner:
            return False
        self._poke()
        # The interrupt should come first, or the turn would end as the program's failure.
        await asyncio.sleep(_WAIT_FOR_INTERRUPT_SECONDS)
        return False

    def end_turn(self) -> None:
        """What is waiting goes with the write that follows."""
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _bill(self, usage: Usage, model: str | None, cache_writes: int) -> None:
        priced = usage.model_copy(update={"cost_usd": self._cost(usage, model, cache_writes)})
        name = model and "".join(filter(str.isprintable, model[:_LONGEST_MODEL]))
        store = partial(_store, provider=self._provider, model=name, usage=priced)
        self._writes.owe(store).add_done_callback(self._on_stored)
        loop = asyncio.get_running_loop()
        self._timer = self._timer or loop.call_later(_WAIT_FOR_END_SECONDS, self._send)

    def _cost(self, usage: Usage, model: str | None, cache_writes: int) -> float | None:
        if model and (price := operators_price(self._prices, model)):
            return price.of(usage)
        if usage.cost_usd is not None:
            return usage.cost_usd - self._estimated.pop(model, 0)
        cost = published_cost(model, usage, cache_writes) if model else None
        self._estimated[model] += cost or 0
        return cost

    def _send(self) -> None:
        self._timer = None
        self._writes.hurry()

    def _on_stored(self, result: asyncio.Future[tuple[bool, bool]]) -> None:
        if not (result.cancelled() or result.exception()):
            self._budgeted, must_stop = result.result()
            if must_stop:
                self._poke()


def _store(
    tx: Tx, session: SessionRow, provider: str, model: str | None, usage: Usage
) -> tuple[bool, bool]:
    """Whether the session has a budget, and whether that stops it."""
    charge(tx, session, provider, model, usage)
    return bool(budgets_of(tx, session)), bool(why_stop(tx, session))
