"""What a person may answer to an approval, and when two tool calls are the same call."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from midflight_shared.encoding import encode
from midflight_shared.errors import Refusal
from midflight_shared.rules.masking import MASK

MOST_ANSWER_CHARACTERS = 20_000


@dataclass(frozen=True)
class Answer:
    allowed: bool
    message: str | None = None
    answers: Mapping[str, list[str]] = field(default_factory=dict)  # by the question's id

    @property
    def words_for_model(self) -> str | None:
        verb = "allowed" if self.allowed else "denied"
        return self.message and f"The user {verb} the tool call, and said: {self.message}"


DENIED = Answer(allowed=False)


def match_answers(
    questions: Sequence[Mapping[str, Any]], given: Mapping[str, str | list[str]]
) -> dict[str, list[str]]:
    """Every question's answers, by its id. `given` names a question by its id or its text."""
    by_name = {one[name].strip(): one for name in ("question", "id") for one in questions}
    matched: dict[str, list[str]] = {}
    for name, said in given.items():
        if not (question := by_name.get(name.strip())):
            ids = ", ".join(one["id"] for one in questions) or "none"
            raise _refuse(f"no question is called {name[:200]!r}; this approval has {ids}")
        answers = matched.setdefault(question["id"], [])
        answers += filter(None, map(str.strip, [said] if isinstance(said, str) else said))
        if len(answers) > 1 and not question["multiple"]:
            raise _refuse(f"{question['question']!r} takes one answer")
        if sum(map(len, answers)) > MOST_ANSWER_CHARACTERS:
            raise _refuse(f"an answer has at most {MOST_ANSWER_CHARACTERS} characters")
    for question in questions:
        if not matched.get(question["id"]):
            raise _refuse(f"{question['question']!r} ({question['id']}) needs an answer")
    return matched


def call_digest(tool_call: Mapping[str, Any], name: str | None, *where: object) -> str | None:
    """Equal for calls that do the same in the same place. None if the call does not tell.

    The model's reason for a call is no part of it, since it words that anew each time.
    """
    arguments, content = tool_call.get("rawInput"), tool_call.get("content")
    if tool_call.get("kind") == "execute" and isinstance(arguments, dict):
        arguments = {key: value for key, value in arguments.items() if key != "description"}
    parts = content if isinstance(content, list) else []
    diffs = [part for part in parts if isinstance(part, dict) and part.get("type") == "diff"]
    if arguments is None and not diffs:
        return None
    shown = [tool_call.get(key) for key in ("kind", "title", "locations")]
    encoded = encode([where, name, shown, arguments, diffs])
    if MASK.encode() in encoded:  # it could stand for any of the session's secrets
        return None
    in_order = orjson.dumps(orjson.loads(encoded), option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(in_order).hexdigest()


def _refuse(detail: str) -> Refusal:
    return Refusal(400, "invalid_request", f"answers: {detail}")
