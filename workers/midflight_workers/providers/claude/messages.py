"""Every kind of message that Claude Code writes, and what becomes of it.

A message's kind is its `type`, or the `subtype` of a `system` message.
"""

from midflight_workers.providers.base import Json
from midflight_workers.providers.process.wire import part, string

# These become events, or decide how a turn ends and what the process is observed to hold.
READ = {
    *("control_request", "control_response", "control_cancel_request"),
    *("assistant", "user", "stream_event", "result", "local_command_output", "tool_progress"),
    *("command_lifecycle", "init", "status", "api_retry", "conversation_reset"),
    *("background_tasks_changed", "task_notification"),
    *("compact_boundary", "informational", "rate_limit_event", "session_writes_lost"),
    *("model_fallback", "model_consent_fallback"),
    *("model_refusal_fallback", "model_refusal_no_fallback"),
}
_REASONS = {
    "The tool call's result says the same": ("permission_denied",),
    "A task is shown as its tool call, its own calls and its end": (
        *("task_started", "task_progress", "task_updated", "task_summary"),
        *("task_list_statuses", "subagent_file_changes"),
    ),
    "It sums up what the transcript holds in full": (
        *("tool_use_summary", "post_turn_summary", "turn_duration", "thinking_tokens"),
    ),
    "It is meant for Claude Code's own interface": (
        *("notification", "ui_invalidate", "prompt_suggestion", "commands_changed"),
        *("session_metadata", "per_turn_effort_changed", "permission_check_status"),
    ),
    "Each prompt's own lifecycle says more": ("session_state_changed", "keep_alive"),
    "The only hooks are midflight's": ("hook_started", "hook_progress", "hook_response"),
    "It belongs to a feature that is off, or that midflight never asks for": (
        *("memory_recall", "active_goal", "plugin_install", "auth_status", "mirror_error"),
        *("files_persisted", "elicitation_complete", "control_request_progress"),
        "worker_shutting_down",
    ),
}
IGNORED = {kind: reason for reason, kinds in _REASONS.items() for kind in kinds}


def kind_of(message: Json) -> str | None:
    return string(message.get("subtype" if message.get("type") == "system" else "type"))


def notice_of(message: Json) -> tuple[str, str] | None:
    """The code and the text, if the message is news for the user and no part of a reply."""
    match kind_of(message), message:
        case "compact_boundary", _:
            return "context_compacted", "Claude Code replaced the earlier messages with a summary."
        case "status", {"compact_result": "failed"}:
            why = message.get("compact_error") or "it gave no reason"
            return "compaction_failed", f"Claude Code could not summarise the conversation: {why}"
        case "session_writes_lost", {"error_code": code}:
            return "history_unsaved", f"Claude Code could not write its files to disk ({code})."
        case "rate_limit_event", _:
            status = part(message, "rate_limit_info").get("status")
            state = "reached" if status == "rejected" else "nearly reached"
            if status != "allowed":
                return "usage_limit", f"The account has {state} its usage limit."
        case "informational", {"content": str(words)}:
            return "program_notice", words
        case str(kind), {"content": str(words)} if kind.startswith("model_") and kind in READ:
            return kind, words
    return None
