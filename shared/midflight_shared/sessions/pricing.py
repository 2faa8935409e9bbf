"""Whether a budget could stop a turn of some config. A program's own price comes too late."""

from midflight.types import Config
from midflight_shared.rules.allowed_models import DEFAULT
from midflight_shared.rules.keys import MODEL_KEYS
from midflight_shared.rules.prices import has_price
from midflight_shared.sessions.limits import aliases_of
from midflight_shared.store.unit import Tx


def why_unpriced(tx: Tx, provider: str, config: Config) -> str | None:
    named = {"model": DEFAULT, **config}
    choices = [(provider, named[key]) for key in MODEL_KEYS if key in named]
    choices += [(e.get("provider", provider), e["model"]) for e in config.get("fallback", ())]
    for runs_on, name in choices:
        aliases = aliases_of(tx, runs_on, config) if runs_on in tx.settings.providers else {}
        if not (model := aliases.get(name, name)):
            return "a budget needs a price, so `model` must be set"
        if not has_price(tx.settings.file.prices, model):
            return (
                f"a budget needs a price, and {model} has none: choose another model, "
                f'or add [prices."{model}"] to the operator\'s file'
            )
    return None
