"""Whether this host can make a sandbox, proved by running a command in one."""

import os
import tempfile
from pathlib import Path

from midflight_shared.settings import Settings
from midflight_workers.errors import ProviderError
from midflight_workers.execution.account import Account
from midflight_workers.execution.files import Files
from midflight_workers.execution.sandbox.bubblewrap import Bubblewrap, Failed
from midflight_workers.execution.sandbox.view import View, system_paths

_REMEDY = (
    "It needs unprivileged user namespaces: in a container, turn off its seccomp, AppArmor and "
    "masked paths, as docker/compose.yaml does; for a host, see docs/sandbox.md"
)


def why_no_sandbox(settings: Settings) -> str | None:
    """The problem and its remedy; None if there is none. Blocks."""
    try:
        with tempfile.TemporaryDirectory(prefix="trial-", dir=settings.ensure_data_dir()) as name:
            _run_a_command(Path(name))
    except Failed as error:
        return f"{error}. {_REMEDY}"
    except (ProviderError, OSError) as error:
        return str(error)
    return None


def _run_a_command(folder: Path) -> None:
    account = Account.named("nobody") if os.geteuid() == 0 else None
    Files(account).hand_over(folder)
    view = View(writable=[folder], private=[])
    for path in system_paths():
        view.show(path)
    command = ["/bin/sh", "-c", ": >written"]
    popen, listener = Bubblewrap(view, account, folder, folder).start(command, {})
    with listener:
        said = popen.communicate()[1].decode(errors="replace").strip()
    if not (folder / "written").exists():
        raise Failed(said)
