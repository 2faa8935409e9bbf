"""The routes that need no token, and hold no data."""

from fastapi import APIRouter, Request, Response

from midflight.types import Readiness

router = APIRouter(tags=["health"])


@router.get("/health")
async def health() -> dict[str, str]:
    """This process is up."""
    return {"status": "ok"}


@router.get("/ready", responses={503: {"model": Readiness, "description": "Not ready"}})
async def ready(request: Request, response: Response) -> Readiness:
    """SQL and Redis answer, and a worker is consuming its queue."""
    readiness: Readiness = await request.app.state.check_readiness()
    response.status_code = 200 if readiness.ready else 503
    return readiness


@router.get("/recovery/status")
async def recovery_status() -> dict[str, str]:
    """Whether a migration has failed. A server that runs normally says `ok`."""
    return {"state": "ok"}
