"""A rollout outlives the worker that runs it, and a command is never overtaken."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.fleet.rollouts.fleet import Fleet, agent_of, counted
from tests.operations.flower import Flower
from tests.support import scripted_agent
from tests.support.scripted_agent import ScriptedAgent
from tests.support.waiting import eventually

LARGE = {"model": "large"}
PATIENT = {"LEASE_SECONDS": 10, "APPLY_TIMEOUT_SECONDS": 600, "PROBE_TIMEOUT_SECONDS": 600}
SCRIPTED = {"scripted": scripted_agent.definition()}
on_each_database = pytest.mark.parametrize("database", ["sqlite", "postgres"])

pytestmark = pytest.mark.slow


def runner_of(cluster, rollout):
    query = f"SELECT worker_name FROM rollouts WHERE id = '{rollout['id']}'"
    name = eventually(lambda: cluster.sql(query)[0][0], what="a worker to claim the rollout")
    return next(worker for worker in cluster.workers if worker.name == name)


def create_many(fleet, count, *provider, **config):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda _: fleet.stored(*provider, **config)["id"], range(count)))


def start_processes(fleet, count):
    sessions = [fleet.stored() for _ in range(count)]
    for turn in [fleet.api.prompt(session) for session in sessions]:
        fleet.api.wait_turn(turn, "completed")
    return [fleet.api.session(session) for session in sessions]


def start_one_on_each_worker(fleet, cluster):
    """A worker that is late with a renewal is passed over, however little it has to do."""
    placed = {}
    while len(placed) < len(cluster.workers):
        [session] = start_processes(fleet, 1)
        if placed.setdefault(session["worker"], session) is not session:
            fleet.api.close_session(session)
    return list(placed.values())


def suspend_agents(sessions):
    processes = [psutil.Process(agent_of(session).pids()[-1]) for session in sessions]
    for process in processes:
        process.suspend()
    return processes


@pytest.mark.timeout(600)
@on_each_database
def test_a_thousand_sessions_end_right_after_the_runner_is_killed_halfway(
    make_cluster, tmp_path, database
):
    # The rollout stands still at the first session of `gated`, whose probe waits for a file.
    gated = ScriptedAgent(tmp_path / "gated", start_gate=tmp_path / "gate")
    providers = {**SCRIPTED, "gated": gated.definition()}
    cluster = make_cluster(database=database, workers=2, providers=providers, settings=PATIENT)
    fleet = Fleet(cluster.api)
    expected = dict.fromkeys(create_many(fleet, 480), "deferred")
    expected |= dict.fromkeys(create_many(fleet, 10, model="large"), "unchanged")
    expected |= dict.fromkeys(create_many(fleet, 10, "demo"), "refused")
    late = create_many(fleet, 450, "gated")
    expected |= dict.fromkeys(late, "deferred")
    live = start_one_on_each_worker(fleet, cluster) + start_processes(fleet, 48)

    rollout = fleet.start(LARGE)
    eventually(gated.starts, what="the probe to begin")
    assert fleet.read(rollout)["counts"]["pending"] == 500
    runner = runner_of(cluster, rollout)
    runner.kill()
    (tmp_path / "gate").touch()
    done = fleet.wait(rollout, "completed")

    expected |= {s["id"]: "deferred" if s["worker"] == runner.name else "applied" for s in live}
    assert {id_: item["result"] for id_, item in fleet.results(rollout).items()} == expected
    assert done["total"] == 1000
    assert 0 < done["counts"]["applied"] < 50
    sessions = {session["id"]: session for session in cluster.api.items("/v1/sessions")}
    for session_id, result in expected.items():
        session = sessions[session_id]
        assert (session["config"].get("model") == "large") == (result != "refused")
        assert session["etag"] == ('"2.1"' if result in ("applied", "deferred") else '"1.0"')
    for turn in [fleet.api.prompt(session) for session in (*live, late[-1])]:
        fleet.api.wait_turn(turn, "completed")
    assert {agent_of(session).prompts()[-1]["model"] for session in live} == {"large"}
    assert gated.prompts()[-1]["model"] == "large"


@pytest.fixture
def watched(make_cluster):
    cluster = make_cluster(workers=2, providers=SCRIPTED, settings=PATIENT)
    with Flower(cluster) as flower:
        yield cluster, flower


def test_a_wave_in_flight_survives_its_runner_and_flower_shows_both_runs(watched):
    cluster, flower = watched
    fleet = Fleet(cluster.api)
    sessions = start_one_on_each_worker(fleet, cluster)
    agents = suspend_agents(sessions)
    rollout = fleet.start(LARGE)

    def jobs():
        return sorted(flower.jobs(name="midflight.rollout"), key=lambda job: job["uuid"])

    eventually(lambda: [job["state"] for job in jobs()] == ["STARTED"], what="a started job")
    eventually(lambda: not fleet.read(rollout)["counts"]["pending"], what="the wave to commit")
    runner = runner_of(cluster, rollout)
    runner.kill()
    for session, agent in zip(sessions, agents, strict=True):
        if session["worker"] != runner.name:
            agent.resume()

    assert counted(fleet.wait(rollout, "completed")) == {"applied": 1, "deferred": 1}
    assert [fleet.next_prompt(session)["model"] for session in sessions] == ["large"] * 2
    eventually(lambda: [job["state"] for job in jobs()] == ["FAILURE", "SUCCESS"], what="two runs")
    lost, finished = jobs()
    assert (lost["exception"], finished["result"]) == ("worker_lost", "completed")
    assert finished["runtime"] > 0
    assert finished["args"] == repr([rollout["id"]])
    assert "large" not in str(jobs())


@on_each_database
def test_no_wave_follows_a_pause_or_a_rollback(make_cluster, database):
    cluster = make_cluster(database=database, providers=SCRIPTED, settings=PATIENT)
    fleet = Fleet(cluster.api)
    sessions = start_processes(fleet, 21)
    in_first_wave, in_second_wave = suspend_agents([sessions[0], sessions[10]])
    rollout = fleet.start(LARGE)
    eventually(lambda: fleet.read(rollout)["counts"]["pending"] == 11, what="the first wave")

    fleet.steer(rollout, "pause")
    in_first_wave.resume()
    eventually(lambda: not cluster.sql("SELECT 1 FROM rollouts WHERE due"), what="the run to end")
    assert counted(fleet.wait(rollout, "paused")) == {"applied": 10, "pending": 11}

    fleet.steer(rollout, "resume")
    eventually(lambda: fleet.read(rollout)["counts"]["pending"] == 1, what="the second wave")
    assert fleet.steer(rollout, "rollback")["status"] == "running"
    in_second_wave.resume()
    assert counted(fleet.wait(rollout, "rolled_back")) == {"rolled_back": 20, "pending": 1}
    assert not fleet.api.events(sessions[20], "config.changed")
    assert {fleet.next_prompt(session)["model"] for session in sessions} == {"small"}


def test_a_wave_that_hangs_keeps_no_other_session_from_its_turn(make_cluster):
    cluster = make_cluster(providers=SCRIPTED, settings=PATIENT)
    fleet = Fleet(cluster.api)
    sessions = start_processes(fleet, 11)
    [in_first_wave] = suspend_agents(sessions[:1])
    rollout = fleet.start(LARGE)
    eventually(lambda: fleet.overrides(sessions[0]), what="the first wave")

    assert fleet.next_prompt(sessions[10])["model"] == "small"

    in_first_wave.resume()
    assert counted(fleet.wait(rollout, "completed")) == {"applied": 11}


def test_a_rollout_waits_through_a_restart_of_everything(make_cluster):
    cluster = make_cluster(providers=SCRIPTED)
    fleet = Fleet(cluster.api)
    canary, rest = fleet.live(), fleet.stored()
    rollout = fleet.roll_out(LARGE, canary=1)

    eventually(lambda: not cluster.sql("SELECT 1 FROM rollouts WHERE due"), what="the run to end")
    cluster.workers[0].drain()
    cluster.redis.restart()
    cluster.apis[0].restart()
    cluster.add_worker()

    assert fleet.read(rollout)["status"] == "canary"
    fleet.api.run(canary)
    fleet.wait(rollout, "completed")
    assert fleet.next_prompt(rest)["model"] == "large"
