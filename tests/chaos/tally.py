"""What a run did, as counts that can be added to those of other runs."""

from collections import Counter

_COUNTED_EVENTS = (
    *("budget.warning", "context.handed_over", "output.lost"),
    *("workspace.saved", "workspace.unsaved", "workspace.lost"),
)


def tally(owner, users, saboteurs, supervisor):
    counts = Counter({"agent edits": owner.edits, "crashes of PgBouncer": supervisor.crashes})
    for saboteur in saboteurs:
        counts["faults"] += saboteur.done.total()
        counts.update({f"faults: {saboteur.kind} {name}": n for name, n in saboteur.done.items()})
    for user in users:
        history = user.history
        counts["session edits"] += user.edits
        counts["turns accepted"] += len(history.accepted)
        counts.update(f"turns ended: {e['reason'] or e['status']}" for _, e in history.endings())
        counts["prompts received"] += len(history.received)
        counts["prompts received: in a sandbox"] += len(history.received) * user.sandboxed
        counts["prompts received: in a checkout"] += len(history.received) * history.has_checkout
        counts["tightenings"] += len(history.tightenings)
        counts["tightenings: unconfirmed"] += sum(not t.confirmed for t in history.tightenings)
        counts["checkouts built"] += sum(
            event["data"]["step"] == "checkout"
            for event in history.stored
            if event["type"] == "workspace.progress"
        )
        counts["events streamed"] += len(history.streamed)
        counts.update(
            f"events: {e['type']}" for e in history.stored if e["type"] in _COUNTED_EVENTS
        )
        counts["stream reconnections"] += user.connections - 1
        counts["webhook deliveries"] += len(history.delivered)
    return counts
