"""`midflight up`: migrate, start every part, and keep them running until told to stop."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType

from midflight_shared.bus.address import bad_url
from midflight_shared.bus.preflight import check_redis
from midflight_shared.errors import StartupError
from midflight_shared.launch.banner import print_banner
from midflight_shared.launch.cluster import Cluster, Layout, claim
from midflight_shared.launch.sample_data import add_sample_data
from midflight_shared.launch.supervisor import say
from midflight_shared.settings import Settings, unknown_variables
from midflight_shared.store import migrate

WATCH_SECONDS = 0.2

# Lets a person reset the database, and returns whether they asked for sample data.
Recover = Callable[[StartupError], bool]


class StopRequests:
    """The stop signals received so far. Until the cluster starts, one of them interrupts.

    From then on they are polled: Python drops an exception that a signal raises inside a finalizer.
    """

    def __init__(self) -> None:
        self.received: list[int] = []
        self.interrupting = True
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._receive)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(signal.SIGHUP, self._receive)

    @property
    def draining(self) -> bool:
        # `make` and `timeout` pass a signal on as well, so only another kind means "now".
        return set(self.received) == {signal.SIGTERM}

    def raise_if_received(self) -> None:
        if self.received:
            raise KeyboardInterrupt

    def _receive(self, number: int, _: FrameType | None) -> None:
        self.received.append(number)
        if self.interrupting:
            self.interrupting = False
            raise KeyboardInterrupt


def run_cluster(settings: Settings, layout: Layout, recover: Recover | None) -> None:
    requests = StopRequests()
    with suppress(KeyboardInterrupt), claim(settings.ensure_data_dir()) as lock:
        layout.check_ports()
        _check_given_redis(settings)
        wants_samples = _migrate(settings, recover)
        requests.interrupting = False
        with Cluster(settings, layout, _environment(), lock, requests.raise_if_received) as cluster:
            cluster.start()
            cluster.show_output()
            if wants_samples:
                add_sample_data(layout.url, settings.admin_token_value)
            cluster.announce()
            print_banner(cluster)
            while not requests.received:
                cluster.keep_running()
                time.sleep(WATCH_SECONDS)
            if requests.draining:
                say("Letting running turns finish. Ctrl-C stops them now.")
                cluster.drain(give_up=lambda: not requests.draining)
    say("midflight has stopped.")


def _check_given_redis(settings: Settings) -> None:
    """The parts would wait for Redis without end; here a wrong address is the likelier cause."""
    if "redis_url" in settings.model_fields_set and (outage := check_redis(settings.redis_url)):
        raise bad_url(f"{outage.rstrip('.')}. Unset it to get a private Redis")


def _migrate(settings: Settings, recover: Recover | None) -> bool:
    """Returns whether sample data is wanted."""
    try:
        migrate.upgrade(settings)
    except migrate.MigrationFailed as failure:
        if not (recover and settings.sql_url.startswith("sqlite")):
            raise
        wants_samples = recover(failure)
        migrate.upgrade(settings)
        return wants_samples
    return False


def _environment() -> dict[str, str]:
    unknown = unknown_variables()  # warned of once, and not again by each part
    passed = {name: value for name, value in os.environ.items() if name not in unknown}
    return {
        "MIDFLIGHT_LOG_FORMAT": "text",
        "MIDFLIGHT_EXTRA_WORKSPACE_ROOT": str(Path.cwd()),
        **{name: value for name, value in passed.items() if value or "MIDFLIGHT_" not in name},
    }
