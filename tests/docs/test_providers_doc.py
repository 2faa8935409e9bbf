"""The key table of docs/providers.md comes from the traits. Run this module to rewrite it."""

from pathlib import Path

from midflight_shared.cluster.providers import describe_keys
from midflight_shared.rules.providers import BUILT_IN, traits_of
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog

PAGE = Path(__file__).parents[2] / "docs" / "providers.md"
COMMAND = "python -m tests.docs.test_providers_doc"
BEGIN, END = f"<!-- Written by `{COMMAND}` -->\n", "<!-- End of the written part -->\n"
PROVIDERS = {
    "Claude Code": BUILT_IN["claude"],
    "Codex": BUILT_IN["codex"],
    "ACP": ProviderDefinition(
        kind="acp", command=["agent"], modes={"ask": "ask"}, api_key_env="KEY"
    ),
}


def table():
    keys = {name: describe_keys(traits_of(one), Catalog()) for name, one in PROVIDERS.items()}
    rows = ["| Key | Provider | How it is applied | When it bites |", "|---|---|---|---|"]
    for key in keys["ACP"]:
        for place, name in enumerate(PROVIDERS):
            info = keys[name][key]
            label = "" if place else f"`{key}`"
            rows.append(f"| {label} | {name} | {info.note} | {info.bites or 'Unsupported'} |")
    return "".join(f"{row}\n" for row in rows)


def regenerated():
    before, rest = PAGE.read_text().split(BEGIN)
    return f"{before}{BEGIN}\n{table()}\n{END}{rest.split(END)[1]}"


def test_the_table_of_keys_matches_the_traits():
    assert PAGE.read_text() == regenerated(), f"docs/providers.md is out of date: run `{COMMAND}`"


if __name__ == "__main__":
    PAGE.write_text(regenerated())
