"""Searching disks for what should have been erased."""

from contextlib import suppress


def files_holding(marker, *folders):
    """Those with the marker in their name or their bytes."""
    found = []
    for path in (path for folder in folders for path in folder.rglob("*")):
        with suppress(FileNotFoundError):
            if marker in path.name or (path.is_file() and marker.encode() in path.read_bytes()):
                found.append(path)
    return found
