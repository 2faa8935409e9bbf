"""A real Chromium. Every test also fails on a script error, a policy violation or a request
that leaves the server."""

import uuid
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import program
from tests.support.scripted_agent import ScriptedAgent
from tests.support.waiting import DEADLINE

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Chromium logs each refused or unanswered request, which tests cause on purpose.
REQUEST_FAILURE = "Failed to load resource"
# Playwright aims only the press: a redraw that moves the control before the release loses a click.
KEEP_CLICKS = """
    addEventListener("pointerdown", ({ target, pointerId }) =>
        target.closest("a, button, input, summary")?.setPointerCapture(pointerId), true);
"""
# A toast goes after a few seconds, whether or not a test has looked.
RECORD_TOASTS = """
    window.toasted = [];
    new MutationObserver((changes) => {
        for (const { target, addedNodes } of changes)
            if (target.matches?.(".toasts"))
                for (const node of addedNodes)
                    if (node.checkVisibility()) toasted.push(node.innerText);
    }).observe(document, { subtree: true, childList: true });
"""


@pytest.fixture(scope="session")
def cluster(single_cluster):
    return single_cluster


# Not session-scoped: Playwright keeps an event loop running, which other tests must not meet.
@pytest.fixture(scope="package")
def browser():
    chromium = program("chromium")
    expect.set_options(timeout=DEADLINE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """`visit(client, "/agents")` opens a page, signed in by link with the client's token."""
    faults = []

    def on_message(message):
        is_asset = "/console/" in message.location["url"] and "404" in message.text
        if message.type == "error" and (is_asset or REQUEST_FAILURE not in message.text):
            faults.append(message.text)

    def open_page(client, route=None, signed_in=True, also=None, **options):
        servers = (client.url, also or client.url)
        options = {"viewport": {"width": 1360, "height": 860}, **options}
        page = contexts.enter_context(
            browser.new_context(base_url=client.url, **options)
        ).new_page()
        page.set_default_timeout(DEADLINE * 1000)
        page.add_init_script(KEEP_CLICKS + RECORD_TOASTS)
        page.on("console", on_message)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda sent: sent.url.startswith(servers) or faults.append(sent.url))
        page.goto(f"/#token={client.token}" if signed_in else "/")
        if route:
            page.goto(f"/#{route}")
        return page

    with ExitStack() as contexts:
        yield open_page
    assert faults == []


@pytest.fixture
def member(cluster):
    """A new member, whose fleet is empty although the cluster is shared."""
    return cluster.client_as("member")


@pytest.fixture
def chat(cluster, api, visit):
    """Opens a new scripted session, and returns the page, the session and its agent."""

    def open_chat(**options):
        workspace = cluster.workspaces / uuid.uuid4().hex
        agent = ScriptedAgent.of_workspace(workspace)
        session = api.create_session("scripted", workspace=str(workspace))
        return visit(api, f"/sessions/{session['id']}", **options), session, agent

    return open_chat
