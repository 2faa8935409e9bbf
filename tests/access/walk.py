"""Calls every route that the server publishes, so that a new one is covered by itself."""

import re

from tests.support.api import ok

# By the last fixed part of the path. They are valid, so that only access can refuse them.
BODIES = {
    "turns": {"prompt": "intruder"},
    "steer": {"prompt": "intruder"},
    "config": {"model": "large"},
    "prompt": {"prompt": [{"type": "text", "text": "intruder"}]},
    "model": {"modelId": "large"},
    "approval-mode": {"mode": "yolo"},
    "approvals": {"decision": "allow"},
    "permission": {"outcome": {"outcome": "selected", "optionId": "allow"}},
    "publish": {"message": "intruder"},
}


def routes_of(api):
    paths = ok(api.get("/openapi.json"))["paths"]
    return [(method.upper(), path) for path in paths for method in paths[path]]


def call(client, method, path, /, **ids):
    """The reply, whose body has been read unless it is a stream."""
    url = re.sub(r"{(\w+)}", lambda match: ids.get(match[1], "x"), path)
    noun = [part for part in path.split("/") if "{" not in part][-1]
    body = None if method == "GET" else BODIES.get(noun, {})
    with client.stream(method, url, json=body) as response:
        if "event-stream" not in response.headers.get("content-type", ""):
            response.read()
        return response
