"""Claude Code, over its stream-json protocol."""

from midflight_workers.providers.claude.provider import ClaudeProvider

__all__ = ["ClaudeProvider"]
