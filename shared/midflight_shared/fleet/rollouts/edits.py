"""Changing one session for a rollout, and changing it back. Its row must be locked."""

from dataclasses import asdict, dataclass
from typing import Any

from midflight.types import Config
from midflight_shared.access.callers import Caller
from midflight_shared.access.roles import ADMIN_ROLE
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.fleet.rollouts.assess import Assessment, assess
from midflight_shared.fleet.rollouts.overlaps import (
    OtherWrites,
    earlier_value,
    edited_since,
    stamp_of,
    standing,
    without_loosening,
)
from midflight_shared.fleet.rollouts.reports import add_reasons, new_report
from midflight_shared.fleet.rollouts.states import RESERVES, Canary, Phase, Result, Stage
from midflight_shared.node import Node
from midflight_shared.rules.keys import Patch, patched
from midflight_shared.rules.switching import OWN_KEYS
from midflight_shared.sessions.choices import Sources, agent_named, own_layer
from midflight_shared.sessions.conversations import chosen_provider, first_provider
from midflight_shared.sessions.derivation import derivable, refresh
from midflight_shared.sessions.edits import commit_edit
from midflight_shared.sessions.transitions import next_turn
from midflight_shared.store.tables.rollouts import RolloutRow, TargetRow, Write
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

_NOT_RESTORABLE = "Could not be rolled back: "
_EDITED_SINCE = "Not rolled back: it has been edited since."
_WOULD_LOOSEN = (
    "Kept: an automatic rollback never loosens permissions. Ask for a rollback to do so."
)


def _provider_of(write: Write, session: SessionRow) -> str:
    return write.get("provider") or first_provider(session)


