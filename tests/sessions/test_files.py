"""Files go in and out of a workspace through a worker, and never from outside it."""

import os
import pwd
import random
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.api import ok
from tests.support.checkouts import NO_SHARED_VOLUME, Job, lose_with_its_disk
from tests.support.git_server import GitServer
from tests.support.sandbox import require_sandbox
from tests.support.scripted_agent import definition
from tests.support.waiting import eventually

MIB = 1024 * 1024


class Files:
    def __init__(self, api, session):
        self.api, self.id = api, session["id"]
        self.folder = Path(session["config"]["workspace"])

    def route(self, path):
        return f"/v1/sessions/{self.id}/files/" + quote(path, safe="").replace(".", "%2E")

    def get(self, path, **params):
        return self.api.get(self.route(path), params=params)

    def put(self, path, content=b"new"):
        return self.api.put(self.route(path), content=content)


def refusal(response):
    return response.status_code, response.json()["code"]


@pytest.fixture
def files(single_cluster):
    api = single_cluster.api
    files = Files(api, api.create_session("scripted"))
    ok(files.get(""))  # makes the folder
    yield files
    api.close_session(files.id)


def test_bytes_go_up_and_down_whole_and_are_not_left_in_the_database(cluster, api):
    files = Files(api, api.create_session())
    content = b"\xef\xbb\xbf\r\n" + random.Random(0).randbytes(2 * MIB)

    assert ok(files.put("in/data.bin", content)) == {"path": "in/data.bin", "size": len(content)}
    assert files.get("in/data.bin").content == content
    assert (files.folder / "in/data.bin").read_bytes() == content
    assert cluster.sql(f"SELECT name FROM parcels WHERE session_id = '{files.id}'") == []
    assert "data.bin" not in str(cluster.sql("SELECT arguments, result FROM jobs"))
    assert api.events(files.id) == []


def test_files_are_served_during_a_turn_and_after_the_close(files):
    turn = files.api.prompt(files.id, f"wait {files.folder / 'go'}\necho done")
    files.api.wait_turn(turn, "running")
    ok(files.put("go", b""))
    assert files.api.wait_turn(turn, "completed")["text"] == "done"
    files.api.close_session(files.id)

    assert (files.get("go").status_code, files.get("go").content) == (200, b"")
    assert refusal(files.put("go")) == (409, "session_closed")
    assert [event["type"] for event in files.api.events(files.id)].count("session.closed") == 1


def test_odd_names_are_kept_and_a_folder_is_listed_in_pages(files):
    names = ["%2e%2e", "-rf", "a\nb", "a\n", 'q"?#;', "ünï <b>.html"]
    for name in names:
        ok(files.put(f"odd/{name}", name.encode()))
    (files.folder / "odd" / os.fsdecode(b"\xe9")).mkdir()
    first = ok(files.get("odd", limit=4))
    listed = first["items"] + ok(files.get("odd/", after=first["next"]))["items"]

    assert [files.get(f"odd/{name}").content.decode() for name in names] == names
    assert [entry["name"] for entry in listed] == sorted([*names, "\\xe9"])
    assert {"name": "-rf", "type": "file", "size": 3} in listed
    assert ok(files.api.get(f"/v1/sessions/{files.id}/files"))["items"] == [
        {"name": "odd", "type": "folder", "size": None}
    ]


def test_a_browser_cannot_run_a_download_as_a_page(files):
    ok(files.put('a".html', b"<script>alert(1)</script>"))
    headers = files.get('a".html').headers

    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"] == "attachment; filename*=UTF-8''a%22.html"
    assert headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in headers["content-security-policy"]


def test_no_path_or_link_leads_out_of_the_workspace(files, tmp_path):
    (tmp_path / "private").write_text("private")
    (files.folder / "file").symlink_to(tmp_path / "private")
    (files.folder / "folder").symlink_to(tmp_path)
    (files.folder / "dangling").symlink_to(tmp_path / "absent")

    for call in (files.get, files.put):
        for path in ("../x", "a/../../x", str(tmp_path / "private")):
            assert refusal(call(path)) == (400, "invalid_path")
        for path in ("file", "folder", "folder/private", "folder/new/x", "dangling"):
            assert refusal(call(path)) == (403, "outside_workspace")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("private", "private")]


