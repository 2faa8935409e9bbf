"""The overview, usage, the audit log and the metrics."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse

from midflight.types import AuditEntry, Overview, Page, UsageRow
from midflight_api.context import (
    CanAdminister,
    CanRead,
    CanSeeAll,
    Paged,
)
from midflight_api.guard import GuardedRoute
from midflight_shared.operations import reports
from midflight_shared.operations.metrics.scrape import scrape

router = APIRouter(tags=["operations"], route_class=GuardedRoute)


@router.get("/v1/overview")
async def get_overview(context: CanRead) -> Overview:
    """Count sessions by status, live processes, drift and pending approvals."""
    return await context.node.read(lambda tx: reports.overview(tx, context.caller))


@router.get("/v1/usage")
async def list_usage(
    context: CanRead,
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


@router.get("/v1/audit")
async def list_audit(
    context: CanAdminister, window: Paged, target: str | None = None, by: str | None = None
) -> Page[AuditEntry]:
    """List who changed what, from what, and when, newest first."""
    return await context.node.read(lambda tx: reports.audit_log(tx, target, by, window))


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(context: CanSeeAll) -> PlainTextResponse:
    """The whole cluster's metrics, for Prometheus. Every node gives the same answer."""
    page = await context.node.read(scrape)
    return PlainTextResponse(page, media_type="text/plain; version=0.0.4")
