"""Where known programs need more than the protocol says. Each is known by the name it gives."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from midflight_workers.providers.base import Launch


@dataclass(frozen=True)
class Quirks:
    keeps_mode_for_turn: bool = False  # though it confirms a new one
    commands_outlive_cancel: bool = False
    stays_in_first_workspace: bool = False  # though it accepts another
    # Arguments that it must be started with, given whether it will log in with a key.
    arguments: Callable[[Launch, bool], list[str]] | None = None


def _codex_arguments(launch: Launch, has_key: bool) -> list[str]:
    # In a folder that it trusts, Codex runs what `.codex/` names, outside every mode. And
    # codex-acp starts to trust a folder as soon as a session there may write.
    workspace = launch.site.workspace.absolute()
    folders = (json.dumps(str(f), ensure_ascii=False) for f in (workspace, *workspace.parents))
    untrusted = ",".join(f'{folder}={{trust_level="untrusted"}}' for folder in folders)
    settings = [
        f"projects={{{untrusted}}}",
        # Both reach into the other conversations of a shared Codex home.
        "features.multi_agent=false",
        "features.memories=false",
    ]
    if launch.definition.modes:
        # In an untrusted folder it would report `read-only` while holding another policy.
        settings += ['approval_policy="on-request"', 'sandbox_mode="read-only"']
    if has_key:
        # Or the key would be saved as the login of every session.
        settings.append('cli_auth_credentials_store="ephemeral"')
    return [word for setting in settings for word in ("-c", setting)]


_BY_END_OF_NAME = {
    "codex-acp": Quirks(
        keeps_mode_for_turn=True, commands_outlive_cancel=True, arguments=_codex_arguments
    ),
    "OpenCode": Quirks(stays_in_first_workspace=True),
}


def quirks_of(name: str) -> Quirks:
    return next((found for end, found in _BY_END_OF_NAME.items() if name.endswith(end)), Quirks())
