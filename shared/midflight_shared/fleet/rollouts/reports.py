"""What a rollout tells of each session."""

from collections.abc import Mapping

from midflight.types import RolloutSession
from midflight_shared.fleet.rollouts.states import Canary, Result, Stage
from midflight_shared.store.tables.rollouts import Report, TargetRow
from midflight_shared.store.tables.sessions import SessionRow


def new_report(**reasons: str) -> Report:
    return Report(diff={}, reasons=reasons, invalid=[], unsupported=[], restart=False)


def add_reasons(target: TargetRow, reasons: dict[str, str]) -> None:
    report = target.report = target.report or new_report()
    report["reasons"] = report["reasons"] | reasons


def session_result(
    session_id: str, result: str, report: Report | None, **facts: object
) -> RolloutSession:
    fields = {"session_id": session_id, "result": result, **facts}
    return RolloutSession.model_validate({**fields, **(report or new_report())})


def target_result(target: TargetRow, session: SessionRow | None) -> RolloutSession:
    """What became of a session, beside what it has now."""
    keys = target.report["diff"] if target.report else ()
    now = {**session.config, "provider": session.provider} if session else None
    return session_result(
        target.session_id,
        target.result,
        target.report,
        title=session and session.title,
        current={key: now.get(key) for key in keys} if now else {},
        canary=bool(target.canary),
        proven=target.canary == Canary.PROVEN,
        declined=target.stage == Stage.DECLINED,
    )


def all_counts(counted: Mapping[str, int]) -> dict[str, int]:
    return {result.value: counted.get(result, 0) for result in Result}
