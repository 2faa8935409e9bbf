"""A checkout's folder, as the worker marks and removes it. Every call blocks."""

from contextlib import suppress
from pathlib import Path

from midflight_shared.settings import Settings
from midflight_workers.execution import removal
from midflight_workers.execution.files import Files

_STAMP = Path(".git", "midflight-stamp")


def note(settings: Settings, session_id: str) -> None:
    """Remember that this worker has a checkout of the session, and must one day remove it."""
    _notes(settings).mkdir(mode=0o700, exist_ok=True)
    (_notes(settings) / session_id).touch()


def noted(settings: Settings) -> list[str]:
    return [note.name for note in _notes(settings).glob("*")]


def read_stamp(folder: Path) -> str | None:
    """A program that spoils it only has its own checkout rebuilt."""
    with suppress(OSError), Files(None).open(folder / _STAMP) as file:
        return file.read(100).decode(errors="replace")
    return None


def write_stamp(files: Files, folder: Path, stamp: str) -> None:
    files.write(folder / _STAMP, stamp.encode())


def identity(folder: Path) -> int | None:
    """Changes when the folder is emptied."""
    with suppress(FileNotFoundError):
        return folder.lstat().st_ino
    return None


def empty(folder: Path) -> None:
    """Put a new folder in its place, which a removal that is under way will leave alone."""
    _delete(_aside(folder))
    with suppress(FileNotFoundError):
        folder.rename(_aside(folder))
    folder.mkdir(exist_ok=True)
    _delete(_aside(folder))


def remove(settings: Settings, folder: Path, expected: int | None) -> None:
    """Unless it has been emptied for a new checkout since its `identity` was taken."""
    _delete(_aside(folder))
    if expected is not None and identity(folder) == expected:
        folder.rename(_aside(folder))
        _delete(_aside(folder))
    if not folder.exists():
        (_notes(settings) / folder.name).unlink(missing_ok=True)


def _notes(settings: Settings) -> Path:
    return settings.data_dir / "checkouts"


def _aside(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.old")


def _delete(folder: Path) -> None:
    removal.remove(Files(None), folder)
