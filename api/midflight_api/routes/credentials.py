"""Tokens and secrets."""

from midflight.types import (
    Identity,
    IssuedToken,
    Name,
    Page,
    Secret,
    SecretRequest,
    Token,
    TokenRequest,
)
from midflight_api.context import (
    CanAdminister,
    CanRead,
    Idempotent,
    Paged,
    v1_router,
)
from midflight_shared.access import tokens
from midflight_shared.fleet import secrets

router = v1_router("credentials")


@router.get("/me")
async def identify(context: CanRead) -> Identity:
    """Say whose token this is."""
    caller = context.caller
    return Identity(name=caller.name, role=caller.role, team=caller.team)


@router.post("/tokens", status_code=201)
async def issue_token(
    body: TokenRequest, context: CanAdminister, idempotency: Idempotent
) -> IssuedToken:
    """Issue a token. Tokens of one name share their sessions, so one can replace another."""
    return await context.node.write(
        idempotency.once(IssuedToken, lambda tx: tokens.issue_token(tx, context.caller, body))
    )


@router.get("/tokens")
async def list_tokens(context: CanAdminister, window: Paged) -> Page[Token]:
    """List the tokens, without their values."""
    return await context.node.read(lambda tx: tokens.list_tokens(tx, window))


@router.delete("/tokens/{id_or_name}", status_code=204)
async def revoke_tokens(id_or_name: str, context: CanAdminister) -> None:
    """Revoke one token by its id, or all tokens of a name."""
    await context.node.write(lambda tx: tokens.revoke_tokens(tx, context.caller, id_or_name))


@router.get("/secrets")
async def list_secrets(context: CanAdminister, window: Paged) -> Page[Secret]:
    """List the secrets, without their values."""
    return await context.node.read(lambda tx: secrets.list_secrets(tx, window))


@router.put("/secrets/{name}")
async def put_secret(name: Name, body: SecretRequest, context: CanAdminister) -> Secret:
    """Set or rotate a secret. The old value is safe to revoke once `stale_sessions` is 0."""
    return await secrets.put_secret(context.node, context.caller, name, body.value)


@router.get("/secrets/{name}")
async def get_secret(name: str, context: CanAdminister) -> Secret:
    """Read a secret's version, and how many live processes hold an older one."""
    return await context.node.read(lambda tx: secrets.get_secret(tx, name))


@router.delete("/secrets/{name}", status_code=204)
async def delete_secret(name: str, context: CanAdminister) -> None:
    """Delete a secret. Sessions that use it are invalid until it is set again."""
    await secrets.delete_secret(context.node, context.caller, name)
