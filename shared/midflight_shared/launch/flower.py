"""Flower, the Celery monitor, behind the admin token."""

import logging
import signal
import sys
from contextlib import suppress

from flower import urls
from flower.app import Flower
from flower.options import options
from flower.views.monitor import Metrics
from tornado.web import authenticated

from midflight_shared.bus.broker import make_celery
from midflight_shared.bus.preflight import check_redis
from midflight_shared.launch.addresses import listen, local_url
from midflight_shared.logs import configure_logs
from midflight_shared.settings import Settings

USER = "admin"

log = logging.getLogger(__name__)


class _PrivateMetrics(Metrics):  # type: ignore[misc]
    """Flower leaves this page open."""

    get = authenticated(Metrics.get)


def serve_flower(settings: Settings, host: str, port: int) -> None:
    listen(host, port).close()
    configure_logs(settings, "flower")
    check_redis(settings.redis_url)
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)  # it warns of having no workers
    options.address, options.port = host, port
    options.basic_auth = [f"{USER}:{settings.admin_token_value}"]
    # Its buttons would go around leases and the audit log. Turns are stopped through the API.
    options.read_only = True
    flower = Flower(capp=make_celery(settings), options=options, **urls.settings)
    flower.add_handlers(r".*", [("/metrics", _PrivateMetrics)])
    flower.start_http_server()
    log.info("Listening on %s. Sign in as %s, with the admin token.", local_url(host, port), USER)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with suppress(KeyboardInterrupt):
            flower.start()
    finally:
        flower.stop()
