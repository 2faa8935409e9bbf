"""`midflight doctor`: what is wrong, and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from midflight.cli import options
from midflight.cli.admin import MEMBER_ROLES, REQUIRE_SANDBOX, UNCONFINED_MEMBERS
from midflight.cli.output import print_json, say, state
from midflight.errors import ApiError, MidflightError

if TYPE_CHECKING:
    from midflight import Client
    from midflight.types import Provider

_REMEDIES = {
    "api": "Start a cluster with `midflight up`, or point MIDFLIGHT_URL at one that is running.",
    "sql": "Start the database, and check MIDFLIGHT_DATABASE_URL where the API runs.",
    "redis": "Start Redis, and check MIDFLIGHT_REDIS_URL where the API and the workers run.",
    "workers": "Run `midflight worker` with the API's database and Redis settings.",
    "token": "Set MIDFLIGHT_TOKEN to the admin token, or to one from `midflight token create`.",
}
_WORKER_REMEDIES = {
    "deaf": "It takes no jobs from Redis. Check its MIDFLIGHT_REDIS_URL and its log.",
    "lost": "It stopped renewing its lease, so its sessions move. Check its log and restart it.",
}


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    remedy: str | None = None


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.OPERATE_PANEL)(doctor)


def doctor(
    providers: Annotated[
        list[str] | None,
        typer.Argument(help="Check only these.", autocompletion=options.complete_provider),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check the API, SQL, Redis, the workers, the sandbox and the providers, with remedies.

    Exits with 1 on a failure. A provider only gets a warning, unless it is named here or as the
    `default_provider` of the operator's file.
    """
    checks = []
    for check in _examine(providers or []):
        checks.append(check)
        if not as_json:
            gap = " " * (6 - len(check.status))
            say(state(check.status), gap, (f"{check.name:<18} ", "bold"), check.detail)
            if check.remedy:
                say(" " * 25, (f"→ {check.remedy}", "cyan"))
    healthy = all(check.status != "fail" for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": checks})
    raise typer.Exit(0 if healthy else 1)


def _examine(named: list[str]) -> Iterator[Check]:
    try:
        client = options.connect()
        problems = client.ready().problems
        yield Check("api", "ok", client.url)
        for part in ("sql", "redis"):
            yield (
                _failure(part, problems[part]) if part in problems else Check(part, "ok", "answers")
            )
        if "sql" in problems:
            return  # everything else is read from it
        me = client.me()
        yield Check("token", "ok", f"{me.name}, role {me.role}")
        yield from _examine_workers(client, problems.get("workers"))
        yield from _examine_sandbox(client, as_admin=me.role == "admin")
        if not problems:  # a probe needs Redis and a worker
            yield from _examine_providers(client, named)
    except MidflightError as error:
        refused = isinstance(error, ApiError) and error.status == 401
        yield _failure("token" if refused else "api", str(error))


def _failure(part: str, detail: str) -> Check:
    return Check(part, "fail", detail, _REMEDIES[part])


def _examine_workers(client: "Client", problem: str | None) -> Iterator[Check]:
    if problem:
        yield _failure("workers", problem)
    for worker in client.workers():
        name = f"worker {worker.name}"
        detail = f"{worker.status}, {worker.sessions} of {worker.capacity} sessions"
        remedy = _WORKER_REMEDIES.get(worker.status)
        if not remedy and worker.sessions >= worker.capacity:
            remedy = "It is full. Add a worker, or raise MIDFLIGHT_MAX_PROCESSES."
        yield Check(name, "warn" if remedy else "ok", detail, remedy)


def _examine_sandbox(client: "Client", *, as_admin: bool) -> Iterator[Check]:
    """Each worker has tried to run a command in one, as it started."""
    required = client.policy().require_sandbox
    workers = [worker for worker in client.workers() if worker.status != "lost"]
    problems = {worker.name: worker.sandbox_problem for worker in workers if worker.sandbox_problem}
    if problems:
        stuck = required and len(problems) == len(workers)
        detail = f"None can be made on {', '.join(problems)}."
        remedy = f"{'; '.join(dict.fromkeys(problems.values()))}. Then restart the worker."
        yield Check("sandbox", "fail" if stuck else "warn", detail, remedy)
    elif workers:
        yield Check("sandbox", "ok", "each worker ran a command in one")
    if as_admin and not required and any(token.role in MEMBER_ROLES for token in client.tokens()):
        yield Check("members", "warn", UNCONFINED_MEMBERS, REQUIRE_SANDBOX)


def _examine_providers(client: "Client", named: list[str]) -> Iterator[Check]:
    from concurrent.futures import ThreadPoolExecutor

    known = {provider.name: provider for provider in client.providers()}
    for name in sorted(set(named) - set(known)):
        remedy = "Add it to the file that MIDFLIGHT_CONFIG names, and restart the cluster."
        yield Check(f"provider {name}", "fail", "There is no such provider.", remedy)
    chosen = [provider for name, provider in known.items() if name in named or not named]
    with ThreadPoolExecutor() as pool:
        yield from pool.map(lambda p: _examine_provider(client, p, bool(named) or p.chosen), chosen)


def _examine_provider(client: "Client", provider: "Provider", needed: bool) -> Check:
    name = f"provider {provider.name}"
    severity: Literal["fail", "warn"] = "fail" if needed else "warn"
    problems = {found.worker: found.problem for found in provider.workers if found.problem}
    remedy = " ".join(dict.fromkeys(problems.values()))
    if not provider.available:
        return Check(name, severity, "No worker can run it.", remedy or _REMEDIES["workers"])
    try:
        models = client.models(provider.name, refresh=True)
    except ApiError as error:
        remedy = "Run its `command` by hand as the worker's user, and see the worker's log."
        return Check(name, severity, error.detail, remedy)
    login = {True: "logged in", False: "not logged in", None: "login not reported"}
    version = f"version {models.version}" if models.version else "version not reported"
    detail = f"{version}, {len(models.items)} models, {login[models.logged_in]}"
    if models.logged_in is False:
        remedy = models.login_hint or "Log in as the worker's user, or set the `api_key` key."
        return Check(name, severity, detail, remedy)
    if problems:
        return Check(name, "warn", f"{detail}; missing on {', '.join(problems)}", remedy)
    return Check(name, "ok", detail)
