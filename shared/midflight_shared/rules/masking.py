"""Keeps secrets out of what a program says, also when one is split across chunks."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

MASK = "[secret]"

# Masking anything shorter would garble ordinary words.
_SHORTEST_SECRET = 4


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        # Programs often print a value without the whitespace that it was stored with.
        stripped = (secret.strip() for secret in secrets)
        long_enough = (secret for secret in stripped if len(secret) >= _SHORTEST_SECRET)
        forms = {form for secret in long_enough for form in _forms(secret)}
        self._secrets = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, self._secrets)))

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def mask(self, value: Any) -> Any:
        """A copy of a JSON value, with every secret in it replaced."""
        if not self._secrets:
            return value
        if isinstance(value, str):
            return self._pattern.sub(MASK, value)
        if isinstance(value, dict):
            return {self.mask(key): self.mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        return value

    def split(self, text: str) -> tuple[str, str]:
        """Masked text that is safe to show, and a tail that the next chunk may make a secret."""
        cut = min((_unfinished_at(text, secret) for secret in self._secrets), default=len(text))
        if cut < len(text):
            for match in self._pattern.finditer(text):
                if match.start() < cut < match.end():
                    cut = match.start()
        return self.mask(text[:cut]), text[cut:]


def _forms(secret: str) -> set[str]:
    """As it is, and as an error quotes it from JSON or from a URL."""
    return {secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")}


def _unfinished_at(text: str, secret: str) -> int:
    start = text.find(secret[0], max(0, len(text) - len(secret) + 1))
    while start != -1 and not secret.startswith(text[start:]):
        start = text.find(secret[0], start + 1)
    return len(text) if start == -1 else start
