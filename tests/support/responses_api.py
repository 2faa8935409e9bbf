"""OpenAI's Responses API, as far as Codex needs it.

`CallTool("namespace.name", …)` calls a tool in a namespace, and a string as the input calls a
free-form tool such as `apply_patch`.
"""

import json
import re
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

from tests.support.model_server import CallTool, Say
from tests.support.programs import require

DUMMY_KEY = "sk-dummy-key-for-tests"
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

OFFLINE = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
features.shell_snapshot = false
"""


def definition(models, home: Path, settings="") -> dict:
    """A `[providers.X]` table that runs the real Codex offline against `models`.

    `settings` are more top-level lines for its config.toml.
    """
    # With the package installed, the provider never falls back to a program on PATH.
    require(find_spec("codex_cli_bin"), "Codex (the `codex` extra)")
    return {"kind": "codex", "env": offline_home(models, home, settings)}


def offline_home(models, home: Path, settings="") -> dict:
    """Write a Codex home that uses `models`, and return the variables that select it."""
    codex_home = home / ".codex"
    codex_home.mkdir(parents=True, exist_ok=True)
    (codex_home / "config.toml").write_text("\n".join([OFFLINE, settings, *loopback(models)]))
    return {"HOME": str(home), "CODEX_HOME": str(codex_home), "OPENAI_API_KEY": DUMMY_KEY}


def loopback(models):
    """The settings of a custom model provider that uses `models`, a line each."""
    provider = {
        "name": "loopback",
        "base_url": f"{models.url}/v1",
        "wire_api": "responses",
        "env_key": "OPENAI_API_KEY",
        "request_max_retries": 0,
        "stream_max_retries": 0,
    }
    fields = (f"model_providers.loopback.{k} = {json.dumps(v)}" for k, v in provider.items())
    return ['model_provider = "loopback"', *fields]


def shell(command, **options):
    return CallTool("exec_command", {"cmd": command, "login": False, **options})


def add_file(name, line="hello"):
    return CallTool("apply_patch", f"*** Begin Patch\n*** Add File: {name}\n+{line}\n*** End Patch")


def is_turn(request):
    """False for the summary that Codex asks for when it changes to another family of models."""
    metadata = json.loads(request.headers.get("x-codex-turn-metadata", "{}"))
    return metadata.get("request_kind", "turn") == "turn"


def effort(body):
    return (body.get("reasoning") or {}).get("effort")


def reply(request, step):
    response = {"id": f"resp_{uuid4().hex}"}
    input_tokens = step.input_tokens + step.cached_tokens
    usage = {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": step.cached_tokens},
        "output_tokens": step.output_tokens,
        "total_tokens": input_tokens + step.output_tokens,
    }
    return [
        {"type": "response.created", "response": response},
        *(_call(step) if isinstance(step, CallTool) else _say(step)),
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


def _call(step):
    if step.after_saying:
        yield from _say(Say(step.after_saying))
    namespace, _, name = step.name.rpartition(".")
    item = {"call_id": f"call_{uuid4().hex}", "name": name}
    if namespace:
        item["namespace"] = namespace
    if isinstance(step.input, str):
        item.update(type="custom_tool_call", input=step.input)
    else:
        item.update(type="function_call", arguments=json.dumps(step.input))
    yield {"type": "response.output_item.done", "item": item}


def _say(step):
    if step.thought:
        item = {"type": "reasoning", "id": f"rs_{uuid4().hex}", "summary": []}
        summary = [{"type": "summary_text", "text": step.thought}]
        yield {"type": "response.output_item.added", "item": item}
        yield {
            "type": "response.reasoning_summary_text.delta",
            "summary_index": 0,
            "delta": step.thought,
        }
        yield {"type": "response.output_item.done", "item": {**item, "summary": summary}}
    item = {"type": "message", "role": "assistant", "id": f"msg_{uuid4().hex}", "content": []}
    content = [{"type": "output_text", "text": step.text}]
    yield {"type": "response.output_item.added", "item": item}
    for word in re.findall(r"\S+\s*|\s+", step.text):
        yield {"type": "response.output_text.delta", "delta": word}
    yield {"type": "response.output_item.done", "item": {**item, "content": content}}
