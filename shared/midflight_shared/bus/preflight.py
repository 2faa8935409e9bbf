"""Tries at the start what will be asked of Redis. Later, a refusal would only make work slow."""

import logging
import ssl

import redis
from redis import exceptions

from midflight_shared.bus.address import RedisAddress, bad_url
from midflight_shared.bus.messages import events_channel, session_queue, worker_queue
from midflight_shared.ids import new_id

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 2
_CLUSTER = (exceptions.ClusterError, exceptions.ClusterCrossSlotError, exceptions.AskError)


def check_redis(url: str) -> str | None:
    """Raises `StartupError` at a fault that waiting will not mend. Returns why Redis is away."""
    address = RedisAddress.parse(url)
    if address.ignored:
        log.warning("MIDFLIGHT_REDIS_URL: ignoring %s", ", ".join(address.ignored))
    if address.tls and not address.tls["ssl_check_hostname"]:
        log.warning("MIDFLIGHT_REDIS_URL turns off the check of the server's identity")
    try:
        with address.client(_TIMEOUT_SECONDS) as client:
            _use_queues(client)
            _use_channels(client, address.server["db"])
    except redis.RedisError as error:
        if remedy := _remedy_for(error):
            raise bad_url(f"{str(error).rstrip('.')}. {remedy}") from error
        return str(error)
    return None


def _use_queues(client: redis.Redis) -> None:
    name = new_id("check")
    queues = [session_queue(name), worker_queue(name)]
    client.ping()
    client.delete(*queues)
    client.lpush(queues[0], "")
    client.brpop(queues, timeout=1)
    client.scan(match=queues[0])
    client.smembers("_kombu.binding.celery.pidbox")
    with client.pipeline(transaction=True) as batch:  # as kombu sends some commands
        batch.llen(queues[0])
        batch.execute()


def _use_channels(client: redis.Redis, db: int) -> None:
    channel = events_channel(new_id("check"))
    client.publish(channel, "")
    with client.pubsub() as listener:
        listener.subscribe(channel)
        listener.psubscribe(f"/{db}.celery.pidbox")
        for _ in range(2):
            listener.get_message(timeout=_TIMEOUT_SECONDS)


def _remedy_for(error: redis.RedisError) -> str | None:
    if isinstance(error.__context__, ssl.SSLCertVerificationError):
        return "Use the host name that is in the certificate, and name its CA in ?ssl_ca_certs=FILE"
    if isinstance(error.__context__, ssl.SSLError) and "EOF" not in str(error):
        return "Check that the server speaks TLS, and whether it wants a client certificate"
    if isinstance(error, exceptions.AuthenticationError):
        return "Check the user and the password"
    if isinstance(error, exceptions.NoPermissionError):
        return "Give the user the ACL rules ~* &* +@all -@dangerous"
    if isinstance(error, _CLUSTER) or "cluster mode" in str(error):
        return "Redis Cluster is not supported; use a single server"
    if isinstance(error, exceptions.ReadOnlyError):
        return "Name the primary server"
    if isinstance(error, exceptions.OutOfMemoryError):
        return None
    return "The server refused a command" if isinstance(error, redis.ResponseError) else None
