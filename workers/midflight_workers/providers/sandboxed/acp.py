"""An ACP program in a sandbox."""

import os
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.errors import ConfigRefused
from midflight_workers.execution.files import Files
from midflight_workers.execution.sandbox.site import SandboxedSite
from midflight_workers.providers.base import Launch
from midflight_workers.providers.process.environment import environment

_MOST_FOLDERS_SEARCHED = 20_000
_NEVER_SEARCHED = ("node_modules", "site-packages", ".git")
_SHORTEST_ID = 12  # a shorter one could be part of any file's name


def through_gateway(outside: Launch, site: SandboxedSite) -> ProviderDefinition:
    definition, env = outside.definition, environment(outside)
    table, command = dict(definition.env), definition.command
    for name, (_, inside) in own_folders(env, site.home).items():
        if not site.shows(Path(env[name])):
            site.files.make_folder(inside)
            table[name] = str(inside)
    key = env.get(definition.api_key_env or "")
    if base_url := env.get(definition.base_url_env or ""):
        url = site.gateway.route_models(base_url)
        table = {name: value.replace(base_url, url) for name, value in table.items()}
        command = [word.replace(base_url, url) for word in command or ()]
        if key and definition.api_key_env:
            table[definition.api_key_env] = site.gateway.hold(key)
    elif key:
        detail = (
            "the gateway can hold the key only if the provider has `base_url` and `base_url_env`"
        )
        raise ConfigRefused("sandbox", detail)
    return definition.model_copy(update={"env": table, "command": command})


def own_folders(env: Mapping[str, str], home: Path) -> dict[str, tuple[Path, Path]]:
    """Variable → the folder that it names without a sandbox, and its stand-in under `home`."""
    outer_home = Path(env.get("HOME", "/nonexistent"))
    folders = {}
    for name, value in env.items():
        outer = Path(value)
        if outer.is_absolute() and name.endswith(("HOME", "CONFIG_DIR", "DATA_DIR")):
            within = outer.is_relative_to(outer_home)
            inner = outer.relative_to(outer_home) if within else f".{name.lower()}"
            folders[name] = outer, home / inner
    return folders


def copy_conversation(
    conversation: str, old: Files, source: Path, new: Files, target: Path
) -> None:
    """ACP does not say where a conversation is kept, so this goes by the id in the files' names."""
    if len(conversation) >= _SHORTEST_ID:
        for path in _named(conversation.replace("-", ""), source):
            for file in [path] if old.is_file(path) else old.find(path, "**/*"):
                # What is missing, the program finds missing, and the session reports the loss.
                with suppress(OSError):
                    new.write(target / file.relative_to(source), old.read(file))


def _named(word: str, top: Path) -> Iterator[Path]:
    waiting = deque([top])
    for _ in range(_MOST_FOLDERS_SEARCHED):
        if not waiting:
            return
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if word in entry.name.replace("-", ""):
                    yield Path(entry)
                elif entry.is_dir(follow_symlinks=False) and entry.name not in _NEVER_SEARCHED:
                    waiting.append(Path(entry))
