"""What a rollout says of each session, beyond its result."""

from tests.fleet.rollouts.fleet import Fleet, agent_of, counted
from tests.support.waiting import eventually

LARGE = {"model": "large"}


def test_a_process_that_refuses_the_change_is_marked_and_is_rolled_back_too(any_fleet):
    fleet = any_fleet
    stubborn, stored = fleet.live(), fleet.stored()
    agent_of(stubborn).behave(refuse_live={"model": ["large"]})

    rollout = fleet.roll_out(LARGE)

    assert (counted(rollout), rollout["declined"]) == ({"deferred": 2}, 1)
    assert list(fleet.results(rollout, declined=True)) == [stubborn["id"]]
    assert list(fleet.results(rollout, result="deferred", declined=False)) == [stored["id"]]
    ended = fleet.roll_back(rollout)
    assert (counted(ended), ended["declined"]) == ({"rolled_back": 2}, 0)


def test_canaries_are_listed_with_their_proof(fleet):
    first, second, _ = fleet.live(), fleet.live(), fleet.stored()
    rollout = fleet.roll_out(LARGE, canary=2)

    fleet.api.run(first)

    eventually(lambda: fleet.read(rollout)["proven"] == 1)
    proofs = {id_: row["proven"] for id_, row in fleet.results(rollout, canary=True).items()}
    assert proofs == {first["id"]: True, second["id"]: False}


def test_a_retried_rollback_drops_its_failure_and_rows_show_present_values(fleet):
    repaired, edited = fleet.stored(model="small"), fleet.stored(model="small")
    rollout = fleet.roll_out(LARGE)
    for session in (repaired, edited):
        fleet.api.configure(session, effort="high")
    assert fleet.roll_back(rollout)["held_back"] == 2

    fleet.api.configure(repaired, effort=None)
    fleet.api.configure(edited, effort=None, model="plain")
    ended = fleet.roll_back(rollout)

    assert (counted(ended), ended["held_back"]) == ({"rolled_back": 1, "deferred": 1}, 0)
    rows = fleet.results(rollout)
    assert [(rows[s["id"]]["current"], rows[s["id"]]["reasons"]) for s in (repaired, edited)] == [
        ({"model": "small"}, {}),
        ({"model": "plain"}, {"model": "Not rolled back: it has been edited since."}),
    ]


def test_a_row_has_no_title_of_a_session_that_the_caller_cannot_see(fleet, cluster):
    theirs = fleet.live()
    member = Fleet(cluster.client_as("member"))

    listed = member.roll_out(LARGE, selector={"ids": [theirs["id"]]})

    assert member.results(listed)[theirs["id"]]["title"] is None
    assert fleet.results(fleet.roll_out(LARGE))[theirs["id"]]["title"] == "hello"


def test_sessions_are_found_by_the_default_model_that_they_run(any_fleet):
    fleet = any_fleet
    default, _ = fleet.live(), fleet.live(model="large")

    def found(model):
        label = f"fleet={fleet.labels['fleet']}"
        return [s["id"] for s in fleet.api.items("/v1/sessions", label=label, model=model)]

    assert (found("small"), found("sm.ll"), found("(")) == ([default["id"]], [], [])
