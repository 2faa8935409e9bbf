"""Checks of the config values that name folders."""

import os
from pathlib import Path

from sqlalchemy import Text, cast, select

from midflight_shared.access.callers import Caller
from midflight_shared.access.roles import Permission
from midflight_shared.cluster.lookups import Lookups
from midflight_shared.ids import SESSION_ID
from midflight_shared.sessions.limits import allows, names_seen
from midflight_shared.settings import Settings
from midflight_shared.store.tables.fleet import AGENTS
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx

_CHOSEN_FOLDERS = select(SESSIONS.c.overrides).where(
    SESSIONS.c.closed_at.is_(None), cast(SESSIONS.c.overrides, Text).contains('"workspace"')
)


def own_workspace(settings: Settings, session_id: str) -> str:
    return str(settings.workspace_roots[0] / session_id)


def check_workspace(tx: Tx, lookups: Lookups, caller: Caller, given: str, own: str | None) -> str:
    roots = tx.settings.workspace_roots
    folder, exists = lookups.from_disk(_real_folder, str(roots[0] / given))
    if str(folder) == own:
        return own
    if not any(folder.is_relative_to(root) for root in roots):
        raise ValueError(f"{given} is outside the workspace roots ({', '.join(map(str, roots))})")
    if not caller.may(Permission.ADMINISTER) and not (own and folder.is_relative_to(own)):
        if _belongs_to_another(tx, caller, folder):
            raise ValueError(f"{given} belongs to another session")
        if roots[0].is_relative_to(folder):
            raise ValueError(f"{given} holds other sessions' folders; choose a folder inside it")
        if _overlaps_data(tx.settings, folder):
            raise ValueError(f"{given} holds the server's own files")
        if caller.team and _is_another_teams(tx, caller, folder):
            raise ValueError(f"{given} is, holds or lies in a folder of another team")
    if not (exists or folder == roots[0]):
        raise ValueError(f"{given} is not a folder")
    return str(folder)


def _real_folder(path: str) -> tuple[Path, bool]:
    return Path(os.path.realpath(path)), os.path.isdir(path)


def _belongs_to_another(tx: Tx, caller: Caller, folder: Path) -> bool:
    """Whether it lies in the own folder of a session that the caller does not see."""
    ids = {part.lower() for part in folder.parts if SESSION_ID.fullmatch(part.lower())}
    theirs = select(SESSIONS.c.id).where(SESSIONS.c.id.in_(ids), caller.visible_sessions())
    return bool(ids and ids.difference(tx.connection.scalars(theirs)))


def _is_another_teams(tx: Tx, caller: Caller, folder: Path) -> bool:
    """A folder is a team's if one of its agents names it, or one of its open sessions does."""
    usable = names_seen(tx, caller, "agents")
    ours: list[Path] = []
    theirs: list[Path] = []
    for name, config in tx.connection.execute(select(AGENTS.c.name, AGENTS.c.config)):
        if "workspace" in config:
            (ours if allows(usable, name) else theirs).append(Path(config["workspace"]))
    if folder in ours:
        return False
    chosen = tx.connection.scalars(_CHOSEN_FOLDERS.where(SESSIONS.c.team != caller.team))
    theirs += [Path(own["workspace"]) for own in chosen if "workspace" in own]
    if any(other.is_relative_to(folder) for other in theirs):
        return True
    around = [other for other in (*ours, *theirs) if folder.is_relative_to(other)]
    return bool(around) and max(around, key=lambda other: len(other.parts)) not in ours


def _overlaps_data(settings: Settings, folder: Path) -> bool:
    data = settings.data_dir
    roots_inside = (root for root in settings.workspace_roots if data in root.parents)
    if any(folder.is_relative_to(root) for root in roots_inside):
        return False
    return data.is_relative_to(folder) or folder.is_relative_to(data)


def check_skill(lookups: Lookups, given: str) -> str:
    if not os.path.isabs(given):
        raise ValueError(f"{given} is not an absolute path")
    if not lookups.from_disk(os.path.isfile, os.path.join(given, "SKILL.md")):
        raise ValueError(f"{given} is not a folder that holds a SKILL.md")
    return os.path.normpath(given)