def test_a_link_within_the_workspace_is_followed_and_a_file_keeps_its_mode(files):
    (files.folder / "run.sh").touch(0o750)
    (files.folder / "link").symlink_to("run.sh")

    assert ok(files.put("link"))["path"] == "run.sh"
    assert files.get("link").content == b"new"
    assert (files.folder / "run.sh").stat().st_mode & 0o777 == 0o750


def test_what_is_no_ordinary_file_is_refused_by_name(files):
    os.mkfifo(files.folder / "pipe")
    (files.folder / "loop").symlink_to("loop")
    ok(files.put("folder/file"))
    (files.folder / "huge").touch()
    os.truncate(files.folder / "huge", 64 * MIB + 1)

    for path in ("pipe", "loop", "folder/file/below"):
        assert refusal(files.get(path)) == refusal(files.put(path)) == (409, "not_a_file")
    assert refusal(files.put("folder")) == (409, "not_a_file")
    assert refusal(files.put("folder/")) == refusal(files.put("x" * 300)) == (400, "invalid_path")
    assert refusal(files.put(".GIT/config")) == (403, "file_forbidden")
    assert refusal(files.get("absent")) == (404, "file_not_found")
    assert refusal(files.get("huge")) == (413, "file_too_large")
    assert refusal(files.put("big", bytes(10 * MIB + 1))) == (413, "body_too_large")


def test_files_follow_their_sessions_permissions(single_cluster, files):
    ok(files.put("a"))
    viewer, member = single_cluster.client_as("viewer"), single_cluster.client_as("member")

    assert viewer.get(files.route("a")).content == b"new"
    assert refusal(viewer.put(files.route("a"))) == (403, "forbidden")
    assert refusal(member.get(files.route("a"))) == (404, "session_not_found")
    assert refusal(member.put(files.route("a"))) == (404, "session_not_found")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_root_worker_reads_and_writes_only_what_the_programs_user_may(make_cluster, tmp_path):
    require_sandbox()
    providers = {"humble": definition(user="nobody"), "scripted": definition()}
    cluster = make_cluster(providers=providers, file={"workspace_roots": [tmp_path]})
    api = cluster.api
    for session in (api.create_session("humble"), api.create_session("scripted", sandbox=True)):
        files = Files(api, session)
        ok(files.put("new/file"))
        (files.folder / "roots").touch(0o600)
        (files.folder / "closed").mkdir(0o755)

        owners = {(files.folder / path).stat().st_uid for path in ("new", "new/file")}
        assert owners == {pwd.getpwnam("nobody").pw_uid}
        assert refusal(files.get("roots")) == (403, "file_forbidden")
        assert refusal(files.put("closed/file")) == (403, "file_forbidden")

    around_the_server = Files(api, api.create_session(workspace=str(cluster.folder)))
    for path in ("worker-1/data", "midflight.toml", "midflight.db"):
        assert refusal(around_the_server.get(path)) == (403, "file_forbidden")


def test_files_that_were_put_in_a_checkout_outlive_the_workers_disk(make_cluster, tmp_path):
    cluster = make_cluster(providers={"scripted": definition()}, **NO_SHARED_VOLUME)
    with GitServer(tmp_path) as server:
        job = Job(cluster, server.repository().register(cluster.api), provider="scripted")
        files = Files(cluster.api, cluster.api.session(job.id))
        paths = ["before a turn", "ignored/.env", "during a turn"]
        for path in paths[:2]:
            ok(files.put(path, path.encode()))
        cluster.api.wait_turn(cluster.api.prompt(job.id, "sleep 600"), "running")
        ok(files.put(paths[2], paths[2].encode()))

        lose_with_its_disk(cluster.workers[0])
        assert refusal(files.get(paths[0])) == (503, "no_worker")
        cluster.add_worker()

        assert [files.get(path).text for path in paths] == paths
        eventually(lambda: "during a turn" in [file["path"] for file in job.diff()["files"]])
        assert not files.folder.exists(), "the API node has no workspace"
