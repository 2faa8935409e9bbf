"""The README's first example: a repository in, and a branch out."""

from tests.real.programs import CLAUDE, on
from tests.support.git_server import git
from tests.support.model_server import Say


@on(CLAUDE)
def test_a_prompt_in_a_repository_becomes_a_branch_of_it(steady, model_server, program, tmp_path):
    program.define(model_server, tmp_path / "home")  # skips if it is not installed
    (project := tmp_path / "shop").mkdir()
    git(project, "init")
    git(project, "commit", "--allow-empty", "--message", "Begin")
    model_server.script(program.shell("echo fixed > cart.txt"), Say("Done."))

    def midflight(*arguments):
        done = steady.cli(*arguments, cwd=project, input="")
        assert done.returncode == 0, done.stderr
        return done.stdout

    midflight("chat", "-p", "claude", "--repo", ".", "--mode", "accept_edits", "Fix the cart")
    assert "+fixed" in midflight("diff")
    branch = midflight("publish", "-m", "Round the cart's total once").split()[-1]

    assert git(project, "show", f"{branch}:cart.txt") == "fixed"
    assert git(project, "status", "--porcelain") == ""
