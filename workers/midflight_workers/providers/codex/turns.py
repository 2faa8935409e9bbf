"""The parameters of `turn/start`."""

from midflight_workers.errors import ProviderError
from midflight_workers.providers.base import Json

_READ_ONLY = {"type": "readOnly", "networkAccess": False}
_WORKSPACE = {"type": "workspaceWrite", "networkAccess": False}

# Mode → approval policy, sandbox, and who answers approvals.
_POLICIES = {
    "read_only": ("on-request", _READ_ONLY, "user"),
    "ask": ("untrusted", _WORKSPACE, "user"),
    "accept_edits": ("on-request", _WORKSPACE, "user"),
    "auto": ("on-request", _WORKSPACE, "auto_review"),
    "full_access": ("never", {"type": "dangerFullAccess"}, "user"),
}


def turn_params(blocks: list[Json], model: str, effort: str | None, mode: str) -> Json:
    approvals, sandbox, reviewer = _POLICIES[mode]
    params: Json = {
        "input": inputs(blocks),
        "model": model,
        "effort": effort,
        "approvalPolicy": approvals,
        "sandboxPolicy": sandbox,
        "approvalsReviewer": reviewer,
    }
    if effort is None:  # a null `effort` keeps the last one; only this clears it
        settings = {"model": model, "reasoning_effort": None}
        params["collaborationMode"] = {"mode": "default", "settings": settings}
    return params


def inputs(blocks: list[Json]) -> list[Json]:
    return [_input(block) for block in blocks]


def _input(block: Json) -> Json:
    match block:
        case {"type": "text", "text": text}:
            return {"type": "text", "text": text}
        case {"type": "image", "mimeType": media_type, "data": data}:
            return _image(media_type, data)
        case {"type": "resource_link", "uri": uri}:
            return {"type": "text", "text": f"[{block.get('name') or uri}]({uri})"}
        case {"type": "resource", "resource": {"uri": uri, "text": text}}:
            return {"type": "text", "text": f"Contents of {uri}:\n{text}"}
        case {"type": "resource", "resource": {"mimeType": str(media_type), "blob": data}} if (
            media_type.startswith("image/")
        ):
            return _image(media_type, data)
    raise ProviderError(
        f"Codex takes text and images, and this {block.get('type')} block is neither",
        "unsupported_prompt",
    )


def _image(media_type: str, data: str) -> Json:
    return {"type": "image", "url": f"data:{media_type};base64,{data}"}
