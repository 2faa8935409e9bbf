import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, field, region, rows
from tests.api.console.past_usage import spend
from tests.api.console.test_untrusted_text import MARKUP
from tests.support.teams import Team
from tests.support.waiting import wait_out_midnight


def cells(page, name):
    return rows(region(page, "Groups")).filter(has_text=name).get_by_role("cell")


def daily_numbers(scope):
    scope.get_by_text("The numbers for each day").click()
    return rows(scope.locator("details"))


def heights(scope):
    """Of each column that has any, as a share of the chart's height."""
    return scope.locator(".chart-day:has(span)").evaluate_all(
        """(days) => days.map(({ children, offsetHeight }) =>
            [...children].reduce((sum, part) => sum + part.offsetHeight, 0) / offsetHeight)"""
    )


def test_an_admin_goes_from_teams_to_a_teams_people_to_one_persons_models(cluster, api, visit):
    wait_out_midnight()
    team = Team(cluster)
    ann, bob = team.client(), team.client()
    ann.run(ann.create_session("scripted", model="plain"))
    spend(cluster, 3, 6, person=ann.name, team=team.name, model="large")
    spend(cluster, 3, 2, person=bob.name, team=team.name)
    spend(cluster, 20, 4, person=bob.name, team=team.name)
    page = visit(api, "/usage")

    expect(cells(page, team.name)).to_have_text(
        [team.name, "$12.25", "31", "12,010", "48,002", "6,005", ""]
    )
    region(page, "Groups").get_by_role("link", name=team.name).click()
    chart = region(page, "Cost each day, by person")
    expect(daily_numbers(chart)).to_contain_text(
        [f"$0.25{ann.name}: $0.25", f"$8.00{ann.name}: $6.00 · {bob.name}: $2.00", "$4.00"]
    )
    assert heights(chart) == pytest.approx([4 / 8, 8 / 8, 0.25 / 8], abs=0.02)

    field(page, "Period").select_option("Last 7 days")
    expect(cells(page, bob.name).nth(1)).to_have_text("$2.00")
    region(page, "Groups").get_by_role("link", name=ann.name).click()
    expect(rows(region(page, "Groups"))).to_contain_text(["large$6.00", "plain$0.25"])
    with page.expect_download() as saved:
        button(page, "Export CSV").click()
    assert saved.value.path().read_text().splitlines()[1:] == [
        "large,10,6000,3000,24000,6.0",
        "plain,1,10,5,2,0.25",
    ]

    page.go_back()
    page.reload()
    expect(field(page, "Period")).to_have_value("7")
    expect(cells(page, bob.name).nth(1)).to_have_text("$2.00")


def test_a_lead_sees_its_teams_spend_against_the_budget(cluster, visit):
    wait_out_midnight()
    team = Team(cluster, budget_usd=10, budget_period="month")
    lead, member = team.client("lead"), team.client()
    spend(cluster, 0, 8.5, person=lead.name, team=team.name)
    page = visit(lead, "/usage")

    expect(region(page, "Budgets")).to_contain_text("$8.50 of $10.00 this monthNearly spent")
    expect(region(page, "Against the budget")).to_contain_text("Budget $10.00")
    assert heights(region(page, "Against the budget")) == pytest.approx([0.85], abs=0.02)

    team.put(budget_usd=5, budget_period="day")
    page = visit(member, "/usage")
    expect(region(page, "Budgets")).to_contain_text("$8.50 of $5.00 todaySpent")
    expect(page.get_by_role("heading", name="Nothing was spent")).to_be_visible()
    expect(region(page, "Against the budget")).to_have_count(0)


def test_small_groups_share_a_series_and_their_names_stay_text(cluster, visit):
    person = Team(cluster).client()
    for cost, model in enumerate(["a", "b", "c", "d", "e", "", MARKUP], 1):
        spend(cluster, 1, cost, person=person.name, model=model)
    page = visit(cluster.api, f"/usage?by=model&created_by={person.name}")

    expect(daily_numbers(page)).to_contain_text(
        f"$28.00{MARKUP}: $7.00 · Model not named: $6.00 · e: $5.00 · d: $4.00 · c: $3.00 · "
        "All others: $3.00"
    )
    field(page, "Chart").select_option("Tokens")
    expect(region(page, "Tokens each day, by model")).to_contain_text(f"{MARKUP}: 38.5K")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("link", name=f"Model: {MARKUP}")).to_be_visible()
    expect(rows(region(page, "Groups"))).to_contain_text(["No team$7.00"])
    expect(page.locator("main :is(img, script)")).to_have_count(0)


def test_old_numbers_do_not_stand_under_a_choice_that_failed(cluster, visit):
    team = Team(cluster)
    spend(cluster, 20, 3, person="someone", team=team.name)
    page = visit(team.client("lead"), "/usage")
    expect(region(page, "Totals")).to_contain_text("$3.00")

    page.route("**/v1/usage?*", lambda route: route.fulfill(status=503, json={"detail": "Busy."}))
    field(page, "Period").select_option("Last 7 days")
    expect(page.locator(".notice.bad")).to_have_text("Busy.")
    expect(region(page, "Totals")).to_have_count(0)

    page.unroute("**/v1/usage?*")
    field(page, "Period").select_option("Last 90 days")
    expect(region(page, "Totals")).to_contain_text("$3.00")
    expect(page.locator(".notice.bad")).to_have_count(0)
