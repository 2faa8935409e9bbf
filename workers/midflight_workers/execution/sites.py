"""Making the site that a session's config asks for."""

from pathlib import Path

from midflight_shared.ids import SESSION_ID
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.settings import Settings
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.execution.homes import homes_root
from midflight_workers.execution.process import Guard
from midflight_workers.execution.sandbox.site import SandboxedSite
from midflight_workers.execution.site import Site
from midflight_workers.execution.threads import off_loop


def scratch_root(settings: Settings) -> Path:
    return settings.ensure_data_dir() / "scratch"


def checkout_folder(settings: Settings, session_id: str) -> Path:
    """In this worker's own root, which need not be that of the node that made the session."""
    return settings.workspace_roots[0] / session_id


async def prepare_site(
    settings: Settings, guard: Guard, provider: str, session: SessionRow | None = None
) -> Site:
    """A site whose workspace is ready. A probe has no `session`."""
    definition = settings.providers[provider]
    workspace = Path(session.config["workspace"]) if session else None
    if session and session.repository:
        workspace = checkout_folder(settings, session.id)
    site = await off_loop(Site.prepare, definition, workspace, scratch_root(settings), guard)
    try:
        return await off_loop(_fit, site, settings, definition, session) if session else site
    except BaseException:
        await site.close()
        raise


def _fit(
    site: Site, settings: Settings, definition: ProviderDefinition, session: SessionRow
) -> Site:
    own = site.workspace if session.repository else Path(session.own_workspace)
    site.sandbox_home = home = homes_root(settings) / session.id
    if session.config.get("sandbox"):
        site = SandboxedSite(site, settings, home, own=site.workspace.is_relative_to(own))
        site.gateway.proxy.allow(session.config.get("network") or [])
        for mount in definition.mounts:  # a repository's `setup` needs them before the program does
            site.show(Path(mount))
    roots, folder = settings.workspace_roots, site.workspace
    # A fork may share its parent's own folder, which a worker makes only when it is needed.
    of_a_session = folder.parent in roots and SESSION_ID.fullmatch(folder.name) is not None
    site.open_workspace(create=of_a_session or folder in (own, *roots), own=own)
    return site
