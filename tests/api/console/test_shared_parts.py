"""The console's shared rules, run in the browser that they are written for."""

import random

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button

# Cards whose button removes its card, drawn with the page's own helpers.
CARDS = """async () => {
    const { h, render } = await import("./console/js/lib/dom.js");
    const { button } = await import("./console/js/ui/actions.js");
    const list = h("div");
    window.pressed = [];
    window.draw = (names) => render(list, names.map((name) => h("div", { key: name, id: name },
        button("", "Go", () => {
            pressed.push(name);
            draw(names.filter((other) => other !== name));
        }))));
    document.querySelector("main").replaceChildren(list);
    draw(["a", "b", "c"]);
}"""
# In one step of the page, so that a slow machine cannot let the hold run out.
UNDER_THE_POINTER = """async () => {
    const { x, y, width, height } = document.querySelector("#a button").getBoundingClientRect();
    draw(["b", "c"]);
    await null;
    const found = document.elementFromPoint(x + width / 2, y + height / 2);
    return [found.localName, found.id];
}"""
CALL = """async ([file, name, calls]) => {
    const module = await import(`./console/js/lib/${file}.js`);
    return calls.map((values) => module[name](...values));
}"""


@pytest.fixture
def page(visit, member):
    page = visit(member, "/agents")
    expect(page.get_by_role("heading", name="Agents", exact=True)).to_be_visible()
    return page


def test_a_button_that_takes_anothers_place_cannot_be_clicked_at_first(page):
    page.evaluate(CARDS)

    assert page.evaluate(UNDER_THE_POINTER) == ["div", "b"]

    button(page.locator("#b"), "Go").click()
    assert page.evaluate("pressed") == ["b"]


def test_the_focus_moves_to_the_next_card_and_not_to_its_button(page):
    page.evaluate(CARDS)

    button(page.locator("#a"), "Go").press("Enter")
    page.keyboard.press("Enter")

    expect(page.locator("#b")).to_be_focused()
    page.keyboard.press("Tab")
    page.evaluate("draw(['c', 'b'])")
    page.keyboard.press("Enter")
    assert page.evaluate("pressed") == ["a", "b"]


def test_edits_of_different_lines_are_both_kept_and_of_one_line_conflict(page):
    seeded, base = random.Random(1), [f"line {n}" for n in range(8)]
    cases = [(seeded.randrange(8), seeded.randrange(8), seeded.randrange(3)) for _ in range(200)]

    def text(edits):
        return "\n".join(new for n, line in enumerate(base) for new in edits.get(n, [line]))

    calls = [[text({}), text({a: ["mine"] * n}), text({b: ["theirs"]})] for a, b, n in cases]
    merges = page.evaluate(CALL, ["merge", "merge", calls])

    for (a, b, n), merged in zip(cases, merges, strict=True):
        assert merged["value"] == text({b: ["theirs"], a: ["mine"] * n})
        assert len(merged["conflicts"]) == (a == b)


def test_labels_read_back_as_they_were_written(page):
    seeded = random.Random(1)
    cases = [
        {key: "".join(seeded.choices('ab ,="\\', k=seeded.randrange(6))) for key in ("x", "y z")}
        for _ in range(300)
    ]

    written = [[[list(pair) for pair in labels.items()]] for labels in cases]
    texts = page.evaluate(CALL, ["format", "labelsText", written])

    assert page.evaluate(CALL, ["format", "parseLabels", [[text] for text in texts]]) == cases
    typed = [[" a = 1,b=2, "], ["a=1,2"]]
    expected = [{"a": "1", "b": "2"}, {"a": "1,2"}]
    assert page.evaluate(CALL, ["format", "parseLabels", typed]) == expected


def test_the_apis_spellings_become_plain_words(page):
    complaint = [["selector.ids.0: too long; canary: too many"]]
    assert page.evaluate(CALL, ["wording", "plainComplaint", complaint]) == [
        "Session ids, item 1: too long; Canaries: too many"
    ]
    timing = [["or at once with when=now"]]
    assert page.evaluate(CALL, ["wording", "plainText", timing]) == ["or at once with “Now”"]
