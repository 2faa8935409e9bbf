"""Reading and writing a session's files from an API node, which need not have them on its disk."""

from functools import partial

from midflight.types import Page
from midflight.types.files import FileEntry, StoredFile
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, find_session, require_open
from midflight_shared.errors import Refusal
from midflight_shared.node import Node
from midflight_shared.sessions.errands import ask_worker
from midflight_shared.store.paging import Window
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

_LONGEST_PATH = 4096


async def get_file(
    node: Node, caller: Caller, session_id: str, path: str, window: Window
) -> bytes | Page[FileEntry]:
    _check(path)
    admit = partial(find_session, caller=caller, session_id=session_id)
    page = {"limit": window.limit, "after": window.after}
    answer = await ask_worker(node, session_id, "get_file", admit=admit, path=path, **page)
    content: bytes | None = answer.get("content")
    return Page[FileEntry].model_validate(answer) if content is None else content


async def put_file(
    node: Node, caller: Caller, session_id: str, path: str, content: bytes
) -> StoredFile:
    def admit(tx: Tx) -> SessionRow:
        session = find_session(tx, caller, session_id)
        require_open(session)
        return session

    _check(path)
    if path.rpartition("/")[2] in ("", "."):
        raise _invalid(f"{path!r} names a folder. Add the file's name; folders are made as needed.")
    answer = await ask_worker(node, session_id, "put_file", admit=admit, path=path, content=content)
    await node.write(partial(_record, caller, session_id, answer))
    return StoredFile.model_validate(answer)


def _record(caller: Caller, session_id: str, stored: dict[str, object], tx: Tx) -> None:
    if tx.session(session_id):  # a purge must not be followed by the name of a file
        audit(tx, caller.name, "session.put_file", session_id, after=stored)


def _check(path: str) -> None:
    if path.startswith("/") or ".." in path.split("/"):
        raise _invalid(f"{path!r} must start in the workspace, with no `/` in front and no `..`.")
    if len(path.encode()) > _LONGEST_PATH:
        raise _invalid(f"The path is over {_LONGEST_PATH} bytes.")


def _invalid(detail: str) -> Refusal:
    return Refusal(400, "invalid_path", detail)
