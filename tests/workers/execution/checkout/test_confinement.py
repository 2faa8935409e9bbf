"""A checkout's config is the program's, and runs only where the program does."""

import pytest

from tests.support import scripted_agent
from tests.support.api import ok
from tests.support.checkouts import Job
from tests.support.git_server import PASSWORD
from tests.support.programs import program
from tests.support.sandbox import require_sandbox
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

HOOKS = ["pre-commit", "post-commit", "pre-push", "post-index-change", "reference-transaction"]


def test_a_planted_hook_or_filter_never_runs_outside_the_sandbox(api, git_server, start, tmp_path):
    program("bwrap")
    tmp_path.chmod(0o777)
    # Only outside the sandbox can a command reach `tmp_path`.
    tell = f"touch {tmp_path}/outside 2>/dev/null; echo ran >> ignored/inside"
    setup = (
        f"mkdir ignored; {tell}; env > ignored/env; touch $(cat .git/objects/info/alternates)/x; :"
    )
    upstream = git_server.repository().register(api, setup=setup)
    job = start(upstream, config={"sandbox": True})
    job.run()
    (job.folder / "ignored/inside").write_text("")
    for hook in HOOKS:
        (job.folder / ".git/hooks" / hook).write_text(f"#!/bin/sh\n{tell}\n")
        (job.folder / ".git/hooks" / hook).chmod(0o755)
    for key in ("filter.x.clean", "filter.x.smudge", "diff.x.textconv", "core.fsmonitor"):
        job.git("config", key, f"{tell}; cat")
    job.run({".gitattributes": "*.txt filter=x diff=x\n", "a.txt": "a\n"})
    job.run({"b.txt": "b\n"})
    job.diff()
    job.publish()

    assert upstream.git("show", f"{job.branch}:b.txt") == "b"
    assert "ran" in (job.folder / "ignored/inside").read_text()
    assert not (tmp_path / "outside").exists()
    assert PASSWORD not in (job.folder / "ignored/env").read_text()
    borrowed = (job.folder / ".git/objects/info/alternates").read_text().strip()
    assert not (job.folder / borrowed / "x").exists()


def test_a_sandboxed_setup_sees_the_providers_mounts(own_cluster, git_server, tmp_path):
    require_sandbox()
    (tools := tmp_path / "tools").mkdir()
    (tools / "install.sh").write_text("echo installed > done.txt\n")
    cluster = own_cluster(providers={"equipped": scripted_agent.definition(mounts=[str(tools)])})
    upstream = git_server.repository().register(cluster.api, setup=f"sh {tools}/install.sh")
    job = Job(cluster, upstream, provider="equipped", config={"sandbox": True})
    job.run()

    assert (job.folder / "done.txt").read_text() == "installed\n"


def test_a_checkout_stays_in_the_sandbox_of_a_turn_that_outlasts_the_setting(api, upstream, start):
    require_sandbox()
    job = start(upstream, provider="scripted", config={"sandbox": True})
    api.wait_turn(api.prompt(job.id, "sleep 600"), "running")
    owner = job.folder.stat().st_uid
    assert api.configure(job.id, sandbox=False)["deferred"] == ["sandbox"]
    ok(api.put(f"{job.path}/files/notes.txt", content=b"notes"))

    assert {path.stat().st_uid for path in (job.folder, job.folder / "notes.txt")} == {owner}


def test_a_sandbox_that_is_required_later_holds_for_a_closed_session(
    own_cluster, git_server, tmp_path
):
    require_sandbox()
    cluster = own_cluster()
    job = Job(cluster, git_server.repository().register(cluster.api))
    job.run({"a.txt": "a\n"})
    cluster.api.close_session(job.id)
    eventually(lambda: not cluster.api.session(job.id)["worker"])
    ok(cluster.api.put("/v1/policy", json={"require_sandbox": True}))
    job.git("config", "filter.x.clean", f"touch {tmp_path}/outside ran; cat")
    (job.folder / ".gitattributes").write_text("b.txt filter=x\n")
    (job.folder / "b.txt").write_text("b\n")
    job.publish()

    assert (job.folder / "ran").exists()
    assert not (tmp_path / "outside").exists()
