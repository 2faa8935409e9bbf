"""The worker's reads and writes among the files of a hostile program."""

import os
import pwd
import threading

import pytest

from midflight_workers.execution.account import Account
from midflight_workers.execution.files import Files

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "notes").write_text("private")
    return tmp_path / "outside"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def test_no_link_is_followed_at_any_step(home, outside):
    files = Files(None)
    (home / "folder").symlink_to(outside)
    (home / "file").symlink_to(outside / "notes")
    for path in (home / "folder" / "notes", home / "file", home / ".." / "outside" / "notes"):
        assert not files.is_file(path)
        with pytest.raises(OSError, match=str(home)):
            files.read(path)
    assert files.find(home, "**/*") == files.find(home / "folder", "*") == []
    with pytest.raises(OSError, match="link"):
        files.write(home / "folder" / "notes", b"overwritten")
    files.write(home / "file", b"replaces the link")
    assert (outside / "notes").read_text() == "private"


def test_a_pipe_is_refused_without_waiting_for_a_writer(home):
    os.mkfifo(home / "history")
    with pytest.raises(OSError, match="Not a regular file"):
        Files(None).read(home / "history")


def test_a_folder_swapped_for_a_link_during_a_write_leads_nowhere(home, outside):
    with Files(None).replace(home / "folder" / "notes") as file:
        (home / "folder").rename(home / "moved")
        (home / "folder").symlink_to(outside)
        file.write(b"ours")
    assert (outside / "notes").read_text() == "private"
    assert (home / "moved" / "notes").read_text() == "ours"


def test_a_folder_that_keeps_turning_into_a_link_never_shows_what_lies_behind(home, outside):
    (home / "real").mkdir()
    (home / "real" / "notes").write_text("ours")
    (home / "link").symlink_to(outside)

    def swap():
        for name in ("real", "link") * 1000:
            (home / name).rename(home / "folder")
            (home / "folder").rename(home / name)

    swapping, seen = threading.Thread(target=swap), set()
    swapping.start()
    while swapping.is_alive():
        try:
            seen.add(Files(None).read(home / "folder" / "notes"))
        except OSError:
            continue
    assert seen <= {b"ours"}


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(home):
    (home / "notes").write_text("old")
    with pytest.raises(ZeroDivisionError), Files(None).replace(home / "notes") as file:
        file.write(b"%d" % (1 / 0))
    assert {path.name: path.read_text() for path in home.iterdir()} == {"notes": "old"}


@as_root
def test_the_operators_links_are_followed_and_the_programs_are_not(home, outside):
    nobody = Account.named("nobody")
    for name in ("operators", "programs"):
        (home / name).symlink_to(outside)
    os.lchown(home / "programs", nobody.uid, nobody.gid)
    files = Files(nobody)
    assert files.is_file(files.locate(home / "operators", "notes"))
    assert not files.is_file(files.locate(home / "programs", "notes"))


@as_root
def test_a_folder_is_handed_over_and_back_but_nothing_that_it_links_to(home, outside):
    (home / "src").mkdir()
    (home / "src" / "main.py").touch()
    (home / "soft").symlink_to(outside)
    (home / "hard").hardlink_to(outside / "notes")
    Files(Account.named("nobody")).hand_over(home)
    theirs = {home, home / "src", home / "src" / "main.py"}
    assert {path.stat().st_uid for path in theirs} == {pwd.getpwnam("nobody").pw_uid}
    assert {path.stat().st_uid for path in (outside, outside / "notes")} == {0}
    Files(None).hand_over(home)
    assert {path.stat().st_uid for path in theirs} == {0}
