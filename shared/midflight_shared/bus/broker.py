"""The Celery application, as the API, the workers and Flower all configure it."""

from celery import Celery

from midflight_shared.settings import Settings

# Without a timeout, a frozen Redis would hang every request that has something to send.
SEND_TIMEOUT_SECONDS = 0.5


def make_celery(settings: Settings) -> Celery:
    app = Celery("midflight", broker=settings.redis_url, set_as_current=False)
    app.conf.update(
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
