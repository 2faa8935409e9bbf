"""Searching disks for what should have been erased."""

import os
from contextlib import suppress
from pathlib import Path


def files_holding(marker, *folders):
    """Those with the marker in their name or their bytes."""
    found = []
    for path in (path for folder in folders for path in _paths_under(folder)):
        with suppress(FileNotFoundError):
            if marker in path.name or (path.is_file() and marker.encode() in path.read_bytes()):
                found.append(path)
    return found


def _paths_under(folder):
    """`rglob` would raise at a folder that is removed meanwhile."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in folders + files)
