"""`midflight webhook`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from midflight.cli import options
from midflight.cli.options import Json, completing, connect, find_session
from midflight.cli.output import ago, pairs, print_json, print_table, say, shown, state
from midflight.cli.rollout import CreatedBy, Sessions, Team, selector_of

if TYPE_CHECKING:
    from midflight.types.webhooks import Delivery, SavedWebhook, Webhook

WebhookName = Annotated[
    str, typer.Argument(autocompletion=completing(lambda c, _: (w.name for w in c.webhooks())))
]


def register(app: typer.Typer) -> None:
    webhook = options.group(app, "webhook", options.OPERATE_PANEL, "Send events to a URL.")
    options.list_by_default(webhook, list_webhooks)
    for command in (add, show, delete, secret, deliveries, resend, skip):
        webhook.command()(command)


def list_webhooks(as_json: Json = False) -> None:
    """List the webhooks."""
    found = connect().webhooks()
    return print_json(found) if as_json else _print_webhooks(found)


def add(
    name: str,
    url: str,
    event: Annotated[
        list[str],
        typer.Option("--event", "-e", help="Such as turn.ended, approval.* or *. Repeatable."),
    ],
    label: options.Labels = None,
    agent: options.Agent = None,
    provider: options.Provider = None,
    created_by: CreatedBy = None,
    team: Team = None,
    session: Sessions = None,
    as_json: Json = False,
) -> None:
    """Register a webhook and print its secret, or replace one's settings and keep its secret.

    With no selector, it is told of every session and rollout.
    """
    client = connect()
    named = {"agent": agent, "provider": provider, "created_by": created_by, "team": team}
    # An empty value is refused, since it would silently select everything.
    narrowed = label or session or any(value is not None for value in named.values())
    selector = selector_of(client, label, named, session, everything=False) if narrowed else None
    events = [pattern for listed in event for pattern in options.split_list(listed)]
    _print_saved(client.set_webhook(name, url, events, selector=selector), as_json)


def show(name: WebhookName, as_json: Json = False) -> None:
    """Show one webhook."""
    found = connect().webhook(name)
    return print_json(found) if as_json else _print_webhooks([found])


def delete(name: WebhookName, as_json: Json = False) -> None:
    """Delete a webhook and its deliveries, the pending ones too."""
    connect().delete_webhook(name)
    return print_json({"deleted": name}) if as_json else say(f"Deleted {name}.")


def secret(name: WebhookName, as_json: Json = False) -> None:
    """Make a new secret and print it. The old one stops signing at once."""
    _print_saved(connect().replace_webhook_secret(name), as_json)


def deliveries(
    name: WebhookName,
    status: Annotated[Literal["pending", "delivered", "failed"] | None, typer.Option()] = None,
    session: Annotated[
        str | None, typer.Option("--session", "-s", autocompletion=options.complete_session)
    ] = None,
    limit: options.Limit = 20,
    as_json: Json = False,
) -> None:
    """List a webhook's deliveries, newest first."""
    client = connect()
    session_id = None if session is None else find_session(client, session).id
    found = client.deliveries(name, status=status, session_id=session_id, limit=limit)
    return print_json(found) if as_json else _print_deliveries(found)


def resend(
    name: WebhookName,
    delivery: Annotated[str | None, typer.Argument(help="By default, every failed one.")] = None,
    as_json: Json = False,
) -> None:
    """Send a delivery again. With none named, also retry the pending ones now."""
    if delivery is not None:
        found = connect().resend_delivery(name, delivery)
        return print_json(found) if as_json else _print_deliveries([found])
    resent = connect().resend_failed_deliveries(name)
    return print_json(resent) if as_json else say(f"Failed deliveries to resend: {resent.failed}.")


def skip(name: WebhookName, delivery: str, as_json: Json = False) -> None:
    """Count a pending delivery as failed, so that those behind it are sent."""
    found = connect().skip_delivery(name, delivery)
    return print_json(found) if as_json else _print_deliveries([found])


def _print_saved(saved: "SavedWebhook", as_json: bool) -> None:
    if as_json:
        return print_json(saved)
    if saved.secret is None:
        return say(f"Updated {saved.name}. Its secret is unchanged.", stderr=True)
    say(f"This is the secret of {saved.name}. It will not be shown again.", stderr=True)
    return say(saved.secret)


def _print_webhooks(found: "list[Webhook]") -> None:
    def selector(webhook: "Webhook") -> str | None:
        given = webhook.selector.model_dump(exclude_defaults=True) if webhook.selector else {}
        return pairs(given)

    print_table(
        ["NAME", "URL", "EVENTS", "SELECTOR", "PENDING"],
        ([w.name, w.url, ",".join(w.events), selector(w), f"{w.pending:,}"] for w in found),
        empty="No webhooks. `midflight webhook add NAME URL --event turn.ended` registers one.",
    )


def _print_deliveries(found: "list[Delivery]") -> None:
    def last_reply(delivery: "Delivery") -> str | None:
        if not delivery.attempts:
            return None
        last = delivery.attempts[-1]
        return f"{last.status or ''} {last.detail and shown(last.detail)}".strip()

    print_table(
        ["ID", "EVENT", "SESSION", "STATUS", "QUEUED", "ATTEMPTS", "LAST REPLY"],
        (
            [
                *(d.id, d.type, d.session_id, state(d.status), ago(d.queued_at)),
                *(str(d.attempt_count), last_reply(d)),
            ]
            for d in found
        ),
        empty="No deliveries.",
    )
