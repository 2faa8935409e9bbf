"""A worker's part in rollouts: it claims those that need a worker, and runs them."""

from midflight_workers.rollouts.claims import Rollouts

__all__ = ["Rollouts"]
