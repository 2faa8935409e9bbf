"""Browser origins, written as browsers send them."""

from contextlib import suppress

from pydantic import AnyUrl, ValidationError

_DEFAULT_PORTS = {"http": 80, "https": 443}


def read_origins(listed: str | list[str]) -> list[str]:
    entries = listed.replace(",", " ").split() if isinstance(listed, str) else listed
    return [_origin(entry) for entry in entries]


def _origin(entry: str) -> str:
    if entry == "*":
        return entry
    with suppress(ValidationError):
        url = AnyUrl(entry)
        extras = url.username or url.password or url.query or url.fragment
        if url.host and "*" not in url.host and url.path in (None, "/") and not extras:
            port = "" if url.port == _DEFAULT_PORTS.get(url.scheme) else f":{url.port}"
            return f"{url.scheme}://{url.host}{port}"
    raise ValueError(
        f"{entry.rpartition('@')[2]!r} is not an origin. Write each as https://HOST or "
        "http://HOST:PORT, with no path, login or wildcard, and put commas between them"
    )
