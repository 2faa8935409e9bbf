from playwright.sync_api import expect

from tests.api.console.gestures import click_twice
from tests.api.console.pages import (
    LAPTOP,
    button,
    field,
    lose_next_reply,
    region,
    rows,
    wait_for_polls,
)
from tests.fleet.rollouts.fleet import Fleet, agent_of

LARGE = {"model": "large"}


def test_a_rollout_is_previewed_tried_on_a_canary_promoted_and_rolled_back(visit, member):
    sessions = [
        member.create_session("scripted", labels={"team": "web"}, model="small") for _ in range(3)
    ]
    member.create_session("demo", labels={"team": "web"})
    member.create_session("scripted", labels={"team": "other"})
    member.run(sessions[0])
    page = visit(member, "/rollouts")
    page.get_by_role("link", name="New rollout").click()
    field(page, "Labels").fill("team=web")
    field(page, "Model").fill("large")
    field(page, "Canaries").fill("1")

    button(page, "Dry run").click()
    preview = region(page, "Dry run")
    expect(preview).to_contain_text("Dry run over 4 sessions")
    expect(rows(preview).filter(has_text="model: small → large")).to_have_count(3)
    expect(rows(preview).filter(has_text="Would be refused")).to_have_count(1)
    assert member.items("/v1/rollouts") == []

    button(page, "Start rollout").click()
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_contain_text("Trying canaries")
    expect(region(page, "Progress")).to_contain_text("Applied: 1")
    button(page, "Promote").click()
    expect(heading).to_contain_text("Ended with 1 problem")
    expect(region(page, "Progress")).to_contain_text("4 of 4 sessions")
    button(page, "Refused: 1").click()
    expect(rows(region(page, "Sessions"))).to_have_count(1)
    assert "model=large" in member.run(sessions[2], "settings")["text"]

    button(page, "Roll back").click()
    button(page.get_by_role("dialog"), "Roll back").click()
    expect(region(page, "Progress")).to_contain_text("Rolled back: 3")
    assert "model=small" in member.run(sessions[2], "settings")["text"]


def test_only_the_request_that_a_dry_run_showed_can_be_started(visit, member):
    member.create_session("scripted")
    page = visit(member, "/rollouts/new")
    field(page, "Model").fill("large")
    button(page, "Dry run").click()
    expect(page.get_by_text("Choose some sessions")).to_be_visible()
    field(page, "Session ids").fill("ses?")
    button(page, "Dry run").click()
    expect(page.get_by_text("“ses?” is not a session's id.")).to_be_visible()
    field(page, "Every open session").check()
    button(page, "Dry run").click()
    expect(button(page, "Start rollout")).to_be_visible()

    field(page, "Model").fill("plain")

    expect(button(page, "Start rollout")).to_have_count(0)


def heading(page):
    return page.get_by_role("heading", level=1)


def test_canaries_come_first_and_pausing_never_skips_them(visit, member):
    fleet = Fleet(member)
    for _ in range(28):
        fleet.stored()
    first, _ = fleet.live(), fleet.live()
    rollout = fleet.roll_out(LARGE, canary=2)
    member.run(first)
    page = visit(member, f"/rollouts/{rollout['id']}", viewport=LAPTOP)
    canaries = region(page, "Canaries")
    expect(canaries).to_contain_text("1 of 2 proven")
    expect(rows(canaries)).to_contain_text(["Completed a turn", "Waiting for a turn"])
    expect(rows(canaries).last).to_be_in_viewport()

    click_twice(page, button(page, "Pause"), between=button(page, "Resume").wait_for)
    wait_for_polls(page, rollout["id"])
    assert fleet.read(rollout)["status"] == "paused"
    button(page, "Resume").press("Enter")

    expect(heading(page)).to_contain_text("Trying canaries")
    expect(page.locator("main .actions:focus, main .page-header:focus")).to_have_count(1)
    assert fleet.read(rollout)["counts"]["pending"] == 28