@dataclass(frozen=True)
class Editor:
    tx: Tx
    node: Node
    catalogs: Catalogs
    rollout: RolloutRow

    def change(self, target: TargetRow, session: SessionRow, others: OtherWrites) -> None:
        found = self._assess_change(session, others)
        choosing = self.rollout.phase == Phase.CHOOSING
        if choosing and found.patch.accepted and found.standby:
            # The reserves' own queue comes up only when no better canary is left.
            last_resort = found.standby in RESERVES and target.stage in RESERVES
            if not last_resort:
                target.stage = found.standby
                return

        target.result, target.report, target.stage = found.result, found.report, Stage.DONE
        if not found.patch.accepted:
            return
        self._write(target, session, found.patch)
        if choosing:
            queued = next_turn(self.tx, session)
            target.canary = Canary.UNPROVEN
            target.next_position = queued.position if queued else session.last_event_id

    def _assess_change(self, session: SessionRow, others: OtherWrites) -> Assessment:
        """Of the patch without the keys that a newer rollout has set."""
        rollout = self.rollout
        superseded = {
            key: f"Skipped: the newer rollout {holder} has set it."
            for key in rollout.config
            if (holder := others.holder_of(key))
        }
        rest = {key: value for key, value in rollout.config.items() if key not in superseded}
        if not rest:
            return Assessment(Result.UNCHANGED, new_report(**superseded))
        found = self._assess(
            session, rest, Caller(rollout.created_by, rollout.role, team=rollout.team)
        )
        found.report["reasons"].update(superseded)
        return found

    def _write(self, target: TargetRow, session: SessionRow, patch: Patch) -> None:
        """Commit the edit, and keep what a rollback will need."""
        own, timing = own_layer(session), dict(session.timing)
        if target.result != Result.UNCHANGED:
            target.result = Result.DEFERRED  # true from this commit on; the worker may know better
        self._commit(target, session, patch, self.rollout.when, self.rollout.created_by)
        target.stage = Stage.CHANGED
        provider = chosen_provider(session)
        target.writes = {
            key: Write(
                before=own.value_for(provider, key),
                before_at=stamp_of(timing, key),
                at=stamp_of(session.timing, key),
                undone_at=None,
                withdrawn=False,
                provider=provider,
            )
            for key in patch.accepted
        }

    def undo(self, target: TargetRow, session: SessionRow, others: OtherWrites) -> None:
        target.stage = Stage.DONE
        self._forget_last_attempt(target)
        if session.closed_at:
            add_reasons(target, {"session": "Not rolled back: the session is closed."})
            return
        restored, reasons = self._restorable(target, session, others)
        if _WOULD_LOOSEN in reasons.values():
            target.stage = Stage.HELD_BACK

        put_aside = self._for_other_providers(target, session, restored)
        restored = {key: value for key, value in restored.items() if key not in put_aside}
        if patched(session.overrides, restored) != session.overrides:
            found = self._assess_undo(session, restored)
            if found.result is Result.REFUSED:
                refusals = found.report["reasons"].items()
                add_reasons(target, reasons | {k: _NOT_RESTORABLE + why for k, why in refusals})
                target.result, target.stage = Result.FAILED, Stage.HELD_BACK
                return
            if found.result is not Result.UNCHANGED or target.result != Result.UNCHANGED:
                target.result = Result.ROLLED_BACK
            # A rollback is urgent, so a tightening in it does not wait for the turn to end.
            when = "now" if self.rollout.when == "now" else "auto"
            by = self.rollout.undone_by or self.rollout.id
            self._commit(target, session, found.patch, when, by)

        for key, (provider, value) in put_aside.items():
            aside = session.aside or {}
            session.aside = {**aside, provider: patched(aside.get(provider, {}), {key: value})}
            target.result = Result.ROLLED_BACK
        add_reasons(target, reasons)
        for key, write in standing(target.writes or {}).items():
            stamp = stamp_of(session.timing, key)
            if key in reasons:
                write["at"] = stamp  # not fully undone, so a later rollback must know it again
            else:
                write["undone_at"] = stamp

    def _forget_last_attempt(self, target: TargetRow) -> None:
        """Drop what was said of the keys that this rollback decides, and an earlier failure."""
        report = target.report = target.report or new_report()
        failures = {k for k, why in report["reasons"].items() if why.startswith(_NOT_RESTORABLE)}
        if failures:
            target.result = Result.DEFERRED
        outdated = failures | standing(target.writes or {}).keys()
        report["reasons"] = {k: why for k, why in report["reasons"].items() if k not in outdated}

    def _for_other_providers(
        self, target: TargetRow, session: SessionRow, restored: Config
    ) -> dict[str, tuple[str, Any]]:
        """Key → its provider and its value, for those that belong with the keys put aside."""
        writes = target.writes or {}
        own = {key: _provider_of(writes[key], session) for key in OWN_KEYS & restored.keys()}
        if not (own and derivable(self.tx, session)):
            return {}
        refresh(self.tx, session)
        kept = Sources.of(self.tx, session).patched(restored).own.provider
        return {key: (provider, restored[key]) for key, provider in own.items() if provider != kept}

    def _assess_undo(self, session: SessionRow, restored: Config) -> Assessment:
        # The values were stored once already, perhaps by an admin.
        found = self._assess(session, restored, Caller(self.rollout.created_by, ADMIN_ROLE))
        if found.patch.accepted.get("workspace") not in (None, restored.get("workspace")):
            return Assessment(Result.REFUSED, new_report(workspace="it has become a link"))
        return found

    def _restorable(
        self, target: TargetRow, session: SessionRow, others: OtherWrites
    ) -> tuple[Config, dict[str, str]]:
        """The overrides to write, and why the keys that do not go all the way back stay."""
        agent = agent_named(self.tx, session.agent) if session.agent else None
        restored: Config = {}
        reasons = {}
        for key, write in standing(target.writes or {}).items():
            if edited_since(key, write, stamp_of(session.timing, key), others):
                write["withdrawn"], reasons[key] = True, _EDITED_SINCE
                continue
            current = own_layer(session).value_for(_provider_of(write, session), key)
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
        same = patched(session.overrides, patch.changes) == session.overrides
        if same and target.result == Result.UNCHANGED:
            return
        edit = commit_edit(self.tx, self.node, session, patch, when, by)
        if edit.job_id and target.result != Result.UNCHANGED:
            committed = {key: session.config.get(key) for key in patch.accepted}
            target.awaited = {"job_id": edit.job_id, "patch": asdict(patch), "config": committed}
