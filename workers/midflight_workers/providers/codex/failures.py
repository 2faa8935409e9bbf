"""What a failed model call says of its cause."""

from midflight_workers.errors import ProviderError, VendorFailed, model_failure
from midflight_workers.providers.base import Json

_STATUSES = {
    "badRequest": 400,
    "contextWindowExceeded": 400,
    "cyberPolicy": 400,
    "invalidPrompt": 400,
    "unauthorized": 401,
    "rateLimitExceeded": 429,
    "usageLimitExceeded": 429,
    "internalServerError": 500,
    "serverOverloaded": 503,
}
_NO_CONNECTION = (
    *("httpConnectionFailed", "responseStreamConnectionFailed"),
    *("responseStreamDisconnected", "responseTooManyFailedAttempts"),
)
_STREAM_BROKE = "stream disconnected before completion"


def status_of(error: Json) -> int | None:
    """The HTTP status behind one of Codex's errors, where it can be told."""
    match error.get("codexErrorInfo"):
        case "other" if str(error.get("message")).startswith("{"):
            return 400  # the only reply whose body Codex passes on bare
        case str(name):
            return _STATUSES.get(name)
        case dict(info):
            for cause in info.values():
                match cause:
                    case {"httpStatusCode": int(status)}:
                        return status
    return None


def detail_of(error: Json) -> str:
    return str(error.get("additionalDetails") or error["message"])


def failure_of(error: Json) -> ProviderError:
    """What a failed turn raises."""
    message = str(error.get("message") or "Codex failed the turn and gave no reason")
    if status := status_of(error):
        return model_failure(message, status)
    cause = str(error.get("codexErrorInfo"))
    unreachable = message.startswith(_STREAM_BROKE) or any(name in cause for name in _NO_CONNECTION)
    return VendorFailed(message, None) if unreachable else ProviderError(message)


def rejects_schema(error: Json) -> bool:
    """OpenAI takes only a part of JSON Schema: every property required, and no others allowed."""
    message = str(error.get("message")).lower()
    return status_of(error) == 400 and any(word in message for word in ("schema", "text.format"))
