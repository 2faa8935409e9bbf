import argparse
import signal
import tempfile
from pathlib import Path

import uvloop

from benchmarks import checkouts, footprint, sandbox, scale, shortcuts, speed, switching, usage
from benchmarks.report import Report
from benchmarks.rig import Rig
from midflight_shared.tuning import tune_process

MEASURES = {
    measure.__name__: measure
    for measure in (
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
    chosen = parser.parse_args().only
    tune_process()
    signal.signal(
        signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT)
    )  # so that we clean up
    report = Report()
    for name in chosen:
        with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
            uvloop.run(MEASURES[name](rig, report))


main()
