"""Where Claude Code keeps a conversation: `projects/<key of the workspace>/<id>.jsonl`."""

import re
import string
import unicodedata
from ctypes import c_int32
from pathlib import Path

from midflight_workers.execution.files import Files
from midflight_workers.providers.base import Launch

_LONGEST_KEY = 200


def config_folder(launch: Launch, env: dict[str, str], *inside: str) -> Path:
    folder = env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude")
    return launch.site.files.locate(launch.site.workspace / folder, *inside)


def folder(launch: Launch, env: dict[str, str]) -> Path:
    return config_folder(launch, env, "projects") / _key(launch.site.workspace)


def transcript(disk: Files, project: Path, conversation: str) -> Path | None:
    path = project / f"{conversation}.jsonl"
    return path if disk.is_file(path) else None


def files(disk: Files, project: Path, conversation: str) -> list[Path]:
    """The transcript, and beside it those of subagents and the tool results too long for it."""
    beside = disk.find(project / conversation, "**/*")
    return list(filter(None, (transcript(disk, project, conversation), *beside)))


def _key(workspace: Path) -> str:
    # Claude Code is JavaScript, so it counts and hashes UTF-16 units.
    path = unicodedata.normalize("NFC", str(workspace.resolve()))
    units = memoryview(path.encode("utf-16")).cast("H")[1:]
    key = re.sub("[^a-zA-Z0-9]", "-", "".join(map(chr, units)))
    if len(key) <= _LONGEST_KEY:
        return key
    digest = 0
    for unit in units:
        digest = c_int32(digest * 31 + unit).value
    return f"{key[:_LONGEST_KEY]}-{_base36(abs(digest))}"


def _base36(number: int) -> str:
    rest, digit = divmod(number, 36)
    return (_base36(rest) if rest else "") + (string.digits + string.ascii_lowercase)[digit]
