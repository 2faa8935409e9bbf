"""Reading what `git diff-tree` wrote. It ran on a program's checkout, so nothing is assumed."""

import re

from midflight.types.repositories import ChangedFile

_STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}
_FILE_START = re.compile(rb"^(?=diff --git )", re.MULTILINE)


def read_listing(output: bytes) -> list[ChangedFile]:
    """From `-z --raw --numstat`: every file's status, and then every file's counts.

    Raises `ValueError` for anything else.
    """
    fields = output.decode(errors="backslashreplace").split("\0")[::-1]
    files = []
    try:
        while fields[-1].startswith(":"):
            *_, letters = fields.pop().split()
            old_path = fields.pop() if letters[0] == "R" else None
            path, status = fields.pop(), _STATUSES.get(letters[0], "modified")
            files.append(
                ChangedFile(path=path, status=status, added=0, removed=0, old_path=old_path)
            )
        for file in files:
            added, removed, _ = fields.pop().split("\t", 2)
            if file.old_path:
                del fields[-2:]
            if added != "-":
                file.added, file.removed = int(added), int(removed)
    except IndexError:
        raise ValueError("git's list of changed files is cut short") from None
    return files


def split_patch(patch: bytes, *, cut: bool) -> list[bytes]:
    """A part for each file. `git apply` would refuse the last part of a patch that was `cut`."""
    parts = _FILE_START.split(patch)[1:]
    return parts[:-1] if cut else parts


def is_text(part: bytes) -> bool:
    try:
        part.decode()
    except UnicodeDecodeError:
        return False
    return True


def join_patch(parts: list[bytes], binary_parts: list[bytes]) -> tuple[str, bool]:
    """The patch, and whether it is whole. JSON holds only Unicode, so a file in another encoding
    goes in its binary form.
    """
    chosen = [
        part if is_text(part) or index >= len(binary_parts) else binary_parts[index]
        for index, part in enumerate(parts)
    ]
    kept = list(filter(is_text, chosen))
    return b"".join(kept).decode(), len(kept) == len(parts)
