"""Changing one session for a rollout, and changing it back. Its row must be locked."""

from collections.abc import Container
from dataclasses import asdict, dataclass
from typing import Any

from midflight.types import Config
from midflight_shared.access.callers import Caller
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.fleet.rollouts.assess import Assessment, assess, new_report
from midflight_shared.fleet.rollouts.states import RESERVES, Canary, Phase, Result, Stage
from midflight_shared.fleet.rollouts.writes import (
    Others,
    Write,
    earlier_value,
    edited_since,
    stamp_of,
    standing,
    without_loosening,
)
from midflight_shared.node import Node
from midflight_shared.rules.keys import Patch, patched
from midflight_shared.sessions.derivation import agent_named, derivable, refresh
from midflight_shared.sessions.edits import commit_edit
from midflight_shared.sessions.transitions import next_turn
from midflight_shared.store.tables.rollouts import RolloutRow, TargetRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

_EDITED_SINCE = "Not rolled back: it has been edited since."
_WOULD_LOOSEN = (
    "Kept: an automatic rollback never loosens permissions. Ask for a rollback to do so."
)


@dataclass(frozen=True)
class Editor:
    tx: Tx
    node: Node
    catalogs: Catalogs
    rollout: RolloutRow

    def change(self, target: TargetRow, session: SessionRow, others: Others) -> None:
        rollout = self.rollout
        superseded = {
            key: f"Skipped: the newer rollout {holder} has set it."
            for key in rollout.config
            if (holder := others.holder_of(key))
        }
        found = Assessment(Result.UNCHANGED, new_report())
        if raw := {key: value for key, value in rollout.config.items() if key not in superseded}:
            found = self._assess(session, raw, Caller(rollout.created_by, rollout.role))
        found.report["reasons"].update(superseded)
        choosing = rollout.phase == Phase.CHOOSING
        called_up = found.standby in RESERVES and target.stage in RESERVES
        if choosing and found.patch.accepted and found.standby and not called_up:
            target.stage = found.standby
            return
        target.result, target.report, target.stage = found.result, dict(found.report), Stage.DONE
        if not found.patch.accepted:
            return

        overrides, timing = session.overrides, session.timing
        if found.result is not Result.UNCHANGED:
            target.result = Result.DEFERRED  # true from this commit on; the worker may know better
        self._commit(target, session, found.patch, rollout.when, rollout.created_by)
        target.stage = Stage.CHANGED
        target.writes = {
            key: Write(
                before=overrides.get(key),
                before_at=stamp_of(timing, key),
                at=stamp_of(session.timing, key),
                undone_at=None,
                withdrawn=False,
            )
            for key in found.patch.accepted
        }
        if choosing:
            waiting = next_turn(self.tx, session)
            target.canary = Canary.UNPROVEN
            target.next_position = waiting.position if waiting else session.last_event_id

    def undo(self, target: TargetRow, session: SessionRow, others: Others) -> None:
        target.stage = Stage.DONE
        if session.closed_at:
            add_reasons(target, {"session": "Not rolled back: the session is closed."})
            return
        restored, reasons = self._restorable(target, session, others)
        if _WOULD_LOOSEN in reasons.values():
            target.stage = Stage.HELD_BACK

        if patched(session.overrides, restored) != session.overrides:
            # The values were stored once already, perhaps by an admin.
            found = self._assess(session, restored, Caller(self.rollout.created_by, "admin"))
            if found.patch.accepted.get("workspace") not in (None, restored.get("workspace")):
                found = Assessment(Result.REFUSED, new_report(workspace="it has become a link"))
            if found.result is Result.REFUSED:
                refusals = found.report["reasons"].items()
                add_reasons(target, reasons | {k: f"Not rolled back: {why}" for k, why in refusals})
                target.result, target.stage = Result.FAILED, Stage.HELD_BACK
                return
            if found.result is not Result.UNCHANGED or target.result != Result.UNCHANGED:
                target.result = Result.ROLLED_BACK
            # A rollback is urgent, so a tightening in it does not wait for the turn to end.
            when = "now" if self.rollout.when == "now" else "auto"
            by = self.rollout.undone_by or self.rollout.id
            self._commit(target, session, found.patch, when, by)
        add_reasons(target, reasons, outdated=restored)
        for key, write in standing(target.writes or {}).items():
            write["at" if key in reasons else "undone_at"] = stamp_of(session.timing, key)

    def _restorable(
        self, target: TargetRow, session: SessionRow, others: Others
    ) -> tuple[Config, dict[str, str]]:
        """The overrides to write, and why the keys that do not go all the way back stay."""
        agent = agent_named(self.tx, session.agent) if session.agent else None
        restored: Config = {}
        reasons = {}
        for key, write in standing(target.writes or {}).items():
            if edited_since(key, write, stamp_of(session.timing, key), others):
                write["withdrawn"], reasons[key] = True, _EDITED_SINCE
                continue
            current = session.overrides.get(key)
            value = earlier = earlier_value(key, write, others)
            if not self.rollout.undone_by:
                value = without_loosening(key, earlier, current, agent.config if agent else {})
            if value != earlier:
                reasons[key] = _WOULD_LOOSEN
            if value != current:
                restored[key] = value
        return restored, reasons

    def _assess(self, session: SessionRow, raw: Config, caller: Caller) -> Assessment:
        if derivable(self.tx, session):
            refresh(self.tx, session)
        return assess(self.tx, self.catalogs, caller, session, raw, self.rollout.when)

    def _commit(
        self, target: TargetRow, session: SessionRow, patch: Patch, when: str, by: str
    ) -> None:
        same = patched(session.overrides, patch.accepted) == session.overrides
        if same and target.result == Result.UNCHANGED:
            return
        edit = commit_edit(self.tx, self.node, session, patch, when, by)
        if edit.job_id and target.result != Result.UNCHANGED:
            committed = {key: session.config.get(key) for key in patch.accepted}
            target.awaited = {"job_id": edit.job_id, "patch": asdict(patch), "config": committed}


def add_reasons(target: TargetRow, reasons: dict[str, str], outdated: Container[str] = ()) -> None:
    report: dict[str, Any] = target.report or dict(new_report())
    kept = {key: why for key, why in report["reasons"].items() if key not in outdated}
    target.report = {**report, "reasons": kept | reasons}
