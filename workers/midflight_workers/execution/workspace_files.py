"""A workspace's files as a session's user may see them. Every call blocks.

The user gets no further than the program would: not out of the workspace, and not past the
permissions of the program's own user, though the worker may be root.
"""

import errno
import heapq
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from midflight.types import Page
from midflight.types.files import FileEntry, FileType
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.settings import Settings
from midflight_workers.execution.sandbox.site import server_files
from midflight_workers.execution.site import Site

_TYPES: dict[int, FileType] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_REFUSALS = {
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), (403, "file_forbidden")),
    **dict.fromkeys((errno.EINVAL, errno.EISDIR, errno.ENOTDIR, errno.ELOOP), (409, "not_a_file")),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), (507, "disk_full")),
    errno.ENAMETOOLONG: (400, "invalid_path"),
}
_NEW_FILE_MODE = 0o644


class WorkspaceFiles:
    def __init__(self, site: Site, settings: Settings) -> None:
        self._site = site
        self._files = site.files
        self._settings = settings

    def get(self, path: str, limit: int, after: str | None) -> bytes | Page[FileEntry]:
        with _explained(path):
            target = self._resolve(path)
            found = self._files.stat(target)
            self._require(found, os.R_OK)
            if stat.S_ISDIR(found.st_mode):
                return self._list(target, limit, after or "")
            if not stat.S_ISREG(found.st_mode):
                raise OSError(errno.EINVAL, "Neither a regular file nor a folder")
            return self._read(target)

    def put(self, path: str, content: bytes) -> str:
        """Returns where in the workspace it was written, which differs if a link led there."""
        with _explained(path):
            target = self._resolve(path)
            inside = target.relative_to(self._site.workspace)
            if any(name.lower() == ".git" for name in inside.parts):
                # They name programs that Git runs, whatever the session's permissions are.
                raise OSError(errno.EACCES, "Git's own files cannot be replaced")
            mode = self._mode_to_write(target)
            with self._files.replace(target, mode) as file:
                os.fchmod(file.fileno(), mode)
                file.write(content)
            return _shown(str(inside))

    def _resolve(self, path: str) -> Path:
        """Links are followed on paper only. `Files` refuses any that appears after this."""
        workspace = self._site.workspace
        target = self._files.destination(workspace / path)
        if not target.is_relative_to(workspace):
            raise Refusal(403, "outside_workspace", f"{path!r} leads out of the workspace.")
        if self._is_the_servers(target):
            raise OSError(errno.EACCES, "The server's own files are out of reach")
        for folder in self._folders_above(target):
            self._require(folder, os.X_OK)
        return target

    def _is_the_servers(self, target: Path) -> bool:
        """An admin may name a workspace that holds them, and a viewer may read that session."""
        settings = self._settings
        roots_inside = (r for r in settings.workspace_roots if settings.data_dir in r.parents)
        in_data = target.is_relative_to(settings.data_dir)
        if in_data:
            return not any(map(target.is_relative_to, roots_inside))
        return target in server_files(settings)

    def _folders_above(self, target: Path) -> list[os.stat_result]:
        """From the workspace down, as far as they exist."""
        found = []
        with suppress(FileNotFoundError):
            for folder in reversed(target.parents):
                if folder.is_relative_to(self._site.workspace):
                    found.append(self._files.stat(folder))
        return found

    def _read(self, target: Path) -> bytes:
        limit = self._settings.max_download_bytes
        with self._files.open(target) as file:
            opened = os.fstat(file.fileno())
            self._require(opened, os.R_OK)
            if opened.st_size <= limit and len(content := file.read(limit + 1)) <= limit:
                return content
        detail = f"The file is over {limit} bytes, the limit of MIDFLIGHT_MAX_DOWNLOAD_BYTES."
        raise Refusal(413, "file_too_large", detail, limit=limit)

    def _list(self, target: Path, limit: int, after: str) -> Page[FileEntry]:
        with self._files.folder(target) as folder:
            listable = os.open(".", os.O_RDONLY, dir_fd=folder)
        try:
            with os.scandir(listable) as entries:
                later = (entry for entry in entries if _shown(entry.name) > after)
                first = heapq.nsmallest(limit + 1, later, key=lambda entry: _shown(entry.name))
            items = [item for entry in first[:limit] if (item := _describe(entry))]
        finally:
            os.close(listable)
        return Page(items=items, next=_shown(first[-2].name) if len(first) > limit else None)

    def _mode_to_write(self, target: Path) -> int:
        """A file that is replaced keeps its mode."""
        mode = _NEW_FILE_MODE
        with suppress(FileNotFoundError):
            old = self._files.stat(target)
            if not stat.S_ISREG(old.st_mode):
                raise OSError(errno.EINVAL, "Something other than a regular file is there")
            mode = old.st_mode & 0o777
        self._require(self._folders_above(target)[-1], os.W_OK)
        return mode

    def _require(self, found: os.stat_result, access: int) -> None:
        account = self._site.account
        if account is None or account.uid == 0:
            return  # the system checks the worker's own user
        in_group = found.st_gid in account.groups
        shift = 6 if found.st_uid == account.uid else 3 if in_group else 0
        if not found.st_mode >> shift & access:
            raise OSError(errno.EACCES, f"Permission denied to the program's user, {account.name}")


def _shown(name: str) -> str:
    """A name that is not UTF-8 cannot travel in JSON as it is."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _describe(entry: os.DirEntry[str]) -> FileEntry | None:
    try:
        found = entry.stat(follow_symlinks=False)
    except FileNotFoundError:
        return None
    kind = _TYPES.get(stat.S_IFMT(found.st_mode), "other")
    size = found.st_size if kind == "file" else None
    return FileEntry(name=_shown(entry.name), type=kind, size=size)


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """The message names the path as it was given, and never where it lies on the worker."""
    try:
        yield
    except FileNotFoundError:
        raise NotFound("file", path) from None
    except OSError as error:
        status, code = _REFUSALS.get(error.errno or 0, (502, "disk_error"))
        raise Refusal(status, code, f"{path!r}: {error.strerror}.") from None
