"""Hears from every agent process, on a named pipe: that works from a sandbox and on a full disk."""

import json
import os
import shutil
import sys
import threading
from collections import defaultdict
from pathlib import Path

from tests.chaos.history import PROVIDERS
from tests.support import scripted_agent


class Witness:
    def __init__(self, folder, models):
        self._folder = folder
        self._heard = defaultdict(list)
        scripted_agent.ScriptedAgent(folder, log=False, models={model: [] for model in models})
        shutil.copy(scripted_agent.PROGRAM, folder)
        self.program = shutil.copy(Path(__file__).with_name("witness_child.py"), folder)
        os.mkfifo(folder / "pipe")
        (folder / "pipe").chmod(0o666)
        self._pipe = os.open(folder / "pipe", os.O_RDWR)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def providers(self):
        return {
            name: scripted_agent.definition(
                command=[os.path.realpath(sys.executable), "-S", self.program, name],
                mounts=[self._folder],
            )
            for name in PROVIDERS
        }

    def finish(self):
        """Returns when all that was told so far has been heard."""
        os.write(self._pipe, b"\n")
        self._listener.join()

    def heard(self, session_id, kind):
        return self._heard[session_id, kind]

    def _listen(self):
        with open(self._pipe) as pipe:
            for line in iter(pipe.readline, "\n"):
                entry = json.loads(line)
                self._heard[entry.pop("session_id"), entry.pop("kind")].append(entry)
