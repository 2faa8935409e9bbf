"""Programs that tests need. A missing one skips the test locally and fails it in CI."""

import os
import shutil
from pathlib import Path

import pytest

AGENTS = Path(__file__).parents[2] / ".agents"


def require(found, what):
    """Return `found` if it is truthy."""
    if found:
        return found
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop(f"{what} is not installed")


def program(name):
    """The path of a program among the npm packages in .agents, or on PATH."""
    found = shutil.which(name, path=AGENTS / "node_modules" / ".bin") or shutil.which(name)
    return require(found, name)
