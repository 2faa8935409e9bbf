from tests.support.api import ok
from tests.support.sessions import scripted
from tests.support.teams import Team


def test_failed_turns_of_all_sessions_are_listed_newest_first(single_cluster):
    api, team = single_cluster.api, Team(single_cluster)
    failed = []
    for member in (team.client(), team.client()):
        session, _ = scripted(member)
        member.run(session, "fine")
        failed.append(member.wait_turn(member.prompt(session, "fail out of luck"), "failed"))

    newest, oldest = api.items("/v1/failures", team=team.name, limit=1)
    assert [oldest["turn_id"], newest["turn_id"]] == [turn["id"] for turn in failed]
    assert "out of luck" in newest["detail"]
    assert (newest["title"], newest["created_by"]) == ("fine", member.name)
    last = failed[-1]
    assert (newest["ended_at"], newest["cost_usd"]) == (last["ended_at"], last["usage"]["cost_usd"])
    assert member.items("/v1/failures") == [newest]
    assert api.items("/v1/failures", team=team.name, since=last["started_at"]) == [newest]
    assert ok(api.get("/v1/failures", params={"since": "9999-01-01"}))["items"] == []
