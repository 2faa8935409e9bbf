"""Nothing that the real Codex may send or offer is new to midflight."""

import ast
import inspect
import json
import re
import subprocess

import pytest

from midflight_shared.rules.providers.codex import TRAITS
from midflight_workers.providers.codex import approvals, connection, ignored, items, reader
from tests.real.programs import codex_program
from tests.support import mcp_server
from tests.support.model_server import CallTool

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schema")
    command = [codex_program(), "app-server", "generate-json-schema", "--experimental"]
    subprocess.run([*command, "--out", folder], env={"HOME": str(folder)}, check=True)
    notifications, requests = (
        json.loads((folder / f"Server{kind}.json").read_text())
        for kind in ("Notification", "Request")
    )
    return {
        "notifications": variants(notifications, "method"),
        "requests": variants(requests, "method"),
        "items": variants(notifications["definitions"]["ThreadItem"], "type"),
    }


def variants(union, tag):
    return {name for variant in union["oneOf"] for name in variant["properties"][tag]["enum"]}


def cases_in(*functions):
    """The strings that these functions' `match` statements have a case for."""
    trees = (ast.parse(inspect.getsource(function).lstrip()) for function in functions)
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {node.value.value for node in nodes if isinstance(node, ast.MatchValue)}


@pytest.mark.parametrize(
    ("kind", "handlers", "reasons"),
    [
        ("notifications", (reader.Reader.read, connection.Connection._read), ignored.NOTIFICATIONS),
        ("requests", (approvals.answer,), ignored.REQUESTS),
        ("items", (items._describe, reader.Reader._item_completed), ignored.ITEMS),
    ],
)
def test_everything_in_the_schema_is_either_handled_or_ignored_for_a_reason(
    schema, kind, handlers, reasons
):
    handled = cases_in(*handlers)
    assert schema[kind] == handled | set(reasons)
    assert not handled & set(reasons)


def names_of(tools):
    for tool in tools:
        if tool["type"] == "namespace":
            if not tool["name"].startswith("mcp__"):
                yield from names_of(tool["tools"])
        else:
            yield tool.get("name") or tool["type"]


async def offered(codex):
    """The tools in a request, and those that only a script or a search finds."""
    script = CallTool("exec", "text(ALL_TOOLS.map((tool) => `<${tool.name}>`).join())")
    body = (await codex.turn(script)).body
    listed = [tool for holder in (body, *body["input"]) for tool in holder.get("tools") or []]
    scripted = re.findall(r"<(\w+)>", str(body["input"][-1]["output"]))
    builtin = (name.rpartition("__")[2] for name in scripted if not name.startswith("mcp__"))
    return {*names_of(listed), *builtin}


async def test_every_tool_that_any_model_is_offered_has_been_classified(codex, tmp_path):
    codex.use_home("home", "features.memories = true\nfeatures.request_permissions_tool = true")
    models = [model.id for model in (await codex.probe()).models]
    tools = set()
    async with codex.process(mcp_servers={"x": mcp_server.entry("echo", tmp_path / "log")}):
        for model in (*models, "in-house"):
            await codex.provider.apply({"model": model})
            tools |= await offered(codex)
    assert tools == set(TRAITS.tools)
