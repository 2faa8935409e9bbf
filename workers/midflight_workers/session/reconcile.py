"""Closes the gap between the desired config and one live process."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from midflight.types import Config
from midflight_shared.rules.buckets import Outcome
from midflight_shared.rules.derive import union
from midflight_shared.rules.permissions import PERMISSION_KEYS, tightening
from midflight_shared.rules.verdicts import Activity, Verdict, drift, plan
from midflight_shared.sessions.conversations import provider_in
from midflight_shared.settings import Settings
from midflight_workers.errors import ProviderError
from midflight_workers.session.process import Process
from midflight_workers.session.records import View

log = logging.getLogger(__name__)

Peek = Callable[[], Awaitable[View]]

_PEEK_SECONDS = 0.25
_CANNOT_HOLD = "This provider cannot tighten work that is running, so the process was stopped."


@dataclass
class Reconciled:
    """For `failed`, and for `close`, the caller ends the process."""

    verdict: Verdict
    keys: list[str] = field(default_factory=list)  # those that the verdict is about
    reasons: dict[str, str] = field(default_factory=dict)
    close: bool = False
    outdated: dict[str, str] = field(default_factory=dict)  # what the process lost or outgrew

    @property
    def reason(self) -> str | None:
        return next(iter(self.reasons.values()), " ".join(self.outdated.values()) or None)

    def outcome(self, process: Process | None, view: View) -> Outcome:
        failed = self.keys if self.verdict is Verdict.FAILED else []
        outcome = Outcome(verdict=self.verdict, failed=failed, reasons=self.reasons)
        if self.verdict is Verdict.REBUILD:
            outcome.refused = list(self.reasons)
        if process and process.ready:
            outcome.live, outcome.pending = True, pending_keys(process, view)
        return outcome


def pending_keys(process: Process, view: View) -> list[str]:
    desired, held = view.session, process.held
    keys = drift(desired.config, desired.secret_versions, held, process.secret_versions)
    return union(keys, process.outdated)


async def reconcile(settings: Settings, process: Process, view: View, peek: Peek) -> Reconciled:
    """Fails closed: if reconciling itself goes wrong, nothing is known of the process."""
    try:
        return await _reconcile(settings, process, view, peek)
    except Exception as error:
        log.exception("Reconcile failed")
        keys = [key for key in pending_keys(process, view) if key in PERMISSION_KEYS]
        why = f"Reconciling failed ({type(error).__name__}), so the process was stopped."
        return Reconciled(Verdict.FAILED, keys, {**dict.fromkeys(keys, why), "process": why})


async def _reconcile(settings: Settings, process: Process, view: View, peek: Peek) -> Reconciled:
    session = view.session
    activity = Activity(bool(session.running_turn), process.background, session.queued_turns > 0)
    await process.rotate_secrets(session.secret_versions)
    rotated = process.secret_versions != session.secret_versions
    steps = plan(
        desired=session.config,
        ceiling=session.ceiling,
        held=process.held,
        support=settings.traits[provider_in(session, process.held)].keys,
        timing=view.timing,
        activity=activity,
        stale=bool(process.refusals),
        outdated=rotated or bool(process.outdated),
        granted=process.granted,
    )
    if steps.verdict is Verdict.FAILED:
        keys = list(steps.tighten)
        return Reconciled(Verdict.FAILED, keys, dict.fromkeys(keys, _CANNOT_HOLD))
    if steps.close:
        return _rebuild(process, view, {}, close=True)

    deadline = asyncio.get_running_loop().time() + settings.apply_timeout_seconds
    if refused := await _apply(process, steps.tighten, deadline, settings):
        reasons = {key: f"{why} The process was stopped." for key, why in refused.items()}
        return Reconciled(Verdict.FAILED, list(refused), reasons)
    applying = _apply(process, steps.change, deadline, settings)
    if steps.change and activity.busy:
        applying = _unless_overtaken(applying, steps.change, view, peek)
    if refused := await applying:
        process.refusals.update(refused)
        reasons = {key: f"{why} A new process will have it." for key, why in refused.items()}
        return _rebuild(process, view, reasons, close=not activity.busy)
    if steps.verdict is Verdict.REBUILD:
        return _rebuild(process, view, {}, close=False)
    return Reconciled(steps.verdict, union(steps.tighten, steps.change))


def _rebuild(process: Process, view: View, refused: dict[str, str], *, close: bool) -> Reconciled:
    keys = pending_keys(process, view)
    return Reconciled(Verdict.REBUILD, keys, refused, close, process.outdated)


async def _unless_overtaken(
    applying: Coroutine[Any, Any, dict[str, str]], changes: Config, view: View, peek: Peek
) -> dict[str, str]:
    """An agent that is slow over an ordinary change must not hold up a stop or a tightening."""
    task = asyncio.create_task(applying)
    try:
        while not (await asyncio.wait([task], timeout=_PEEK_SECONDS))[0]:
            later = await peek()
            stopping = later.interrupted or later.session.closed_at or later.session.invalid_reason
            if (
                stopping or tightening(view.session.ceiling, later.session.ceiling)
            ) and task.cancel():
                return dict.fromkeys(changes, "Something more urgent came before its confirmation.")
        return task.result()
    finally:
        task.cancel()


async def _apply(
    process: Process, changes: Config, deadline: float, settings: Settings
) -> dict[str, str]:
    """Key → why, for each change that the process did not confirm."""
    if not changes:
        return {}
    try:
        async with asyncio.timeout_at(deadline):
            await process.apply(changes)
    except TimeoutError:
        why = f"The agent did not confirm it within {settings.apply_timeout_seconds:g} s."
    except ProviderError as error:
        why = f"The agent did not take it ({error})."
    else:
        why = "The agent acknowledged it, but reports another value."
        return dict.fromkeys(_unheld(process, changes), why)
    return dict.fromkeys(_unheld(process, changes) or changes, why)


def _unheld(process: Process, changes: Config) -> list[str]:
    return [key for key, value in changes.items() if process.held.get(key) != value]
