"""Signing in by OpenID Connect, and the people who have.

The console and `midflight login` reach the issuer's endpoints through the open routes. So the
console's content security policy names no other host, and clients need no settings.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Request

from midflight.types import Page
from midflight.types.sign_in import (
    CodeGrant,
    RefreshGrant,
    SignedIn,
    SignedOut,
    SignIn,
    SignInOffer,
    SignInPage,
    SignInRequest,
)
from midflight_api.context import CanAdminister, Paged, v1_router
from midflight_api.guard import OpenRoute
from midflight_api.issuer import Issuer
from midflight_shared.access import people
from midflight_shared.errors import Refusal


@asynccontextmanager
async def _following_the_issuer(app: FastAPI) -> AsyncIterator[None]:
    oidc = app.state.node.settings.file.oidc
    issuer = app.state.issuer = Issuer(oidc) if oidc else None
    async with issuer.running() if issuer else nullcontext():
        yield


router = v1_router("sign-in")
open_router = APIRouter(
    prefix="/sign-in",
    route_class=OpenRoute,
    include_in_schema=False,
    lifespan=_following_the_issuer,
)


async def _issuer(request: Request) -> Issuer:
    issuer: Issuer | None = request.app.state.issuer
    if issuer is None:
        detail = "This cluster has no sign-in: its operator's file has no [oidc]. Use a token."
        raise Refusal(404, "sign_in_not_set_up", detail)
    return issuer


TheIssuer = Annotated[Issuer, Depends(_issuer)]


@open_router.get("")
async def offer_sign_in(request: Request) -> SignInOffer:
    issuer = request.app.state.issuer
    return SignInOffer(issuer=issuer.oidc.issuer if issuer else None)


@open_router.post("/start")
async def start_sign_in(body: SignInRequest, issuer: TheIssuer) -> SignInPage:
    return SignInPage(url=await issuer.sign_in_url(body))


@open_router.post("/token")
async def redeem(body: CodeGrant | RefreshGrant, issuer: TheIssuer, request: Request) -> SignedIn:
    signed_in, claims = await issuer.exchange(body)
    # Say now if it opens nothing. A renewal must not fail here: its refresh token is spent.
    if isinstance(body, CodeGrant):
        await people.admit(request.app.state.node, issuer.oidc, claims)
    return signed_in


@open_router.post(
    "/revoke",
)
async def sign_out(body: RefreshGrant, issuer: TheIssuer) -> SignedOut:
    return SignedOut(revoked=await issuer.revoke(body))


@router.get("/sign-ins")
async def list_sign_ins(context: CanAdminister, window: Paged) -> Page[SignIn]:
    """List the people who have signed in."""
    return await context.node.read(lambda tx: people.list_sign_ins(tx, window))


@router.post("/sign-ins/{name}/readmit")
async def readmit(name: str, context: CanAdminister) -> SignIn:
    """Let a person who was revoked sign in again."""
    return await context.node.write(lambda tx: people.readmit(tx, context.caller, name))
