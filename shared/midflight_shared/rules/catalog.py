"""The second gate: does the provider's catalog offer this model, with this effort?"""

from collections.abc import Iterable

from midflight.types import Config
from midflight_shared.rules.keys import MODEL_KEYS
from midflight_shared.rules.providers.traits import Catalog

CATALOG_KEYS = frozenset({*MODEL_KEYS, "effort"})


def catalog_problems(config: Config, touched: Iterable[str], catalog: Catalog) -> dict[str, str]:
    """Key → why it is invalid.

    Model and effort are judged together. A value that has since left the catalog does not block
    edits to unrelated keys, so a broken session can still be tightened or repaired.
    """
    judged = set(touched)
    if judged & {"model", "effort"}:
        judged |= {"model", "effort"}
    judged &= config.keys()
    offered = {model.id: model for model in catalog.models}
    problems = {
        key: f"{config[key]!r} is not offered; the models are {_listed(offered)}"
        for key in MODEL_KEYS
        if key in judged and config[key] not in offered and not catalog.accepts_unlisted
    }
    if "effort" in judged and "model" not in problems:
        model = offered.get(config.get("model") or catalog.default_model or "")
        sources = [model] if model else catalog.models
        efforts = dict.fromkeys(effort for source in sources for effort in source.efforts)
        if config["effort"] not in efforts:
            subject = f"model {model.id!r}" if model else "this provider"
            problems["effort"] = (
                f"{config['effort']!r} is not offered by {subject}; "
                f"its efforts are {_listed(efforts)}"
            )
    return problems


def _listed(names: Iterable[str], most: int = 20) -> str:
    listed = list(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return (", ".join(listed[:most]) or "none") + more
