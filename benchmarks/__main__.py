import argparse
import signal
import tempfile
from pathlib import Path

import uvloop

from benchmarks import (
    checkouts,
    footprint,
    sandbox,
    scale,
    shortcuts,
    speed,
    switching,
    trickle,
    usage,
)
from benchmarks.report import Report
from benchmarks.rig import Rig
from midflight_shared.tuning import tune_process

MEASURES = {
    measure.__name__: measure
    for measure in (
        trickle.trickle,
        speed.streaming,
        speed.latency,
        speed.real_claude,
        speed.fleet_edit,
        scale.stored,
        footprint.idle,
        footprint.stalled_reader,
        footprint.cost,
        sandbox.sandbox,
        usage.usage,
        switching.switching,
        checkouts.checkouts,
        shortcuts.shortcuts,
    )
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument(
        "--scale", type=float, default=1, help="the share of its sessions that a large part opens"
    )
    options = parser.parse_args()
    tune_process()
    signal.signal(
        signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT)
    )  # so that we clean up
    report = Report()
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder, Rig(Path(folder), options.scale) as rig:
            uvloop.run(MEASURES[name](rig, report))


main()
