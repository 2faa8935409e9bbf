"""Providers, workers and the policy."""

from typing import Annotated

from fastapi import Query, Response

from midflight.types import Models, Page, Policy, PolicyRequest, Provider, Worker
from midflight_api.context import (
    CanAdminister,
    CanRead,
    IfMatch,
    Paged,
    v1_router,
)
from midflight_shared.cluster import providers, workers
from midflight_shared.fleet import policy
from midflight_shared.sessions.lifecycle import config_on
from midflight_shared.store.paging import Window, page_in_memory

router = v1_router("cluster")


@router.get("/providers")
async def list_providers(context: CanRead, window: Paged) -> Page[Provider]:
    """List the providers, with how each applies every config key and when a change bites."""
    return page_in_memory(await context.node.read(providers.list_providers), window)


@router.get("/providers/{name}/models")
async def list_models(
    name: str,
    context: CanRead,
    refresh: bool = False,
    session_id: Annotated[
        str | None, Query(description="List them for this session's key.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
    after: str | None = None,
) -> Models:
    """List a provider's models and their efforts. A worker probes it if need be."""
    config = {}
    if session_id:
        config = await context.node.read(lambda tx: config_on(tx, context.caller, session_id, name))
    return await providers.list_models(
        context.node, name, config, Window(limit, after), refresh=refresh
    )


@router.get("/workers")
async def list_workers(context: CanRead, window: Paged) -> Page[Worker]:
    """List the workers and their load."""
    return page_in_memory(await context.node.read(workers.list_workers), window)


@router.get("/policy")
async def get_policy(context: CanRead, response: Response) -> Policy:
    """Read the cluster's limits, and how many live sessions have yet to confirm them."""
    current = await context.node.read(policy.get_policy)
    response.headers["ETag"] = current.etag
    return current


@router.put("/policy")
async def put_policy(
    body: PolicyRequest, context: CanAdminister, response: Response, if_match: IfMatch = None
) -> Policy:
    """Replace the cluster's limits.

    `max_permission_mode` and `disabled_tools` are lifted if left out. The others then stay.
    """
    current = await policy.put_policy(context.node, context.caller, body, if_match)
    response.headers["ETag"] = current.etag
    return current
