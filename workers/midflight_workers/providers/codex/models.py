"""The models that Codex offers, and the ones that a config comes to."""

from midflight.types import Config, Model
from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.base import Json


class Models:
    """Codex takes any model or effort without complaint, so they are checked here."""

    def __init__(self, listed: list[Json], settings: Json, *, accepts_unlisted: bool) -> None:
        self.accepts_unlisted = accepts_unlisted
        self._listed = {entry["model"]: entry for entry in listed}
        self._default_effort: str | None = settings.get("model_reasoning_effort")
        self.default: str | None = settings.get("model") or next(
            (entry["model"] for entry in listed if entry.get("isDefault")), None
        )

    def offered(self) -> list[Model]:
        names = [name for name, entry in self._listed.items() if not entry.get("hidden")]
        if self.default and self.default not in names:
            names.insert(0, self.default)
        return [
            Model(
                id=name,
                name=self._listed.get(name, {}).get("displayName"),
                efforts=self._efforts(name),
            )
            for name in names
        ]

    def resolve(self, config: Config) -> tuple[str, str | None]:
        """The model and effort to send. They stick, so an unset one is sent as its default."""
        model = config.get("model") or self.default
        if not model:
            raise ConfigRefused("model", "Codex has no default model: set one")
        if not (model in self._listed or model == self.default or self.accepts_unlisted):
            raise ConfigRefused("model", f"Codex does not offer {model}")
        efforts = self._efforts(model)
        if effort := config.get("effort"):
            if effort not in efforts:
                raise ConfigRefused("effort", f"{model} offers {', '.join(efforts)}, not {effort}")
            return model, effort
        if self._default_effort in efforts:
            return model, self._default_effort
        return model, self._listed.get(model, {}).get("defaultReasoningEffort")

    def _efforts(self, model: str) -> list[str]:
        """An unlisted model may take any model's."""
        entries = [self._listed[model]] if model in self._listed else self._listed.values()
        options = (option for entry in entries for option in entry["supportedReasoningEfforts"])
        return list(dict.fromkeys(option["reasoningEffort"] for option in options))
