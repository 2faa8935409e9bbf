"""The tables of keys in the manual come from the code. Run this module to rewrite them."""

from pathlib import Path

import pytest

from midflight_shared.cluster.providers import describe_keys
from midflight_shared.rules.keys import ADMIN_KEYS, KEYS, schema_of
from midflight_shared.rules.providers import BUILT_IN, traits_of
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog

DOCS = Path(__file__).parents[2] / "docs"
COMMAND = "python -m tests.docs.test_generated"
BEGIN, END = f"<!-- Written by `{COMMAND}` -->\n", "<!-- End of the written part -->\n"
PROVIDERS = {
    "Claude Code": BUILT_IN["claude"],
    "Codex": BUILT_IN["codex"],
    "ACP": ProviderDefinition(
        kind="acp", command=["agent"], modes={"ask": "ask"}, api_key_env="KEY"
    ),
}


def keys_table():
    yield from ("| Key | Type | Meaning |", "|---|---|---|")
    for key in KEYS:
        schema, mark = schema_of(key), " *" if key in ADMIN_KEYS else ""
        yield f"| `{key}`{mark} | {schema['type']} | {schema['description']} |"


def support_table():
    keys = {name: describe_keys(traits_of(one), Catalog()) for name, one in PROVIDERS.items()}
    yield from (
        "| Key | Provider | How it is applied | When it takes effect |",
        "|---|---|---|---|",
    )
    for key in KEYS:
        infos = {name: keys[name][key] for name in PROVIDERS}
        if all(info == infos["ACP"] for info in infos.values()):
            infos = {"All": infos["ACP"]}
        for place, (name, info) in enumerate(infos.items()):
            label = "" if place else f"`{key}`"
            yield f"| {label} | {name} | {info.note} | {info.bites or 'Unsupported'} |"


TABLES = {"configuration.md": keys_table, "providers.md": support_table}


def regenerated(page):
    before, rest = (DOCS / page).read_text().split(BEGIN)
    table = "\n".join(TABLES[page]())
    return f"{before}{BEGIN}\n{table}\n\n{END}{rest.split(END)[1]}"


@pytest.mark.parametrize("page", TABLES)
def test_a_table_of_keys_matches_the_code(page):
    assert (DOCS / page).read_text() == regenerated(page), f"{page} is outdated: run `{COMMAND}`"


if __name__ == "__main__":
    for page in TABLES:
        (DOCS / page).write_text(regenerated(page))
