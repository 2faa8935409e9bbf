"""Changing and stopping many sessions at once."""

from fastapi import Response

from midflight.types import (
    Interrupts,
    InterruptsRequest,
    Page,
    Rollout,
    RolloutPreview,
    RolloutRequest,
    RolloutSession,
)
from midflight_api.context import CanRead, CanWork, Idempotent, Paged, v1_router
from midflight_shared.fleet.emergency_stop import interrupt_selection
from midflight_shared.fleet.rollouts import commands
from midflight_shared.fleet.rollouts.preview import preview
from midflight_shared.fleet.rollouts.states import Result

router = v1_router("rollouts")


@router.post(
    "/rollouts",
    status_code=202,
    response_model=None,
    responses={202: {"model": Rollout}, 200: {"model": RolloutPreview, "description": "A dry run"}},
)
async def create_rollout(
    body: RolloutRequest, context: CanWork, idempotency: Idempotent
) -> Response:
    """Start a rollout over the sessions that match now, or with `dry_run` preview it."""
    if body.dry_run:
        found = await preview(context.node, context.caller, body)
        return Response(found.model_dump_json(), media_type="application/json")
    create = idempotency.once(Rollout, lambda tx: commands.create_rollout(tx, context.caller, body))
    rollout = await context.node.write(create)
    location = {"Location": f"/v1/rollouts/{rollout.id}"}
    return Response(rollout.model_dump_json(), 202, location, "application/json")


@router.get("/rollouts")
async def list_rollouts(context: CanRead, window: Paged) -> Page[Rollout]:
    """List rollouts, newest first."""
    return await context.node.read(lambda tx: commands.list_rollouts(tx, context.caller, window))


@router.get("/rollouts/{rollout_id}")
async def get_rollout(rollout_id: str, context: CanRead) -> Rollout:
    """Read a rollout's status, and its sessions counted by result."""
    return await context.node.read(lambda tx: commands.get_rollout(tx, context.caller, rollout_id))


@router.get("/rollouts/{rollout_id}/sessions")
async def list_rollout_sessions(
    rollout_id: str,
    context: CanRead,
    window: Paged,
    result: Result | None = None,
    canary: bool | None = None,
    declined: bool | None = None,
) -> Page[RolloutSession]:
    """List what became of each session."""
    wanted = commands.ResultFilter(result, canary, declined)
    return await context.node.read(
        lambda tx: commands.list_results(tx, context.caller, rollout_id, wanted, window)
    )


@router.post("/rollouts/{rollout_id}/promote")
async def promote_rollout(rollout_id: str, context: CanWork) -> Rollout:
    """Go on to every session, past the canaries or after a pause."""
    return await context.node.write(
        lambda tx: commands.steer(tx, context.caller, rollout_id, "promote")
    )


@router.post("/rollouts/{rollout_id}/pause")
async def pause_rollout(rollout_id: str, context: CanWork) -> Rollout:
    """Change no more sessions until it is resumed or promoted."""
    return await context.node.write(
        lambda tx: commands.steer(tx, context.caller, rollout_id, "pause")
    )


@router.post("/rollouts/{rollout_id}/resume")
async def resume_rollout(rollout_id: str, context: CanWork) -> Rollout:
    """End a pause, and go back to waiting for the canaries or to changing sessions."""
    return await context.node.write(
        lambda tx: commands.steer(tx, context.caller, rollout_id, "resume")
    )


@router.post("/rollouts/{rollout_id}/rollback")
async def roll_back(rollout_id: str, context: CanWork) -> Rollout:
    """Restore each session's earlier values, except keys that were edited since."""
    return await commands.roll_back(context.node, context.caller, rollout_id)


@router.post("/interrupts", status_code=202)
async def interrupt_sessions(body: InterruptsRequest, context: CanWork) -> Interrupts:
    """The emergency stop: cancel queued turns, and stop running turns and background work."""
    return await interrupt_selection(context.node, context.caller, body.selector)
