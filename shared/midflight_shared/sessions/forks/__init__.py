"""Forking: a new session gets its own copy of what another had at the end of a turn."""
