"""Short commands, and the end of a site."""

import asyncio

import psutil
import pytest

from tests.support.provider_host import is_running, make_launch, until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def site(tmp_path):
    site = make_launch(tmp_path, {"kind": "acp", "command": ["unused"]}).site
    yield site
    await site.close()


async def test_a_command_gets_its_input_and_variables_in_the_workspace(site):
    script = "wc -c; echo $PWD $WORD; echo oops >&2; exit 3"
    ran = await site.run(["sh", "-c", script], seconds=60, stdin=b"x" * 10**6, env={"WORD": "hi"})
    assert ran.output.decode().split() == ["1000000", str(site.workspace), "hi"]
    assert (str(ran.exit), ran.truncated) == ("exited with status 3: oops", False)


async def test_a_command_that_writes_too_much_is_ended(site):
    ran = await site.run(["yes"], seconds=60, max_bytes=6)
    assert (ran.output, ran.truncated) == (b"y\ny\ny\n", True)


async def test_a_command_that_takes_too_long_is_ended(site):
    with pytest.raises(TimeoutError):
        await site.run(["sleep", "600"], seconds=0.5)
    await until(lambda: not site.guard.watched)


async def test_a_cancelled_spawn_leaves_no_process(site):
    before = set(psutil.Process().children())
    seen = []
    site.guard.forget = seen.append
    spawning = asyncio.create_task(site.spawn(["sleep", "600"], site.environment((), ())))
    await asyncio.sleep(0)
    spawning.cancel()
    await until(lambda: seen)
    assert set(psutil.Process().children()) <= before


async def test_closing_a_site_ends_its_processes_and_removes_its_scratch_folder(site):
    process = await site.spawn(["sleep", "600"], site.environment((), ()))
    await site.close()
    assert not is_running(process.pid)
    assert not site.scratch.exists()
