"""The real agent programs: how an operator defines each, and how its model calls its tools."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

import pytest

from tests.support import anthropic_api, codex_acp, responses_api
from tests.support.model_server import CallTool
from tests.support.programs import require


@dataclass(frozen=True)
class Program:
    name: str
    define: Callable  # (models, home) → its `[providers.X]` table
    models: tuple[str, str]
    shell: Callable  # a command that runs unasked in full access
    asking_shell: Callable  # one that needs an approval in `ask`
    background_shell: Callable | None = None
    mcp_call: Callable | None = None


def _define_claude(models, home):
    """With no folder named, each worker's own home holds the history."""
    definition = anthropic_api.definition(models, home)
    del definition["env"]["HOME"], definition["env"]["CLAUDE_CONFIG_DIR"]
    return definition


def codex_program():
    require(find_spec("codex_cli_bin"), "Codex (the `codex` extra)")
    return str(import_module("codex_cli_bin").bundled_codex_path())


def codex_options(models):
    """A custom model provider, with no config.toml."""
    settings = [*responses_api.OFFLINE.strip().splitlines(), *responses_api.loopback(models)]
    return [word for setting in settings for word in ("-c", setting)]


def _define_codex(models, _):
    return {
        "kind": "codex",
        "command": [codex_program(), "app-server", *codex_options(models)],
        "env": {"OPENAI_API_KEY": responses_api.DUMMY_KEY},
    }


def _escalated(command):
    return responses_api.shell(command, sandbox_permissions="require_escalated", justification="?")


CLAUDE = Program(
    "claude",
    _define_claude,
    ("claude-sonnet-5-6", "claude-opus-5-6"),
    shell=anthropic_api.bash,
    asking_shell=anthropic_api.bash,
    background_shell=lambda command: anthropic_api.bash(command, run_in_background=True),
    mcp_call=lambda server, tool: CallTool(f"mcp__{server}__{tool}", {}),
)
CODEX = Program(
    "codex",
    _define_codex,
    ("gpt-6-sol", "gpt-6-luna"),  # of one family, so that a switch does not summarise the history
    shell=responses_api.shell,
    asking_shell=_escalated,
    background_shell=lambda command: responses_api.shell(command, yield_time_ms=250),
    mcp_call=lambda server, tool: CallTool(f"mcp__{server}.{tool}", {}),
)
CODEX_ACP = Program(
    "codex-acp",
    codex_acp.definition,
    ("gpt-5.4", "gpt-5.4-mini"),
    shell=responses_api.shell,
    asking_shell=_escalated,
)
EVERY = (CLAUDE, CODEX, CODEX_ACP)


def on(*programs):
    """Marks a test to run on these programs."""
    return pytest.mark.parametrize("program", programs, ids=lambda program: program.name)
