"""In a CI job's checkout: have an agent fix the failing tests, and publish the fix as a branch.

python fix_failing_test.py REPOSITORY AGENT TEST_COMMAND...
"""

import shlex
import subprocess
import sys
from contextlib import closing

from midflight import Client

TRIES = 3
repository, agent, *test_command = sys.argv[1:]


def git(*arguments, patch=None):
    return subprocess.check_output(["git", *arguments], input=patch).decode().strip()


def failure(patch=b""):
    """The end of the tests' output with the patch applied, or None if they pass."""
    git("apply", "--allow-empty", patch=patch)
    tests = subprocess.run(test_command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    git("apply", "--allow-empty", "--reverse", patch=patch)
    return tests.stdout[-8000:].decode(errors="replace") if tests.returncode else None


if (output := failure()) is None:
    print("The tests pass.", file=sys.stderr)
    sys.exit()

client = Client()
commit = git("rev-parse", "HEAD")
with closing(client.create_session(agent=agent, repository=repository, ref=commit)) as session:
    for _ in range(TRIES):
        prompt = f"`{shlex.join(test_command)}` fails. Fix the code, not the test.\n\n{output}"
        turn = session.prompt(prompt, timeout=1800)
        if turn.status != "completed":
            sys.exit(f"The turn was {turn.status}: {turn.detail or turn.reason}")
        if (output := failure(session.diff().patch.encode())) is None:
            print(session.publish(f"Fix the tests of {commit[:7]}").branch)
            break
    else:
        sys.exit(f"The tests still fail. See `midflight sessions transcript {session.id}`.")
