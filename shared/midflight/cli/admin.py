"""`midflight secret` and `midflight token`."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from midflight.cli import options
from midflight.cli.options import Json, completing, connect
from midflight.cli.output import Part, ago, print_json, print_table, say
from midflight.errors import MidflightError

if TYPE_CHECKING:
    from midflight.types import Secret

SecretName = Annotated[
    str, typer.Argument(autocompletion=completing(lambda c, _: (s.name for s in c.secrets())))
]
TokenName = Annotated[
    str, typer.Argument(autocompletion=completing(lambda c, _: (t.name for t in c.tokens())))
]

MEMBER_ROLES = ("member", "lead")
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
    return print_table(
        ["ID", "NAME", "ROLE", "CREATED", "TEAM", "EXPIRES"],
        ([t.id, t.name, t.role, ago(t.created_at), t.team, _expiry(t.expires_at)] for t in tokens),
        empty="No tokens were issued.",
    )


def _expiry(moment: datetime | None) -> Part | None:
    if moment and moment <= datetime.now(UTC):
        return "expired", "red"
    return f"{moment:%Y-%m-%d %H:%M} UTC" if moment else None


def create_token(
    name: str,
    role: Annotated[
        Literal["admin", "lead", "member", "viewer"],
        typer.Option(help="A member has its own sessions, a lead its team's; a viewer only reads."),
    ] = "member",
    team: Annotated[str | None, typer.Option(help="The team whose limits it is held to.")] = None,
    days: Annotated[
        int | None, typer.Option(min=1, max=36_500, help="Make it expire after this many days.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Issue a token and print it, this once."""
    client = connect()
    confined = client.policy().require_sandbox or (team and client.team(team).require_sandbox)
    unconfined = role in MEMBER_ROLES and not confined
    expires_at = datetime.now(UTC) + timedelta(days) if days else None
    issued = client.create_token(name, role, team=team, expires_at=expires_at)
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
