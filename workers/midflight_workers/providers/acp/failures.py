"""Whether a failed prompt was the fault of the model's vendor.

ACP has no code for that, so this goes by the HTTP status that programs quote in their errors.
"""

import re

from midflight_workers.errors import ProviderError, VendorFailed, model_failure
from midflight_workers.providers.process.rpc import RpcError

_STATUS = re.compile(r"\b(?:status(?:.?code)?|HTTP|API Error)\W{0,4}([45]\d\d)\b", re.IGNORECASE)
_PHRASES = re.compile(
    r"overloaded|rate.limit|too many requests|insufficient.quota|quota exceeded|credit balance"
    r"|stream disconnected before completion|currently experiencing high demand",
    re.IGNORECASE,
)


def failure_of(error: RpcError) -> ProviderError:
    said = f"{error} {error.data}"
    if status := _STATUS.search(said):
        return model_failure(str(error), int(status[1]))
    return VendorFailed(str(error), None) if _PHRASES.search(said) else error
