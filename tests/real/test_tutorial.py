"""The commands in docs/tutorial.md, run as they stand there."""

import re
import subprocess
import sys
from pathlib import Path

from tests.real.chat import lacks
from tests.real.programs import CLAUDE
from tests.support.cluster import Cluster
from tests.support.git_server import git
from tests.support.model_server import Say
from tests.support.waiting import DEADLINE

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
MAKE_SHOP, WORK, CHANGE, ROLL_OUT, PUBLISH, MOVE = re.findall(
    r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL
)


def test_the_tutorial_leads_from_a_repository_to_a_branch(model_server, tmp_path):
    providers = {"claude": CLAUDE.define(model_server, tmp_path / "home")}
    with Cluster(tmp_path, providers=providers) as cluster:
        env = cluster.environment(settings={"URL": cluster.url, "TOKEN": cluster.token})
        env |= {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}", "TMPDIR": str(tmp_path)}

        def shell(block, folder):
            options = {"capture_output": True, "text": True, "timeout": 2 * DEADLINE}
            done = subprocess.run(["sh", "-ec", block], env=env, cwd=folder, input="", **options)
            assert done.returncode == 0, done.stderr
            return done.stdout

        shop = Path(shell(MAKE_SHOP + "pwd", tmp_path).strip())
        assert re.search(r"^\+.*demo-small", shell(WORK, shop), re.MULTILINE)
        changed = shell(CHANGE, shop)
        assert changed.count("applied") == 2
        assert re.search(r"^\+.*demo-large", changed, re.MULTILINE)
        assert "I wrote nothing" in shell(ROLL_OUT, shop)
        assert "Add a note" in shell(PUBLISH, shop)

        model_server.script(CLAUDE.shell("echo Explained >> README.md"), Say("Done."))
        branch = shell(MOVE, shop).split()[-1]

    assert not lacks(model_server.turn_requests[0], "Write a note")
    assert git(shop, "log", "--format=%s", branch) == "Explain the note\nAdd a note\nBegin"
    assert git(shop, "show", f"{branch}:README.md") == "# Shop\nExplained"
    assert git(shop, "status", "--porcelain") == ""
