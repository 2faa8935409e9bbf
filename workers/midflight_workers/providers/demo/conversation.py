"""A demo conversation: its settings, and its prompts on disk."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from platformdirs import user_cache_path

MODELS = {"demo-small": ("low", "medium"), "demo-large": ("low", "medium", "high")}
MODES = ("read-only", "ask", "full-access")
DEFAULT_EFFORT = "medium"
_KEPT_CHARACTERS = 200


@dataclass
class Conversation:
    id: str
    workspace: Path
    settings: dict[str, str] = field(
        default_factory=lambda: {"model": "demo-small", "effort": DEFAULT_EFFORT, "mode": "ask"}
    )
    prompts: list[str] = field(default_factory=list)
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)

    def choices(self, setting: str) -> tuple[str, ...]:
        efforts = MODELS[self.settings["model"]]
        return {"model": tuple(MODELS), "effort": efforts, "mode": MODES}.get(setting, ())

    def choose(self, setting: str, value: str) -> None:
        self.settings[setting] = value
        if self.settings["effort"] not in self.choices("effort"):
            self.settings["effort"] = DEFAULT_EFFORT

    def record(self, prompt: str) -> None:
        self.prompts.append(prompt[:_KEPT_CHARACTERS])
        with suppress(OSError):  # with no writable home, a later resume reports the loss
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._file.open("a") as file:
                print(json.dumps(self.prompts[-1]), file=file)

    def restore(self) -> None:
        self.prompts = [json.loads(line) for line in self._file.read_text().splitlines()]

    @property
    def _file(self) -> Path:
        return user_cache_path("midflight") / "demo" / f"{UUID(self.id)}.jsonl"
