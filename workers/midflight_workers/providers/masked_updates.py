"""Masks a stream of ACP updates, in which a secret may be spread over several chunks."""

from collections.abc import Callable
from dataclasses import dataclass

from midflight_shared.rules.masking import Masker
from midflight_shared.store.frames import MESSAGE_CHUNK, THOUGHT_CHUNK, chunk_of, chunk_text
from midflight_workers.providers.base import Json

# A tail this short is usually the end of a word, and should not trail after a tool call.
_HARMLESS_TAIL = 2


@dataclass
class _Tail:
    """The end of the text so far, which the next chunk may turn into a secret."""

    text: str = ""
    shown: int = 0  # how much of it has been passed on all the same


class UpdateMasker:
    def __init__(self, masker: Callable[[], Masker], pass_on: Callable[[Json], None]) -> None:
        self._masker = masker
        self._pass_on = pass_on
        self._tails: dict[str, _Tail] = {}  # by kind of chunk

    def add(self, update: Json) -> None:
        masker = self._masker()
        if not masker:
            self._pass_on(update)
            return
        kind = update.get("sessionUpdate")
        for other_kind, tail in self._tails.items():
            if other_kind != kind and len(tail.text) <= _HARMLESS_TAIL:
                self._show(other_kind, tail)
        text = chunk_text(update) if kind in (MESSAGE_CHUNK, THOUGHT_CHUNK) else None
        if not text:
            self._pass_on(masker.mask(update))
        elif not (safe := self._hold_back_tail(masker, str(kind), text)):
            return
        elif update == chunk_of(str(kind), text):  # the usual chunk has nothing else to mask
            self._pass_on(chunk_of(str(kind), safe))
        else:
            masked = masker.mask({**update, "content": {**update["content"], "text": ""}})
            masked["content"]["text"] = safe
            self._pass_on(masked)

    def flush(self) -> None:
        """The text has ended, so what was held back is no secret."""
        for kind, tail in self._tails.items():
            self._show(kind, tail)
        self._tails.clear()

    def drop(self) -> None:
        """The text was broken off, perhaps in the middle of a secret."""
        self._tails.clear()

    def _hold_back_tail(self, masker: Masker, kind: str, text: str) -> str:
        """Returns the masked text that is new, and safe to show."""
        earlier = self._tails.pop(kind, _Tail())
        joined = earlier.text + text
        safe, held = masker.split(joined)
        if held:
            let_go = len(joined) - len(held)
            self._tails[kind] = _Tail(held, shown=max(0, earlier.shown - let_go))
        shown_already = earlier.text[: min(earlier.shown, len(safe))]
        return safe.removeprefix(shown_already)

    def _show(self, kind: str, tail: _Tail) -> None:
        if tail.shown < len(tail.text):
            unshown = self._masker().mask(tail.text).removeprefix(tail.text[: tail.shown])
            tail.shown = len(tail.text)
            self._pass_on(chunk_of(kind, unshown))
