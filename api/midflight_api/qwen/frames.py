"""Our events as Qwen's frames. A frame has its event's id, so ids rise but may skip."""

from typing import Any

from pydantic.alias_generators import to_camel

from midflight.types import Decision
from midflight_api.qwen.bodies import Frame
from midflight_api.qwen.modes import approval_mode
from midflight_shared.rules.prompts import blocks_of
from midflight_shared.store.tables.sessions import SessionRow

Json = dict[str, Any]

# The ids are those of `qwen serve`, which programs hard-code.
DECISIONS: dict[str, Decision] = {"proceed_once": "allow", "cancel": "deny"}
_OPTION_IDS = {decision: option_id for option_id, decision in DECISIONS.items()}
_OPTIONS = [
    {"optionId": _OPTION_IDS["allow"], "name": "Allow", "kind": "allow_once"},
    {"optionId": _OPTION_IDS["deny"], "name": "Reject", "kind": "reject_once"},
]
_CANCELLED_ON_REQUEST = ("interrupted", "cancelled", "provider_cancelled")


def notice(kind: str, **data: Any) -> Frame:
    return {"v": 1, "type": kind, "data": data}


def frames_of(session: SessionRow, event: Json) -> list[Frame]:
    """`session` is the row as it was when the reader came."""
    frames = _translate(session, event)
    for frame in frames:
        frame["data"]["sessionId"] = session.id
        if event["turn_id"]:
            frame["promptId"] = event["turn_id"]
    if frames:
        # Only the last has the id, so that a cursor never lies within an event.
        frames[-1]["id"] = event["id"]
    return frames


def _translate(session: SessionRow, event: Json) -> list[Frame]:
    # An event that was cut to the size limit may have lost any field but `id`.
    data = event["data"]
    match event["type"]:
        case "update":
            return [notice("session_update", update=data)]
        case "turn.queued":
            return [notice("session_update", update=_user_message(data))]
        case "turn.ended":
            return [_turn_end(event["turn_id"], data)]
        case "approval.requested":
            call = data.get("tool_call", {})
            return [
                notice("permission_request", requestId=data["id"], toolCall=call, options=_OPTIONS)
            ]
        case "approval.resolved":
            return [notice("permission_resolved", requestId=data["id"], outcome=_outcome(data))]
        # The protocol has no frames for these. The SDK passes unknown ones on.
        case "model.retry" | "network.denied" | "reply.discarded" | "session.notice":
            fields = {to_camel(name): value for name, value in data.items()}
            return [notice(event["type"].replace(".", "_"), **fields)]
        case "config.changed":
            return _config_changes(data.get("values", {}), data.get("previous", {}))
        # An invalid session can be repaired, and a replay must not report that one as dead.
        case "session.invalidated" if session.invalid_reason or event["id"] > session.last_event_id:
            return [notice("session_died", reason=data["reason"])]
        case "session.closed":
            return [notice("session_closed", reason="client_close")]
    return []


def _user_message(queued: Json) -> Json:
    blocks = blocks_of(queued.get("prompt", []))
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    return {"sessionUpdate": "user_message_chunk", "content": {"type": "text", "text": text}}


def _turn_end(turn_id: str, ended: Json) -> Frame:
    if ended.get("status") == "completed":
        return notice("turn_complete", promptId=turn_id, stopReason=ended["stop_reason"])
    reason = ended.get("reason") or "turn_failed"
    if reason in _CANCELLED_ON_REQUEST:
        return notice("turn_complete", promptId=turn_id, stopReason="cancelled")
    message = ended.get("detail") or f"The turn ended early: {reason}."
    return notice("turn_error", promptId=turn_id, message=message, code=reason)


def _outcome(resolved: Json) -> Json:
    if resolved["cause"] != "answered":
        return {"outcome": "cancelled"}
    return {"outcome": "selected", "optionId": _OPTION_IDS[resolved["decision"]]}


def _config_changes(values: Json, previous: Json) -> list[Frame]:
    frames = []
    if values.get("model"):
        frames.append(notice("model_switched", modelId=values["model"]))
    if "permission_mode" in values:
        before, after = (approval_mode(side["permission_mode"]) for side in (previous, values))
        frames.append(notice("approval_mode_changed", previous=before, next=after, persisted=False))
    return frames
