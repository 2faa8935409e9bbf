"""Every page and dialog passes axe-core, light and dark, on a laptop and on a phone."""

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import LAPTOP, NARROW, button, field, region
from tests.api.console.past_usage import spend
from tests.support import scripted_agent
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.git_server import GitServer
from tests.support.programs import AGENTS, require

AXE = AGENTS / "node_modules" / "axe-core" / "axe.min.js"
NOWHERE = ("/nowhere", "There is no such page")
LONG_MODEL = "us.anthropic.claude-sonnet-5-6-20261101-v1.provisioned-throughput"
# Colours are all that the dark theme changes.
RULES = {
    "light": {"rules": {"target-size": {"enabled": True}}},
    "dark": {"runOnly": ["color-contrast", "link-in-text-block"]},
}
VIOLATIONS = """async (options) => {
    const found = await axe.run({ ...options, resultTypes: ["violations"], preload: false });
    return found.violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
}"""
SIDEWAYS = """() => [...document.querySelectorAll("html, main, dialog, nav")]
    .filter((node) => node.scrollWidth > node.clientWidth + 1)
    .map((node) => `scrolls sideways: ${node.localName}`)"""


def press(name):
    return lambda page: button(page, name).first.click()


def unfold(summary):
    return lambda page: page.get_by_text(summary).first.click()


def ask_instead(page):
    """Turns the approval into a question, which the scripted program cannot ask."""
    listed = page.wait_for_event("response", lambda got: "/v1/approvals" in got.url).json()
    options = [{"label": "Blue", "description": "Cold"}]
    listed["items"][0]["questions"] = [{"id": "a", "question": "Which paint?", "options": options}]
    page.route("**/v1/approvals?*", lambda route: route.fulfill(json=listed))


def dry_run(page):
    field(page, "Every open session").check()
    field(page, "Model").fill("large")
    button(page, "Dry run").click()


