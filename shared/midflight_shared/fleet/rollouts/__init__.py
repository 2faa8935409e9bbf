"""Rollouts: one patch, staged over many sessions, with all of its state in SQL.

`states` and `writes` are the rules. `commands` and `preview` serve the API; a worker repeats the
steps in `runs`, `batches` and `canaries`. Every step locks the rollout's row first and then its
sessions, so a pause or a rollback that has been answered is seen by every later step.
"""
