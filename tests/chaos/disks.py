"""Disks that can be filled: each is a tmpfs, in the run's own mount namespace."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress

_BYTES = 2**31
_SLACK = 2**24  # a tmpfs cannot shrink below what it holds, which may be growing


class Disk:
    """It takes the place of `folder`, with the same files."""

    def __init__(self, name, folder):
        self.name = name
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as aside:
            _run("cp", "--archive", folder, f"{aside}/files")
            _run("mount", "--types", "tmpfs", "--options", f"size={_BYTES}", name, folder)
            _run("cp", "--archive", f"{aside}/files/.", folder)

    def close(self):
        _run("umount", "--lazy", self._folder)

    @contextmanager
    def full(self):
        with tempfile.TemporaryFile(dir=self._folder, buffering=0) as ballast:
            self._resize(shutil.disk_usage(self._folder).used + _SLACK)
            with suppress(OSError):
                while True:
                    ballast.write(bytes(2**20))
            try:
                yield
            finally:
                self._resize(_BYTES)

    def _resize(self, size):
        _run("mount", "--options", f"remount,size={size}", self._folder)


def _run(*argv):
    subprocess.run(argv, check=True)
