"""What becomes of each message that an ACP program may send.

A test holds these lists to the protocol's schema, so a new message type needs a decision here.
"""

SESSION_UPDATE = "session/update"
REQUEST_PERMISSION = "session/request_permission"
CANCEL_REQUEST = "$/cancel_request"

HANDLED_METHODS = (SESSION_UPDATE, REQUEST_PERMISSION, CANCEL_REQUEST)

_OWN_TOOLS = "Not offered: the program works in the workspace with its own tools."
_NO_FORMS = "Not offered: a session's user is asked for approvals only."

# Method → why. A request gets "Method not found", and a notification is dropped.
IGNORED_METHODS = {
    "fs/read_text_file": _OWN_TOOLS,
    "fs/write_text_file": _OWN_TOOLS,
    "terminal/create": _OWN_TOOLS,
    "terminal/output": _OWN_TOOLS,
    "terminal/release": _OWN_TOOLS,
    "terminal/wait_for_exit": _OWN_TOOLS,
    "terminal/kill": _OWN_TOOLS,
    "elicitation/create": _NO_FORMS,
    "elicitation/complete": _NO_FORMS,
    "mcp/message": "Not offered: the program connects to its MCP servers by itself.",
    "auth/status_update": "Names the operator's account. A lost login fails the next turn.",
}

# Each becomes an `update` event as it is. So does a kind that is newer than this list.
SHOWN_UPDATES = (
    "agent_message_chunk",
    "agent_thought_chunk",
    "available_commands_update",
    "compaction_summary_chunk",
    "compaction_update",
    "config_option_update",
    "current_mode_update",
    "cursor_update",
    "notice",
    "plan",
    "plan_removed",
    "plan_update",
    "prompt_suggestions_update",
    "session_info_update",
    "session_message",
    "session_message_chunk",
    "subagent_update",
    "tool_call",
    "tool_call_update",
    "usage_update",
    "user_message_chunk",
)
