"""Removing a program's files for good. Every call blocks, and none follows a link."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from midflight_workers.execution.files import Files


def remove(files: Files, path: Path) -> None:
    """A file, a link, or a folder with all that it holds. Raises `OSError` if any is left."""
    with suppress(FileNotFoundError), files.folder(path.parent) as parent:
        if not stat.S_ISDIR(os.lstat(path.name, dir_fd=parent).st_mode):
            os.unlink(path.name, dir_fd=parent)
            return
        shutil.rmtree(path.name, ignore_errors=True, dir_fd=parent)
        if os.geteuid():  # some tools make their folders read-only, which stops all but root
            os.chmod(path.name, stat.S_IRWXU, dir_fd=parent)
            for _, folders, _, above in os.fwalk(path.name, dir_fd=parent):
                for name in folders:
                    if stat.S_ISDIR(os.lstat(name, dir_fd=above).st_mode):
                        os.chmod(name, stat.S_IRWXU, dir_fd=above)
        shutil.rmtree(path.name, dir_fd=parent)
