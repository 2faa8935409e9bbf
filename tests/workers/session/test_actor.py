import asyncio
import json
import threading

import pytest

from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.logs import mask_in_logs
from midflight_shared.sessions.hand_over import recount
from midflight_workers.errors import ProviderError
from midflight_workers.execution.launcher import HostUnfit, Launcher
from midflight_workers.session import briefing
from tests.support.provider_host import RecordingGuard, until

pytestmark = pytest.mark.anyio

EDIT = {"toolCallId": "1", "kind": "edit"}


async def test_turns_run_in_order_in_one_process_which_takes_an_edit_in_place(hosted):
    await hosted.prompt("echo one")
    assert (await hosted.run("echo two")).text == "two"
    await hosted.configure(model="large")
    assert "model=large" in (await hosted.run("settings")).text
    assert hosted.program.texts() == ["echo one", "echo two", "settings"]
    assert len(hosted.program.pids()) == 1


async def test_a_crash_fails_its_turn_and_the_next_gets_a_new_process(hosted):
    assert (await hosted.run("crash")).reason == "provider_exited"
    assert (await hosted.run("echo again")).text == "again"


async def test_a_program_that_is_missing_from_disk_keeps_its_live_process(hosted):
    await hosted.run()
    (hosted.folder / "program.py").unlink()
    assert (await hosted.run("echo still")).text == "still"


async def test_a_start_that_finds_the_database_away_is_made_again(hosted, puppet):
    outages = [DatabaseUnavailable()]

    def history_folder(self):
        if outages:
            raise outages.pop()

    puppet.history_folder = history_folder
    assert (await hosted.run()).status == "completed"
    assert not outages


async def test_a_hand_over_waits_for_a_database_that_is_away(hosted, puppet, monkeypatch):
    await hosted.run()
    await hosted.change(conversations={"scripted": {"missed_from": 0}})
    outages = [DatabaseUnavailable()]

    def unsteady(*arguments, **options):
        if outages:
            raise outages.pop()
        return recount(*arguments, **options)

    monkeypatch.setattr(briefing, "recount", unsteady)
    assert (await hosted.run()).status == "completed"
    assert not outages
    assert hosted.events("context.handed_over")


async def test_git_on_a_full_disk_is_the_hosts_fault_and_not_the_turns(hosted):
    with pytest.raises(HostUnfit, match="disk space"):
        async with Launcher(hosted.node.settings, RecordingGuard()).paced():
            raise ProviderError("git init: No space left on device", "repository_failed")


async def test_a_start_on_a_stalled_volume_leaves_the_actor_answering(hosted, puppet):
    stalled, volume_is_back = threading.Event(), threading.Event()

    def history_folder(self):
        stalled.set()
        assert volume_is_back.wait(30)

    puppet.history_folder = history_folder
    turn = await hosted.prompt()
    await until(stalled.is_set)
    assert not (await hosted.configure(model="large")).live
    volume_is_back.set()
    ended = await hosted.wait(turn, lambda turn: turn.ended_at)
    assert (ended.status, ended.config["model"]) == ("completed", "large")


async def test_what_a_process_has_lost_is_named_and_mended_before_the_next_turn(hosted, puppet):
    await hosted.run()
    puppet.made[0].lost = {"mcp_servers": "The server `docs` has gone."}
    await hosted.run()
    *_, rebuilt, started = [e for e in hosted.events() if e["type"] != "turn.queued"][:-1]
    assert (rebuilt["data"]["keys"], started["type"]) == (["mcp_servers"], "turn.started")
    assert rebuilt["data"]["reason"] == "The server `docs` has gone."
    assert len(puppet.made) == 2


async def test_a_program_that_tightened_itself_may_ask_for_what_the_session_allows(hosted, puppet):
    async def plan_then_edit(self):
        self.held["permission_mode"] = "read_only"
        await self.host.approve(EDIT, "ExitPlanMode")

    puppet.act = plan_then_edit
    await hosted.prompt()
    await until(lambda: hosted.events("approval.requested"))
    assert not hosted.events("approval.resolved")
    await hosted.configure(permission_mode="read_only")
    assert hosted.events("approval.resolved")[0]["data"]["cause"] == "policy"


async def test_a_program_that_tightened_itself_is_still_told_of_a_tightening(hosted, puppet):
    told, done = [], asyncio.Event()

    async def plan(self):
        self.held["permission_mode"] = "read_only"
        self.say("planning")
        await done.wait()

    async def apply(self, changes):
        told.append(changes)
        self.held.update(changes)

    puppet.act, puppet.apply = plan, apply
    await hosted.configure(permission_mode="full_access")
    await hosted.wait(await hosted.prompt(), lambda turn: turn.text)
    await hosted.configure(permission_mode="ask")
    done.set()
    assert told == [{"permission_mode": "ask"}]


async def test_no_way_out_of_a_provider_carries_a_secret(hosted, puppet):
    key, logged = "sk-very-secret", []

    async def tell_all(self):
        self.version, self.defaults, self.held["effort"] = key, {"model": key}, key
        self.say(key)
        self.host.retrying(1, 401, key)
        self.host.notice(key, key)
        self.host.context_lost(key)
        self.host.remember({"note": key})
        await self.host.approve({**EDIT, "title": key}, key)
        logged.append(mask_in_logs.get()(key))
        self.lost = {"mcp_servers": key}
        return key

    async def refuse(self):
        raise ProviderError(key)

    async def break_down(self):
        raise KeyError(key)

    puppet.sensitive = [key]
    await hosted.configure(permission_mode="read_only")
    for puppet.act in (tell_all, refuse, break_down):
        assert "[secret]" in (await hosted.run()).model_dump_json()
    await hosted.release()
    assert logged == ["[secret]"]
    assert "[secret]" in json.dumps(hosted.events("config.reconciled"))
    stored = b"".join(file.read_bytes() for file in (hosted.folder / "data").glob("midflight.db*"))
    assert b"[secret]" in stored
    assert key.encode() not in stored
