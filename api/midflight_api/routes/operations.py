"""The overview, usage, the audit log and the metrics."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.responses import PlainTextResponse, StreamingResponse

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
from midflight_shared.operations.usage import Question, as_csv, usage
from midflight_shared.store.paging import Window

_EXPORTED_AT_ONCE = 5000

router = APIRouter(tags=["operations"], route_class=GuardedRoute)


@router.get("/v1/overview")
async def get_overview(context: CanRead) -> Overview:
    """Count sessions by status, live processes, drift and pending approvals."""
    return await context.node.read(lambda tx: reports.overview(tx, context.caller))


async def _usage_question(
    by: Annotated[
        str,
        Query(
            description="`session`, `agent`, `model`, `provider`, `created_by`, `team`, `day` "
            "or `label:KEY`."
        ),
    ] = "model",
    since: Annotated[
        datetime | None, Query(description="Only turns that ended then or later. UTC by default.")
    ] = None,
    until: Annotated[datetime | None, Query(description="Only turns that ended before.")] = None,
    team: Annotated[str | None, Query(description="Only this team's. `-` for no team.")] = None,
    created_by: Annotated[str | None, Query(description="Only this person's.")] = None,
    model: Annotated[str | None, Query(description="Only this model's. `-` for unnamed.")] = None,
) -> Question:
    return Question(by, since, until, team, created_by, model)


UsageQuestion = Annotated[Question, Depends(_usage_question)]


@router.get("/v1/usage")
async def list_usage(context: CanRead, window: Paged, question: UsageQuestion) -> Page[UsageRow]:
    """Sum turns, tokens and cost, by group."""
    return await context.node.read(lambda tx: usage(tx, context.caller, question, window))


@router.get("/v1/usage/export", response_class=StreamingResponse)
async def export_usage(context: CanRead, question: UsageQuestion) -> StreamingResponse:
    """Every row of the same report, as CSV."""

    async def read(after: str | None) -> Page[UsageRow]:
        window = Window(limit=_EXPORTED_AT_ONCE, after=after)
        return await context.node.read(lambda tx: usage(tx, context.caller, question, window))

    async def pieces(page: Page[UsageRow]) -> AsyncIterator[str]:
        yield as_csv(page.items, heading=True)
        while page.next:
            page = await read(page.next)
            yield as_csv(page.items, heading=False)

    # The first page is read here, so that a bad question gets an error and not half a file.
    return StreamingResponse(pieces(await read(None)), media_type="text/csv")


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
