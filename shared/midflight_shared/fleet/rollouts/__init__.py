"""Rollouts: one patch, staged over many sessions, with all of its state in SQL.

`states` and `overlaps` are the rules. `commands` and `preview` serve the API. A worker claims a
rollout (`runs`) and repeats `batches.advance` until it ends or has to wait. Every step locks the
rollout's row first and then its sessions, so a pause or a rollback that has been answered is seen
by every later step.
"""
