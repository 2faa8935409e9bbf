"""Links to the editor's files, for a session that works elsewhere and cannot follow them."""

import base64
import mimetypes
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from midflight.acp.editor import Json
from midflight.errors import MidflightError

_MIB = 1024 * 1024
_LARGEST_FILE = 5 * _MIB  # in base64, it still fits in a request of the default size


def with_contents(block: Json) -> Json:
    """The block, or in place of a link to a local file, that file."""
    if block["type"] != "resource_link" or not block["uri"].lower().startswith("file:"):
        return block
    uri = block["uri"]
    try:
        path = Path(url2pathname(urlsplit(uri).path))
        content = _read(path)
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise MidflightError(
            f"The prompt was not sent. The session works in another folder, and {uri} "
            f"cannot be attached: {why}."
        ) from error
    try:
        return {"type": "resource", "resource": {"uri": uri, "text": content.decode("utf-8-sig")}}
    except UnicodeDecodeError:
        media = mimetypes.guess_type(path)[0] or "application/octet-stream"
    data = base64.b64encode(content).decode()
    if media.startswith("image/"):
        return {"type": "image", "mimeType": media, "data": data}
    return {"type": "resource", "resource": {"uri": uri, "mimeType": media, "blob": data}}


def _read(path: Path) -> bytes:
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"it is over {_LARGEST_FILE // _MIB} MiB")
    if not path.is_file():
        raise ValueError("it is not a file")
    return path.read_bytes()
