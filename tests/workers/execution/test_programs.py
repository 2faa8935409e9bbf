"""Finding the program in a provider's `command`."""

import pytest

from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.errors import ProviderError
from midflight_workers.providers.registry import provider_class

pytestmark = pytest.mark.parametrize("kind", ["acp", "claude", "codex"])


def command(kind, *words):
    definition = ProviderDefinition(kind=kind, command=words)
    return provider_class(definition).command(definition)


def test_a_missing_program_comes_with_its_remedy(kind):
    with pytest.raises(ProviderError, match="no-such-agent was not found: install it"):
        command(kind, "no-such-agent")


def test_a_relative_program_is_the_workers_and_not_the_workspaces(kind, tmp_path, monkeypatch):
    (tmp_path / "agent").touch(0o755)
    monkeypatch.chdir(tmp_path)
    assert command(kind, "./agent", "serve") == [str(tmp_path / "agent"), "serve"]
