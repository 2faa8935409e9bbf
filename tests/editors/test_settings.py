"""The settings and the command in docs/editors.md, run as they are given."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.api import ok
from tests.support.cluster import MIDFLIGHT, clean_environment
from tests.support.editor import Editor
from tests.support.git_server import git
from tests.support.programs import program
from tests.support.up import Up
from tests.support.waiting import DEADLINE

MANUAL = (Path(__file__).parents[2] / "docs/editors.md").read_text()


def example(heading, language):
    return re.search(rf"## {heading}\n.*?```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def editor_of(heading, env, blanks):
    """Fills in only what the manual leaves to its reader."""
    settings = example(heading, "json")
    for blank, value in {"/path/to/midflight": MIDFLIGHT, **blanks}.items():
        assert blank in settings
        settings = settings.replace(blank, value)
    server = json.loads(settings)["agent_servers"]["midflight"]
    return Editor([server["command"], *server["args"]], {**env, **server["env"]})


def make_repository(folder):
    (folder / "cart.py").write_text("total = 0\n")
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Start")


def test_zeds_settings_work_in_the_folder_of_a_local_cluster(tmp_path):
    with Up(tmp_path, "--workers", 1) as up:
        up.wait_for_cluster()
        env = clean_environment(up.env["HOME"], {"DATA_DIR": up.data_dir})
        with editor_of("Zed", env, {}) as editor:
            thread = editor.new(up.project)
            ended = thread.begin("write")
            thread.press(thread.next_request(), "allow_once")
            assert ended() == "end_turn" and thread.remarks == ""
        assert (up.project / "midflight-demo-note.md").exists()


def test_jetbrains_settings_work_in_a_checkout_for_a_member(api, url, folder, tmp_path):
    make_repository(folder)
    ok(api.put("/v1/repositories/shop", json={"url": str(folder)}))
    api.create_agent("scripted", name="reviewer", model="large")
    blanks = {"https://midflight.example.com": url, "YOUR_TOKEN": api.issue_token("member")}
    with editor_of("JetBrains", clean_environment(tmp_path), blanks) as editor:
        thread = editor.new(tmp_path)
        assert thread.run("settings").startswith("model=large")
        assert "its own checkout of shop" in thread.remarks
    assert api.get(f"/v1/sessions/{thread.id}/files/cart.py").text == "total = 0\n"
    api.close_session(thread.id)
    ok(api.delete("/v1/agents/reviewer"))
    ok(api.delete("/v1/repositories/shop"))


def test_a_dot_is_the_repository_of_the_editors_folder(open_editor, api, folder):
    make_repository(folder)
    thread = open_editor("-p", "scripted", "--repo", ".").new(folder)
    name = api.session(thread.id)["repository"]["name"]
    assert ok(api.get(f"/v1/repositories/{name}"))["url"] == str(folder)
    api.close_session(thread.id)
    ok(api.delete(f"/v1/repositories/{name}"))


@pytest.mark.timeout(600)
def test_acpx_runs_one_prompt_and_keeps_a_session(cluster, api, url, folder, agent, tmp_path):
    env = clean_environment(tmp_path, {"URL": url, "TOKEN": cluster.token})
    env["PATH"] = f"{Path(MIDFLIGHT).parent}:{env['PATH']}"

    def acpx(*arguments):
        options = {"capture_output": True, "text": True, "timeout": DEADLINE, "input": ""}
        done = subprocess.run([program("acpx"), *arguments], cwd=folder, env=env, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    _npx, _acpx, *documented = shlex.split(example("When it does not start", "sh"))
    assert "demo-small" in acpx(*documented)

    scripted = ["--agent", "midflight acp -p scripted", "--approve-all", "--ttl", "0.1"]
    acpx(*scripted, "sessions", "new")
    acpx(*scripted, "set", "model", "large")
    assert "wrote" in acpx(*scripted, "prompt", "write a.txt hi")
    acpx(*scripted, "sessions", "close")
    assert [(one["text"], one["model"]) for one in agent.prompts()] == [("write a.txt hi", "large")]
    assert (folder / "a.txt").read_text() == "hi"
