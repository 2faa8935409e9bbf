"""The calls on a session's files."""

from urllib.parse import quote

from midflight.client.calling import call
from midflight.client.http import PAGE_SIZE, WORKER_SECONDS, Http, parse, path
from midflight.errors import MidflightError
from midflight.types import Page
from midflight.types.files import FileEntry, StoredFile


class FileCalls:
    """Paths are relative to the workspace, with `/` between folders."""

    _http: Http
    id: str

    @call
    async def read_file(self, path: str) -> bytes:
        """A file's bytes."""
        found = await self._file_or_folder(path)
        if not isinstance(found, bytes):
            raise MidflightError(f"{path!r} is a folder, not a file.")
        return found

    @call
    async def list_files(self, path: str = "") -> list[FileEntry]:
        """What is in a folder, by name."""
        entries: list[FileEntry] = []
        after = None
        while True:
            page = await self._file_or_folder(path, after)
            if isinstance(page, bytes):
                raise MidflightError(f"{path!r} is a file, not a folder.")
            entries += page.items
            if (after := page.next) is None:
                return entries

    @call
    async def write_file(self, path: str, content: bytes | str) -> StoredFile:
        """Create or replace a file, and make the folders above it. Text is stored as UTF-8."""
        body = content.encode() if isinstance(content, str) else content
        route = self._file_route(path)
        return parse(
            StoredFile, (await self._http.send("PUT", route, body, seconds=WORKER_SECONDS)).content
        )

    async def _file_or_folder(self, path: str, after: str | None = None) -> bytes | Page[FileEntry]:
        route, query = self._file_route(path), {"limit": PAGE_SIZE, "after": after}
        reply = await self._http.send("GET", route, query=query, seconds=WORKER_SECONDS)
        is_file = "attachment" in reply.headers.get("Content-Disposition", "")
        return reply.content if is_file else parse(Page[FileEntry], reply.content)

    def _file_route(self, file_path: str) -> str:
        # With its slashes escaped, no `..` in it can lead a client or a proxy to another route.
        escaped = quote(file_path, safe="", errors="replace").replace(".", "%2E")
        return "/".join((path("sessions", self.id, "files"), escaped))
