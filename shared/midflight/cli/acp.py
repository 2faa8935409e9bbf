"""`midflight acp`."""

import os
import stat

import typer

from midflight.cli import options
from midflight.cli.repository_option import Repo
from midflight.errors import MidflightError


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.SESSIONS_PANEL)(acp)


def acp(provider: options.Provider = None, agent: options.Agent = None, repo: Repo = None) -> None:
    """Be an agent for Zed, JetBrains or another ACP client, which starts this command.

    Its sessions are the cluster's. The options say what new ones are made from.
    """
    import asyncio

    from midflight.acp.agent import serve
    from midflight.acp.opening import Source

    if provider and agent:
        raise typer.BadParameter("Give --provider or --agent, not both.")
    if not (_is_pipe(0) and _is_pipe(1)):
        raise MidflightError(
            "An editor starts this command, and talks to it through pipes: see docs/editors.md. "
            "In a terminal, use `midflight chat`."
        )
    asyncio.run(serve(Source(provider, agent, repo)))


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
