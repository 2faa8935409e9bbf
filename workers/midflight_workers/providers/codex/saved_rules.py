"""Holding read-only against the rules that a user saved by choosing "always allow".

A command that such a rule allows leaves the sandbox, unless the sandbox denies some path. The
denial then stays until the process ends, and makes a writable sandbox leave empty folders in the
workspace, so it is used only where there are rules.
"""

from pathlib import Path

from midflight_workers.providers.base import Json, Launch

PROFILE = "midflight-read-only"


def profile_config(launch: Launch, codex_home: Path) -> Json:
    """The thread config that defines `PROFILE`; empty if there are no rules. Blocks."""
    folders = (codex_home, Path("/etc/codex"))
    if not any(launch.site.files.is_folder(folder / "rules") for folder in folders):
        return {}
    denied = launch.site.scratch / "denied"
    launch.site.files.make_folder(denied)
    profile = {"extends": ":read-only", "filesystem": {str(denied): "deny"}}
    return {f"permissions.{PROFILE}": profile}
