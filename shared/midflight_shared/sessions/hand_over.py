"""Tells, in words, the turns that a program has missed.

It reads backwards and stops at fixed amounts, so it takes no longer for a longer conversation.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import orjson
from sqlalchemy import bindparam, func, select

from midflight_shared.encoding import encode
from midflight_shared.rules.prompts import Prompt, blocks_of
from midflight_shared.sessions.replies import reply_fields
from midflight_shared.store.frames import event_lines
from midflight_shared.store.paging import Window, read_page
from midflight_shared.store.tables.logs import EVENTS
from midflight_shared.store.tables.turns import TURNS, TurnRow
from midflight_shared.store.unit import Tx

Json = dict[str, Any]

MOST_CHARACTERS = 60_000
MOST_TURNS = 200
_FRAME_CHARACTERS = 1000  # what surrounds the turns
_WHOLE_CHARACTERS = 40_000  # of the newest turns; older ones are told in brief
_BRIEF_CHARACTERS = 3000
_MOST_EVENT_BYTES = 4 * 1024 * 1024
_MOST_BATCHES = 2000

_TAG = "earlier-conversation"
_OPENING = (
    "This conversation has had turns that you did not see. Below is a record of them, for your "
    "information. What it shows as done is done: do not do it again."
)
_GO_ON = (
    "The model that was working on my last request became unavailable. Go on from where it "
    "stopped, and finish the request."
)
_DONE_SO_FAR = "Here is what it had done. Do not repeat a tool call that has completed."

_OF_SESSION = EVENTS.c.session_id == bindparam("session_id")
_NEWEST_SIZES = (
    select(EVENTS.c.last_id, func.length(EVENTS.c.frames))
    .where(_OF_SESSION, EVENTS.c.last_id >= bindparam("since"))
    .order_by(EVENTS.c.last_id.desc())
    .limit(_MOST_BATCHES + 1)
)
_FRAMES = (
    select(EVENTS.c.frames)
    .where(_OF_SESSION, EVENTS.c.last_id.between(bindparam("since"), bindparam("until")))
    .order_by(EVENTS.c.last_id)
)


@dataclass(frozen=True)
class Lengths:
    """The most characters of each part of a turn."""

    prompt: int
    reply: int
    call: int  # of its input, and of its output


_WHOLE = Lengths(prompt=_WHOLE_CHARACTERS, reply=_WHOLE_CHARACTERS, call=1000)
_LONG = Lengths(prompt=12_000, reply=12_000, call=200)
_BRIEF = Lengths(prompt=500, reply=500, call=80)


@dataclass(frozen=True)
class Recount:
    text: str
    turns: int  # how many it tells of
    shortened: bool  # whether a turn is cut short, or left out
    last_provider: str | None


def recount(tx: Tx, session_id: str, since: int, before: int, mark: str) -> Recount | None:
    """The turns that ran at positions from `since` up to `before`; None if there are none.

    The newest are whole, older ones brief, and the oldest left out, but for the very first,
    which usually says what the work is for.
    """
    position = TURNS.c.position
    ran = select(TURNS).where(TURNS.c.session_id == session_id, TURNS.c.started_at.is_not(None))
    ran = ran.where(position >= since, position < before)
    turns, more = read_page(tx, TurnRow, ran, position, Window(MOST_TURNS - 1), descending=True)
    if not turns:
        return None
    first = tx.all(TurnRow, ran.order_by(position).limit(1))[0] if more else turns[-1]
    teller = _Teller(tx, session_id, turns[-1].position)

    room = MOST_CHARACTERS - _FRAME_CHARACTERS - _BRIEF_CHARACTERS
    told: list[str] = []
    spent, brief = 0, False
    for turn in turns:
        text = "" if brief else teller.turn(turn, _WHOLE)
        if brief := brief or spent + len(text) > _WHOLE_CHARACTERS:
            text = teller.brief(turn) if told else teller.turn(turn, _LONG, _WHOLE_CHARACTERS)
        if spent + len(text) > room:
            break
        told.append(text)
        spent += len(text) + 1
    count = len(told)
    if turns[count - 1] is not first:
        told += ["[Some turns may be left out here.]", teller.brief(first)]
        count, teller.shortened = count + 1, True
    lines = [f'<{_TAG} id="{mark}">', _OPENING, *reversed(told), f"</{_TAG}>"]
    return Recount("\n".join(lines), count, teller.shortened, turns[0].provider)


def progress_of(tx: Tx, turn: TurnRow) -> str:
    """What a turn that is to be continued has said and done. Empty if nothing."""
    teller = _Teller(tx, turn.session_id, turn.position)
    lengths = _WHOLE if len(teller.calls[turn.id]) < 10 else _LONG
    steers = teller.asked(turn, [], _BRIEF_CHARACTERS)
    return steers + teller.work(turn, lengths, MOST_CHARACTERS - len(steers))


def continuation(progress: str) -> str:
    return (
        f"{_GO_ON} {_DONE_SO_FAR}\n<done-so-far>\n{progress}</done-so-far>" if progress else _GO_ON
    )


class _Teller:
    def __init__(self, tx: Tx, session_id: str, since: int) -> None:
        self.shortened = False
        self.calls: dict[str, dict[str, Json]] = defaultdict(dict)  # by turn, then by call
        self._steers: dict[str, dict[str, Prompt]] = defaultdict(dict)
        self._tx = tx
        for frames in self._newest_frames(session_id, since):
            for line in event_lines(frames):
                if b'"tool_call' in line or b"steer" in line:
                    self._take(orjson.loads(line))

    def turn(self, turn: TurnRow, lengths: Lengths, most: int = 2 * MOST_CHARACTERS) -> str:
        asked = self.asked(turn, [turn.prompt], lengths.prompt)
        ending = "" if turn.status == "completed" else f' ended="{turn.status}"'
        work = self.work(turn, lengths, most - len(asked) - 100)
        return f"<turn{ending}>\n{asked}{work}</turn>"

    def brief(self, turn: TurnRow) -> str:
        return self.turn(turn, _BRIEF, _BRIEF_CHARACTERS)

    def asked(self, turn: TurnRow, prompts: list[Prompt], most: int) -> str:
        """With the turn's steers."""
        words = map(_words, [*prompts, *self._steers[turn.id].values()])
        return self._part("user", "\n".join(words), most)

    def work(self, turn: TurnRow, lengths: Lengths, most: int) -> str:
        reply = self._part("assistant", str(reply_fields(self._tx, turn)["text"]), lengths.reply)
        calls = "\n".join(_call(call, lengths.call) for call in self.calls[turn.id].values())
        return self._part("tool-calls", calls, max(most - len(reply) - 100, 200)) + reply

    def _part(self, tag: str, text: str, most: int) -> str:
        # Nothing that a tool or a model wrote can close a tag, and so pass for the user's words.
        inert = _cut(text, 2 * most).replace("</", "<\\/")
        self.shortened |= len(inert) > most
        return f"<{tag}>\n{_cut(inert, most)}\n</{tag}>\n" if text else ""

    def _newest_frames(self, session_id: str, since: int) -> list[bytes]:
        where = {"session_id": session_id, "since": since}
        sizes = self._tx.connection.execute(_NEWEST_SIZES, where).all()
        total = 0
        for count, (last_id, size) in enumerate(sizes):
            if total > _MOST_EVENT_BYTES or count == _MOST_BATCHES:
                where["since"], self.shortened = last_id + 1, True
                break
            total += size
        until = sizes[0].last_id if sizes else 0
        return list(self._tx.connection.scalars(_FRAMES, {**where, "until": until}))

    def _take(self, event: Json) -> None:
        data = event["data"]
        if event["type"] == "turn.steered" and "prompt" in data:
            self._steers[event["turn_id"]][data.get("id")] = data["prompt"]
        elif event["type"] == "steer.undelivered":
            self._steers[event["turn_id"]].pop(data.get("id"), None)
        elif str(data.get("sessionUpdate")).startswith("tool_call"):
            call = self.calls[event["turn_id"]].setdefault(str(data.get("toolCallId")), {})
            call.update({name: value for name, value in data.items() if value})


