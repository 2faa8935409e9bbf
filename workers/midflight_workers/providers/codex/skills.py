"""Offering skill folders to Codex."""

from codecs import BOM_UTF8
from pathlib import Path

from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.base import Json, Launch


def skill_roots(launch: Launch) -> list[Path]:
    """The folders for Codex to read. It refuses a byte-order mark, so such a skill is copied."""
    roots = []
    for place, folder in enumerate(launch.config.get("skills") or []):
        root = Path(folder).resolve()
        try:
            content = (root / "SKILL.md").read_bytes()
            if content.startswith(BOM_UTF8):
                copy = launch.site.scratch / str(place) / root.name
                launch.site.files.copy_skill(folder, copy)
                launch.site.files.write(copy / "SKILL.md", content.removeprefix(BOM_UTF8))
                root = copy
        except OSError as error:
            raise ConfigRefused("skills", str(error)) from error
        roots.append(root)
    return roots


def check_loaded(roots: list[Path], listing: Json) -> None:
    """`listing` is the reply to `skills/list`."""
    [found] = listing["data"]
    loaded = {skill["path"] for skill in found["skills"] if skill["enabled"]}
    errors = {error["path"]: error["message"] for error in found["errors"]}
    for root in roots:
        path = str((root / "SKILL.md").resolve())
        if path not in loaded:
            why = errors.get(path, "Codex did not load it, or its config turns it off")
            raise ConfigRefused("skills", f"{root.name}/SKILL.md: {why}")
