"""The session's skills, given to Claude Code as a project's.

As a plugin's they would keep their `allowed-tools`, which runs those tools whatever the mode.
"""

from pathlib import Path

from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.base import Json, Launch
from midflight_workers.providers.process.wire import objects

_PREFIX = "session:"  # gives each a name that no command and no skill of the user's has


def copy_into(project: Path, launch: Launch) -> Path:
    """Copies, so that a process sees its skills as they were when it started. Blocks."""
    disk, root = launch.site.files, project / ".claude" / "skills"
    folders = list(map(Path, launch.config["skills"]))
    for place, folder in enumerate(folders):
        copy = root / f"{_PREFIX}{folder.name}"
        if any(earlier.name == folder.name for earlier in folders[:place]):
            raise ConfigRefused("skills", f"two skill folders are named {folder.name}")
        if disk.is_folder(copy):  # the program was restarted for an output schema
            continue
        if not (folder / "SKILL.md").is_file():
            raise ConfigRefused("skills", f"{folder} holds no SKILL.md")
        try:
            disk.copy_skill(str(folder), copy)
        except OSError as error:
            raise ConfigRefused("skills", f"cannot copy {folder}: {error}") from error
    return root


def commands(greeting: Json) -> dict[str, str]:
    """Each name by which a prompt may run one of the skills → the skill's prefixed name."""
    found: dict[str, str] = {}
    for command in objects(greeting.get("commands")):
        names = [command["name"], *command.get("aliases", ())]
        for full in (name for name in names if name.startswith(_PREFIX)):
            found |= dict.fromkeys((*names, full.removeprefix(_PREFIX)), full)
    return found
