"""A purge takes a session out of the files that a real program keeps for all its sessions."""

import os
import uuid
from pathlib import Path

import pytest

from tests.real.chat import lacks
from tests.real.programs import CLAUDE, EVERY, on
from tests.support.api import ok
from tests.support.disks import files_holding
from tests.support.model_server import Say
from tests.support.waiting import eventually


@on(*EVERY)
@pytest.mark.parametrize("place", ["own folder", "named folder", "sandbox"])
def test_no_disk_has_a_purged_sessions_words_and_its_neighbour_goes_on(
    open_chat, steady, program, place
):
    if place == "sandbox" and program.name == "codex-acp":
        pytest.skip("a sandbox's home is removed whole, whatever the program")
    marker = f"marker-{uuid.uuid4().hex}"
    config = {"permission_mode": "ask", "sandbox": place == "sandbox"}
    if place == "named folder":
        (folder := steady.workspaces / uuid.uuid4().hex).mkdir()
        config["workspace"] = str(folder)
    neighbour, chat = open_chat(**config), open_chat(**config)
    neighbour.run(Say("the neighbour's reply"))
    # Claude Code keeps a background command's output in its temporary folder.
    shell = program.background_shell if program is CLAUDE else program.asking_shell
    turn = chat.begin(shell(f"touch made; echo {marker}"), Say(marker), prompt=marker)
    chat.api.answer(chat.api.wait_approval(chat.id))
    chat.finish(turn)
    workspace = chat.workspace
    eventually((workspace / "made").exists, what="the command, which may outlast its turn")
    temporary = Path(f"/tmp/claude-{os.geteuid()}").glob(f"*{workspace.name[-25:]}")
    disks = [steady.folder.parent, *temporary]
    assert files_holding(marker, *disks)

    ok(chat.api.delete(f"/v1/sessions/{chat.id}", params={"purge": True}), 204)
    chat.id = neighbour.id  # for the fixture to close

    assert files_holding(marker, *disks) == []
    assert (workspace / "made").exists() == (place == "named folder")
    neighbour.edit(env={"NEW": "process"})
    assert lacks(neighbour.run(Say()), "the neighbour's reply") == []
    assert neighbour.events("context.lost") == []
