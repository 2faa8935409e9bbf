"""Erasing what a program has kept of some sessions, in a home that it shares with others.

Each program names its files after the conversation's id, and Claude Code names folders after the
workspace. Codex also keeps prompts and replies in SQLite indexes. Every call blocks.
"""

import os
import re
import sqlite3
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

import orjson

from midflight_shared.ids import SESSION_ID
from midflight_shared.sessions.deletion import UUID
from midflight_workers.execution.files import Files
from midflight_workers.execution.removal import remove
from midflight_workers.execution.site import Site

_LOGIN = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CODEX_SQLITE_HOME", "XDG_*_HOME")
_NEVER_SEARCHED = ("node_modules", "site-packages", ".git", "plugins", "skills")
_MOST_FOLDERS_SEARCHED = 20_000  # of a home in which nothing says where to look
_CODEX_INDEXES = re.compile(r"[a-z_]+_\d+\.sqlite")
_THREAD_COLUMNS = ("thread_id", "child_thread_id")
_PLAN_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+")
_BUSY_SECONDS = 30


class Traces:
    """`sessions` are those whose own folder goes too: any conversation held there is theirs."""

    def __init__(
        self,
        site: Site,
        env: Mapping[str, str],
        conversations: Collection[str],
        sessions: Collection[str],
    ) -> None:
        self._site = site
        self._files: Files = site.files
        self._env = {**site.environment((), _LOGIN), **env}
        self._home = self._env.get("HOME") or str(Path.home())
        self._conversations = set(conversations)
        self._sessions = set(sessions)

    def erase(self, kind: str) -> None:
        """An ACP program may be an adapter for either of the others."""
        if kind in ("claude", "acp"):
            self._erase_claudes()
        if kind in ("codex", "acp"):
            self._erase_codexs()
        if kind == "acp" and self._conversations:
            named = (n for n in self._env if n.endswith(("HOME", "CONFIG_DIR", "DATA_DIR")))
            for folder in {self._folder(name, self._home) for name in named}:
                self._remove_named(folder, most_folders=_MOST_FOLDERS_SEARCHED)

    def _erase_claudes(self) -> None:
        home = self._folder("CLAUDE_CONFIG_DIR", f"{self._home}/.claude")
        uid = self._site.account.uid if self._site.account else os.geteuid()
        temporary = self._folder("CLAUDE_CODE_TMPDIR", self._env.get("TMPDIR") or "/tmp")
        projects = self._files.locate(home, "projects")
        for project in _entries(projects):
            for transcript in _entries(project):
                is_ours = self._is_own_project(project) or transcript.stem in self._conversations
                if is_ours and transcript.suffix == ".jsonl" and UUID.fullmatch(transcript.stem):
                    self._conversations.add(transcript.stem)
                    self._remove_plans(transcript, home / "plans")
        for folder in (projects, temporary / f"claude-{uid}"):
            for project in filter(self._is_own_project, _entries(folder)):
                remove(self._files, project)
            self._remove_named(folder, depth=2)
        self._remove_named(home, depth=2)  # to-do lists, file backups, debug logs

    def _is_own_project(self, project: Path) -> bool:
        """Its name is the workspace's path, with dashes for all but letters and digits."""
        return not self._sessions.isdisjoint(SESSION_ID.findall(project.name.replace("-", "_")))

    def _remove_plans(self, transcript: Path, plans: Path) -> None:
        """They are named by a `slug`, which only the transcript knows."""
        slugs = set()
        with suppress(OSError), self._files.open(transcript) as lines:
            for line in (line for line in lines if b'"slug"' in line):
                with suppress(orjson.JSONDecodeError, AttributeError):
                    slugs.add(str(orjson.loads(line).get("slug")))
        for plan in _entries(plans):
            if (slug := plan.stem.partition("-agent-")[0]) in slugs and _PLAN_NAME.fullmatch(slug):
                remove(self._files, plan)

    def _erase_codexs(self) -> None:
        home = self._folder("CODEX_HOME", f"{self._home}/.codex")
        candidates = _entries(self._folder("CODEX_SQLITE_HOME", str(home)))
        indexes = [p for p in candidates if _CODEX_INDEXES.fullmatch(p.name)]
        indexes = list(filter(self._files.is_file, indexes))
        states = [index for index in indexes if index.name.startswith("state_")]
        for state in states:
            self._find_threads(state)
        for name in ("sessions", "archived_sessions"):
            self._remove_named(self._files.locate(home, name))
        self._remove_named(home, depth=2)  # shell snapshots, locks
        # The list of threads goes last, so that an attempt that fails can be made again.
        for index in sorted(indexes, key=states.__contains__):
            self._delete_threads(index)

    def _find_threads(self, state: Path) -> None:
        """Earlier conversations of the same sessions, and the threads of their subagents."""
        with closing(_connect(state)) as database:
            tables = _columns(database)
            if "cwd" in tables.get("threads", ()):
                for thread, folder in database.execute("SELECT id, cwd FROM threads"):
                    if not self._sessions.isdisjoint(SESSION_ID.findall(str(folder))):
                        self._conversations.add(thread)
            if "thread_spawn_edges" in tables:
                edges = "SELECT child_thread_id, parent_thread_id FROM thread_spawn_edges"
                parents = dict(database.execute(edges))
                found = self._conversations
                while children := {c for c, p in parents.items() if p in found} - found:
                    found |= children

    def _delete_threads(self, index: Path) -> None:
        threads = [(thread,) for thread in self._conversations]
        with closing(_connect(index)) as database:
            for table, columns in _columns(database).items():
                for column in (
                    ["id"] if table == "threads" else columns.intersection(_THREAD_COLUMNS)
                ):
                    database.executemany(f'DELETE FROM "{table}" WHERE {column} = ?', threads)
            database.commit()
            if database.total_changes:
                # Codex's own updates have left older copies of these rows in free space.
                database.execute("VACUUM")
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _remove_named(self, top: Path, depth: int = 100, most_folders: int | None = None) -> None:
        for path in _walk(top, depth, most_folders) if self._conversations else ():
            if not self._conversations.isdisjoint(UUID.findall(path.name)):
                remove(self._files, path)

    def _folder(self, variable: str, default: str) -> Path:
        return self._files.locate(self._site.workspace / (self._env.get(variable) or default))


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [] if folder.is_symlink() else list(folder.iterdir())
    return []


def _walk(top: Path, depth: int, most_folders: int | None) -> Iterator[Path]:
    """The nearest first."""
    waiting, searched = deque([(top, 1)]), 0
    while waiting and searched != most_folders:
        folder, level = waiting.popleft()
        searched += 1
        for path in _entries(folder):
            yield path
            if level < depth and path.name not in _NEVER_SEARCHED and os.path.isdir(path):
                waiting.append((path, level + 1))


def _connect(index: Path) -> sqlite3.Connection:
    """Codex may be using it for other sessions, and SQLite's locks keep that safe."""
    database = sqlite3.connect(f"{index.as_uri()}?mode=rw", uri=True, timeout=_BUSY_SECONDS)
    database.execute("PRAGMA trusted_schema=OFF")
    database.execute("PRAGMA secure_delete=ON")
    return database


def _columns(database: sqlite3.Connection) -> dict[str, set[str]]:
    """By table. The tables change with Codex's version, so none is assumed."""
    query = (
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table'"
    )
    tables: dict[str, set[str]] = {}
    for table, column in database.execute(query):
        if table.isidentifier():
            tables.setdefault(table, set()).add(column)
    return tables
