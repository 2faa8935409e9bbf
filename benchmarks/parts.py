"""The parts of the benchmark. As a program, it runs one: `NAME FOLDER SCALE`."""

import sys
from pathlib import Path

import uvloop

from benchmarks import (
    checkouts,
    crowd,
    footprint,
    sandbox,
    scale,
    shortcuts,
    speed,
    switching,
    takeover,
    trickle,
    usage,
)
from benchmarks.report import Report
from benchmarks.rig import Rig
from midflight_shared.tuning import tune_process

PARTS = {
    part.__name__: part
    for part in (
        trickle.trickle,
        speed.streaming,
        speed.latency,
        speed.real_claude,
        speed.fleet_edit,
        takeover.takeover,
        scale.stored,
        footprint.idle,
        footprint.stalled_reader,
        footprint.cost,
        sandbox.cold_start,
        sandbox.sandbox,
        usage.usage,
        switching.switching,
        checkouts.checkouts,
        shortcuts.shortcuts,
        crowd.crowd,
    )
}

if __name__ == "__main__":
    name, folder, share = sys.argv[1:]
    tune_process()
    with Rig(Path(folder), float(share)) as rig:
        uvloop.run(PARTS[name](rig, Report()))
