"""The files that a sandbox shows. It starts empty, and each path is the same inside as outside."""

import functools
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from midflight_workers.execution.account import Account
from midflight_workers.execution.files import Files
from midflight_workers.execution.sandbox.installations import Installations

PYTHON = os.path.realpath(sys.executable)

Access = Literal["hidden", "read", "write"]

_PROGRAMS = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store")
# The rest of /etc is left out, since servers keep their passwords there.
_IN_ETC = (
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("alternatives", "ld.so.cache", "localtime", "os-release", "debian_version"),
    *("protocols", "services", "mime.types", "terminfo", "fonts", "python3*", "java*"),
)


@functools.cache
def system_paths() -> list[Path]:
    """What every sandbox shows."""
    programs = [path for name in _PROGRAMS if (path := Path("/", name)).exists()]
    settings = [path for name in _IN_ETC for path in Path("/etc").glob(name)]
    return [*programs, *settings, *Installations(None).of_command([PYTHON])]


class View:
    """`private` paths stay hidden even where a folder above them is shown."""

    def __init__(self, writable: Iterable[Path], private: Iterable[Path]) -> None:
        self._private = list(private)
        self.changeable = set(writable)  # by some program, which could swap a link into the path
        self._access: dict[Path, Access] = {
            **dict.fromkeys(self._private, "hidden"),
            **dict.fromkeys(self.changeable, "write"),
        }

    def show(self, path: Path, *, changeable: bool = False) -> None:
        """Read-only, unless it lies in a writable folder. A private path itself is never shown."""
        if self.access(path) == "hidden":
            self._access.setdefault(path, "read")
            if changeable:
                self.changeable.add(path)

    def access(self, path: Path) -> Access:
        nearest = (self._access[above] for above in (path, *path.parents) if above in self._access)
        return next(nearest, "hidden")

    def is_private(self, path: Path) -> bool:
        """Whether it lies among the server's files or the workspaces."""
        return any(path.is_relative_to(private) for private in self._private)

    def mounts(self) -> list[tuple[Path, Access]]:
        """Each path whose access differs from its parent's, parents first."""
        return [
            (path, access)
            for path, access in sorted(self._access.items())
            if access != self.access(path.parent)
        ]


class FilesInView(Files):
    """The worker reads and writes for a program only what the program could itself."""

    def __init__(self, owner: Account | None, view: View) -> None:
        super().__init__(owner)
        self._view = view

    def is_folder(self, path: Path) -> bool:
        return self._view.access(self.destination(path)) != "hidden" and super().is_folder(path)

    def _require_access(self, path: Path, *, writing: bool = False) -> None:
        access = self._view.access(path)
        if access == "hidden":
            raise FileNotFoundError(f"{path} is outside the sandbox")
        if writing and access != "write":
            raise PermissionError(f"{path} is read-only in the sandbox")
