"""What `midflight login` saves, and how a client presents and renews it."""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import httpx
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from midflight import local
from midflight.errors import ApiError, MidflightError
from midflight.types.sign_in import SignedIn

_RENEW_EARLY_SECONDS = 30
_LOCK_SECONDS = 30


class Login(BaseModel):
    token: str = Field(repr=False)
    refresh_token: str | None = Field(repr=False)
    renew_at: float
    expires_at: float

    @classmethod
    def of(cls, signed_in: SignedIn) -> Self:
        expires_at = time.time() + signed_in.expires_in
        return cls(
            token=signed_in.token,
            refresh_token=signed_in.refresh_token,
            renew_at=expires_at - min(_RENEW_EARLY_SECONDS, signed_in.expires_in / 2),
            expires_at=expires_at,
        )

    @property
    def due(self) -> bool:
        return time.time() >= self.renew_at


_LOGINS = TypeAdapter(dict[str, Login])


def _file() -> Path:
    return local.data_dir() / "logins.json"


def saved_logins() -> dict[str, Login]:
    """By the cluster's URL, the latest last."""
    try:
        return _LOGINS.validate_json(_file().read_bytes())
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise MidflightError(f"Cannot read {_file()}: {error.strerror}.") from error
    except ValidationError:
        raise MidflightError(f"{_file()} is damaged. Delete it, and sign in again.") from None


@contextmanager
def editing_logins() -> Iterator[dict[str, Login]]:
    """One process at a time: an issuer ends a sign-in whose refresh token is used twice."""
    from filelock import FileLock

    path = _file()
    try:
        path.parent.mkdir(mode=0o711, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock"), timeout=_LOCK_SECONDS):
            logins = saved_logins()
            yield logins
            descriptor, draft = tempfile.mkstemp(dir=path.parent)  # readable by its user only
            with open(descriptor, "wb") as file:
                file.write(_LOGINS.dump_json(logins))
            os.replace(draft, path)
    except OSError as error:
        raise MidflightError(f"Cannot write {path}: {error.strerror or error}") from error


class LoginAuth(httpx.Auth):
    """Presents a saved login, and renews it shortly before it expires."""

    def __init__(self, url: str, login: Login, renew: Callable[[str], SignedIn]) -> None:
        self._url = url
        self._login = login
        self._renew = renew

    def sync_auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response]:
        if self._login.due:
            self._refresh()
        yield self._signed(request)

    async def async_auth_flow(
        self, request: httpx.Request
    ) -> AsyncGenerator[httpx.Request, httpx.Response]:
        if self._login.due:
            await asyncio.to_thread(self._refresh)
        yield self._signed(request)

    def _signed(self, request: httpx.Request) -> httpx.Request:
        request.headers["Authorization"] = f"Bearer {self._login.token}"
        return request

    def _refresh(self) -> None:
        try:
            with editing_logins() as logins:
                self._login = logins[self._url] = self._renewed(logins.get(self._url))
        except MidflightError:
            if time.time() >= self._login.expires_at:
                raise

    def _renewed(self, saved: Login | None) -> Login:
        if saved and not saved.due:  # another process was first
            return saved
        if not (saved and saved.refresh_token):
            raise _ended("The sign-in has expired.")
        try:
            return Login.of(self._renew(saved.refresh_token))
        except ApiError as error:
            if error.status == 401:
                raise _ended(error.detail) from None
            raise


def _ended(cause: str) -> ApiError:
    detail = f"{cause} Run `midflight login`."
    return ApiError({"status": 401, "code": "unauthorized", "detail": detail})
