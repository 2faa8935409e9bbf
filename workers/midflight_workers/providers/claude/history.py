"""Where Claude Code keeps a conversation: `<id>.jsonl`, in a folder under `projects`.

It names that folder after the workspace, by a rule of its own, so the folder is found by looking.
A resumed conversation goes on in the file that it was given, wherever that is.
"""

from functools import cached_property
from pathlib import Path

from midflight_workers.providers.base import Launch


def config_folder(launch: Launch, env: dict[str, str], *inside: str) -> Path:
    folder = env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude")
    return launch.site.files.locate(launch.site.workspace / folder, *inside)


class History:
    """`conversation` is None until the first turn. Every method blocks."""

    def __init__(self, launch: Launch, env: dict[str, str]) -> None:
        self.conversation: str | None = launch.state.get("session_id")
        self._launch = launch
        self._env = env
        self._disk = launch.site.files
        self._found: Path | None = None

    def folder(self) -> Path:
        transcript = self.transcript()
        return transcript.parent if transcript else self._projects / f"moved-{self.conversation}"

    def transcript(self) -> Path | None:
        if not self.conversation:
            return None
        name = f"{self.conversation}.jsonl"
        if not (self._found and self._found.name == name and self._disk.is_file(self._found)):
            # A conversation may have left an older copy in each workspace's folder.
            copies = self._disk.find(self._projects, f"*/{name}")
            self._found = max(copies, key=lambda copy: self._disk.stat(copy).st_size, default=None)
        return self._found

    def files(self) -> list[Path]:
        """The transcript, and beside it those of subagents and the tool results too long for it."""
        transcript = self.transcript()
        if not transcript:
            return []
        return [transcript, *self._disk.find(transcript.with_suffix(""), "**/*")]

    @cached_property
    def _projects(self) -> Path:
        return config_folder(self._launch, self._env, "projects")
