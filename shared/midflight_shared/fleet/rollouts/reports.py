"""What a rollout tells of each session."""

from collections.abc import Container, Mapping

from midflight.types import RolloutSession
from midflight_shared.fleet.rollouts.states import Result
from midflight_shared.store.tables.rollouts import Report, TargetRow


def new_report(**reasons: str) -> Report:
    return Report(diff={}, reasons=reasons, invalid=[], unsupported=[], restart=False)


def add_reasons(target: TargetRow, reasons: dict[str, str], outdated: Container[str] = ()) -> None:
    report = target.report = target.report or new_report()
    kept = {key: why for key, why in report["reasons"].items() if key not in outdated}
    report["reasons"] = kept | reasons


def session_result(
    session_id: str, result: str, report: Report | None, canary: bool
) -> RolloutSession:
    fields = {"session_id": session_id, "result": result, "canary": canary}
    return RolloutSession.model_validate({**fields, **(report or new_report())})


def all_counts(counted: Mapping[str, int]) -> dict[str, int]:
    return {result.value: counted.get(result, 0) for result in Result}
