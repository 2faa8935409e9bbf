"""A real ACP agent: Zed's codex-acp, installed under .agents."""

import shutil

from tests.support.programs import AGENTS, require
from tests.support.responses_api import offline_home

PACKAGE = "@zed-industries/codex-acp@0.16.0"


def definition(models, home):
    """A `[providers.X]` table that runs it offline against `models`."""
    found = shutil.which("codex-acp", path=AGENTS / "node_modules" / ".bin")
    require(found, f"codex-acp (npm install --no-package-lock --prefix .agents {PACKAGE})")
    return {
        "kind": "acp",
        "command": [found],
        "env": offline_home(models, home),
        "api_key_env": "OPENAI_API_KEY",
        "modes": {"read_only": "read-only", "ask": "auto", "full_access": "full-access"},
    }
