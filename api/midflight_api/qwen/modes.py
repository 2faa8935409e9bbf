"""Qwen's approval modes, which match our permission modes one to one."""

from midflight_shared.errors import Refusal
from midflight_shared.rules.modes import DEFAULT_MODE

MODES = {
    "plan": "read_only",
    "default": "ask",
    "auto-edit": "accept_edits",
    "auto": "auto",
    "yolo": "full_access",
}
_NAMES = {ours: theirs for theirs, ours in MODES.items()}


def permission_mode(name: str) -> str:
    if name not in MODES:
        detail = f"The approval mode must be one of {', '.join(MODES)}."
        raise Refusal(400, "invalid_approval_mode", detail, allowed=list(MODES))
    return MODES[name]


def approval_mode(mode: str | None) -> str:
    return _NAMES[mode or DEFAULT_MODE]
