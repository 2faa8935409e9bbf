"""`midflight chat`."""

from typing import Annotated, Literal

import typer

from midflight.cli import options
from midflight.cli.output import stdout_is_terminal, warn
from midflight.cli.patches import read_patch
from midflight.cli.repository_option import Ref, Repo, choose_repository
from midflight.errors import ApiError, MidflightError


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.SESSIONS_PANEL)(chat)


def chat(
    prompt: Annotated[
        str | None,
        typer.Argument(help="Send this, print the reply and exit. `-` is all of standard input."),
    ] = None,
    provider: options.Provider = None,
    agent: options.Agent = None,
    session: Annotated[
        str | None,
        typer.Option(
            "--session",
            "-s",
            help="Continue this session.",
            autocompletion=options.complete_session,
        ),
    ] = None,
    model: Annotated[str | None, typer.Option("--model", "-m")] = None,
    effort: str | None = None,
    mode: Annotated[str | None, typer.Option(help="The permission mode.")] = None,
    workspace: Annotated[
        str | None,
        typer.Option(help="A folder on the workers. With a local server, `.` is this one."),
    ] = None,
    repo: Repo = None,
    ref: Ref = None,
    attach: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Put it in the workspace, and tell the agent."),
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any other config key.")
    ] = None,
    label: options.Labels = None,
    on_approval: Annotated[
        Literal["ask", "allow", "deny"] | None,
        typer.Option(help="By default `ask` in an interactive chat, and otherwise `deny`."),
    ] = None,
    while_busy: Annotated[
        Literal["queue", "steer"], typer.Option(help="What a line typed during a reply does.")
    ] = "queue",
    as_json: Annotated[bool, typer.Option("--json", help="Print one event a line.")] = False,
) -> None:
    """Talk to an agent, and change its model, effort or mode as it works.

    With piped input, each line is a prompt or a /command, and the first failure ends the run.
    """
    from midflight.cli.chat import script
    from midflight.cli.chat.attachments import Attachments

    named = {"model": model, "effort": effort, "permission_mode": mode, "workspace": workspace}
    words = [f"{key}={value}" for key, value in named.items() if value is not None]
    patch = read_patch([*words, *(settings or ())])
    if session is not None and (provider or agent or label or repo or ref):
        raise typer.BadParameter(
            "--provider, --agent, --label, --repo and --ref are for new sessions."
        )
    if prompt == "-":
        prompt = options.read_stdin()
    if prompt is not None and not prompt.strip():
        raise typer.BadParameter("The prompt is empty.")
    attachments = Attachments()
    for file in attach or ():
        attachments.add(file)

    typing = prompt is None and options.stdin().isatty()

    with options.connect() as client:
        if session is None:
            labels = options.split_pairs(label)
            repo, ref = choose_repository(client, repo, ref)
            try:
                handle = client.create_session(
                    provider, agent=agent, config=patch, labels=labels, repository=repo, ref=ref
                )
            except ApiError as error:
                if error.code != "provider_unavailable":
                    raise
                usable = ", ".join(p.name for p in client.providers() if p.available) or "none"
                raise MidflightError(f"{error} Available for --provider: {usable}.") from error
            warn(handle.warnings)
            patch = {}
        else:
            handle = options.find_session(client, session)

    if typing and not as_json and stdout_is_terminal():
        from midflight.cli.chat import terminal

        terminal.run(handle.id, patch, attachments, on_approval or "ask", while_busy)
    else:
        script.run(handle.id, patch, attachments, on_approval or "deny", prompt, as_json)
