"""Starts PgBouncer again when it crashes: 1.18 can, on a cancel request whose client has gone."""

import threading


class Supervisor:
    def __init__(self, server):
        self.crashes = 0
        self._server = server
        self._lock = threading.Lock()

    def work(self, stop):
        while self._server and not stop.wait(0.2):
            with self._lock:
                self._mend()

    def deal(self, fault, *arguments):
        """What a fault stops stays down for as long as the fault likes."""
        with self._lock:
            self._mend()
            fault(*arguments)

    def _mend(self):
        if not self._server.alive:
            self.crashes += 1
            self._server.start()
