"""Finding the program that a provider runs."""

import os.path
import shutil

from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.errors import ProviderError


def find(program: str, definition: ProviderDefinition) -> str | None:
    """Absolute, because the process starts in the session's workspace."""
    found = shutil.which(program, path=definition.env.get("PATH"))
    return found and os.path.abspath(found)


def own_command(definition: ProviderDefinition) -> list[str]:
    assert definition.command
    program, *arguments = definition.command
    if not (found := find(program, definition)):
        raise ProviderError(
            f"{program} was not found: install it on the worker, "
            "or give its full path in the provider's `command`"
        )
    return [found, *arguments]
