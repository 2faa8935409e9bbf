"""Exits 0 if the cluster lists the worker named on the command line as ready."""

import sys

from midflight import Client

with Client() as client:
    statuses = [worker.status for worker in client.workers() if worker.name == sys.argv[1]]
sys.exit(0 if "ready" in statuses else f"{sys.argv[1]} is not ready: {statuses}")
