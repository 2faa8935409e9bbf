import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight.types import Model
from midflight_shared.rules.allowed_models import DEFAULT, AllowedModels, aliases_in
from midflight_shared.rules.providers.traits import Catalog

ALIASES = aliases_in(
    [Catalog(models=[Model(id="quick", alias_of="vendor-quick-4")], default_model="quick")]
)


@pytest.mark.parametrize("pattern", ["quick", "vendor-quick-4", "vendor-quick-*", "*"])
@pytest.mark.parametrize("model", ["quick", "vendor-quick-4", DEFAULT])
def test_a_model_is_allowed_under_any_of_its_names(pattern, model):
    assert AllowedModels({"a": [pattern]}, ALIASES).why_not(model) is None


@pytest.mark.parametrize("model", ["vendor-quick-5", "Quick", "quicker"])
def test_a_name_that_is_only_alike_is_refused(model):
    assert model in AllowedModels({"a": ["quick"]}, ALIASES).why_not(model)


@given(*[st.text("ab[]?!.", min_size=1, max_size=4)] * 2)
def test_only_a_star_is_a_wildcard(pattern, model):
    assert AllowedModels({"a": [pattern]}).why_not(pattern) is None
    assert (AllowedModels({"a": [pattern]}).why_not(model) is None) == (pattern == model)
