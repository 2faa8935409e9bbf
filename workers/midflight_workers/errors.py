"""Why a program could not start, or could not finish a turn."""


class ProviderError(Exception):
    """A start or a turn failed. `reason` is the turn's stable reason; the message is its detail."""

    def __init__(self, detail: str, reason: str = "provider_error") -> None:
        super().__init__(detail)
        self.reason = reason


class ProviderExited(ProviderError):
    def __init__(self, detail: str) -> None:
        super().__init__(detail, "provider_exited")


class ConfigRefused(ProviderError):
    """The program refused a value, no longer offers it, or did not read it back."""

    def __init__(self, key: str, detail: str) -> None:
        super().__init__(f"{key}: {detail}", f"{key}_refused")
        self.key = key
