"""Codex's questions, as ACP tool calls for a person to allow or deny."""

from collections.abc import Mapping
from typing import Protocol

from midflight.types.turns import Question
from midflight_shared.rules.answers import Answer
from midflight_workers.providers.base import Json
from midflight_workers.providers.codex.calls import OpenCall
from midflight_workers.providers.codex.items import text_content
from midflight_workers.providers.process.rpc import METHOD_NOT_FOUND, RequestId, RpcError

QUESTIONS = "item/tool/requestUserInput"


class Approve(Protocol):
    async def __call__(
        self, call: Json, name: str | None, questions: list[Json] | None = None
    ) -> Answer: ...


async def answer(
    method: str, params: Json, request_id: RequestId, calls: Mapping[str, OpenCall], ask: Approve
) -> Json:
    """Every grant is for one call or one turn, so none outlives a change of mode."""
    key = params.get("itemId") or f"request-{request_id}"
    known = calls[key].call if key in calls else {}
    content = [*known.get("content", []), *text_content(params.get("reason"))]
    call = {**known, "toolCallId": key, "status": "pending", "content": content}
    match method:
        case "item/commandExecution/requestApproval":
            asked = ("command", "cwd", "networkApprovalContext", "additionalPermissions")
            call["rawInput"] = {name: params[name] for name in asked if params.get(name)}
            call.update(kind="execute", title=params.get("command") or "Use the network")
            return _decision(await ask(call, "exec_command"))
        case "item/fileChange/requestApproval":
            call = {"title": "Edit files", "kind": "edit", **call}
            return _decision(await ask(call, "apply_patch"))
        case "item/permissions/requestApproval":
            wanted = params["permissions"]
            call.update(title="Widen the sandbox for this turn", kind="other", rawInput=wanted)
            allowed = (await ask(call, "request_permissions")).allowed
            return {"permissions": wanted if allowed else {}, "scope": "turn"}
        case "mcpServer/elicitation/request":
            allowed = await _elicit(params, call, calls, ask)
            return {"action": "accept", "content": {}} if allowed else {"action": "decline"}
        case "item/tool/requestUserInput":
            call.update(title="Ask the user", kind="think", rawInput=params["questions"])
            said = await ask(call, "request_user_input", list(map(_question, params["questions"])))
            return {"answers": {key: {"answers": words} for key, words in said.answers.items()}}
    raise RpcError(f"{method} is not supported", METHOD_NOT_FOUND)


def _decision(said: Answer) -> Json:
    return {"decision": "accept" if said.allowed else "decline"}


def _question(asked: Json) -> Json:
    return Question.model_validate({**asked, "options": asked.get("options") or []}).model_dump()


async def _elicit(params: Json, call: Json, calls: Mapping[str, OpenCall], ask: Approve) -> bool:
    # An approval is a yes or a no: it cannot fill in a form or visit a page.
    if params.get("mode") != "form" or params["requestedSchema"].get("required"):
        return False
    meta = params.get("_meta") or {}
    tool = meta.get("tool_name")
    name = f"mcp__{params['serverName']}" + (f"__{tool}" if tool else "")
    arguments = meta.get("tool_params")
    for key, open_call in calls.items():
        if open_call.name == name and open_call.call.get("rawInput") == arguments:
            call["toolCallId"] = key
    call.update(title=params["message"], kind="other", rawInput=arguments)
    return (await ask(call, name)).allowed
