"""The files in a session's workspace."""

from typing import Literal

from pydantic import BaseModel

FileType = Literal["file", "folder", "link", "other"]


class FileEntry(BaseModel):
    """One thing in a folder. Only a file has a `size`, which is in bytes."""

    name: str
    type: FileType
    size: int | None = None


class StoredFile(BaseModel):
    """`path` differs from the one that was given if a link led elsewhere in the workspace."""

    path: str
    size: int
