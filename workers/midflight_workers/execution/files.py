"""A program's files, as the worker reads and writes them on its behalf.

The program can plant links and pipes among them, at any moment, and the worker may be able to
reach more than it can. So a path is opened one step at a time, no link is followed, and only
regular files are read. Every call blocks: make it through `off_loop`.
"""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from midflight_workers.execution.account import Account

# `O_PATH`, where there is one, needs no right to list the folder.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_EXISTING_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Files:
    """`owner` is None for a program that runs as the worker's own user."""

    def __init__(self, owner: Account | None) -> None:
        self._owner = owner

    def locate(self, folder: Path, *inside: str) -> Path:
        """A path in the form that the other calls take: with the operator's links followed."""
        path = folder.joinpath(*inside)
        if not self._owner:
            return self.destination(path)
        located = Path(path.anchor)
        for name in path.parts[1:]:
            located /= name
            # `exists` is false for a loop of links, which is then left for `folder` to refuse.
            linked = located.is_symlink() and located.exists()
            if linked and located.lstat().st_uid != self._owner.uid:
                located = self.locate(located.parent / located.readlink())
        return Path(os.path.normpath(located))

    def destination(self, path: Path) -> Path:
        """Where the program would end up, through every link. Nothing is read there."""
        return Path(os.path.realpath(path))

    def stat(self, path: Path) -> os.stat_result:
        self._require_access(path)
        with self.folder(path.parent) as parent:
            return os.stat(path.name or ".", dir_fd=parent, follow_symlinks=False)

    def is_file(self, path: Path) -> bool:
        try:
            return stat.S_ISREG(self.stat(path).st_mode)
        except OSError:
            return False

    def is_folder(self, path: Path) -> bool:
        """Whether the program would find one there. Links count, since nothing is read."""
        return os.path.isdir(path)

    def find(self, folder: Path, pattern: str) -> list[Path]:
        """The files that match a glob pattern."""
        try:
            self._require_access(folder)
            with self.folder(folder):
                return sorted(filter(self.is_file, folder.glob(pattern)))
        except OSError:
            return []

    def links(self, folder: Path) -> list[Path]:
        """The links at any depth. None is followed."""
        found = []
        with suppress(OSError), self.folder(folder) as top:
            self._require_access(folder)
            for below, folders, files, parent in os.fwalk(dir_fd=top):
                for name in (*folders, *files):
                    with suppress(OSError):
                        if stat.S_ISLNK(os.lstat(name, dir_fd=parent).st_mode):
                            found.append(folder / below / name)
        return found

    def open(self, path: Path) -> BinaryIO:
        self._require_access(path)
        with self.folder(path.parent) as parent, _naming(path):
            descriptor = os.open(path.name, _EXISTING_FILE, dir_fd=parent)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
        return open(descriptor, "rb")

    def read(self, path: Path) -> bytes:
        with self.open(path) as file:
            return file.read()

    def write(self, path: Path, content: bytes) -> None:
        with self.replace(path) as file:
            file.write(content)

    @contextmanager
    def replace(self, path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
        """A new file that takes the place of `path` once it is whole. Makes the folders above."""
        self._require_access(path.parent, writing=True)
        draft = f".draft-{secrets.token_hex(8)}"
        with self.folder(path.parent, make=True) as parent:
            try:
                with open(os.open(draft, _NEW_FILE, mode, dir_fd=parent), "wb") as file:
                    if self._owner:
                        os.fchown(file.fileno(), self._owner.uid, self._owner.gid)
                    yield file
                os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)

    def make_folder(self, folder: Path) -> None:
        self._require_access(folder, writing=True)
        with self.folder(folder, make=True):
            pass

    def copy_skill(self, skill: str, copy: Path) -> None:
        """`skill` is one of the config's `skills`. Its links are followed."""
        self._require_access(folder := self.destination(Path(skill)))
        self.make_folder(copy)
        for entry in folder.iterdir():
            if entry.is_dir():
                self.copy_skill(str(entry), copy / entry.name)
            elif entry.is_file():
                mode = entry.stat().st_mode & 0o777
                with (
                    self.open(entry.resolve()) as source,
                    self.replace(copy / entry.name, mode) as target,
                ):
                    shutil.copyfileobj(source, target)

    def hand_over(self, folder: Path) -> None:
        """Give the program a folder that it was last run in as another user, with all inside."""
        uid, gid = self._owner_ids
        with suppress(FileNotFoundError):
            if os.geteuid() == 0 and (former := self.stat(folder).st_uid) != uid:
                self._require_access(folder, writing=True)
                self.change_owner(folder, former, uid, gid)

    def change_owner(self, folder: Path, former: int, uid: int, gid: int) -> None:
        """The folder itself comes last, so that its owner shows whether this was finished."""
        with self.folder(folder) as top:
            for _, folders, files, parent in os.fwalk(dir_fd=top, topdown=False):
                for name in (*folders, *files):
                    with suppress(FileNotFoundError):
                        _change_owner(parent, name, former, uid, gid)
            _change_owner(top, ".", former, uid, gid)

    @contextmanager
    def folder(self, path: Path, *, make: bool = False) -> Iterator[int]:
        """A descriptor of the folder, which stays that folder whatever is renamed later."""
        if not path.is_absolute() or ".." in path.parts:
            raise OSError(errno.EINVAL, "Not a plain, absolute path", str(path))
        descriptor = os.open("/", _FOLDER)
        try:
            for name in path.parts[1:]:
                with _naming(path):
                    inner = self._enter(descriptor, name, make)
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)

    def _require_access(self, path: Path, *, writing: bool = False) -> None:
        """Raises `OSError` for a path that is out of the program's sight. Here none is."""

    @property
    def _owner_ids(self) -> tuple[int, int]:
        return (self._owner.uid, self._owner.gid) if self._owner else (os.geteuid(), os.getegid())

    def _enter(self, parent: int, name: str, make: bool) -> int:
        try:
            return os.open(name, _FOLDER, dir_fd=parent)
        except FileNotFoundError:
            if not make:
                raise
        with suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=parent)
            if self._owner:
                _change_owner(parent, name, os.geteuid(), *self._owner_ids)
        return os.open(name, _FOLDER, dir_fd=parent)


def _change_owner(parent: int, name: str, former: int, uid: int, gid: int) -> None:
    found = os.stat(name, dir_fd=parent, follow_symlinks=False)
    # A file with a second name may also be one outside the folder.
    if found.st_uid == former and (stat.S_ISDIR(found.st_mode) or found.st_nlink == 1):
        os.chown(name, uid, gid, dir_fd=parent, follow_symlinks=False)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """An error names the whole path, and not only the step that failed."""
    try:
        yield
    except OSError as error:
        linked = error.errno in (errno.ELOOP, errno.ENOTDIR)
        why = "A link, or not a folder, is in the way" if linked else error.strerror
        raise OSError(error.errno, why, str(path)) from None
