"""`midflight login`, `midflight logout` and `midflight sign-ins`."""

from typing import Annotated

import typer

from midflight.cli import options
from midflight.cli.options import Json, connect
from midflight.cli.output import ago, print_json, print_table, say
from midflight.errors import MidflightError

CALLBACK_PORT = 8699

Url = Annotated[str | None, typer.Argument(help="The cluster's. Default: the one that is in use.")]


def register(app: typer.Typer) -> None:
    for command in (login, logout):
        app.command(rich_help_panel=options.SESSIONS_PANEL)(command)
    sign_ins = options.group(app, "sign-ins", options.OPERATE_PANEL, "See who has signed in.")
    options.list_by_default(sign_ins, list_sign_ins)
    sign_ins.command()(readmit)


def login(
    url: Url = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Where the browser comes back to. 0 is any.")
    ] = CALLBACK_PORT,
    browser: Annotated[bool, typer.Option(help="Open the browser, or only print the link.")] = True,
) -> None:
    """Sign in with your organisation's account. Later commands use that sign-in."""
    from midflight.cli.browser_sign_in import sign_in
    from midflight.client import Client
    from midflight.client.address import find_address
    from midflight.client.logins import Login, editing_logins

    url = find_address(url, None).url
    signed_in = sign_in(url, port, browser)
    with editing_logins() as logins:
        logins.pop(url, None)  # the latest goes last
        logins[url] = Login.of(signed_in)
    with Client(url, signed_in.token) as client:
        me = client.me()
    say(f"Signed in to {url} as {me.name} ({', '.join(filter(None, [me.role, me.team]))}).")
    in_use = find_address(None, None)
    if in_use.url != url:
        say((f"Commands go to {in_use.url} until you set MIDFLIGHT_URL.", "yellow"), stderr=True)
    elif in_use.login is None:
        say(("Commands use MIDFLIGHT_TOKEN until you unset it.", "yellow"), stderr=True)


def logout(url: Url = None) -> None:
    """Forget a sign-in, and ask the issuer to end it."""
    from midflight.client.address import find_address
    from midflight.client.http import post_openly
    from midflight.client.logins import editing_logins
    from midflight.types.sign_in import SignedOut

    url = find_address(url, None).url
    with editing_logins() as logins:
        forgotten = logins.pop(url, None)
    if forgotten is None:
        return say(f"You were not signed in to {url}.")
    if forgotten.refresh_token:
        try:
            grant = {"refresh_token": forgotten.refresh_token}
            post_openly(url, "/sign-in/revoke", grant, SignedOut)
        except MidflightError as error:
            say((f"The issuer could not be told. {error}", "yellow"), stderr=True)
    return say(f"Signed out of {url}.")


def list_sign_ins(as_json: Json = False) -> None:
    """List the people who have signed in."""
    people = connect().sign_ins()
    if as_json:
        return print_json(people)
    rows = (
        [person.name, ago(person.created_at), ago(person.revoked_at) if person.revoked_at else ""]
        for person in people
    )
    return print_table(["NAME", "FIRST SIGN-IN", "REVOKED"], rows, empty="Nobody has signed in.")


def readmit(name: str, as_json: Json = False) -> None:
    """Let a person who was revoked sign in again."""
    person = connect().readmit(name)
    return print_json(person) if as_json else say(f"{person.name} may sign in again.")