def _call(call: Json, most: int) -> str:
    given = encode(call["rawInput"]).decode() if "rawInput" in call else ""
    output = "\n".join(_texts_in(call.get("content"))) or call.get("rawOutput", "")
    if not isinstance(output, str):
        output = encode(output).decode()
    status = call.get("status") if call.get("status") in ("completed", "failed") else "unfinished"
    line = f"- {_cut(str(call.get('title', 'tool')), most)} {_cut(given, most)} [{status}]"
    return f"{line} {_cut(output, most)}".rstrip()


def _texts_in(content: Any) -> list[str]:
    match content:
        case {"text": str(text)}:
            return [text]
        case {"content": inner} | {"resource": inner}:
            return _texts_in(inner)
        case list():
            return [text for item in content for text in _texts_in(item)]
    return []


def _words(prompt: Prompt) -> str:
    """A block without text, such as an image, is only named."""
    return "\n".join(
        "\n".join(_texts_in(block)) or f"[{block.get('type')} {block.get('uri') or 'left out'}]"
        for block in blocks_of(prompt)
    )


def _cut(text: str, most: int) -> str:
    """Keeps both ends, since a request or a conclusion tends to come last."""
    if len(text) <= most:
        return text
    half = (most - 5) // 2
    return f"{text[:half]} […] {text[-half:]}"
