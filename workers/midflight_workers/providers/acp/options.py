"""A snapshot of the settings that an agent offers and holds, by config key."""

from dataclasses import dataclass
from typing import Any

from midflight_workers.providers.base import Json
from midflight_workers.providers.process.wire import objects, part, string

# In the order that they must be set: the model decides which efforts exist.
CATEGORIES = {"model": "model", "effort": "thought_level", "permission_mode": "mode"}


@dataclass
class Select:
    current: str | None
    choices: dict[str, str | None]  # value → its name
    method: str  # sets it
    value_field: str
    config_id: str | None = None  # None for the fields that preceded config options
    announcements: int = 0
    recalled: bool = False  # from an earlier process, so that its choices are unknown

    def offers(self, value: str) -> bool:
        return self.recalled or value in self.choices


class Options:
    def __init__(self) -> None:
        self._selects: dict[str, Select] = {}
        self._legacy: dict[str, Select] = {}

    def get(self, key: str) -> Select | None:
        return self._selects.get(key) or self._legacy.get(key)

    def current(self, key: str) -> str | None:
        return select.current if (select := self.get(key)) else None

    def choices(self, key: str) -> dict[str, str | None]:
        return select.choices if (select := self.get(key)) else {}

    def setters(self) -> Json:
        return {
            key: [select.method, select.value_field, select.config_id]
            for key, select in (self._legacy | self._selects).items()
        }

    def recall(self, setters: Json) -> None:
        """An agent need not list its options again when it resumes a session."""
        for key, (method, field, config_id) in setters.items():
            selects = self._selects if config_id else self._legacy
            selects[key] = Select(None, {}, method, field, config_id, recalled=True)

    def read_session(self, reply: Json) -> None:
        """Take the reply that opened, loaded or resumed the session."""
        self.read_options(reply)
        if models := part(reply, "models"):
            self._legacy["model"] = Select(
                string(models.get("currentModelId")),
                _choices(objects(models.get("availableModels")), "modelId"),
                "session/set_model",
                "modelId",
            )
        if modes := part(reply, "modes"):
            self._legacy["permission_mode"] = Select(
                string(modes.get("currentModeId")),
                _choices(objects(modes.get("availableModes")), "id"),
                "session/set_mode",
                "modeId",
            )

    def read_options(self, message: Json) -> None:
        """Take a message's `configOptions`, which are always the whole list."""
        if not isinstance(listed := message.get("configOptions"), list):
            return
        selects = [option for option in objects(listed) if option.get("type") == "select"]
        self._selects = {}
        for key, category in CATEGORIES.items():
            # Agents list their options by priority, so the first of a category is the one.
            option = next((one for one in selects if one.get("category") == category), None)
            if option and string(option.get("id")):
                self._selects[key] = Select(
                    string(option.get("currentValue")),
                    _choices(_ungrouped(option.get("options")), "value"),
                    "session/set_config_option",
                    "value",
                    option["id"],
                )

    def read_mode(self, update: Json) -> None:
        mode = string(update.get("currentModeId"))
        if mode and (select := self.get("permission_mode")):
            select.current = mode
            select.announcements += 1


def _ungrouped(entries: Any) -> list[Json]:
    return [one for entry in objects(entries) for one in objects(entry.get("options")) or [entry]]


def _choices(entries: list[Json], field: str) -> dict[str, str | None]:
    return {
        entry[field]: string(entry.get("name")) for entry in entries if string(entry.get(field))
    }
