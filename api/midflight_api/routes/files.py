"""The files in a session's workspace."""

from urllib.parse import quote

from fastapi import Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from midflight.types import Page
from midflight.types.files import FileEntry, StoredFile
from midflight_api.context import CanRead, CanWork, Paged, v1_router
from midflight_api.guard import read_body
from midflight_shared.sessions import files

_BYTES = "application/octet-stream"
_BINARY_BODY = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}
# An agent wrote the file, and the console keeps a token on this origin.
_NEVER_A_PAGE = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cache-Control": "no-store",
}


class _FilePath(PathConvertor):
    regex = r"[\s\S]*"  # Starlette's own stops at a line break, and would name another file


register_url_convertor("file_path", _FilePath())
router = v1_router("files")


@router.get(
    "/sessions/{session_id}/files/{path:file_path}",
    response_model=Page[FileEntry],
    responses={200: _BINARY_BODY},
)
async def get_file(
    session_id: str, path: str, context: CanRead, window: Paged
) -> Response | Page[FileEntry]:
    """Download a file, or list a folder by name. An empty path is the workspace itself."""
    found = await files.get_file(context.node, context.caller, session_id, path, window)
    if not isinstance(found, bytes):
        return found
    name = quote(path.rstrip("/").rpartition("/")[2], safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}", **_NEVER_A_PAGE}
    return Response(found, media_type=_BYTES, headers=headers)


@router.get("/sessions/{session_id}/files", response_model=Page[FileEntry])
async def list_workspace(
    session_id: str, context: CanRead, window: Paged
) -> Response | Page[FileEntry]:
    """List the workspace's top folder."""
    return await get_file(session_id, "", context, window)


@router.put(
    "/sessions/{session_id}/files/{path:file_path}", openapi_extra={"requestBody": _BINARY_BODY}
)
async def put_file(session_id: str, path: str, request: Request, context: CanWork) -> StoredFile:
    """Create or replace a file with the body's bytes, and make the folders above it."""
    content = await read_body(request, context.node.settings)
    return await files.put_file(context.node, context.caller, session_id, path, content)
