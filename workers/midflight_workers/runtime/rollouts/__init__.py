"""A worker's part in rollouts: it claims those that need a worker, and runs them."""

from midflight_workers.runtime.rollouts.claims import Rollouts

__all__ = ["Rollouts"]
