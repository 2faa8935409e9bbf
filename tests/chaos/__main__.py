"""A long chaos run. It exits with 1, and keeps its logs, if a rule was broken."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.run import run_chaos


def note(text):
    print(f"{time.strftime('%H:%M:%S', time.gmtime())} {text}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--sqlite", action="store_true", help="instead of PostgreSQL")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="midflight-chaos-"))
    note(f"Logs are in {folder}")
    database = "sqlite" if options.sqlite else "private-postgres"
    report = run_chaos(folder, options.seed, options.seconds, note, database)
    for name, count in [*sorted(report.counts.items()), ("violations", len(report.violations))]:
        print(f"{count:8} {name}")
    for rule, breach in report.violations:
        print(f"{rule}: {breach}")
    if report.violations:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
