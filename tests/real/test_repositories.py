"""From a repository to a branch, across the loss of a worker and its disk."""

from contextlib import suppress

import pytest

from tests.real.chat import lacks
from tests.real.programs import CLAUDE, CODEX
from tests.support.checkouts import NO_SHARED_VOLUME, Job, lose_with_its_disk
from tests.support.cluster import Cluster
from tests.support.git_server import PASSWORD, GitServer
from tests.support.model_server import Gate, Say
from tests.support.waiting import DEADLINE, eventually


@pytest.fixture(scope="module")
def cluster(model_server, tmp_path_factory):
    folder, providers = tmp_path_factory.mktemp("repositories"), {}
    for program in (CLAUDE, CODEX):
        with suppress(pytest.skip.Exception):
            providers[program.name] = program.define(model_server, folder / program.name)
    with Cluster(folder, providers=providers, **NO_SHARED_VOLUME) as cluster:
        yield cluster


@pytest.fixture
def upstream(cluster, program, model_server, tmp_path):
    program.define(model_server, tmp_path)  # skips if it is not installed
    with GitServer(tmp_path) as server:
        yield server.repository().register(cluster.api)


def replace_worker(cluster):
    lose_with_its_disk(cluster.workers[-1])
    cluster.add_worker()


def run(job, models, prompt, *steps):
    """Returns the last request that the model got."""
    models.script(*steps)
    job.api.run(job.id, prompt)
    return models.turn_requests[-1]


@pytest.mark.parametrize("sandbox", [True, False], ids=["sandboxed", "unconfined"])
def test_a_program_edits_commits_and_publishes_across_the_loss_of_its_worker(
    cluster, model_server, program, upstream, sandbox
):
    # Claude Code refuses full access as root, which it may be without a sandbox.
    mode = "full_access" if sandbox or program is CODEX else "ask"
    config = {"sandbox": sandbox, "permission_mode": mode}
    job = Job(cluster, upstream, cluster.client_as("admin", "ada"), program.name, config=config)

    def shell(prompt, command):
        model_server.script(program.shell(command), Say(f"did the {prompt}"))
        turn = job.api.prompt(job.id, prompt)
        if mode == "ask":
            job.api.answer(job.api.wait_approval(job.id))
        job.api.wait_turn(turn, "completed")
        return model_server.turn_requests[-1]

    shell("first job", "echo three >> README.md; git commit -qam Count; echo draft > notes.txt")
    replace_worker(cluster)
    request = shell("second job", "sed s/draft/final/ notes.txt | tee final.txt; git log -1")
    published = job.publish("Finish the notes")

    assert lacks(request, "did the first job", "ada@midflight.invalid", PASSWORD) == [PASSWORD]
    log = upstream.git("log", "--format=%an: %s", f"main..{published['branch']}")
    assert log.splitlines() == ["ada: Finish the notes", "ada: Count"]
    assert upstream.git("show", f"{job.branch}:README.md") == "one\ntwo\nthree"
    assert upstream.git("show", f"{job.branch}:final.txt") == "final"
    assert [file["path"] for file in job.diff()["files"]] == ["README.md", "final.txt", "notes.txt"]
    assert job.events("context.lost") == job.events("workspace.lost") == []
    job.api.close_session(job.id)


@pytest.mark.parametrize("program", [CODEX], ids=["codex"])
def test_publishing_commits_for_a_codex_that_cannot(cluster, model_server, program, upstream):
    job = Job(cluster, upstream, provider="codex", config={"permission_mode": "accept_edits"})
    run(job, model_server, "go", program.shell("echo 3 >> README.md; git commit -am Own"), Say())

    assert job.git("rev-parse", "HEAD") == job.repository["base"]
    job.publish("Count")
    assert upstream.git("show", f"{job.branch}:README.md") == "one\ntwo\n3"
    job.api.close_session(job.id)


def test_a_turn_that_was_cut_off_is_gone_from_both_files_and_conversation(
    cluster, model_server, program, upstream
):
    config = {"sandbox": True, "permission_mode": "full_access"}
    job = Job(cluster, upstream, provider=program.name, config=config)
    run(job, model_server, "whole turn", program.shell("touch whole"), Say("whole reply"))
    saved = f"SELECT SUM(size) FROM history WHERE session_id = '{job.id}'"
    before = cluster.sql(saved)
    model_server.script(program.shell("touch halfway"), gate := Gate(Say()))
    job.api.prompt(job.id, "cut turn " * 300)
    assert gate.reached.wait(DEADLINE)
    eventually(lambda: cluster.sql(saved)[0][0] > before[0][0] + 2700, what="its history")
    replace_worker(cluster)
    model_server.reset()
    request = run(job, model_server, "go on", Say())

    assert lacks(request, "whole reply", "cut turn", "halfway") == ["cut turn", "halfway"]
    assert [file["path"] for file in job.diff()["files"]] == ["whole"]
    assert len(job.events("workspace.lost")) == 1
    assert job.events("context.lost") == []
    job.api.close_session(job.id)
