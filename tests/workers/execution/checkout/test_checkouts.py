"""Making a session's checkout."""

import subprocess

import pytest

from tests.support.api import ok
from tests.support.git_server import PASSWORD, USER, git
from tests.support.servers import free_port

pytestmark = pytest.mark.slow


def test_each_session_gets_a_branch_of_its_own_from_a_fresh_fetch(cluster, upstream, start):
    first = start(upstream, cluster.client_as("member", "ada@example.invalid"))
    first.run()
    newer = upstream.commit({"new.txt": "new\n"})
    second = start(upstream)
    second.run()

    assert second.repository == {
        "name": upstream.name,
        "ref": "main",
        "base": newer,
        "branch": f"midflight/{second.id}",
    }
    assert first.git("rev-parse", "HEAD") == first.repository["base"] != newer
    assert first.git("branch", "--show-current") == first.branch
    assert first.git("config", "--local", "user.email") == "ada@example.invalid"
    assert (second.folder / "new.txt").exists()
    assert not (first.folder / "new.txt").exists()
    assert second.git("status", "--porcelain") == ""
    assert second.git("rev-parse", "origin/main") == newer
    assert "count: 0\nsize: 0\nin-pack: 0" in second.git("count-objects", "-v")


def test_a_ref_is_a_branch_a_tag_a_commit_or_any_other_ref(upstream, start):
    first = upstream.git("rev-parse", "main")
    upstream.git("tag", "--annotate", "--message=One", "v1", first)
    on_topic = upstream.commit({}, "topic")
    proposed = upstream.commit({}, "gone")
    upstream.git("update-ref", "refs/pull/1/head", proposed)
    upstream.git("branch", "-D", "gone")
    bases = {"topic": on_topic, "v1": first, first[:10]: first, "refs/pull/1/head": proposed}

    for ref, base in bases.items():
        job = start(upstream, ref=ref)
        job.run()
        assert (job.repository["ref"], job.git("rev-parse", "HEAD")) == (ref, base)


def test_the_credential_is_in_no_file_log_or_event(cluster, upstream, start):
    job = start(upstream)
    job.run()
    job.run({"a.txt": "a\n"})
    job.publish()

    found = subprocess.run(["grep", "-rls", PASSWORD, cluster.folder], capture_output=True)
    assert found.stdout == b""
    assert PASSWORD not in str(job.api.events(job.id))


def test_a_token_goes_with_the_user_of_the_url_however_it_was_saved(api, git_server, start):
    upstream = git_server.repository()
    url = upstream.url.replace("://", f"://{USER}@")
    upstream.register(api, login=f"\ufeff {PASSWORD}\r\n", url=url)
    start(upstream).run()


def test_a_path_serves_as_a_url_and_may_be_a_shallow_clone(api, git_server, start, tmp_path):
    upstream = git_server.repository()
    upstream.commit({"b.txt": "b\n"})
    git(tmp_path, "clone", "--depth=1", f"file://{upstream.path}", "laptop")
    git(tmp_path / "laptop", "switch", "--create", "at-work")
    ok(api.put(f"/v1/repositories/{upstream.name}", json={"url": str(tmp_path / "laptop")}))
    job = start(upstream)
    job.run()
    job.run({"c.txt": "c\n"})

    assert job.repository["ref"] == "at-work"
    assert job.publish()["commit"] == git(tmp_path / "laptop", "rev-parse", job.branch)
    assert len(job.git("log", "--oneline").splitlines()) == 2


def test_setup_runs_once_and_what_it_makes_is_in_no_turns_diff(api, git_server, start):
    setup = "mkdir -p ignored\r\necho $WORD >> ignored/runs\r\necho made > made.txt\r\n"
    job = start(git_server.repository().register(api, setup=setup), config={"env": {"WORD": "a"}})
    turn = job.run()
    api.configure(job.id, env={"WORD": "b"})  # takes a new process
    job.run()

    assert (job.folder / "ignored/runs").read_text() == "a\n"
    assert job.diff(turn)["files"] == []
    assert [file["path"] for file in job.diff()["files"]] == ["made.txt"]


def test_a_failing_setup_shows_its_output_and_is_tried_again(api, git_server, start):
    upstream = git_server.repository().register(api, setup="touch half; echo no compiler; exit 3")
    job = start(upstream)

    assert job.failure() == (
        "setup_failed",
        "The repository's setup exited with status 3: no compiler",
    )
    upstream.register(api, setup="true")
    job.run()
    assert not (job.folder / "half").exists()


@pytest.mark.parametrize(
    ("fault", "reason", "words"),
    [
        ({"default_ref": "mian"}, "ref_not_found", "no branch, tag or commit 'mian'"),
        ({"default_ref": "1" * 40}, "ref_not_found", "no branch, tag or commit"),
        ({"login": "robot:wrong-password"}, "credential_refused", "refused the credential"),
        ({"credential": None}, "credential_refused", "or needs one"),
        ({"url": "/no/such/folder"}, "repository_unreachable", "not appear to be a git repository"),
    ],
)
def test_a_failed_fetch_names_its_cause(api, git_server, start, fault, reason, words):
    job = start(git_server.repository().register(api, **fault))
    said_reason, detail = job.failure()
    assert said_reason == reason
    assert words in detail
    assert "wrong-password" not in detail


def test_a_session_carries_on_once_its_server_can_be_reached(api, git_server, start):
    upstream = git_server.repository().register(api, url=f"http://127.0.0.1:{free_port()}/a.git")
    job = start(upstream)
    assert job.failure()[0] == "repository_unreachable"
    upstream.register(api)
    job.run()


def test_an_empty_repository_asks_for_a_first_commit(api, git_server, start):
    upstream = git_server.repository({}).register(api)
    job = start(upstream)
    assert job.failure()[0] == "repository_empty"
    upstream.commit({"a.txt": "a\n"}, "not-the-default")
    job.run()
    assert job.repository["ref"] == "not-the-default"


def test_submodules_and_large_file_storage_are_named_as_left_out(api, git_server, start):
    upstream = git_server.repository({".gitattributes": "*.psd filter=lfs\n"}).register(api)
    (upstream.clone / "lib").mkdir()
    git(upstream.clone, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    upstream.commit({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ../lib\n'})
    job = start(upstream)
    job.run()

    codes = {notice["code"] for notice in job.events("session.notice")}
    assert codes == {"submodules_left_out", "lfs_left_out"}
    assert job.events("workspace.saved") == job.events("workspace.unsaved") == []


def test_a_session_on_a_repository_has_no_other_workspace(cluster, api, upstream, start):
    (cluster.workspaces / upstream.name).mkdir()
    config = {"workspace": upstream.name}
    body = {"provider": "demo", "repository": upstream.name, "config": config}

    assert "own checkout" in ok(api.post("/v1/sessions", json=body), 400)["detail"]
    assert (
        "own checkout"
        in ok(api.patch(f"{start(upstream).path}/config", json=config), 400)["detail"]
    )


def test_a_name_given_to_another_repository_shows_nothing_of_the_first(api, git_server, start):
    first = git_server.repository({"private.txt": "private\n"}).register(api)
    start(first).run()
    other = git_server.repository({"public.txt": "public\n"})
    first.register(api, url=other.url)
    job = start(first)
    job.run()

    objects = job.git("cat-file", "--batch-all-objects", "--batch-check")
    assert other.git("rev-parse", "main:public.txt") in objects
    assert first.git("rev-parse", "main:private.txt") not in objects
