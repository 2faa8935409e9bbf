"""Changes of model and mode, for a protocol that knows only success and failure."""

from midflight.types import Config
from midflight_api.context import Context
from midflight_api.qwen.modes import permission_mode
from midflight_shared.errors import Refusal
from midflight_shared.sessions.edits import reconfigure


def patch_of(mode: str | None = None, model: str | None = None) -> Config:
    patch = {"permission_mode": None if mode is None else permission_mode(mode), "model": model}
    return {key: value for key, value in patch.items() if value is not None}


async def apply_patch(
    context: Context, session_id: str, patch: Config, client_id: str | None = None
) -> Config:
    """Returns the effective config. What /v1 reports within a 200 is an error here."""
    edit = await reconfigure(context.node, context.caller, session_id, patch, client_id=client_id)
    for key, why in edit.reasons.items():
        if key in edit.unsupported:
            raise Refusal(400, "unsupported_config", f"{key}: {why}")
        if key in edit.refused:
            raise Refusal(409, "reconfigure_failed", f"{key}: {why}", stored=True)
    return edit.session.config
