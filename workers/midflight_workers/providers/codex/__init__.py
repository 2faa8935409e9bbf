"""Codex, through `codex app-server`: one process and one thread for each session."""

from midflight_workers.providers.codex.provider import CodexProvider

__all__ = ["CodexProvider"]
