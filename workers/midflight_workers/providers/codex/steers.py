"""The steers of the running turn. Codex confirms each by showing it as a user's message."""

from collections import deque
from uuid import uuid4

from midflight_workers.errors import ProviderError
from midflight_workers.providers.base import Steer
from midflight_workers.providers.codex.turns import inputs
from midflight_workers.providers.process.rpc import Rpc, RpcError


class Steers:
    def __init__(self) -> None:
        self.unsent: deque[Steer] = deque()
        self._sent: dict[str, Steer] = {}

    async def send_next(self, rpc: Rpc, thread: str | None, turn: str) -> None:
        steer, key = self.unsent.popleft(), str(uuid4())
        try:
            params = {"input": inputs(steer.blocks), "clientUserMessageId": key}
        except ProviderError:
            steer.dropped("Codex takes only text and images.")
            return
        self._sent[key] = steer
        try:
            await rpc.call("turn/steer", {"threadId": thread, "expectedTurnId": turn, **params})
        except RpcError:
            self._sent.pop(key, steer).dropped("Codex refused it, as it does when the turn ends.")
        else:
            steer.taken()

    def confirm(self, key: object) -> None:
        if steer := self._sent.pop(str(key), None):
            steer.delivered()

    def drop_all(self) -> None:
        for steer in (*self._sent.values(), *self.unsent):
            steer.dropped("The turn ended before the model got it.")
        self._sent.clear()
        self.unsent.clear()
