"""Agents and their revisions."""

from typing import Annotated

from fastapi import Body, Response

from midflight.types import (
    Agent,
    AgentRequest,
    AgentRevision,
    Applied,
    ApplyRequest,
    Config,
    EditedAgent,
    Page,
    When,
)
from midflight_api.context import (
    CanAdminister,
    CanRead,
    Idempotent,
    IfMatch,
    Paged,
    v1_router,
)
from midflight_shared.fleet import agents, apply

router = v1_router("agents")


@router.post("/agents", status_code=201)
async def create_agent(
    body: AgentRequest, context: CanAdminister, idempotency: Idempotent, response: Response
) -> Agent:
    """Define an agent, at revision 1."""
    agent = await agents.create_agent(context.node, context.caller, body, idempotency)
    response.headers["ETag"] = agent.etag
    return agent


@router.get("/agents")
async def list_agents(context: CanRead, window: Paged) -> Page[Agent]:
    """List the agents by name."""
    return await context.node.read(lambda tx: agents.list_agents(tx, context.caller, window))


@router.get("/agents/{name}")
async def get_agent(name: str, context: CanRead, response: Response) -> Agent:
    """Read an agent."""
    agent = await context.node.read(lambda tx: agents.get_agent(tx, context.caller, name))
    response.headers["ETag"] = agent.etag
    return agent


@router.patch("/agents/{name}/config")
async def configure_agent(
    name: str,
    patch: Annotated[Config, Body()],
    context: CanAdminister,
    idempotency: Idempotent,
    response: Response,
    when: When = "auto",
    if_match: IfMatch = None,
) -> EditedAgent:
    """Edit an agent. The reply comes when its live sessions have reconciled."""
    agent = await agents.edit_agent(
        context.node, context.caller, name, patch, when, if_match, idempotency
    )
    response.headers["ETag"] = agent.etag
    return agent


@router.delete("/agents/{name}", status_code=204)
async def delete_agent(name: str, context: CanAdminister, if_match: IfMatch = None) -> None:
    """Delete an agent. Its sessions are invalid until one of the same name is created."""
    await agents.delete_agent(context.node, context.caller, name, if_match)


@router.get("/agents/{name}/revisions")
async def list_revisions(name: str, context: CanRead, window: Paged) -> Page[AgentRevision]:
    """List an agent's revisions, oldest first."""
    return await context.node.read(
        lambda tx: agents.list_revisions(tx, context.caller, name, window)
    )


@router.post("/apply")
async def apply_agents(
    body: ApplyRequest, context: CanAdminister, idempotency: Idempotent
) -> Applied:
    """Store agents, teams, repositories and the policy, all or none."""
    return await apply.apply_definitions(context.node, context.caller, body, idempotency)
