"""A team's `max_running`, on two workers."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from tests.support.api import ok
from tests.support.sessions import HeldTurn, scripted
from tests.support.spending import join, new_team, set_team


def test_a_turn_over_the_limit_waits_with_no_worker_until_the_limit_is_raised(cluster):
    team, member = new_team(cluster, max_running=1)
    held = HeldTurn(member, *scripted(member))
    session, program = scripted(member)
    turn = member.prompt(session)

    waiting = member.session(session)
    assert "max_running" in waiting["reason"] and waiting["worker"] is None
    assert program.pids() == []
    set_team(cluster, team, max_running=2)
    member.wait_turn(turn, "completed")
    held.release()


def test_no_more_turns_run_at_once_than_the_limit_and_none_is_lost(cluster):
    _, member = new_team(cluster, max_running=2)
    sessions, programs = zip(*(scripted(member) for _ in range(5)), strict=True)
    with ThreadPoolExecutor(5) as pool:
        queued = list(pool.map(lambda session: member.prompt(session, "sleep 0.05"), sessions * 3))
    turns = [member.wait_turn(turn, "completed") for turn in queued]

    # Not `started_at`, which is read before the slots are counted, and so perhaps before an end.
    starts = [prompt["time"] for program in programs for prompt in program.prompts()]
    ends = [datetime.fromisoformat(turn["ended_at"]).timestamp() for turn in turns]
    assert len(starts) == len(ends)
    for now in starts:
        assert sum(start <= now for start in starts) - sum(end <= now for end in ends) <= 2


def test_someone_with_a_backlog_does_not_keep_a_colleague_waiting(cluster):
    team, busy = new_team(cluster, max_running=1)
    colleague = join(cluster, team)
    first, program = scripted(busy)
    held = HeldTurn(busy, first, program)
    backlog = [busy.prompt(s) for s in (first, *(busy.create_session("scripted") for _ in "ab"))]
    late = colleague.prompt(colleague.create_session("scripted"))
    held.release()

    started = colleague.wait_turn(late, "completed")["started_at"]
    others = [busy.wait_turn(turn, "completed")["started_at"] for turn in backlog]
    assert sum(other < started for other in others) <= 1


def test_cancelled_and_closed_work_leaves_the_line(cluster):
    _, member = new_team(cluster, max_running=1)
    running, program = scripted(member)
    HeldTurn(member, running, program)
    gone, last = (member.create_session("scripted") for _ in range(2))
    cancelled, turn = member.prompt(gone), member.prompt(last)

    ok(member.delete(f"/v1/sessions/{gone['id']}/turns/{cancelled['id']}"), 204)
    assert member.session(gone)["reason"] is None
    member.close_session(running)
    member.wait_turn(turn, "completed")
    member.run(gone)
