"""The overview, usage and the audit log."""

from datetime import datetime
from typing import Annotated

from fastapi import Query

from midflight.types import AuditEntry, Overview, Page, UsageRow
from midflight_api.context import Admin, Anyone, Paged, v1_router
from midflight_shared.services import reports

router = v1_router("operations")


@router.get("/overview")
async def get_overview(context: Anyone) -> Overview:
    """Count sessions by status, live processes, drift and pending approvals."""
    return await context.node.read(lambda tx: reports.overview(tx, context.caller))


@router.get("/usage")
async def list_usage(
    context: Anyone,
    window: Paged,
    by: Annotated[
        str, Query(description="`session`, `agent`, `model`, `provider` or `label:KEY`.")
    ] = "model",
    since: Annotated[
        datetime | None, Query(description="Only turns that ended then or later. UTC by default.")
    ] = None,
) -> Page[UsageRow]:
    """Sum the tokens and cost of ended turns, by group."""
    return await context.node.read(lambda tx: reports.usage(tx, context.caller, by, since, window))


@router.get("/audit")
async def list_audit(
    context: Admin, window: Paged, target: str | None = None, by: str | None = None
) -> Page[AuditEntry]:
    """List who changed what, from what, and when, newest first."""
    return await context.node.read(lambda tx: reports.audit_log(tx, target, by, window))
