"""What a failed model call says of its cause."""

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
