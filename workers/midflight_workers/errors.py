"""Why a program could not start, or could not finish a turn."""


class ProviderError(Exception):
    """A start or a turn failed. `reason` is the turn's stable reason; the message is its detail."""

    def __init__(self, detail: str, reason: str = "provider_error") -> None:
        super().__init__(detail)
        self.reason = reason


class ProviderExited(ProviderError):
    def __init__(self, detail: str) -> None:
        super().__init__(detail, "provider_exited")


class VendorFailed(ProviderError):
    """The model's API is overloaded, rate-limited, out of credit or (no status) unreachable."""

    def __init__(self, detail: str, status: int | None) -> None:
        super().__init__(detail)
        self.status = status


def model_failure(detail: str, status: int) -> ProviderError:
    """The error for a turn whose last model call got this HTTP status."""
    vendors_fault = status in (402, 408, 429) or status >= 500
    return VendorFailed(detail, status) if vendors_fault else ProviderError(detail)


class ConfigRefused(ProviderError):
    """The program refused a value, no longer offers it, or did not read it back."""

    def __init__(self, key: str, detail: str) -> None:
        super().__init__(f"{key}: {detail}", f"{key}_refused")
        self.key = key
