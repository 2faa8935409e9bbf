import re
from pathlib import Path

import pytest

from midflight.types import EVENT_DATA
from midflight_shared.rules.keys import KEYS
from midflight_shared.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("settings.md", [*map(str.upper, Settings.model_fields)]),
        ("configuration.md", KEYS),
        ("api.md", EVENT_DATA),
    ],
)
def test_every_setting_key_and_event_is_documented(page, names):
    manual = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
