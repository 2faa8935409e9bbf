"""A session's title, as its first prompt gives it. A migration uses this too."""

import unicodedata

from midflight_shared.rules.prompts import Prompt, blocks_of

_LONGEST = 80
_LOOKED_AT = 2000


def title_of(prompt: Prompt) -> str | None:
    """The start of the prompt's text, on one line. None if it has no text."""
    texts = (block["text"].strip() for block in blocks_of(prompt) if block["type"] == "text")
    start = next(filter(None, texts), "")[:_LOOKED_AT]
    line = " ".join("".join(" " if unicodedata.category(c) == "Cc" else c for c in start).split())
    return line[: _LONGEST - 1].rstrip() + "…" if len(line) > _LONGEST else line or None


def folded(text: str) -> str:
    """The form in which titles are searched. SQLite can only ignore the case of ASCII."""
    return unicodedata.normalize("NFKC", text).casefold()
