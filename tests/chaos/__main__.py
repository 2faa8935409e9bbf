"""Chaos runs, as root. It exits with 1, and keeps the logs, if a rule was broken."""

import argparse
import multiprocessing
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tests.chaos.run import run_chaos


def note(seed, text):
    print(f"{time.strftime('%H:%M:%S', time.gmtime())} seed {seed}: {text}", flush=True)


def run(seed, seconds, database):
    folder = Path(tempfile.mkdtemp(prefix="midflight-chaos-"))
    folder.chmod(0o755)
    note(seed, f"Logs are in {folder}")
    try:
        counts, violations = run_chaos(folder, seed, seconds, partial(note, seed), database)
    except Exception:  # the other seeds go on
        counts, violations = Counter(), [("run_finished", traceback.format_exc())]
    for rule, breach in violations:
        note(seed, f"{rule}: {breach}")
    if not violations:
        shutil.rmtree(folder)
    counts["violations"] = len(violations)
    return counts


def show(seeds, results):
    print(*(f"{f'seed {seed}':>8}" for seed in seeds), f"{'all':>8}")
    for name in sorted(set().union(*results)):
        row = [counts[name] for counts in results]
        print(*(f"{count:8}" for count in (*row, sum(row))), name)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, nargs="+", default=[1], help="several run side by side")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--sqlite", action="store_true", help="instead of PostgreSQL")
    options = parser.parse_args()
    database = "sqlite" if options.sqlite else "private-postgres"
    # A process for each, since a run moves its process into namespaces.
    with ProcessPoolExecutor(len(options.seed), multiprocessing.get_context("fork")) as pool:
        work = partial(run, seconds=options.seconds, database=database)
        results = list(pool.map(work, options.seed))
    show(options.seed, results)
    sys.exit(any(counts["violations"] for counts in results))


if __name__ == "__main__":
    main()
