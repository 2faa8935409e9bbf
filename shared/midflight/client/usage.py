"""The calls that say what was spent."""

from datetime import datetime
from typing import Any, TypedDict, Unpack

from midflight.client.calling import call
from midflight.client.http import Http, path, present
from midflight.types import Page, UsageRow


class UsageFilters(TypedDict, total=False):
    team: str | None
    created_by: str | None
    model: str | None


class UsageCalls:
    _http: Http

    @call
    async def usage(
        self,
        by: str = "model",
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        **only: Unpack[UsageFilters],
    ) -> list[UsageRow]:
        """By session, agent, model, provider, created_by, team, day or label:KEY."""
        return await self._http.collect(
            Page[UsageRow], path("usage"), **_query(by, since, until, only)
        )

    @call
    async def export_usage(
        self,
        by: str = "model",
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        **only: Unpack[UsageFilters],
    ) -> str:
        """The same rows, as CSV."""
        chunks = self._http.download(path("usage", "export"), query=_query(by, since, until, only))
        return b"".join([chunk async for chunk in chunks]).decode()


def _query(
    by: str, since: datetime | None, until: datetime | None, only: UsageFilters
) -> dict[str, Any]:
    start, end = (moment and moment.astimezone().isoformat() for moment in (since, until))
    return present(by=by, since=start, until=end, **only)
