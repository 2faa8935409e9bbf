"""Stopping the `git status` that Codex itself runs at each turn, outside its sandbox.

It would run the filter commands that the repository's Git config names, in any mode, and Codex
has no switch for it. So Codex gets a Git setting that `status` refuses, and its commands do not.
"""

from collections.abc import Mapping

from midflight_workers.providers.base import Json

_VARIABLE = "GIT_CONFIG_PARAMETERS"
_REFUSED = "'status.showUntrackedFiles=turned-off-by-midflight'"


def own_environment(env: Mapping[str, str]) -> dict[str, str]:
    return {**env, _VARIABLE: f"{env.get(_VARIABLE, '')} {_REFUSED}".lstrip()}


def commands_config(env: Mapping[str, str]) -> Json:
    return {f"shell_environment_policy.set.{_VARIABLE}": env.get(_VARIABLE, "")}
