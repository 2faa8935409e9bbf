"""Nothing that Claude Code can write or offer goes unclassified.

The kinds of message that its types leave out are caught by the rig, in every test that uses it.
"""

import re

import pytest

from midflight_shared.rules.providers.claude import TRAITS, WITHHELD_TOOLS
from midflight_workers.providers.claude.messages import IGNORED, READ
from tests.support import mcp_server
from tests.support.model_server import CallTool
from tests.support.programs import AGENTS, require
from tests.workers.providers.claude.rig import asyncio_only, claude_rig  # noqa: F401

pytestmark = pytest.mark.slow

SDK = AGENTS / "types/node_modules/@anthropic-ai/claude-agent-sdk"


def declarations(name):
    """One of the TypeScript SDK's files of types, without its comments."""
    require((SDK / name).is_file(), "Claude Code's types (make agents)")
    return re.sub(r"/\*\*.*?\*/", "", (SDK / name).read_text(), flags=re.DOTALL)


def kinds_in(source, name):
    """The kinds of message that a type, or a union of types, stands for."""
    body = re.search(rf"declare type {name} = (\{{\n.*?\n\}}|[^\n]*);", source, re.DOTALL)[1]
    if not body.startswith("{"):
        return {kind for one in re.findall(r"SDK\w+", body) for kind in kinds_in(source, one)}
    fields = dict(re.findall(r"^    (type|subtype): '(\w+)'", body, re.MULTILINE))
    return {fields["subtype"] if fields["type"] == "system" else fields["type"]}


def test_every_kind_of_message_is_read_or_ignored_for_a_reason():
    kinds = kinds_in(declarations("sdk.d.ts"), "StdoutMessage")
    assert {"assistant", "api_retry", "keep_alive"} <= kinds
    assert kinds - READ - IGNORED.keys() == set()
    assert READ & IGNORED.keys() == set()


def test_every_tool_in_the_programs_types_is_classified():
    inputs = set(re.findall(r"export interface (\w+)Input\b", declarations("sdk-tools.d.ts")))
    assert "Bash" in inputs
    # The types spell a few names their own way, and `Mcp` stands for any server's tool.
    names = {name.removeprefix("File") for name in inputs - {"Mcp"}}
    assert names - {tool.removesuffix("Tool") for tool in TRAITS.tools} == set()


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("model", "mode"), [("opus", "full_access"), ("claude-haiku-4-5", "read_only")]
)
async def test_every_tool_that_a_model_is_offered_is_classified(claude, tmp_path, model, mode):
    servers = {"x": mcp_server.entry("ping", tmp_path / "log")}
    await claude.start({"model": model, "permission_mode": mode, "mcp_servers": servers})
    await claude.turn(
        CallTool("Agent", {"description": "d", "prompt": "p", "run_in_background": False})
    )
    offered = {tool for request in claude.models.turn_requests for tool in request.tools}
    assert offered - (set(TRAITS.tools) - set(WITHHELD_TOOLS)) == {"mcp__x__ping"}
