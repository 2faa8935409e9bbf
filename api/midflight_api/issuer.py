"""The OpenID Connect issuer: checking its tokens, and passing sign-ins on to it.

Its keys are kept in memory, so a token with a known key never waits for the issuer.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httpx
import jwt
from pydantic import BaseModel, ValidationError

from midflight.types.sign_in import CodeGrant, RefreshGrant, SignedIn, SignInRequest
from midflight.validation import describe
from midflight_shared.access.people import Claims
from midflight_shared.errors import Refusal
from midflight_shared.periodic import every
from midflight_shared.rules.oidc import IssuerUrl, Oidc

log = logging.getLogger(__name__)

Reply = TypeVar("Reply", bound=BaseModel)

_TIMEOUT_SECONDS = 5
_KEYS_FRESH_SECONDS = 300
_RETRY_SECONDS = 5  # between fetches that unknown keys cause; anybody can send those
_CLOCK_SKEW_SECONDS = 60
_MOST_EXCHANGES = 16  # at once; they need no token either
# Never a shared secret's, since the keys are public.
_ALGORITHMS = [
    *(kind + bits for kind in ("RS", "PS", "ES") for bits in ("256", "384", "512")),
    "EdDSA",
]


class IssuerUnavailable(Refusal):
    def __init__(self, cause: str) -> None:
        super().__init__(503, "issuer_unavailable", f"The sign-in service cannot be used: {cause}.")
        self.cause = cause


class TokenRefused(Refusal):
    def __init__(self, cause: object) -> None:
        super().__init__(401, "unauthorized", f"The sign-in is not valid: {cause}.")


class _Metadata(BaseModel):
    issuer: str
    authorization_endpoint: IssuerUrl
    token_endpoint: IssuerUrl
    jwks_uri: IssuerUrl
    revocation_endpoint: IssuerUrl | None = None


class _KeySet(BaseModel):
    keys: list[dict[str, Any]]


class _Tokens(BaseModel):
    access_token: str | None = None
    id_token: str | None = None
    refresh_token: str | None = None
    error: str | None = None
    error_description: str = ""


class Issuer:
    def __init__(self, oidc: Oidc) -> None:
        self.oidc = oidc
        self._audience = oidc.audience or oidc.client_id
        self._metadata: _Metadata | None = None
        self._keys: list[jwt.PyJWK] = []
        self._failure: str | None = None  # of the last fetch
        self._fetched_at = self._missed_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None
        self._exchanges = asyncio.Semaphore(_MOST_EXCHANGES)
        # Calls are rare, so a kept connection would be stale. A proxy cannot reach an issuer on
        # this machine, which is the only kind that has plain HTTP.
        self._http = httpx.AsyncClient(
            limits=httpx.Limits(max_keepalive_connections=0),
            trust_env=httpx.URL(oidc.issuer).scheme == "https",
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        refreshing = asyncio.create_task(every(_RETRY_SECONDS, self._keep_keys_fresh))
        async with self._http:
            try:
                yield
            finally:
                refreshing.cancel()

    async def _keep_keys_fresh(self) -> None:
        """So that a key which the issuer has withdrawn stops working."""
        if self._failure or time.monotonic() > self._fetched_at + _KEYS_FRESH_SECONDS:
            await self._fetch()

    async def verify(self, token: str, *, from_issuer: bool = False) -> Claims:
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid"), from_issuer)
            claims = jwt.decode(
                token,
                key,
                _ALGORITHMS,
                options={"require": ["exp", "sub"]},
                audience=self._audience,
                issuer=self._known().issuer,
                leeway=_CLOCK_SKEW_SECONDS,
            )
        except jwt.InvalidAudienceError:
            raise TokenRefused(f"its audience is not {self._audience!r}") from None
        except jwt.PyJWTError as error:
            raise TokenRefused(ascii(str(error))[1:-1][:200]) from None
        if float(claims["exp"]) <= time.time():  # the leeway is for a token's start only
            raise TokenRefused("it has expired")
        return claims

    async def sign_in_url(self, request: SignInRequest) -> str:
        oidc = self.oidc
        query = {
            # OpenID Connect grants a refresh token only with consent.
            "prompt": "consent" if "offline_access" in oidc.scopes else "",
            **oidc.parameters,
            **dict(request),
            "client_id": oidc.client_id,
            "scope": " ".join(oidc.scopes),
            "response_type": "code",
            "code_challenge_method": "S256",
        }
        page = httpx.URL((await self._endpoints()).authorization_endpoint)
        return str(page.copy_merge_params({name: value for name, value in query.items() if value}))

    async def exchange(self, grant: CodeGrant | RefreshGrant) -> tuple[SignedIn, Claims]:
        kind = "authorization_code" if isinstance(grant, CodeGrant) else "refresh_token"
        form = {**self.oidc.parameters, **dict(grant), "grant_type": kind}
        tokens = _parse(_Tokens, await self._post((await self._endpoints()).token_endpoint, form))
        if tokens.error:
            raise TokenRefused(f"the issuer says {tokens.error} {tokens.error_description}".strip())
        # Only an ID token has the client as its audience at every issuer.
        for_client = self._audience == self.oidc.client_id
        token = (for_client and tokens.id_token) or tokens.access_token or ""
        claims = await self.verify(token, from_issuer=True)
        expires_in = float(claims["exp"]) - time.time()
        refresh_token = tokens.refresh_token or form.get("refresh_token")
        return SignedIn(token=token, expires_in=expires_in, refresh_token=refresh_token), claims

    async def revoke(self, grant: RefreshGrant) -> bool:
        url = (await self._endpoints()).revocation_endpoint
        return (
            url is not None and (await self._post(url, {"token": grant.refresh_token})).is_success
        )

    async def _key(self, key_id: str | None, from_issuer: bool) -> jwt.PyJWK:
        def find() -> jwt.PyJWK | None:
            return next((key for key in self._keys if key_id in (None, key.key_id)), None)

        if not find():
            await (self._fetch() if from_issuer else self._fetch_sparingly())
        if key := find():
            return key
        if self._failure:
            raise IssuerUnavailable(self._failure)
        raise TokenRefused("it is signed with a key that the issuer does not list")

    async def _endpoints(self) -> _Metadata:
        if self._metadata is None:
            await self._fetch_sparingly()
        return self._known()

    def _known(self) -> _Metadata:
        if self._metadata is None:
            raise IssuerUnavailable(self._failure or "it has not answered yet")
        return self._metadata

    async def _fetch_sparingly(self) -> None:
        if time.monotonic() > self._missed_at + _RETRY_SECONDS:
            self._missed_at = time.monotonic()
            await self._fetch()
        elif self._fetching:
            await self._fetch()

    async def _fetch(self) -> None:
        """Callers share one fetch. If it fails, the keys from before stay in use."""
        self._fetching = self._fetching or asyncio.create_task(self._load())
        await asyncio.shield(self._fetching)

    async def _load(self) -> None:
        try:
            named = self.oidc.issuer.rstrip("/")
            found = await self._request("GET", f"{named}/.well-known/openid-configuration")
            metadata = _parse(_Metadata, found)
            if metadata.issuer.rstrip("/") != named:
                raise IssuerUnavailable(f"{named} calls itself {metadata.issuer!r}")
            listed = _parse(_KeySet, await self._request("GET", metadata.jwks_uri))
            self._keys = [key for key in jwt.PyJWKSet(listed.keys) if key.public_key_use != "enc"]
            self._metadata, self._failure, self._fetched_at = metadata, None, time.monotonic()
        except (IssuerUnavailable, jwt.PyJWTError) as error:
            cause = error.cause if isinstance(error, IssuerUnavailable) else str(error)
            if cause != self._failure:
                log.warning("Cannot fetch the sign-in issuer's keys: %s", cause)
            self._failure = cause
        finally:
            self._fetching = None

    async def _post(self, url: str, form: dict[str, str]) -> httpx.Response:
        if self._exchanges.locked():
            raise IssuerUnavailable("too many sign-ins are waiting for it")
        filled = {name: value for name, value in form.items() if value}
        async with self._exchanges:
            return await self._request("POST", url, {**filled, "client_id": self.oidc.client_id})

    async def _request(
        self, method: str, url: str, form: dict[str, str] | None = None
    ) -> httpx.Response:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                response = await self._http.request(method, url, data=form)
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            raise IssuerUnavailable(f"{url}: {str(error).rstrip('.') or 'no answer'}") from None
        # These answers to a form are the issuer's verdict on the grant.
        if not response.is_success and not (form and response.status_code in (400, 401, 403)):
            raise IssuerUnavailable(f"{url} answered {response.status_code}")
        return response


def _parse(model: type[Reply], response: httpx.Response) -> Reply:
    try:
        return model.model_validate_json(response.content)
    except ValidationError as error:
        raise IssuerUnavailable(f"{response.url}: {describe(error.errors())}") from None
