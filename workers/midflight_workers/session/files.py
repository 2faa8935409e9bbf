"""The errands that read and write a session's files for its user."""

from midflight_shared.cluster.parcels import Contents
from midflight_workers.execution.threads import off_loop
from midflight_workers.execution.workspace_files import WorkspaceFiles
from midflight_workers.session.uploads import Uploads
from midflight_workers.session.workspace import Workspace


async def get_file(workspace: Workspace, path: str, limit: int, after: str | None) -> Contents:
    files = WorkspaceFiles(workspace.site, workspace.node.settings)
    found = await off_loop(files.get, path, limit, after)
    return {"content": found} if isinstance(found, bytes) else found.model_dump(mode="json")


async def put_file(workspace: Workspace, path: str, content: bytes) -> Contents:
    files = WorkspaceFiles(workspace.site, workspace.node.settings)
    stored = await off_loop(files.put, path, content)
    if workspace.session.repository:
        await workspace.save()
        await Uploads(workspace.node, workspace.session, workspace.site).keep(stored, content)
    return {"path": stored, "size": len(content)}
