"""Keeping a cluster in order: the sweep, retention, reports and metrics."""
