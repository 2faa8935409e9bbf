import os
import re

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import NARROW, button, field, region, send, transcript
from tests.support.checkouts import Job
from tests.support.git_server import GitServer

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def git_server(tmp_path_factory):
    with GitServer(tmp_path_factory.mktemp("git")) as server:
        yield server


@pytest.fixture
def upstream(git_server, api):
    return git_server.repository().register(api)


@pytest.fixture
def job(cluster, upstream):
    """A session whose checkout has been made. Its program keeps no files there."""
    upstream.commit({".gitignore": ".scripted-agent/\n"})
    job = Job(cluster, upstream, provider="scripted")
    job.run()
    return job


def files(page):
    return region(page, "Changes").locator("details")


def lines(file):
    return file.locator(".patch-line").evaluate_all(
        """lines => lines.map(({ dataset, firstChild }) =>
            [dataset.before, dataset.after, firstChild.dataset.sign + firstChild.textContent])"""
    )


def test_a_session_goes_from_a_repository_to_a_published_branch(visit, member, upstream):
    upstream.commit({".gitignore": ".scripted-agent/\n", "cart.js": "old\n"}, branch="next")
    page = visit(member)
    button(page, "New session").click()
    dialog = page.get_by_role("dialog")
    field(dialog, "Repository").select_option(upstream.name)
    field(dialog, "Start from").fill(" next ")
    field(dialog, "Provider").select_option("scripted")
    button(dialog, "Start session").click()
    changes = region(page, "Changes")
    expect(changes).to_contain_text("No changes")

    for count, prompt in enumerate(["write cart.js new", "write notes.txt hello"], 1):
        send(page, prompt)
        button(page, "Allow").click()
        expect(files(page)).to_have_count(count)
    assert lines(files(page).first) == [["1", None, "-old"], [None, "1", "+new"]]
    transcript(page).get_by_role("button", name="1 file changed").nth(1).click()
    expect(files(page)).to_have_text([re.compile("notes.txt.*hello")])
    page.reload()
    expect(files(page)).to_have_text([re.compile("notes.txt.*hello")])
    field(changes, "Changes of").select_option(label="Turn: write cart.js new")
    expect(files(page)).to_have_text([re.compile("cart.js.*new")])

    button(changes, "Publish").click()
    expect(field(dialog, "Commit message")).to_have_value("write cart.js new")
    field(dialog, "Branch").fill("main")
    button(dialog, "Commit and push").click()
    expect(dialog.get_by_role("alert")).to_contain_text("prefix")
    field(dialog, "Branch").fill("midflight/cart")
    button(dialog, "Commit and push").click()

    expect(changes).to_contain_text("Published")
    expect(changes).to_contain_text(upstream.git("rev-parse", "midflight/cart")[:10])
    assert upstream.git("diff", "--name-only", "next", "midflight/cart") == "cart.js\nnotes.txt"


def test_names_lines_and_titles_stay_text_and_each_file_has_its_own_diff(visit, api, job):
    shown = {
        MARKUP: MARKUP,
        "a b/a b": "a b/a b",
        'qu"ote\\': 'qu"ote\\',
        "new\nline": "new␊line",
        "日本😀": "日本😀",
        "run\u202etxt.sh": "run⟨U+202E⟩txt.sh",
        os.fsdecode(b"caf\xe9"): "caf\\xe9",
        os.fsdecode(b"caf\xe8"): "caf\\xe8",
    }
    forgery = f"{MARKUP}\rdiff --git a/x b/x\u2028rename to y"
    job.git("mv", "README.md", "MOVED ü.md")
    contents = {name: f"{number} {forgery}\n" for number, name in enumerate(shown)}
    job.run({**contents, "a.bin": bytes(range(256))})
    api.patch(job.path, json={"title": MARKUP})

    page = visit(api, f"/sessions/{job.id}")

    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    expect(page).to_have_title(f"{MARKUP} · midflight")
    for number, name in enumerate(shown.values()):
        file = files(page).filter(has=page.get_by_text(name, exact=True))
        line = f"{number} {MARKUP}␍diff --git a/x b/x⟨U+2028⟩rename to y"
        expect(file.locator(".patch-line")).to_have_text([line])
    expect(files(page).filter(has_text="README.md → MOVED ü.md")).to_contain_text("Only its name")
    expect(files(page).filter(has_text="a.bin")).to_contain_text("Binary")
    expect(page.locator("main img")).to_have_count(0)


def test_five_thousand_files_keep_a_small_page_on_a_phone_by_keyboard(visit, api, job):
    many = {f"src/{number:04}.txt": f"file {number}\n" * 20 for number in range(4999)}
    job.run({**many, "src/long.txt": "".join(f"line {number}\n" for number in range(3000))})
    page = visit(api, viewport=NARROW)
    asked = []
    page.on("request", lambda sent: "/diff" in sent.url and asked.append(sent.url))
    page.goto(f"/#/sessions/{job.id}")
    expect(transcript(page)).to_contain_text("5,000 files changed")
    assert asked == []

    button(page, "Changes").press("Enter")

    expect(files(page)).to_have_count(25)
    expect(page.locator(".patch-line")).to_have_count(0)
    button(page, "Next").press("Enter")
    files(page).first.locator("summary").press("Enter")
    expect(page.locator(".patch-line")).to_have_text(["file 25"] * 20)
    field(page, "Filter files").fill("LONG")
    files(page).locator("summary").press("Enter")
    expect(page.locator(".patch-line").last).to_have_text("line 498")
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator(".patch-line").last).to_have_text("line 998")
    assert len(asked) == 1
    assert region(page, "Changes").evaluate("panel => panel.scrollWidth") <= NARROW["width"]