# An address, a text that shows once all of it is drawn, and what to do there first.
VIEWS = {
    "sessions": [
        ("/", "worker-1"),
        ("/", "Start session", press("New session")),
        ("/sessions/{session}?panel=changes", "first.txt"),
        ("/sessions/{session}?panel=settings", "Desired"),
        ("/sessions/{session}", "The fork gets its own branch", press("Fork from here")),
        ("/approvals", "Write second.txt"),
        ("/approvals", "Which paint?", ask_instead),
    ],
    "agents and rollouts": [
        ("/agents", "reviewer"),
        ("/agents/reviewer", "Add variable", unfold("More settings")),
        ("/rollouts", "effort"),
        ("/rollouts/new", "Start rollout", dry_run),
        ("/rollouts/{rollout}", "Waiting for a turn"),
    ],
    "usage and admin": [
        ("/usage?team=web&by=model", "Of which", unfold("The numbers for each day")),
        ("/admin/teams", "Sandbox"),
        ("/admin/teams/data", "Allowed models"),
        ("/admin/tokens", "Revoke"),
        ("/admin/tokens", "Last day", press("New token")),
        ("/admin/people", "Can sign in"),
        ("/admin/secrets", "Safe to revoke"),
        ("/admin/repositories", "http://"),
        ("/admin/repositories?new", "Setup command"),
        ("/admin/policy", "Tools of scripted", unfold("Disabled tools")),
        ("/admin/audit?target=reviewer", "agent.create"),
        ("/admin/audit?target=reviewer", "Done", press("model, effort")),
    ],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    providers = {"scripted": scripted_agent.definition()}
    settings = {"APPROVAL_TIMEOUT_SECONDS": 3600}
    with Cluster(
        tmp_path_factory.mktemp("furnished"), providers=providers, settings=settings
    ) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def ids(cluster, tmp_path_factory):
    """Puts something on every page, and names the things that have a page of their own."""
    furnish_admin(cluster)
    with GitServer(tmp_path_factory.mktemp("git")) as git:
        yield furnish_fleet(cluster.api, git.repository().register(cluster.api).name)


def furnish_admin(cluster):
    api = cluster.api
    limits = {"allowed_models": ["claude-*"], "allowed_providers": [], "require_sandbox": True}
    ok(api.put("/v1/teams/web", json={"budget_usd": 400}))
    ok(api.put("/v1/teams/data", json={"budget_usd": 5, "budget_period": "day", **limits}))
    ok(api.post("/v1/tokens", json={"name": "web-ci", "role": "member", "team": "web"}))
    for value in ("first", "second"):
        ok(api.put("/v1/secrets/vendor-key", json={"value": value}))
    cluster.sql("INSERT INTO people (id, name, created_at) VALUES ('1', 'oidc:di@example.com', 0)")
    for day in range(0, 28, 2):
        for place, model in enumerate((LONG_MODEL, "large", "small")):
            spend(cluster, day, 3 + (day * 7 + place) % 9, person="web-ci", team="web", model=model)
    spend(cluster, 0, 6, person="data-ci", team="data")


def furnish_fleet(api, repository):
    agent = api.create_agent("scripted", name="reviewer", model="small")
    api.configure_agent(agent, model="large", effort="high")
    body = {"provider": "scripted", "repository": repository, "labels": {"area": "cart"}}
    session = ok(
        api.post("/v1/sessions", json={**body, "config": {"permission_mode": "full_access"}})
    )
    api.run(session, "think Planning\nwrite first.txt Hello\necho See [this](https://example.com).")
    api.configure(session, model="large", permission_mode="ask")
    api.prompt(session, "write second.txt")
    api.wait_approval(session)
    api.prompt(session, "echo later")
    for _ in range(2):
        api.run(api.create_session(agent="reviewer"))
    plan = {"selector": {"agent": "reviewer"}, "config": {"effort": "low"}, "canary": 1}
    return {"session": session["id"], "rollout": ok(api.post("/v1/rollouts", json=plan))["id"]}


def looks(page):
    """Shows the page in each size and theme in turn."""
    for device, size in (("laptop", LAPTOP), ("phone", NARROW)):
        page.set_viewport_size(size)
        for theme in RULES:
            page.emulate_media(color_scheme=theme)
            yield device, theme


def faults_of(page):
    if page.evaluate("!window.axe"):
        require(AXE.exists(), "axe-core (`make agents`)")
        page.evaluate(AXE.read_text())
    return [
        f"{page.url}, {device}, {theme}: {fault}"
        for device, theme in looks(page)
        for fault in page.evaluate(VIOLATIONS, RULES[theme]) + page.evaluate(SIDEWAYS)
    ]


def go(page, address, text, *steps):
    page.set_viewport_size(LAPTOP)
    page.goto(f"/#{address}")
    for step in steps:
        step(page)
    expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()


@pytest.mark.timeout(900)  # each goes through many pages
@pytest.mark.parametrize("section", VIEWS)
def test_every_page_is_accessible(visit, api, ids, section):
    page, faults = visit(api, reduced_motion="reduce"), []
    expect(page.get_by_role("banner")).to_be_visible()
    for address, *rest in VIEWS[section]:
        go(page, *NOWHERE)  # so that nothing of the last page is taken for the next
        go(page, address.format(**ids), *rest)
        faults += faults_of(page)
    assert not faults, "\n".join(faults)


def test_signing_in_an_empty_fleet_and_a_dead_end_are_accessible(visit, member):
    page = visit(member, signed_in=False, reduced_motion="reduce")
    field(page, "Token").fill(member.token)
    faults = faults_of(page)
    page.keyboard.press("Enter")
    expect(region(page, "Workers")).to_contain_text("worker-1")
    faults += faults_of(page)
    go(page, *NOWHERE)
    faults += faults_of(page)
    assert not faults, "\n".join(faults)
