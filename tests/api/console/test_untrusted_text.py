import random

from playwright.sync_api import expect

from tests.api.console.pages import region, transcript

MARKUP = "<img/src='x'/onerror=window.pwned=1><script>window.pwned=1</script>"
HOSTILE = [
    MARKUP,
    "[click](javascript:window.pwned=1)",
    "[click](JaVaScRiPt:window.pwned=1)",
    "[click](data:text/html,hello)",
    "[click](#token=stolen)",
    "[click](/v1/tokens)",
    "<style>body{display:none}</style>",
]
MARKDOWN = """# Title

Some **bold**, *slanted*, ~~gone~~ and `co*d*e` in snake_case_name.

1. one
   - nested

2. two

> quoted

| a | b |
|---|---|
| 1 | 2 |

```js
if (a < b) {

}
```
---
"""
# The page's own renderer, fed in the given pieces.
STREAM = """async (pieces) => {
    const { markdownStream } = await import("./console/js/lib/markdown.js");
    const stream = markdownStream();
    let text = "";
    for (const piece of pieces) stream.show(text += piece);
    return [...stream.node.children].map((part) => part.innerHTML).join("");
}"""


def test_hostile_text_stays_text_wherever_it_is_shown(visit, member):
    session = member.create_session("scripted", labels={"note": MARKUP})
    picture = f"![picture]({member.url}/picture.png)"
    member.run(session, "\n\n".join([*HOSTILE, picture]))
    member.prompt(session, f"think {MARKUP}\nwrite {MARKUP}")
    page = visit(member)
    expect(region(page, "Sessions")).to_contain_text(MARKUP)

    page.get_by_role("link", name="window.pwned").click()

    expect(region(page, "Approval")).to_contain_text(f"Write {MARKUP}")
    expect(page.locator(".thought")).to_contain_text(MARKUP)
    expect(page.locator("[data-kind=message] p")).to_have_text([*HOSTILE, "picture"])
    link = transcript(page).get_by_role("link")
    expect(link).to_have_attribute("href", f"{member.url}/picture.png")
    expect(link).to_have_attribute("rel", "noopener noreferrer")
    expect(page.locator("main :is(img, script, style)")).to_have_count(0)
    assert page.evaluate("window.pwned") is None
    member.close_session(session)


def test_the_policy_refuses_inline_script_and_html_strings(browser, api):
    with browser.new_context() as context:
        page = context.new_page()
        policy = page.goto(api.url).headers["content-security-policy"]
        refusal = page.evaluate(
            "() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.message } }"
        )

    assert "TrustedHTML" in refusal
    assert "default-src 'none'; script-src 'self';" in policy
    assert "unsafe" not in policy


def test_markdown_becomes_the_elements_that_it_names(visit, api):
    assert visit(api).evaluate(STREAM, [MARKDOWN]) == (
        "<h3>Title</h3>"
        "<p>Some <strong>bold</strong>, <em>slanted</em>, <del>gone</del> and "
        "<code>co*d*e</code> in snake_case_name.</p>"
        '<ol start="1"><li><p>one</p><ul><li><p>nested</p></li></ul></li><li><p>two</p></li></ol>'
        "<blockquote><p>quoted</p></blockquote>"
        '<div class="scroll-x"><table><thead><tr><th>a</th><th>b</th></tr></thead>'
        "<tbody><tr><td>1</td><td>2</td></tr></tbody></table></div>"
        '<pre tabindex="0"><code>if (a &lt; b) {\n\n}</code></pre><hr>'
    )


def test_markdown_looks_the_same_however_it_was_cut_into_chunks(visit, api):
    page = visit(api)
    lines = MARKDOWN.splitlines(keepends=True)
    seeded = random.Random(1)
    texts = ["".join(seeded.choices(lines, k=25)) for _ in range(40)]

    for text in [MARKDOWN, MARKDOWN.replace("\n", "\r\n"), *texts]:
        assert page.evaluate(STREAM, list(text)) == page.evaluate(STREAM, [text]), text


def test_markdown_built_to_stall_a_parser_is_still_shown(visit, api):
    page = visit(api)

    for unit in ("> ", "- ", "[", "**a ", "*a ", "``a`", "[a](", "|-\n", "|", " ", "- a\n "):
        assert "end" in page.evaluate(STREAM, [f"{unit * 5000}end\n\n{unit * 50_000}"]), unit
