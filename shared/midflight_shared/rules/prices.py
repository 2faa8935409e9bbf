"""What tokens cost: the operator's price for a model, or else the published one."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from midflight.types import Usage

UsdPerMillion = Annotated[float, Field(strict=True, ge=0, le=1e9, allow_inf_nan=False)]

# A release date, or a context size as in `[1m]`.
_VARIANT = re.compile(r"(-\d{8}|-\d{4}-\d\d-\d\d)?(\[\w+\])?$")


class Price(BaseModel):
    """One `[prices."MODEL"]` table of the operator's file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: UsdPerMillion
    output: UsdPerMillion
    cached: UsdPerMillion | None = None  # as `input`, if not given

    def of(self, usage: Usage) -> float:
        cached = self.input if self.cached is None else self.cached
        return (
            (usage.input_tokens or 0) * self.input
            + (usage.output_tokens or 0) * self.output
            + (usage.cached_tokens or 0) * cached
        ) / 1e6


Prices = Mapping[str, Price]


def base_name(model: str) -> str:
    return _VARIANT.sub("", model.casefold(), count=1)


def operators_price(prices: Prices, model: str) -> Price | None:
    by_name = {name.strip().casefold(): price for name, price in prices.items()}
    return by_name.get(model.casefold()) or by_name.get(base_name(model))


def published_cost(model: str, usage: Usage, cache_writes: int = 0) -> float | None:
    """`cache_writes` are those of the input tokens that were stored in a cache, at a surcharge."""
    # Its list takes 24 MB, which a process that prices nothing is spared. It is never updated
    # over the network, since nothing here starts its updater.
    import genai_prices

    fresh, cached = usage.input_tokens or 0, usage.cached_tokens or 0
    tokens = genai_prices.Usage(
        input_tokens=fresh + cached,
        cache_read_tokens=cached,
        cache_write_tokens=min(cache_writes, fresh),
        output_tokens=usage.output_tokens or 0,
    )
    try:
        return float(genai_prices.calc_price(tokens, model).total_price)
    except LookupError:
        return None


@lru_cache(maxsize=1024)
def _is_published(model: str) -> bool:
    return bool(published_cost(model, Usage(input_tokens=1, output_tokens=1)))


def has_price(prices: Prices, model: str | None) -> bool:
    return bool(model and (operators_price(prices, model) or _is_published(model)))
