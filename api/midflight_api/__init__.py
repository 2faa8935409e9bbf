"""The HTTP front: it authenticates, validates, commits, then enqueues."""
