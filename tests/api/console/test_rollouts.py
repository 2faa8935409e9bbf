from playwright.sync_api import expect

from tests.api.console.pages import button, field, region, rows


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
    expect(rows(preview).filter(has_text="invalid: model")).to_have_count(1)
    assert member.items("/v1/rollouts") == []

    button(page, "Start rollout").click()
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_contain_text("Canary")
    expect(region(page, "Progress")).to_contain_text("1 applied")
    button(page, "Promote").click()
    expect(heading).to_contain_text("Completed")
    expect(region(page, "Progress")).to_contain_text("4 of 4 sessions")
    field(page, "Result").select_option("refused")
    expect(rows(page)).to_have_count(1)
    assert "model=large" in member.run(sessions[2], "settings")["text"]

    button(page, "Roll back").click()
    button(page.get_by_role("dialog"), "Roll back").click()
    expect(region(page, "Progress")).to_contain_text("3 rolled back")
    assert "model=small" in member.run(sessions[2], "settings")["text"]


def test_only_the_request_that_a_dry_run_showed_can_be_started(visit, member):
    member.create_session("scripted")
    page = visit(member, "/rollouts/new")
    field(page, "Model").fill("large")
    button(page, "Dry run").click()
    expect(page.get_by_text("Choose some sessions")).to_be_visible()
    field(page, "Every open session").check()
    button(page, "Dry run").click()
    expect(button(page, "Start rollout")).to_be_visible()

    field(page, "Model").fill("plain")

    expect(button(page, "Start rollout")).to_have_count(0)
