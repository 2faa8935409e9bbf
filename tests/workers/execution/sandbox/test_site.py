"""What a process in a real sandbox can and cannot do."""

import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from midflight_shared.settings import Settings
from midflight_workers.errors import ProviderError
from midflight_workers.execution.sandbox import bubblewrap
from midflight_workers.execution.sandbox.trial import why_no_sandbox
from midflight_workers.execution.sites import prepare_site
from tests.support.programs import program
from tests.support.provider_host import RecordingGuard, is_running, until
from tests.support.sandbox import require_sandbox, web_site

pytestmark = pytest.mark.anyio
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")


@pytest.fixture
def settings(tmp_path):
    require_sandbox()
    settings = Settings(data_dir=tmp_path / "data")
    assert settings.admin_token_value
    return settings


@pytest.fixture
async def open_site(settings):
    sites = []

    async def open_one(name="ses_a", **config):
        own = str(settings.workspace_roots[0] / name)
        config = {"workspace": own, "sandbox": True, **config}
        session = SimpleNamespace(id=name, own_workspace=own, config=config, repository=None)
        sites.append(await prepare_site(settings, RecordingGuard(), "demo", session))
        return sites[-1]

    yield open_one
    for site in sites:
        await site.close()


async def sh(site, script, **options):
    ran = await site.run(["sh", "-c", f"exec 2>&1; {script}"], seconds=120, **options)
    return ran.output.decode() + ran.exit.said


