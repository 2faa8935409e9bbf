"""A program's files, as the worker reads and writes them on its behalf.

Paths are those that the program sees. It can plant links among them, and the worker may be able
to reach more than it can, so none is followed. Every call blocks.
"""

import os
import shutil
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO

from midflight_workers.execution.account import Account


class Files:
    """`owner` is None for a program that has the worker's own rights."""

    def __init__(self, owner: Account | None) -> None:
        self._owner = owner

    def locate(self, folder: Path, *inside: str) -> Path:
        """A folder that the operator named, or one inside it, in the form that other calls take."""
        if self._owner:
            return Path(folder.parent.resolve(), folder.name, *inside)
        return folder.joinpath(*inside).resolve()

    def is_file(self, path: Path) -> bool:
        return path.is_file() and path.resolve() == path

    def is_folder(self, path: Path) -> bool:
        return os.path.isdir(path)

    def find(self, folder: Path, pattern: str) -> list[Path]:
        """The files that match a glob pattern."""
        return sorted(filter(self.is_file, folder.glob(pattern)))

    def open(self, path: Path) -> BinaryIO:
        self._refuse_link(path)
        return path.open("rb")

    def read(self, path: Path) -> bytes:
        with self.open(path) as file:
            return file.read()

    def write(self, path: Path, content: bytes) -> None:
        """Replaces the file in one step, and makes the folders above it."""
        self.make_folder(path.parent)
        with NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(content)
        self._hand_over(Path(draft.name))
        os.replace(draft.name, path)

    def make_folder(self, folder: Path) -> None:
        self._refuse_link(folder)
        if not folder.exists():
            self.make_folder(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
            self._hand_over(folder)

    def copy_skill(self, skill: str, copy: Path) -> None:
        """`skill` is one of the config's `skills`."""
        self.make_folder(copy.parent)
        shutil.copytree(skill, copy, ignore_dangling_symlinks=True)
        for path in (copy, *copy.rglob("*")):
            self._hand_over(path)

    def _hand_over(self, path: Path) -> None:
        if self._owner:
            self._owner.take(path)

    def _refuse_link(self, path: Path) -> None:
        if path.resolve() != path:
            raise OSError(f"{path} is a link, or lies behind one")
