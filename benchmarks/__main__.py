"""Runs each part in a process of its own, so that none can leave anything to the next."""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.parts import PARTS
from benchmarks.report import Report
from tests.support.cluster import kill_under, processes_under

GB = 1e9
_PATIENCE_SECONDS = 20


def run_part(name, scale, most_gb):
    """Whether it finished. Its memory is how far the machine's available memory fell."""
    began, before, peak = time.monotonic(), available_gb(), 0
    with tempfile.TemporaryDirectory() as folder:
        argv = [sys.executable, "-m", "benchmarks.parts", name, folder, str(scale)]
        part = subprocess.Popen(argv, start_new_session=True)
        try:
            while part.poll() is None and peak <= most_gb:
                time.sleep(0.25)
                peak = max(peak, before - available_gb())
        finally:
            stop(part)
            left = len(processes_under(Path(folder).resolve()))
            kill_under(Path(folder).resolve())
    outcome = "FAILED" if part.returncode else "done"
    if peak > most_gb:
        outcome = f"STOPPED for taking over {most_gb:.1f} GB"
    took = f"{time.monotonic() - began:.0f} s, {peak:.1f} GB at most, {left} processes left over"
    print(f"{name}: {outcome}; {took}", file=sys.stderr, flush=True)
    return outcome == "done"


def stop(part):
    part.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        part.wait(_PATIENCE_SECONDS)
    part.kill()
    part.wait()


def available_gb():
    return psutil.virtual_memory().available / GB


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--scale", type=float, default=1, help="the share of their sessions that large parts open"
    )
    parser.add_argument(
        "--most-gb",
        type=float,
        default=0.75 * available_gb(),
        help="stop a part that takes more memory (default: three quarters of what is available)",
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that we clean up
    Report().heading()
    finished = [run_part(name, options.scale, options.most_gb) for name in options.only]
    sys.exit(not all(finished))


main()
