"""The Celery application, as the API, the workers and Flower all configure it."""

from typing import Any

from celery import Celery
from celery.loaders.base import BaseLoader
from kombu import Connection

from midflight_shared.bus.address import RedisAddress
from midflight_shared.settings import Settings

# Without a timeout, a frozen Redis would hang every request that has something to send.
SEND_TIMEOUT_SECONDS = 0.5


class _NoConfigModule(BaseLoader):
    def read_configuration(self, env: str = "") -> Any:
        return {}


class _Isolated(Celery):
    """`CELERY_*` variables belong to some other application, yet Celery ranks them first."""

    backend_cls = "disabled"

    def __init__(self, url: str) -> None:
        super().__init__("midflight", broker=url, loader=_NoConfigModule, set_as_current=False)
        self._url = url

    def connection_for_read(self, url: str | None = None, **options: Any) -> Connection:
        return super().connection_for_read(self._url, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Connection:
        return super().connection_for_write(self._url, **options)


def make_celery(settings: Settings) -> Celery:
    address = RedisAddress.parse(settings.redis_url)
    app = _Isolated(address.bare_url)
    app.conf.update(
        broker_use_ssl=address.tls or False,
        accept_content=["json"],
        task_ignore_result=True,
        task_publish_retry=False,
        worker_send_task_events=True,
        worker_prefetch_multiplier=0,
        worker_disable_rate_limits=True,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        broker_transport_options={
            "priority_steps": [0],
            "max_retries": 0,
            # The sweep redelivers from SQL, so Redis need not track unacknowledged messages.
            "ack_emulation": False,
            "socket_timeout": SEND_TIMEOUT_SECONDS,
            "socket_connect_timeout": SEND_TIMEOUT_SECONDS,
            "socket_keepalive": True,
        },
    )
    return app


def celery_hostname(worker_name: str) -> str:
    return f"midflight@{worker_name}"
