"""The features of Codex that a session turns on or off, whatever the user's config says."""

from midflight_workers.providers.base import Json, Launch

_ALWAYS = {
    "tools.update_plan.enabled": True,
    "features.goals": False,  # a goal starts turns that nobody asked for
    # These carry words from one thread to others that share the Codex home.
    "features.memories": False,
    "memories.generate_memories": False,
    "memories.use_memories": False,
    "features.agent_message_board": False,
    # A workspace's skill could have an MCP server started, and saved in the user's config.
    "features.skill_mcp_dependency_install": False,
}
# About as long in all as Codex's own five retries, with four silent ones inside each.
_RETRIES = {"request_max_retries": 0, "stream_max_retries": 7}


def feature_config(launch: Launch, settings: Json, model_provider: str) -> Json:
    """`settings` is Codex's own config."""
    config = {**_ALWAYS, **_subagents(settings), **_announced_retries(settings, model_provider)}
    if launch.config.get("questions"):
        config["features.default_mode_request_user_input"] = True
    if launch.config.get("api_key") or launch.config.get("env"):
        # A snapshot copies the environment into the Codex home, which sessions share.
        config["features.shell_snapshot"] = False
    return config


def _subagents(settings: Json) -> Json:
    """The older subagent tools can resume and prompt any thread in the Codex home."""
    switches = (
        (settings.get("features") or {}).get("multi_agent"),
        (settings.get("agents") or {}).get("enabled"),
    )
    if False in switches:
        return {"agents.enabled": False}
    return {"features.multi_agent_v2": True}


def _announced_retries(settings: Json, model_provider: str) -> Json:
    """Codex announces only the retries of a stream. A built-in provider's cannot be set."""
    custom = (settings.get("model_providers") or {}).get(model_provider)
    if not custom or any(custom.get(name) is not None for name in _RETRIES):
        return {}
    return {f"model_providers.{model_provider}.{name}": count for name, count in _RETRIES.items()}
