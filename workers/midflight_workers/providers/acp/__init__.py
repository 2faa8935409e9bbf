"""Any agent that speaks the Agent Client Protocol, version 1."""

from midflight_workers.providers.acp.provider import AcpProvider

__all__ = ["AcpProvider"]
