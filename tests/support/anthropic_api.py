"""Anthropic's Messages API, as far as Claude Code needs it."""

import json
import re
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

from tests.support.model_server import CallTool
from tests.support.programs import require

DUMMY_KEY = "sk-ant-dummy-key-for-tests"


def definition(models, home: Path) -> dict:
    """A `[providers.X]` table that runs the real Claude Code offline against `models`."""
    # With the package installed, the provider never falls back to a program on PATH.
    require(find_spec("claude_agent_sdk"), "Claude Code (the `claude` extra)")
    home.mkdir(parents=True, exist_ok=True)
    return {
        "kind": "claude",
        "env": {
            "HOME": str(home),
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "ANTHROPIC_BASE_URL": models.url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
            "ENABLE_TOOL_SEARCH": "false",
            "IS_SANDBOX": "1",  # lets root use full access
        },
    }


def bash(command, **options):
    return CallTool("Bash", {"command": command, **options})


def is_turn(request):
    return bool(request.body.get("tools")) and request.body.get("max_tokens") != 1


def effort(body):
    return body.get("output_config", {}).get("effort")


def reply(request, step):
    if isinstance(step, CallTool):
        call_id = f"toolu_{uuid4().hex}"
        blocks = [{"type": "tool_use", "id": call_id, "name": step.name, "input": step.input}]
        if step.after_saying:
            blocks.insert(0, {"type": "text", "text": step.after_saying})
    else:
        blocks = [{"type": "text", "text": step.text}]
        if step.thought:
            blocks.insert(0, {"type": "thinking", "thinking": step.thought, "signature": "c2ln"})
    message = {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": blocks,
        "stop_reason": "tool_use" if isinstance(step, CallTool) else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": step.input_tokens,
            "output_tokens": step.output_tokens,
            "cache_read_input_tokens": step.cached_tokens,
            "cache_creation_input_tokens": 0,
        },
    }
    return list(_stream(message)) if request.body.get("stream") else message


def _stream(message):
    usage = message["usage"]
    opening = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": {**message, **opening}}
    for index, block in enumerate(message["content"]):
        empty, deltas = _pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _pieces(block):
    if block["type"] == "tool_use":
        arguments = json.dumps(block["input"])
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    if block["type"] == "thinking":
        return {"thinking": "", "signature": ""}, [
            {"type": "thinking_delta", "thinking": block["thinking"]},
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    words = re.findall(r"\S+\s*|\s+", block["text"])
    return {"text": ""}, [{"type": "text_delta", "text": word} for word in words]
