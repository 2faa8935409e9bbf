"""Making the site that a session's config asks for."""

from pathlib import Path

from midflight_shared.settings import Settings
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.execution.process import Guard
from midflight_workers.execution.site import Site
from midflight_workers.execution.threads import off_loop


def scratch_root(settings: Settings) -> Path:
    return settings.data_dir / "scratch"


async def prepare_site(
    settings: Settings, guard: Guard, provider: str, session: SessionRow | None = None
) -> Site:
    """A site whose workspace is ready. A probe has no `session`."""
    definition = settings.providers[provider]
    workspace = Path(session.config["workspace"]) if session else None
    site = await off_loop(Site.prepare, definition, workspace, scratch_root(settings), guard)
    if session:
        own = Path(session.own_workspace)
        create = workspace in (own, *settings.workspace_roots)
        try:
            await off_loop(lambda: site.open_workspace(create=create, own=own))
        except BaseException:
            await site.close()
            raise
    return site
