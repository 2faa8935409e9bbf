"""What a patch would do to one session: the gates of a single edit, with refusals as results."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from midflight.types import Config
from midflight_shared.access.callers import Caller, require_open
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.cluster.lookups import Value
from midflight_shared.errors import InvalidConfig, Refusal
from midflight_shared.fleet.rollouts.reports import new_report
from midflight_shared.fleet.rollouts.states import Result, Stage
from midflight_shared.node import Node
from midflight_shared.rules.derive import union
from midflight_shared.rules.keys import Patch, differing
from midflight_shared.rules.permissions import permissions, tightening
from midflight_shared.rules.providers.traits import Catalog
from midflight_shared.rules.verdicts import Activity, Verdict, plan
from midflight_shared.sessions.choices import Sources
from midflight_shared.sessions.conversations import live_provider
from midflight_shared.sessions.derivation import Derivation
from midflight_shared.sessions.edits import check_edit, why_overruled
from midflight_shared.sessions.gates import require_provider
from midflight_shared.store.tables.rollouts import Report
from midflight_shared.store.tables.sessions import Observation, SessionRow
from midflight_shared.store.unit import Tx


class FleetCatalogs(Catalogs):
    """A provider that cannot be probed refuses its own sessions, and the work goes on."""

    def __init__(self, node: Node, attempts: int = 1) -> None:
        super().__init__(node)
        self._attempts = attempts
        self._failures: dict[str, list[str]] = {}
        self._last_asked = ""

    def get(self, tx: Tx, provider: str, config: Config, *, fresh: bool = False) -> Catalog:
        failures = self._failures.setdefault(provider, [])
        if len(failures) >= self._attempts:
            raise Refusal(503, "provider_unavailable", failures[-1])
        self._last_asked = provider
        return super().get(tx, provider, config, fresh=fresh)

    async def _run(self, work: Callable[[Tx], Value], *, writing: bool) -> Value:
        while True:
            try:
                return await super()._run(work, writing=writing)
            except Refusal as refusal:
                if refusal.code != "provider_unavailable":
                    raise
                self._failures[self._last_asked].append(refusal.detail)


@dataclass(frozen=True)
class Assessment:
    result: Result  # a forecast, where a live process has the last word
    report: Report
    patch: Patch = field(default_factory=lambda: Patch({}, {}))
    # Where it waits while canaries are chosen. None if it would try the whole patch, as they do.
    standby: Stage | None = Stage.PASSED_OVER


def assess(
    tx: Tx, catalogs: Catalogs, caller: Caller, session: SessionRow, raw: Config, when: str
) -> Assessment:
    """Changes nothing."""
    try:
        require_open(session)
        require_provider(tx, session.provider)
        patch, after = check_edit(tx, catalogs, caller, session, raw)
    except Refusal as refusal:
        return Assessment(Result.REFUSED, _report_of(refusal))

    old, new = Sources.of(tx, session).first_choice(), after.first_choice
    desired = new.config
    before = {"provider": old.provider, **old.config} if "provider" in desired else old.config
    changed = differing(before, desired)
    limited = {
        key: why
        for key, value in patch.accepted.items()
        if (why := why_overruled(key, value, desired, desired))
    }
    report = new_report(**(patch.warnings | patch.unsupported | limited))
    report["unsupported"] = list(patch.unsupported)
    report["diff"] = {k: {"before": before.get(k), "after": desired.get(k)} for k in changed}

    due = union(changed, patch.accepted.keys() & _no_longer_postponed(session, desired, when))
    result = Result.DEFERRED if due or limited else Result.UNCHANGED
    if due and session.observed:
        result, report["restart"] = _forecast(tx, session, session.observed, after, due, when)

    standby: Stage | None = None
    if not (changed or limited):
        standby = Stage.PASSED_OVER
    elif after.problem or not changed:
        standby = Stage.UNTESTABLE
    elif patch.unsupported or limited:
        standby = Stage.RESERVE_LIVE if session.worker_id else Stage.RESERVE
    return Assessment(result, report, patch, standby)


def _no_longer_postponed(session: SessionRow, desired: Config, when: str) -> Iterable[str]:
    """Keys that were left for the next turn, and that `when` wants in the running one."""
    if not (session.running_turn and session.observed) or when == "next_turn":
        return ()
    held = session.observed["config"]
    return differing(desired, held) if when == "now" else tightening(held, desired)


def _report_of(refusal: Refusal) -> Report:
    report = new_report()
    subject = "provider" if "provider" in refusal.code else "session"
    report["reasons"] = refusal.extra.get("reasons") or {subject: refusal.detail}
    report["invalid"] = list(refusal.reasons) if isinstance(refusal, InvalidConfig) else []
    report["unsupported"] = refusal.extra.get("unsupported", [])
    return report


def _forecast(
    tx: Tx,
    session: SessionRow,
    observed: Observation,
    after: Derivation,
    changed: list[str],
    when: str,
) -> tuple[Result, bool]:
    """The result if the process takes what it is sent, and whether it would be replaced."""
    running, desired = bool(session.running_turn), after.config
    ceiling = permissions(desired)
    if running and (when == "next_turn" or "provider" in changed):
        ceiling = session.ceiling if when == "next_turn" else after.ceiling
    steps = plan(
        desired=desired,
        ceiling=ceiling,
        held=observed["config"],
        support=tx.settings.traits[live_provider(session)].keys,
        timing=dict.fromkeys(changed, when),
        activity=Activity(running, observed["background"], session.queued_turns > 0),
    )
    if steps.verdict is Verdict.FAILED:
        return Result.FAILED, True
    held = {**observed["config"], **steps.tighten, **steps.change}
    taken = not steps.close and all(held.get(key) == desired.get(key) for key in changed)
    return Result.APPLIED if taken else Result.DEFERRED, steps.verdict is Verdict.REBUILD
