"""Offering skill folders to Codex."""

from codecs import BOM_UTF8
from pathlib import Path

from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.base import Json, Launch


def skill_roots(launch: Launch) -> dict[Path, Path]:
    """Each folder for Codex to read, and the file that it will report. Blocks."""
    files, roots = launch.site.files, {}
    for place, folder in enumerate(launch.config.get("skills") or []):
        root = files.destination(Path(folder))
        try:
            content = files.read(files.locate(root, "SKILL.md"))
            if content.startswith(BOM_UTF8):  # which Codex refuses
                root = launch.site.scratch / str(place) / root.name
                files.copy_skill(folder, root)
                files.write(root / "SKILL.md", content.removeprefix(BOM_UTF8))
        except OSError as error:
            raise ConfigRefused("skills", str(error)) from error
        roots[root] = files.locate(root, "SKILL.md")
    return roots


def check_loaded(roots: dict[Path, Path], listing: Json) -> None:
    """`listing` is the reply to `skills/list`."""
    [found] = listing["data"]
    loaded = {skill["path"] for skill in found["skills"] if skill["enabled"]}
    errors = {error["path"]: error["message"] for error in found["errors"]}
    for root, file in roots.items():
        if str(file) not in loaded:
            why = errors.get(str(file), "Codex did not load it, or its config turns it off")
            raise ConfigRefused("skills", f"{root.name}/SKILL.md: {why}")