async def test_it_writes_only_to_its_workspace_its_home_and_temporary_folders(open_site, settings):
    site = await open_site()
    folders = f". $HOME /tmp /dev/shm / /usr /etc /dev {Path(sys.executable).resolve().parent}"
    script = f"for f in {folders}; do touch $f/new 2>/dev/null && echo $f; done"
    assert (await sh(site, script)).split() == [".", str(site.home), "/tmp", "/dev/shm"]
    assert (site.workspace / "new").exists() and (site.home / "new").exists()
    size = await sh(site, "df -k --output=size /tmp /dev/shm")
    assert size.split()[1:] == [str(bubblewrap.TEMPORARY_BYTES // 1024)] * 2


async def test_it_sees_no_other_sessions_files_and_none_of_the_servers(open_site, settings):
    site, other = await open_site(), await open_site("ses_b")
    await sh(other, "touch theirs ~/theirs /tmp/theirs")
    assert await sh(site, f"find {settings.data_dir} /tmp/theirs -type f 2>/dev/null") == ""
    assert "No such file" in await sh(site, "ls /etc/shadow")


async def test_it_has_no_privilege_and_no_process_or_descriptor_of_the_workers(open_site):
    site = await open_site()
    assert await sh(site, "id -u") != "0\n"
    assert (await sh(site, "grep -E 'CapEff|NoNewPrivs' /proc/self/status")).split() == [
        *("CapEff:", "0" * 16, "NoNewPrivs:", "1")
    ]
    assert "No such process" in await sh(site, f"kill -0 {os.getpid()}")
    assert await sh(site, "echo /proc/[0-9]* /run/*/[0-9]*") == "/proc/1 /proc/2 /run/*/[0-9]*\n"
    # Process 1 closes its descriptors after it has started the program, and then sleeps.
    settled = "until grep -q '^State:.S' /proc/1/status; do sleep 0.01; done"
    held = await sh(site, f"{settled}; readlink /proc/1/fd/* /proc/2/fd/*")
    assert {line.partition(":")[0] for line in held.split()} <= {"pipe", "anon_inode"}


async def test_its_variables_reach_no_step_outside_the_sandbox(open_site):
    site = await open_site()
    process = await site.spawn(["sleep", "600"], {"PATH": os.defpath, "LD_LIBRARY_PATH": "/tmp"})
    outer = psutil.Process(process.pid)
    assert "LD_LIBRARY_PATH" not in outer.environ() | dict.fromkeys(outer.cmdline())
    assert await sh(site, "echo $WORD", env={"WORD": "inside"}) == "inside\n"


@pytest.mark.parametrize("how", ["close", "kill"])
async def test_nothing_survives_it(open_site, how):
    site = await open_site()
    script = "(trap '' TERM; setsid env -i sleep 600 &); exec sleep 601"
    process = await site.spawn(["sh", "-c", script], {"PATH": os.defpath})

    def sleepers():
        found = psutil.Process(process.pid).children(recursive=True)
        with suppress(psutil.NoSuchProcess):  # the subshell ends by itself
            return len([one for one in found if one.name() == "sleep"]) == 2 and found

    tree = await until(sleepers)
    await site.close() if how == "close" else os.kill(process.pid, signal.SIGKILL)
    await until(lambda: not any(is_running(one.pid) for one in tree))


async def test_a_shown_folder_is_read_only_and_the_servers_files_in_it_stay_hidden(
    open_site, settings, tmp_path
):
    (tmp_path / "notes").write_text("shown\n")
    tmp_path.chmod(0o777)
    site = await open_site()
    site.show(tmp_path)
    assert await sh(site, f"cat {tmp_path}/notes; touch ours") == "shown\n"
    assert "Read-only" in await sh(site, f"touch {tmp_path}/new")
    assert "No such file" in await sh(site, f"ls {settings.data_dir}/admin_token")


async def test_the_worker_reads_for_it_only_what_it_can_see(open_site, settings):
    site = await open_site()
    await sh(site, f"mkdir skill; ln -s {settings.data_dir}/admin_token skill/SKILL.md")
    with pytest.raises(FileNotFoundError, match="outside the sandbox"):
        site.files.read(site.files.destination(site.workspace / "skill" / "SKILL.md"))
    with pytest.raises(FileNotFoundError, match="outside the sandbox"):
        site.files.copy_skill(str(site.workspace / "skill"), site.scratch / "copy")


async def test_a_link_that_another_session_plants_at_a_shown_path_is_refused(open_site, settings):
    site, other = await open_site(), await open_site("ses_b")
    await sh(other, "mkdir skill")
    site.show_skill(other.workspace / "skill")
    assert await sh(site, f"ls {other.workspace}") == "skill\n"
    await sh(other, f"rmdir skill; ln -s {settings.data_dir} skill")
    with pytest.raises(ProviderError, match="link"):
        await sh(site, "true")


async def test_a_workspace_that_holds_the_servers_files_is_refused(open_site, tmp_path):
    with pytest.raises(ProviderError, match="holds the server's own"):
        await open_site(workspace=str(tmp_path))


async def test_it_reaches_a_server_only_through_the_proxy_and_only_if_listed(open_site):
    with web_site() as web:
        site = await open_site()
        assert "not in this session's `network`" in await sh(site, f"curl -s http://{web.host}/")
        site.gateway.proxy.allow([web.host])
        assert await sh(site, f"curl -s --noproxy '*' http://{web.host}/; echo $?") == "7\n"
        assert not web.requests
        assert await sh(site, f"curl -s http://{web.host}/") == "served\n"


def _wheel():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        wheel.writestr("tiny.py", "print('from pip')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    return packed.getvalue()


def _tarball():
    packed = io.BytesIO()
    files = {"package.json": '{"name":"tiny","version":"1.0.0"}', "index.js": "console.log('npm')"}
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.mark.slow
async def test_git_venv_pip_and_npm_work(open_site):
    with web_site() as web:
        web.files.update({"/tiny-1-py3-none-any.whl": _wheel(), "/tiny.tgz": _tarball()})
        site = await open_site(network=[web.host])
        site.show_program([program("npm")])
        script = f"""set -e
            git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m git
            git log --format=%s
            python -m venv env
            env/bin/pip -q --disable-pip-version-check install --no-index \
                http://{web.host}/tiny-1-py3-none-any.whl
            env/bin/python -m tiny
            npm install --silent --no-audit --no-update-notifier --registry http://{web.host} \
                http://{web.host}/tiny.tgz
            node -r tiny -e ''"""
        assert (await sh(site, script)).splitlines() == ["git", "from pip", "npm"]


@as_root
async def test_a_root_workers_given_workspace_stays_writable_in_a_sandbox(open_site, tmp_path):
    for name, owner in (("roots", 0), ("someones", 54321)):
        (folder := tmp_path / name).mkdir()
        (folder / "file").touch()
        for path in (folder, folder / "file"):
            os.chown(path, owner, owner)
        assert await sh(await open_site(workspace=str(folder)), "echo more >>file; touch new") == ""
    assert (tmp_path / "someones" / "new").stat().st_uid == 54321


UNPRIVILEGED_WORKER = """
import asyncio, json, os, types
from midflight_shared.settings import Settings
from midflight_workers.execution.sites import prepare_site

async def main():
    settings = Settings(data_dir="data")
    assert settings.admin_token_value
    own = str(settings.workspace_roots[0] / "ses_a")
    config = {"workspace": own, "sandbox": True}
    session = types.SimpleNamespace(id="ses_a", own_workspace=own, config=config, repository=None)
    guard = types.SimpleNamespace(tag="inner", watch=id, forget=id)
    site = await prepare_site(settings, guard, "demo", session)
    script = f"touch made; ls . {settings.data_dir}"
    ran = await site.run(["sh", "-c", script], seconds=60)
    print(json.dumps([os.geteuid(), ran.output.decode().split()]))

asyncio.run(main())
"""


@as_root
@pytest.mark.slow
async def test_an_unprivileged_worker_makes_one_too(open_site):
    """The outer sandbox is only a way to be another user who can read this checkout."""
    site = await open_site()
    site.show_program([sys.executable])
    ran = await site.run([sys.executable, "-c", UNPRIVILEGED_WORKER], seconds=120)
    assert ran.exit.status == 0, ran.exit
    uid, listed = json.loads(ran.output)
    assert uid != 0
    assert "made" in listed and "workspaces" in listed and "admin_token" not in listed


def test_a_host_without_bubblewrap_is_told_the_remedy(settings, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install bubblewrap" in why_no_sandbox(settings)


@pytest.mark.slow
def test_a_host_without_user_namespaces_is_told_the_remedy(settings):
    script = (
        "from midflight_shared.settings import Settings\n"
        "from midflight_workers.execution.sandbox.trial import why_no_sandbox\n"
        f"print(why_no_sandbox(Settings(data_dir='{settings.data_dir}')))"
    )
    forbidding = [
        "bwrap",
        "--unshare-user",
        "--disable-userns",
        "--uid",
        "1000",
        "--dev-bind",
        "/",
        "/",
    ]
    said = subprocess.check_output([*forbidding, sys.executable, "-c", script], text=True)
    assert "could not make a sandbox" in said and "user namespaces" in said
