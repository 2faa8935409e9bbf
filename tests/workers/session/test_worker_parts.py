import asyncio
from types import SimpleNamespace

from midflight_shared.rules.verdicts import Verdict
from midflight_shared.settings import Settings
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.execution import launcher
from midflight_workers.session.reconcile import reconcile


def test_only_a_few_of_many_starts_run_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "_START_HOLD_SECONDS", 3600)
    pacer = launcher.Launcher(Settings(data_dir=tmp_path, max_concurrent_starts=3), guard=None)
    starting, crowds = set(), []

    async def start(number):
        async with pacer.paced():
            starting.add(number)
            crowds.append(len(starting))
            await asyncio.sleep(0)
            starting.remove(number)

    async def start_all():
        await asyncio.gather(*map(start, range(200)))

    asyncio.run(start_all())
    assert (len(crowds), max(crowds)) == (200, 3)


def test_a_provider_whose_apply_has_a_bug_fails_closed():
    async def apply(changes):
        raise RuntimeError("a bug")

    tight = {"permission_mode": "read_only"}
    session = SessionRow(
        provider="demo",
        config=tight,
        ceiling=tight,
        secret_versions={},
        running_turn="turn",
        queued_turns=1,
    )
    process = SimpleNamespace(
        held={"permission_mode": "full_access"},
        apply=apply,
        rotate_secrets=lambda versions: asyncio.sleep(0),
        granted={"permission_mode": "full_access"},
        secret_versions={},
        refusals={},
        outdated={},
        background=False,
    )
    view = SimpleNamespace(session=session, timing={})
    reconciled = asyncio.run(reconcile(Settings(), process, view, peek=None))
    assert (reconciled.verdict, reconciled.keys) == (Verdict.FAILED, ["permission_mode"])
