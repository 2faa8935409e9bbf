"""What Claude Code may take from a workspace: its instructions, and the rules that restrict.

The rest of a `.claude` folder can run commands, loosen the mode and redirect the key. So Claude
Code looks for it in a folder of ours instead. Every function here blocks.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from midflight_workers.execution.files import Files
from midflight_workers.execution.site import Site
from midflight_workers.providers.base import Json
from midflight_workers.providers.process.wire import part

_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude")
_SETTINGS_FILES = (".claude/settings.json", ".claude/settings.local.json")
_RESTRICTIONS = ("deny", "ask")
_LEFT_OUT = {
    ".claude/agents": "a subagent's file can name its own mode, hooks and MCP servers",
    ".claude/skills": "name the folders in `skills` to use them",
    ".claude/commands": "make each a skill, and name it in `skills`",
    ".claude/workflows": "a workflow is a script",
    ".claude/output-styles": "use `instructions`",
    ".mcp.json": "name the servers in `mcp_servers` to use them",
}
_GLOB_SYNTAX = re.compile(r"[][*?{}()!@+|\\]")


@dataclass(frozen=True)
class Survey:
    excluded: list[str]  # patterns for the instruction files that must not be loaded
    left_out: list[str]  # a sentence for each thing that plain Claude Code would have loaded


def survey(site: Site, config_folder: Path) -> Survey:
    """Instructions count only inside the workspace's repository, or else inside the workspace."""
    disk, folders = site.files, [site.workspace, *site.workspace.parents]
    depth = next((n for n, folder in enumerate(folders) if _exists(disk, folder / ".git")), 0)
    root, inside, above = folders[depth], folders[: depth + 1], folders[depth + 1 :]
    candidates = {link for link in disk.links(site.workspace) if link.name in _INSTRUCTIONS}
    for name in (*_INSTRUCTIONS, ".claude/CLAUDE.md"):
        candidates |= {folder / name for folder in inside}
    escaping = sorted(
        path for path in candidates if not disk.destination(path).is_relative_to(root)
    )
    # The user's own instructions are in the config folder, which may lie above a workspace.
    outside = [folder / name for folder in above for name in _INSTRUCTIONS]
    outside = [path for path in outside if disk.destination(path) != config_folder]

    reasons = dict.fromkeys(escaping, f"it is a link that leads out of {root}")
    for path in outside:
        if path.suffix and disk.is_file(path):
            reasons[path] = f"it is outside {root}"
    for folder in inside:
        for name, why in _LEFT_OUT.items():
            if _exists(disk, folder / name) and (folder / name).parent != config_folder:
                reasons[folder / name] = why
    for name in _SETTINGS_FILES:
        if _does_more_than_restrict(_settings(disk, site.workspace / name)):
            reasons[site.workspace / name] = "only its `deny` and `ask` rules hold"
    patterns = [_pattern(path) for path in (*escaping, *outside)]
    return Survey(
        excluded=[pattern + beneath for pattern in patterns for beneath in ("", "/**")],
        left_out=[f"{path} is left out: {why}." for path, why in reasons.items()],
    )


def locked_rules(site: Site, config_folder: Path) -> Json:
    """Shuts out the allow rules and hooks of settings files, and keeps the rules that restrict."""
    files = {config_folder / "settings.json": config_folder}
    files |= {site.workspace / name: site.workspace for name in _SETTINGS_FILES}
    kept: dict[str, list[str]] = {kind: [] for kind in _RESTRICTIONS}
    for file, root in files.items():
        permissions = part(_settings(site.files, file), "permissions")
        for kind, rules in kept.items():
            if isinstance(written := permissions.get(kind), list):
                rules += [_anchored(rule, root) for rule in written if isinstance(rule, str)]
    # Even with memory off, any mode lets these be written unasked, and other sessions read them.
    memories = (config_folder / "projects", config_folder / "agent-memory")
    kept["deny"] += [f"Edit(/{_pattern(folder)}/**)" for folder in memories]
    kept["deny"] += [f"Edit(//**/.claude/agent-memory{kind}/**)" for kind in ("", "-local")]
    return {
        "allowManagedPermissionRulesOnly": True,
        "allowManagedHooksOnly": True,
        "permissions": kept,
    }


def _pattern(path: Path) -> str:
    """Claude Code takes a backslash for a separator, so nothing can be escaped."""
    return _GLOB_SYNTAX.sub("?", str(path))


def _exists(disk: Files, path: Path) -> bool:
    return disk.is_folder(path) or disk.is_file(path)


def _settings(disk: Files, file: Path) -> Json:
    try:
        return part(json.loads(disk.read(disk.locate(file))))
    except (OSError, ValueError):
        return {}  # Claude Code skips a settings file that it cannot read, too


def _does_more_than_restrict(settings: Json) -> bool:
    keys = {*settings, *part(settings, "permissions")}
    return bool(keys - {"$schema", "permissions", *_RESTRICTIONS})


def _anchored(rule: str, root: Path) -> str:
    """In a file rule, `/path` is relative to where the rule was written; `//path` is absolute."""
    tool, _, pattern = rule.partition("(")
    if tool in ("Read", "Edit", "Write") and pattern.startswith("/") and pattern[:2] != "//":
        return f"{tool}(/{root}{pattern}"
    return rule
