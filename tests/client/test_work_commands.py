"""From a repository to a branch on the command line, and files in and out."""

import asyncio
import subprocess

import pexpect
import pytest

from midflight import AsyncClient, MidflightError
from tests.support.cluster import MIDFLIGHT
from tests.support.git_server import git
from tests.support.waiting import DEADLINE

HOSTILE = "\x1b]0;title\x07\x9b2J"


@pytest.fixture
def env(cluster):
    return cluster.environment(settings={"URL": cluster.url, "TOKEN": cluster.token})


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "my project" / "src").mkdir(parents=True)
    git(folder.parent, "init", "--initial-branch=topic")
    (folder / "a.txt").write_bytes(b"one\r\n")
    git(folder, "add", ".")
    git(folder, "commit", "--message", "Begin")
    return folder.parent


def piped(env, *arguments):
    return subprocess.run([MIDFLIGHT, *arguments], env=env, capture_output=True, check=True).stdout


def on_a_terminal(env, *arguments):
    return pexpect.run(f"{MIDFLIGHT} {' '.join(arguments)}", env=env, timeout=DEADLINE).decode()


def test_the_client_moves_files_blocking_or_not(cluster, session):
    async def read():
        async with AsyncClient(cluster.url, cluster.token) as client:
            return await client.session(session.id).read_file("a b/ü.txt")

    assert session.write_file("a b/ü.txt", "ü").size == 2
    assert asyncio.run(read()) == "ü".encode()
    assert [entry.name for entry in session.list_files("a b")] == ["ü.txt"]
    with pytest.raises(MidflightError, match="is a folder"):
        session.read_file("a b")
    with pytest.raises(MidflightError, match=r"no `\.\.`"):
        session.read_file("../../turns")


@pytest.mark.slow
def test_the_shells_repository_becomes_a_branch(cluster, cli, client, env, project, tmp_path):
    (project / "uncommitted").touch()
    (tmp_path / "notes.txt").write_text(f"{HOSTILE}\r\n", newline="")
    arguments = ["--repo", ".", "--attach", tmp_path / "notes.txt", "Read the notes"]
    chat = cluster.cli("chat", "-p", "demo", *arguments, cwd=project / "src", input="")
    assert chat.returncode == 0, chat.stderr
    session = client.session(client.sessions(order="newest", limit=1)[0].id)
    repository = session.get().repository
    session.write_file("src/a.txt", b"one\r\ntwo\r\n")

    assert "without uncommitted changes" in chat.stderr
    assert session.turns()[0].prompt.endswith("working folder:\n- notes.txt")
    assert (client.repository(repository.name).url, repository.ref) == (str(project), "topic")
    git(project, "apply", stdin=piped(env, "diff"))
    assert (project / "src/a.txt").read_bytes() == b"one\r\ntwo\r\n"
    assert (project / "notes.txt").read_bytes() == (tmp_path / "notes.txt").read_bytes()
    shown = on_a_terminal(env, "diff")
    assert "title" in shown
    assert not any(control in shown for control in ("\x1b]", "\x07", "\x9b"))
    assert repository.branch in cli("publish", "-m", "Add notes").stdout
    assert git(project, "log", "--format=%s", repository.branch) == "Add notes\nBegin"

    again = cli.json("sessions", "create", "-p", "demo", "--repo", project, "--ref", "topic")
    assert again["repository"]["name"] == repository.name
    said = cli("chat", "-s", again["id"], input=f"/attach {tmp_path}/notes.txt\n/diff\n")
    assert "added" in said.stderr
    cli("sessions", "close", "--purge", session.id, again["id"])
    assert client.sessions(id_prefix=session.id) == []
    cli("repo", "delete", repository.name)


@pytest.mark.slow
def test_repositories_are_added_listed_and_deleted(cli, name, tmp_path):
    cli("repo", "add", name, "ssh://git.invalid/shop", "--setup", "make", "--branch-prefix", "ai/")

    assert name in cli("repo").stdout
    assert cli.json("repo", "show", name)["branch_prefix"] == "ai/"
    cli("repo", "delete", name)
    assert "not in a Git repository" in cli("chat", "--repo", tmp_path, "hi", code=1).stderr


@pytest.mark.slow
def test_a_pipe_gets_a_files_bytes_and_a_terminal_only_text(cli, env, session, tmp_path):
    content = b"\xff\x00\r\n" + HOSTILE.encode()
    (tmp_path / "data").write_bytes(content)
    cli("files", "put", session.id, tmp_path / "data", "in/")
    session.write_file(f"in/{HOSTILE}\nname", "")
    session.write_file("data", "another")

    assert piped(env, "files", "get", session.id, "in/data") == content
    for command in (["get", session.id, "in/data"], ["list", session.id, "in"]):
        shown = on_a_terminal(env, "files", *command)
        assert "title" in shown
        assert not any(control in shown for control in ("\x1b]", "\x07", "\x9b"))
    clash = cli("chat", "-s", session.id, "--attach", tmp_path / "data", "hi", code=1)
    assert "has another 'data'" in clash.stderr
    assert session.turns() == []
