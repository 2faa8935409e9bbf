"""Starting one process in a new sandbox. Every call blocks."""

import marshal
import os
import pwd
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from midflight_workers.errors import ProviderError
from midflight_workers.execution.account import Account
from midflight_workers.execution.files import Files
from midflight_workers.execution.gateway.server import ADDRESS
from midflight_workers.execution.sandbox.view import PYTHON, View
from midflight_workers.execution.site import piped
from midflight_workers.execution.tree import MARK_VARIABLE

TEMPORARY_BYTES = 1024**3

_ENTRY = Path(__file__).with_name("entry.py").read_text()
_CONFINE = ("--die-with-parent", "--unshare-all", "--unshare-user")
_HOST_PROC = "/run/host-proc"
_CAP_SYS_ADMIN = 21

# A sandbox dies with the thread that started it, so all start from one that lasts.
_parent_thread = ThreadPoolExecutor(1, thread_name_prefix="sandbox-parent")


class NoSandbox(ProviderError):
    def __init__(self, detail: str) -> None:
        super().__init__(detail, "sandbox_unavailable")


class Failed(NoSandbox):
    def __init__(self, said: str) -> None:
        super().__init__(f"bubblewrap could not make a sandbox: {said}")


class Bubblewrap:
    """`account` is None for an unprivileged worker, whose sandboxes run as itself."""

    def __init__(self, view: View, account: Account | None, home: Path, workspace: Path) -> None:
        self._view = view
        self._account = account
        self._home = home
        self._workspace = workspace

    def start(
        self, argv: Sequence[str], env: Mapping[str, str]
    ) -> tuple[subprocess.Popen[bytes], socket.socket]:
        """The process, and the socket on which its connections to the gateway arrive."""
        bwrap = _tool("bwrap", "bubblewrap")
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, _Descriptors() as passed:
                orders = marshal.dumps((ADDRESS, str(self._workspace), list(argv), dict(env)))
                entry = [passed.copy_of(theirs.fileno()), passed.holding(orders)]
                command, as_user = self._steps(bwrap, list(self._mounts(passed)))
                popen = _parent_thread.submit(
                    piped,
                    [*command, PYTHON, "-I", "-S", "-c", _ENTRY, *entry],
                    {name: env[name] for name in env.keys() & {MARK_VARIABLE}},
                    cwd="/",
                    pass_fds=passed.numbers,
                    **as_user,
                ).result()
            _, received, _, _ = socket.recv_fds(ours, 1, 1, socket.MSG_CMSG_CLOEXEC)
        if not received:
            popen.kill()
            said = popen.communicate()[1].decode(errors="replace").strip()
            raise Failed(said)
        return popen, socket.socket(fileno=received[0])

    def _steps(self, bwrap: str, mounts: list[str]) -> tuple[list[str], dict[str, object]]:
        """The command up to the program, and as whom it starts.

        Started by root, bubblewrap would leave the program root's rights. But another user may
        be unable to reach the paths. So root only builds the view, and that user confines it.
        """
        account = self._account
        seal = ("--remount-ro", "/")
        if not (account and _may_mount()):
            one_step = [bwrap, *_CONFINE, *mounts, "--proc", "/proc", *seal]
            return one_step, account.popen_options() if account else {}
        groups = ",".join(map(str, account.groups))
        return [
            *(bwrap, "--die-with-parent", "--unshare-pid", *mounts, "--proc", "/proc"),
            # The kernel mounts a new /proc only where an uncovered one is in sight.
            *("--dir", _HOST_PROC, "--bind", "/proc", _HOST_PROC),
            *("--ro-bind", bwrap, "/run/bwrap", *seal),
            _tool("setpriv", "util-linux"),
            *(f"--reuid={account.uid}", f"--regid={account.gid}", f"--groups={groups}"),
            *("/run/bwrap", *_CONFINE, "--dev-bind", "/", "/", "--proc", "/proc"),
            *("--tmpfs", _HOST_PROC, "--remount-ro", _HOST_PROC),
        ], {}

    def _mounts(self, passed: "_Descriptors") -> Iterator[str]:
        yield from ("--dev", "/dev")
        for folder in ("/tmp", "/dev/shm"):
            yield from ("--perms", "1777", "--size", str(TEMPORARY_BYTES), "--tmpfs", folder)
        covers = ["/dev"]
        for path, access in self._view.mounts():
            if access == "hidden" and path.is_dir():
                yield from ("--tmpfs", str(path))
                covers.append(str(path))
            elif access == "hidden" and path.exists():
                yield from ("--ro-bind", os.devnull, str(path))
            elif access != "hidden":
                yield from self._bind(path, passed, writable=access == "write")
        for name, text in self._system_files().items():
            data = passed.holding(text.encode())
            yield from ("--perms", "0644", "--file", data, f"/etc/{name}")
        for cover in covers:
            yield from ("--remount-ro", cover)

    def _bind(self, path: Path, passed: "_Descriptors", *, writable: bool) -> Iterator[str]:
        yield from ("--dir", str(path.parent))  # or it would be made for root alone
        if self._is_link_within_view(path):  # as /bin is; each mount adds to the start's time
            yield from ("--symlink", str(path.resolve()), str(path))
            return
        if path not in self._view.changeable:
            yield from ("--ro-bind-try", str(path), str(path))
            return
        files, bind = Files(None), "--bind-fd" if writable else "--ro-bind-fd"
        if files.is_file(path):
            with files.open(path) as file:
                yield from (bind, passed.copy_of(file.fileno()), str(path))
        else:
            with files.folder(path) as folder:
                yield from (bind, passed.copy_of(folder), str(path))

    def _is_link_within_view(self, path: Path) -> bool:
        trusted_link = path not in self._view.changeable and path.is_symlink()
        return trusted_link and self._view.access(path.resolve()) == "read"

    def _system_files(self) -> dict[str, str]:
        account = self._account
        uid, gid = (account.uid, account.gid) if account else (os.geteuid(), os.getegid())
        name = user_name(uid)
        return {
            "passwd": f"{name}:x:{uid}:{gid}::{self._home}:{shutil.which('bash') or '/bin/sh'}\n",
            "group": f"{name}:x:{gid}:\n",
            "hosts": f"127.0.0.1 localhost {socket.gethostname()}\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        }


class _Descriptors(ExitStack):
    """Descriptors to pass to a new process, each given as the word that names it there."""

    def __init__(self) -> None:
        super().__init__()
        self.numbers: list[int] = []

    def copy_of(self, descriptor: int) -> str:
        self.numbers.append(copy := os.dup(descriptor))
        self.callback(os.close, copy)
        return str(copy)

    def holding(self, content: bytes) -> str:
        with open(os.memfd_create("sandbox"), "wb") as file:
            file.write(content)
            file.seek(0)
            return self.copy_of(file.fileno())


def user_name(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return f"user{uid}"


def _tool(name: str, package: str) -> str:
    if sys.platform != "linux":
        raise NoSandbox("a sandbox needs Linux: run a worker there, or in a Linux container")
    if not (found := shutil.which(name)):
        raise NoSandbox(f"`{name}` is not installed: run `apt install {package}`")
    return found


def _may_mount() -> bool:
    """Root in a container usually may not."""
    status = Path("/proc/self/status").read_text()
    return bool(int(status.partition("CapEff:")[2].split()[0], 16) >> _CAP_SYS_ADMIN & 1)
