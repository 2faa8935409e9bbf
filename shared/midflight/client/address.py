"""Which cluster to call, and with which token."""

import os
from dataclasses import dataclass, field

import httpx
from pydantic import ValidationError

from midflight import local
from midflight.client.logins import Login, saved_logins
from midflight.errors import MidflightError, Unreachable


@dataclass(frozen=True)
class Address:
    url: str
    token: str | None = field(repr=False)
    login: Login | None = None  # used in place of a token


def find_address(url: str | None, token: str | None) -> Address:
    """Take each from the arguments, else the environment, else what this machine has saved.

    The local `midflight up` is the first choice for the URL, and a login for the token.
    """
    url = (url or os.environ.get("MIDFLIGHT_URL", "")).strip().rstrip("/")
    token = (token or os.environ.get("MIDFLIGHT_TOKEN", "")).strip()
    cluster = None if url and token else _local_cluster()
    logins = {} if token else saved_logins()
    url = url or (cluster.url if cluster else next(reversed(logins), ""))
    if url in logins:
        return Address(_checked(url), None, logins[url])
    if cluster and url == cluster.url:
        token = token or cluster.token
    if not url and not token:
        raise Unreachable(
            "No cluster was found. Start one with `midflight up`, "
            "sign in with `midflight login URL`, or set MIDFLIGHT_URL and MIDFLIGHT_TOKEN."
        )
    if not (token.isascii() and token.isprintable()):
        raise MidflightError("The token has characters that an HTTP header cannot carry.")
    return Address(_checked(url or f"http://{local.DEFAULT_HOST}:{local.DEFAULT_PORT}"), token)


def _local_cluster() -> local.LocalCluster | None:
    path = local.local_cluster_file(local.data_dir())
    try:
        return local.LocalCluster.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise MidflightError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError:
        raise MidflightError(f"{path} is damaged. Restart `midflight up` to write it.") from None


def _checked(url: str) -> str:
    try:
        parts = httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise MidflightError(f"The cluster's URL is not valid: {error}") from error
    if parts.scheme not in ("http", "https") or not parts.host or (parts.port or 0) > 65535:
        raise MidflightError(f"The cluster's URL must look like http://HOST:PORT, not {url!r}.")
    if parts.query or parts.fragment or parts.userinfo:
        raise MidflightError(
            "The cluster's URL takes no `#`, `?` or `@` part. Give the token in MIDFLIGHT_TOKEN."
        )
    return url
