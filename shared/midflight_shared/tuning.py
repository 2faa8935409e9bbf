"""Interpreter and kernel settings for a long-lived server process."""

import gc
import os
import resource
import sys
import threading

_OPEN_FILES = 65_536
_EXIT_SECONDS = 3


def tune_process() -> None:
    """Call it once everything is imported."""
    # Every stream and every provider's pipe is an open file.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    # A request crosses threads several times, and by default waits 5 ms for each under load.
    sys.setswitchinterval(0.0005)
    # Collections then skip the modules, which live for ever anyway.
    gc.freeze()


def exit_soon() -> None:
    """Python waits for its threads as it exits, and one may be stuck in a frozen database."""
    impatient = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    impatient.daemon = True
    impatient.start()