def test_a_plan_is_kept_and_starts_once_on_the_sessions_that_it_showed(visit, member):
    fleet = Fleet(member)
    shown = {fleet.stored()["id"] for _ in range(3)}
    page = visit(member, "/rollouts/new", viewport=LAPTOP)
    field(page, "Labels").fill(f"fleet={fleet.labels['fleet']}")
    field(page, "Setting to add").select_option("provider")
    button(page, "Add setting").click()
    field(page, "Provider").select_option("demo")
    page.get_by_role("link", name="Agents").click()
    expect(heading(page)).to_have_text("Agents")
    page.go_back()

    button(page, "Dry run").click()
    expect(page.get_by_text("Dry run over 3 sessions")).to_be_in_viewport()
    expect(button(page, "Start rollout")).to_be_in_viewport()
    expect(rows(page)).to_contain_text(["Would change by its next turn"] * 3)
    for _ in range(4):
        fleet.stored()
    lose_next_reply(page, "**/v1/rollouts")
    button(page, "Start rollout").click()
    expect(page.get_by_text("did not answer")).to_be_visible()
    button(page, "Start rollout").click()

    expect(heading(page)).to_have_text("provider → demo Completed")
    assert {session["id"] for session in member.items("/v1/sessions", provider="demo")} == shown
    assert len(member.items("/v1/rollouts")) == 1


def test_a_large_plan_is_not_started_once_other_sessions_match(visit, member):
    fleet = Fleet(member)
    fleet.stored()
    page = visit(member, "/rollouts/new")

    def enlarge(route):
        route.fulfill(json={**route.fetch().json(), "total": 5000})

    page.route("**/v1/rollouts", enlarge, times=1)
    field(page, "Every open session").check()
    field(page, "Model").fill("large")
    button(page, "Dry run").click()
    expect(page.get_by_text("Dry run over 5,000 sessions")).to_be_visible()
    fleet.stored("demo")
    button(page, "Start rollout").click()

    expect(page.get_by_text("Not started: other sessions match now.")).to_be_visible()
    assert member.items("/v1/rollouts") == []
    button(page, "Would be refused: 1").click()
    expect(rows(page)).to_have_count(1)


def test_refusals_stand_out_and_can_be_filtered(visit, member):
    fleet = Fleet(member)
    stubborn, _ = fleet.live(), fleet.stored()
    agent_of(stubborn).behave(refuse_live={"model": ["large"]})
    page = visit(member, f"/rollouts/{fleet.roll_out(LARGE)['id']}")
    expect(heading(page)).to_contain_text("Ended with 1 problem")
    expect(region(page, "Progress")).to_contain_text("From the next turn. Stored.")

    button(page, "Declined by the agent: 1").click()
    page.reload()
    expect(rows(page).get_by_role("link")).to_have_text(["hello"])

    page.goto(f"/#/rollouts/{fleet.roll_out({'model': 'no-such-model'})['id']}")
    expect(heading(page)).to_contain_text("Refused by every session")
    expect(button(page, "Roll back")).to_have_count(0)


def test_after_a_rollback_rows_are_current_and_only_useful_actions_are_offered(visit, member):
    fleet = Fleet(member)
    stuck, edited, covered = (fleet.stored(model="small") for _ in range(3))
    rollout = fleet.roll_out({**LARGE, "permission_mode": "read_only"})
    newer = fleet.roll_out({"model": "plain"}, selector={"ids": [covered["id"]]})
    member.configure(stuck, effort="high")
    member.configure(edited, model="plain")
    fleet.roll_back(rollout)
    fleet.roll_back(newer)
    page = visit(member, f"/rollouts/{rollout['id']}")

    def row(session):
        return rows(page).filter(has_text=session["id"])

    expect(heading(page)).to_contain_text("Rolled back, 1 failed")
    expect(row(edited)).to_contain_text("model: now plain")
    expect(row(covered)).to_contain_text("model: now small")
    expect(row(covered)).not_to_contain_text("Not rolled back")
    member.configure(stuck, effort=None)
    button(page, "Retry the rollback").click()
    button(page.get_by_role("dialog"), "Roll back").click()

    expect(row(stuck)).to_contain_text("model: now small")
    expect(row(stuck)).not_to_contain_text("Could not")
    expect(page.locator(".page-header").get_by_role("button")).to_have_count(0)
