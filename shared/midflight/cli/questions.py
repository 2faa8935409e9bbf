"""A program's questions, in words, and the answers that a person types."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from midflight.cli.output import shown
from midflight.errors import MidflightError

if TYPE_CHECKING:
    from midflight.types.turns import Question

_LONGEST = 2000


def describe_questions(questions: "Sequence[Question]") -> str:
    lines = []
    for asked in questions:
        lines.append(shown(asked.question, _LONGEST) + (" (one or more)" if asked.multiple else ""))
        for number, option in enumerate(asked.options, 1):
            words = ": ".join(filter(None, (option.label, option.description)))
            lines.append(f"  {number}. {shown(words, _LONGEST)}")
    return "\n".join(lines)


def read_answers(questions: "Sequence[Question]", typed: Sequence[str]) -> dict[str, list[str]]:
    """One text for each question: the numbers of its options, such as `1,3`, or any other words."""
    if len(typed) != len(questions):
        counts = f"{len(questions)} expected, and {len(typed)} given"
        raise MidflightError(f"Give one answer for each question ({counts}).")
    answers = {}
    for asked, words in zip(questions, typed, strict=True):
        labels = [option.label for option in asked.options]
        # An option that is itself a number means itself.
        by_name = {str(n): label for n, label in enumerate(labels, 1)} | {
            one: one for one in labels
        }
        picks = [pick.strip() for pick in words.split(",")]
        chosen = all(pick in by_name for pick in picks)
        answers[asked.id] = [by_name[pick] for pick in picks] if chosen else [words]
    return answers
