"""Telling webhooks of events: the line of deliveries, and the courier that works through it."""
