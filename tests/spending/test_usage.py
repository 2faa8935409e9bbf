"""The usage report by person, team and day, and what it outlasts."""

import csv
from datetime import UTC, datetime, timedelta

import pytest

from midflight import Client
from tests.support.api import ok
from tests.support.scripted_agent import TURN_USAGE
from tests.support.sessions import HeldTurn, scripted
from tests.support.spending import join, new_team


def spent(key, turns):
    usage = {name: amount * turns for name, amount in TURN_USAGE.items()}
    return {"key": key, "turns": turns, "usage": usage}


def test_a_lead_sees_its_teams_usage_by_person_team_and_day(cluster):
    team, member = new_team(cluster)
    lead = join(cluster, team, "lead")
    session = member.create_session("scripted")
    turns = [member.run(session), member.run(session), lead.run(lead.create_session("scripted"))]

    people = [spent(lead.name, 1), spent(member.name, 2)]
    assert lead.items("/v1/usage", by="created_by", limit=1) == people
    assert member.items("/v1/usage", by="created_by") == people[1:]
    assert lead.items("/v1/usage", by="team") == [spent(team, 3)]
    days = [turn["ended_at"][:10] for turn in turns]
    by_day = [spent(day, days.count(day)) for day in sorted(set(days))]
    assert lead.items("/v1/usage", by="day", limit=1) == by_day
    assert lead.items("/v1/usage", by="team", until=turns[1]["created_at"]) == [spent(team, 1)]


def test_filters_narrow_a_report_and_never_widen_it(cluster):
    team, member = new_team(cluster)
    lead, loner = join(cluster, team, "lead"), cluster.client_as("member")
    for person, model in ((member, "plain"), (lead, "plain"), (lead, "small"), (loner, "plain")):
        person.run(person.create_session("scripted", model=model))

    with Client(cluster.url, cluster.token) as admin:
        rows = admin.usage("created_by", team=team, model="plain")
        assert [(row.key, row.turns) for row in rows] == [(lead.name, 1), (member.name, 1)]
        assert len(admin.usage("session", created_by=lead.name)) == 2
    assert loner.items("/v1/usage", by="team", team="-") == [spent(None, 1)]
    assert lead.items("/v1/usage", team="-") == loner.items("/v1/usage", team=team) == []


def test_a_range_takes_whole_days_and_the_parts_at_its_edges(cluster):
    member = cluster.client_as("member")
    session = member.create_session("scripted")
    ended = datetime.fromisoformat(member.run(session)["ended_at"])
    second, days = timedelta(seconds=1), timedelta(days=3)
    midnight = datetime.combine(ended.date(), datetime.min.time(), UTC)

    def turns(since, until):
        rows = member.items(
            "/v1/usage", by="agent", since=since.isoformat(), until=until.isoformat()
        )
        return sum(row["turns"] for row in rows)

    for before in (ended - second, ended - days, midnight):
        for after in (ended + second, ended + days, midnight + timedelta(days=1)):
            assert turns(before, after) == 1
            assert turns(before - days, before) == turns(after, after + days) == 0


def test_the_export_keeps_a_formula_as_text(cluster):
    member = cluster.client_as("member")
    for label in ('=HYPERLINK("x"),1', "plain"):
        member.run(member.create_session("scripted", labels={"note": label}))
    with Client(cluster.url, member.token) as client:
        rows = list(csv.reader(client.export_usage("label:note").splitlines()))
    assert rows == [
        ["key", "turns", "input_tokens", "output_tokens", "cached_tokens", "cost_usd"],
        ['\'=HYPERLINK("x"),1', "1", "10", "5", "2", "0.25"],
        ["plain", "1", "10", "5", "2", "0.25"],
    ]


@pytest.mark.slow
def test_the_command_prints_csv(single_cluster):
    single_cluster.api.run(single_cluster.api.create_session("scripted"))
    printed = single_cluster.cli("usage", "--by", "created_by", "--until", "2999-01-01", "--csv")
    assert "admin" in [row["key"] for row in csv.DictReader(printed.stdout.splitlines())]


@pytest.mark.parametrize("route", ["/v1/usage", "/v1/usage/export"])
def test_a_bad_question_is_refused_by_name(api, route):
    assert "`by`" in ok(api.get(route, params={"by": "colour"}), 400)["detail"]
    backwards = {"since": "2026-02-01", "until": "2026-01-01"}
    assert "`until`" in ok(api.get(route, params=backwards), 400)["detail"]


def test_usage_outlives_a_purge(cluster):
    member = cluster.client_as("member")
    session = member.create_session("scripted", labels={"project": "gone"})
    member.run(session)
    assert member.delete(f"/v1/sessions/{session['id']}", params={"purge": True}).is_success

    assert member.get(f"/v1/sessions/{session['id']}").status_code == 404
    for by, key in (
        ("session", session["id"]),
        ("provider", "scripted"),
        ("label:project", "gone"),
    ):
        assert member.items("/v1/usage", by=by) == [spent(key, 1)]


@pytest.mark.slow
def test_a_turn_whose_end_cannot_be_stored_is_still_counted(own_cluster):
    cluster = own_cluster()
    api = cluster.api
    held = HeldTurn(api, *scripted(api, model="small"))
    cluster.sql(
        "CREATE TRIGGER refuse BEFORE UPDATE ON turns WHEN NEW.status = 'completed' "
        "BEGIN SELECT RAISE(ABORT, 'refused'); END"
    )
    failed = held.release("failed")
    assert (failed["reason"], failed["usage"]) == ("write_failed", TURN_USAGE)
    assert api.items("/v1/usage") == [spent("small", 1)]
