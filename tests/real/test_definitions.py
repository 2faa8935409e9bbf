"""Other ways for an operator to define the real programs."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest

from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.providers.claude import ClaudeProvider
from tests.real.chat import Chat, lacks
from tests.real.programs import CLAUDE, CODEX, codex_options, codex_program
from tests.support.cluster import Cluster
from tests.support.model_server import Say


@pytest.fixture(scope="module")
def plain(model_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    claude, codex = (program.define(model_server, folder) for program in (CLAUDE, CODEX))
    for optional in ("IS_SANDBOX", "CLAUDE_CODE_MAX_RETRIES", "ENABLE_TOOL_SEARCH"):
        del claude["env"][optional]
    claude["env"]["CLAUDE_CONFIG_DIR"] = folder / "not" / "made" / "yet"
    codex["env"]["CODEX_HOME"] = folder / "nor" / "this"
    codex["command"] = [codex_program(), *codex_options(model_server), "app-server"]
    with Cluster(folder, providers={"claude": claude, "codex": codex}) as cluster:
        yield cluster


def test_a_plain_table_runs_and_resumes_with_a_tool_disabled(open_chat, plain, program):
    chat = open_chat(plain, permission_mode="accept_edits")
    chat.run(Say("first reply"))
    chat.edit(instructions="Be terse", disabled_tools=["Bash"])
    assert not lacks(chat.run(program.shell("touch made")), "first reply", "Be terse", "disabled")
    assert not chat.files


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a program as another user")
def test_another_user_continues_the_history_that_the_worker_restored(model_server, program):
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        (home := Path(name, "home")).mkdir()
        os.chown(home, nobody.pw_uid, nobody.pw_gid)
        definition = {**program.define(model_server, home), "user": "nobody"}
        definition["env"]["HOME"] = home
        if program is CLAUDE:  # the checkout may lie where that user cannot reach it
            [bundled] = ClaudeProvider.command(ProviderDefinition(kind="claude"))
            definition["command"] = [shutil.copy(bundled, name)]
        with Cluster(name, providers={program.name: definition}) as cluster:
            chat = Chat(cluster, model_server, program, "session", {"instructions": "Be terse"})
            chat.run(Say("first reply"))
            chat.edit(instructions="Be florid", permission_mode="full_access")
            shutil.rmtree(home / f".{program.name}")
            chat.run(program.shell("touch made"), Say("second reply"))
            assert (chat.workspace / "made").stat().st_uid == nobody.pw_uid
            chat.edit(instructions=None)
            assert not lacks(chat.run(), "first reply", "second reply")
