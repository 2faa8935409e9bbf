"""`midflight secret`, `midflight token` and `midflight policy`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from midflight.cli import options
from midflight.cli.options import Json, completing, connect
from midflight.cli.output import ago, print_json, print_table, say, warn
from midflight.errors import MidflightError

if TYPE_CHECKING:
    from midflight.types import Policy, Secret

SecretName = Annotated[
    str, typer.Argument(autocompletion=completing(lambda c, _: (s.name for s in c.secrets())))
]
TokenName = Annotated[
    str, typer.Argument(autocompletion=completing(lambda c, _: (t.name for t in c.tokens())))
]

UNCONFINED_MEMBERS = (
    "Nothing requires a sandbox, so a member's sessions can read others' files and the server's."
)
REQUIRE_SANDBOX = "Run `midflight policy --require-sandbox`."


def register(app: typer.Typer) -> None:
    secret = options.group(app, "secret", options.OPERATE_PANEL, "Store and rotate secrets.")
    options.list_by_default(secret, list_secrets)
    secret.command("set", context_settings={"allow_extra_args": True})(set_secret)
    secret.command("show")(show_secret)
    secret.command("delete")(delete_secret)
    token = options.group(app, "token", options.OPERATE_PANEL, "Issue and revoke API tokens.")
    options.list_by_default(token, list_tokens)
    token.command("create")(create_token)
    token.command("revoke")(revoke_token)
    app.command(rich_help_panel=options.FLEET_PANEL)(policy)


def list_secrets(as_json: Json = False) -> None:
    """List secrets. Their values cannot be read back."""
    secrets = connect().secrets()
    if as_json:
        return print_json(secrets)
    rows = ([secret.name, str(secret.version), str(secret.stale_sessions)] for secret in secrets)
    return print_table(["NAME", "VERSION", "STALE SESSIONS"], rows, empty="No secrets.")


def set_secret(context: typer.Context, name: SecretName, as_json: Json = False) -> None:
    """Store or rotate a secret, read from a hidden prompt or from standard input."""
    if context.args or "=" in name:
        context.fail("Type the value at the prompt or pipe it in: others can see a command line.")
    client = connect()
    typed = typer.prompt("Value", hide_input=True, err=True) if options.stdin().isatty() else None
    value = (typed or options.read_stdin()).strip()
    if not value:
        raise MidflightError("The value is empty. Nothing was stored.")
    _print_secret(client.set_secret(name, value), as_json)


def show_secret(name: SecretName, as_json: Json = False) -> None:
    """Show whether any live process still holds an older value."""
    _print_secret(connect().secret(name), as_json)


def delete_secret(name: SecretName, as_json: Json = False) -> None:
    """Delete a secret."""
    connect().delete_secret(name)
    return print_json({"deleted": name}) if as_json else say(f"Deleted secret {name}.")


def _print_secret(secret: "Secret", as_json: bool) -> None:
    if as_json:
        return print_json(secret)
    stale = f"Live processes with an older value: {secret.stale_sessions}."
    style = "yellow" if secret.stale_sessions else "dim"
    return say(f"Secret {secret.name} is at version {secret.version}. ", (stale, style))


def list_tokens(as_json: Json = False) -> None:
    """List tokens."""
    tokens = connect().tokens()
    if as_json:
        return print_json(tokens)
    rows = ([token.id, token.name, token.role, ago(token.created_at)] for token in tokens)
    return print_table(["ID", "NAME", "ROLE", "CREATED"], rows, empty="No tokens were issued.")


def create_token(
    name: str,
    role: Annotated[
        Literal["admin", "member", "viewer"],
        typer.Option(help="A member has its own sessions only, and a viewer only reads."),
    ] = "member",
    as_json: Json = False,
) -> None:
    """Issue a token and print it, this once."""
    client = connect()
    unconfined = role == "member" and not client.policy().require_sandbox
    issued = client.create_token(name, role)
    if unconfined:
        say((f"{UNCONFINED_MEMBERS} {REQUIRE_SANDBOX}", "yellow"), stderr=True)
    if as_json:
        return print_json(issued)
    say(issued.token)
    return say((f"This {role} token for {name} will not be shown again.", "dim"), stderr=True)


def revoke_token(name: TokenName, as_json: Json = False) -> None:
    """Revoke a token, by name or id."""
    connect().revoke_token(name)
    return print_json({"revoked": name}) if as_json else say(f"Revoked token {name}.")


def policy(
    max_mode: Annotated[
        str | None, typer.Option(help="The loosest permission mode allowed. `null` lifts it.")
    ] = None,
    disable: Annotated[
        list[str] | None,
        typer.Option(metavar="PROVIDER=TOOL,...", help="Replace a provider's disabled tools."),
    ] = None,
    require_sandbox: Annotated[
        bool | None, typer.Option(help="Whether every session must run in a sandbox.")
    ] = None,
    allow_provider: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Allow only these. Repeatable. `null` allows all."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show or change the limits on every session. Limits not named stay as they are."""
    changed = {name: options.split_list(v) for name, v in options.split_pairs(disable).items()}
    client = connect()
    current = client.policy()
    if max_mode is not None or changed or require_sandbox is not None or allow_provider:
        mode = current.max_permission_mode if max_mode is None else max_mode
        tools = {**current.disabled_tools, **changed}
        current = client.set_policy(
            max_permission_mode=None if mode == "null" else mode,
            disabled_tools={provider: names for provider, names in tools.items() if names},
            require_sandbox=require_sandbox,
            allowed_providers="all" if allow_provider == ["null"] else allow_provider or None,
            if_match=current.etag,
        )
    return print_json(current) if as_json else _print_policy(current)


def _print_policy(policy: "Policy") -> None:
    say("Loosest permission mode: ", (policy.max_permission_mode or "no limit", "bold"))
    for provider, tools in policy.disabled_tools.items():
        say(f"Disabled on {provider}: ", (", ".join(tools), "bold"))
    if policy.require_sandbox:
        say("Every session must run in a sandbox.")
    if policy.allowed_providers is not None:
        say("Allowed providers: ", (", ".join(policy.allowed_providers) or "none", "bold"))
    warn(policy.warnings)
    if policy.unconfirmed_sessions:
        say((f"Sessions that have not confirmed yet: {policy.unconfirmed_sessions}", "yellow"))
