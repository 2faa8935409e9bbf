"""Which models an `allowed_models` list means. `*` stands for any text, and letter case counts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from midflight_shared.rules.providers.traits import Catalog

DEFAULT = ""  # stands for the model that a program takes when none is set

_LITERAL = str.maketrans({"[": "[[]", "?": "[?]"})


@dataclass(frozen=True)
class AllowedModels:
    """A model must be on every list, under any one of its names."""

    lists: Mapping[str, list[str]] = field(default_factory=dict)  # whose it is → its patterns
    aliases: Mapping[str, str] = field(default_factory=dict)  # → the id that is really called

    def __and__(self, other: "AllowedModels") -> "AllowedModels":
        return AllowedModels({**self.lists, **other.lists}, {**self.aliases, **other.aliases})

    def why_not(self, model: str) -> str | None:
        if not self.lists:
            return None
        real = self.aliases.get(model, model)
        names = {model, real, *(alias for alias, id_ in self.aliases.items() if id_ == real)}
        for whose, patterns in self.lists.items():
            if not any(_matches(name, pattern) for name in names for pattern in patterns):
                subject = repr(model) if model else "the program's default model"
                listed = ", ".join(patterns) or "none"
                return f"{subject} is not among the allowed_models of {whose} ({listed})"
        return None


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.translate(_LITERAL))


def aliases_in(catalogs: Iterable[Catalog]) -> dict[str, str]:
    """A later catalog wins."""
    aliases: dict[str, str] = {}
    for catalog in catalogs:
        aliases |= {model.id: model.alias_of for model in catalog.models if model.alias_of}
        if default := catalog.default_model:
            aliases[DEFAULT] = aliases.get(default, default)
    return aliases
