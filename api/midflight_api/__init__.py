"""The HTTP front: it authenticates, validates, commits, then enqueues."""

from midflight_shared import tracing

tracing.load_propagators()
