"""Everything that commands print passes through here, so that text is only ever text."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from midflight.errors import ApiError, MidflightError

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.text import Text

    from midflight.types import Change, Usage

Part = str | tuple[str, str]  # text, or text and its style

_CONTROL_PICTURES = {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n"}
_UNPRINTABLE = [
    *range(0x7F, 0xA0),  # DEL and the C1 controls
    *range(0x202A, 0x202F),  # these two ranges reorder the text around them
    *range(0x2066, 0x206A),
    *range(0xD800, 0xE000),  # lone surrogates
]
_HARMLESS = {**_CONTROL_PICTURES, **dict.fromkeys(_UNPRINTABLE, 0xFFFD), ord("\r"): None}

_STYLES = {
    "green": "ok applied completed ready created allow delivered",
    "cyan": "running updated",
    "yellow": "warn deferred waiting canary paused draining interrupted queued pending",
    "red": "fail failed unsupported refused invalid lost deaf rolled_back deny",
    "dim": "closed unchanged cancelled",
}
_STYLE_OF = {word: style for style, words in _STYLES.items() for word in words.split()}


def harmless(untrusted: str) -> str:
    """Show control characters as symbols. Each is handled alone, so chunks may split anywhere."""
    return untrusted.translate(_HARMLESS)


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def stdout_is_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()


def text(*parts: Part) -> "Text":
    from rich.text import Text

    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((harmless(words), style) for words, style in styled))


def say(*parts: Part, stderr: bool = False) -> None:
    console(stderr=stderr).print(text(*parts), soft_wrap=True)


def write_bytes(content: bytes, style_of: Callable[[str], str] = lambda _: "") -> None:
    """A pipe or a file gets them exactly. A terminal gets harmless lines."""
    if not stdout_is_terminal():
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    for line in content.decode(errors="replace").removesuffix("\n").split("\n"):
        say((line, style_of(line)))


def explain(error: MidflightError) -> list[Part]:
    if isinstance(error, ApiError) and error.status == 401 and "midflight login" not in str(error):
        return [("Error: ", "bold red"), str(error), " Check MIDFLIGHT_TOKEN."]
    return [("Error: ", "bold red"), str(error)]


def complain(error: MidflightError) -> None:
    say(*explain(error), stderr=True)


def warn(warnings: dict[str, str]) -> None:
    for key, doubt in warnings.items():
        say(("Warning: ", "bold yellow"), f"{key}: {doubt}", stderr=True)


def print_json(value: Any, *, indent: int | None = 2) -> None:
    """JSON in ASCII, which escapes every character that a terminal would act on."""
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value), indent=indent), flush=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[Part | None]]) -> "RenderableType":
    """The columns that hold anything. The first is never cut: the next command needs it."""
    from rich.table import Table

    listed = list(rows)
    filled = [place for place in range(len(headers)) if any(row[place] for row in listed)]
    grid = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    for place in filled:
        grid.add_column(headers[place], no_wrap=place == 0, overflow="fold")
    for row in listed:
        grid.add_row(*(text(row[place] or ("-", "dim")) for place in filled))
    return grid


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[Part | None]], *, empty: str = "None."
) -> None:
    listed = list(rows)
    if not listed:
        say((empty, "dim"), stderr=True)
    elif console().is_terminal:
        console().print(table(headers, listed))
    else:  # one record a line, for grep
        from rich.cells import cell_len, set_cell_size

        cells = [[text(cell or "-").plain.replace("\n", " ") for cell in row] for row in listed]
        cells = [list(headers), *cells] if any(headers) else cells
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            print("  ".join(map(set_cell_size, row, widths)).rstrip())


def state(word: str) -> Part:
    return word, _STYLE_OF.get(word, "")


def shown(value: Any, limit: int = 60) -> str:
    """A config value on one line."""
    if value is None:
        return "(unset)"
    plain = isinstance(value, str) and value.isprintable() and value
    line = value if plain else json.dumps(value, ensure_ascii=False)
    return str(line if len(line) <= limit else line[: limit - 1] + "…")


def changes(diff: "dict[str, Change]") -> str:
    return "; ".join(f"{key}: {shown(c.before)} → {shown(c.after)}" for key, c in diff.items())


def pairs(mapping: dict[str, Any]) -> str | None:
    return " ".join(f"{key}={shown(value)}" for key, value in mapping.items()) or None


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def spent(usage: "Usage") -> str | None:
    tokens = {"in": usage.input_tokens, "out": usage.output_tokens, "cached": usage.cached_tokens}
    figures = [f"{count:,} {name}" for name, count in tokens.items() if count]
    return ", ".join([*figures, *([f"${usage.cost_usd:.4f}"] if usage.cost_usd else [])]) or None


def ago(moment: datetime) -> str:
    seconds = max(0, int(datetime.now(UTC).timestamp() - moment.timestamp()))
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{seconds // size}{unit} ago"
    return f"{seconds}s ago"
