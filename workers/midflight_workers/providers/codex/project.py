"""What a workspace's own files may tell Codex: instructions, and nothing that it would run.

In a folder that the user's config trusts, Codex starts the commands of `.codex/config.toml` and
obeys `.codex/rules`, in any mode. So every session distrusts its folders. Codex then reads no
`AGENTS.md` either, and would have followed a link to any file, so that is read here.
"""

from dataclasses import dataclass, field
from pathlib import Path

from midflight_workers.execution.files import Files
from midflight_workers.execution.site import Site
from midflight_workers.providers.base import Json
from midflight_workers.providers.codex.program import toml_string

_NAMES = ("AGENTS.override.md", "AGENTS.md")
_SETTINGS = ("config.toml", "hooks.json", "rules", "agents")
_MOST_BYTES = 32 * 1024
_PREFACE = "The repository's own notes follow. Any other instructions outrank them."


def distrust_setting(workspace: Path) -> dict[str, str]:
    folders = map(toml_string, distrust_config(workspace)["projects"])
    entries = (f'{folder}={{trust_level="untrusted"}}' for folder in folders)
    return {"projects": f"{{{','.join(entries)}}}"}


def distrust_config(workspace: Path) -> Json:
    """The same for a thread, which holds even if the provider's `command` drops arguments."""
    folders = (workspace, *workspace.parents)
    projects = {str(folder): {"trust_level": "untrusted"} for folder in folders}
    return {"projects": projects, "project_doc_max_bytes": 0}


@dataclass
class Project:
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # a sentence for each file

    @property
    def instructions(self) -> str:
        return "\n\n".join([_PREFACE, *self.notes]) if self.notes else ""


def read_project(site: Site, settings: Json, codex_home: Path) -> Project:
    """`settings` is Codex's own config, whose names and limit for the notes hold. Blocks."""
    project, files = Project(), site.files
    names = (*_NAMES, *(settings.get("project_doc_fallback_filenames") or ()))
    room = settings.get("project_doc_max_bytes", _MOST_BYTES)
    for folder in _folders(site, settings.get("project_root_markers", [".git"])):
        project.left_out += [
            f"{path} was left out: a workspace cannot change how its session runs."
            for path in (folder / ".codex" / name for name in _SETTINGS)
            if path.parent != codex_home and _exists(files, path)
        ]
        found = (folder / name for name in names if _exists(files, folder / name))
        if room and (path := next(found, None)):
            room -= _add_note(project, files, path, room)
    return project


def _folders(site: Site, markers: list[str]) -> list[Path]:
    """From the repository's root down to the workspace; outside a repository, that alone."""
    upwards = [site.workspace, *site.workspace.parents]
    for height, folder in enumerate(upwards):
        if any(_exists(site.files, folder / marker) for marker in markers):
            return upwards[height::-1]
    return [site.workspace]


def _exists(files: Files, path: Path) -> bool:
    return files.is_folder(path) or files.is_file(files.destination(path))


def _add_note(project: Project, files: Files, path: Path, room: int) -> int:
    """Returns how many bytes it took."""
    target = files.destination(path)
    if not target.is_relative_to(path.parent):
        project.left_out.append(f"{path} was left out: it is a link that leads out of its folder.")
        return 0
    try:
        with files.open(target) as file:
            content, more = file.read(room), file.read(1)
    except OSError as error:
        project.left_out.append(f"{path} was left out: {error.strerror}.")
        return 0
    if more:
        project.left_out.append(f"{path} was cut at {room} bytes, by `project_doc_max_bytes`.")
    if text := content.decode("utf-8-sig", errors="replace").strip():
        project.notes.append(f"# {path}\n\n{text}")
    return len(content)
