"""Telling credentials from other environment variables."""

import re
from collections.abc import Mapping

_CREDENTIAL_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTHORIZATION)(_|$)", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
SHORTEST_CREDENTIAL = 8  # masking a value such as "1" would mangle the transcript


def is_credential(name: str, value: str) -> bool:
    return bool(_CREDENTIAL_NAME.search(name) or _URL_PASSWORD.search(value))


def sensitive_values(env: Mapping[str, str]) -> list[str]:
    """The values of variables that are named like credentials, and passwords inside URLs."""
    named = [value for name, value in env.items() if _CREDENTIAL_NAME.search(name)]
    in_urls = [password for value in env.values() for password in _URL_PASSWORD.findall(value)]
    return [value for value in (*named, *in_urls) if len(value) >= SHORTEST_CREDENTIAL]
