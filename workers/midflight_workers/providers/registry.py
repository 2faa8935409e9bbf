"""Which class speaks to which kind of provider."""

from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.providers.acp import AcpProvider
from midflight_workers.providers.base import Provider
from midflight_workers.providers.claude import ClaudeProvider
from midflight_workers.providers.codex import CodexProvider

_KINDS: dict[str, type[Provider]] = {
    "acp": AcpProvider,
    "claude": ClaudeProvider,
    "codex": CodexProvider,
}


def provider_class(definition: ProviderDefinition) -> type[Provider]:
    return _KINDS[definition.kind]
