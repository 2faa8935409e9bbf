"""What `midflight up --dev` serves, in place of the API, when SQLite cannot be migrated."""

import asyncio
import secrets
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, get_args

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ValidationError

from midflight import types
from midflight.validation import describe
from midflight_api.console import mount_console
from midflight_api.problems import answer_with_problems, problem_response
from midflight_shared.errors import Refusal, StartupError
from midflight_shared.launch.addresses import console_link, listen, local_url
from midflight_shared.launch.supervisor import say
from midflight_shared.settings import Settings
from midflight_shared.store.engine import database_url

Action = Literal["cancel", "reset", "reset_and_seed"]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class Choice(types.Request):
    action: Action


class Resolution(BaseModel):
    action: Action
    moved_to: Path | None


def serve_recovery(settings: Settings, failure: Exception, host: str, port: int) -> bool:
    """Wait for a reset, and return whether sample data is wanted. A cancel raises `failure`."""
    resolutions: list[Resolution] = []

    def finish(resolution: Resolution) -> None:
        resolutions.append(resolution)
        server.should_exit = True

    app = _recovery_app(settings, str(failure), finish)
    server = uvicorn.Server(
        uvicorn.Config(app, log_level="error", lifespan="off", timeout_graceful_shutdown=2)
    )
    with listen(host, port) as listener:
        link = console_link(local_url(host, port), settings.admin_token_value)
        say(f"{failure}\nTo reset the database, or to cancel, open {link}")
        asyncio.run(server.serve([listener]))
    if not resolutions or resolutions[0].action == "cancel":
        raise StartupError(str(failure))
    say(f"The old database is now in {resolutions[0].moved_to}.")
    return resolutions[0].action == "reset_and_seed"


def _recovery_app(settings: Settings, error: str, finish: Callable[[Resolution], None]) -> FastAPI:
    app = FastAPI(openapi_url=None)
    database = Path(database_url(settings).database or "").resolve()
    resolved = False

    @app.get("/recovery/status")
    async def status() -> dict[str, object]:
        return {
            "state": "migration_failed",
            "error": error,
            "database": str(database),
            "actions": get_args(Action),
        }

    @app.post("/recovery/resolve")
    async def resolve(request: Request, bearer: Bearer) -> Resolution:
        nonlocal resolved
        given = bearer.credentials.encode("latin-1") if bearer else b""
        if not secrets.compare_digest(given, settings.admin_token_value.encode()):
            raise Refusal(401, "unauthorized", "Recovery needs the admin token.")
        try:
            action = Choice.model_validate_json(await request.body()).action
        except ValidationError as invalid:
            raise Refusal(400, "invalid_request", describe(invalid.errors())) from invalid
        if resolved:
            raise Refusal(409, "recovery_resolved", "Another answer came first.")
        moved_to = None if action == "cancel" else _move_aside(database)
        resolved = True
        finish(resolution := Resolution(action=action, moved_to=moved_to))
        return resolution

    @app.exception_handler(404)
    async def unavailable(*_: object) -> Response:
        return problem_response(Refusal(503, "migration_failed", error))

    answer_with_problems(app)
    mount_console(app)
    return app


def _move_aside(database: Path) -> Path:
    """The files keep their names, so that SQLite still finds the log beside the database."""
    prefix = f"{database.name}.before-reset-{datetime.now(UTC):%Y%m%d-%H%M%S}-"
    try:
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=database.parent))
        for suffix in ("", "-wal", "-shm", "-journal"):
            file = database.with_name(database.name + suffix)
            if file.exists():
                file.rename(folder / file.name)
    except OSError as error:
        raise Refusal(500, "reset_failed", f"Cannot move {database}: {error.strerror}.") from error
    return folder
