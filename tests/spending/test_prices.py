"""Which price a call gets, and when it is stored."""

import pytest

from midflight.types import Usage
from midflight_shared.errors import StartupError
from midflight_shared.operator_file import read_operator_file
from midflight_shared.rules.prices import Price, operators_price, published_cost

MILLION_IN = Usage(input_tokens=1_000_000)


def test_an_operators_price_covers_a_models_dates_and_spellings_but_not_its_relatives():
    prices = {" My-Model": Price(input=1, output=2)}
    for name in ("my-model", "my-model-20260101", "my-model-2026-01-01", "MY-MODEL[1m]"):
        assert operators_price(prices, name).of(Usage(cached_tokens=1_000_000)) == 1
    assert operators_price(prices, "my-model-mini") is None


def test_a_published_price_has_a_surcharge_for_writing_to_the_cache():
    assert published_cost("claude-haiku-4-5", MILLION_IN) == 1
    assert published_cost("claude-haiku-4-5", MILLION_IN, cache_writes=1_000_000) == 1.25
    assert published_cost("a-local-model", MILLION_IN) is None


@pytest.mark.parametrize("line", ["output = -1", 'output = "3"', "output = nan", "outptu = 1"])
def test_a_bad_price_is_refused_by_name(tmp_path, line):
    (file := tmp_path / "midflight.toml").write_text(f'[prices."m"]\ninput = 1\n{line}')
    with pytest.raises(StartupError, match=r"prices.*m.*output"):
        read_operator_file(file)
