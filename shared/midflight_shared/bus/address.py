"""`MIDFLIGHT_REDIS_URL`, read once, so that redis-py, Celery and Flower all connect alike.

Left to themselves they differ: kombu verifies no certificate, and fails on an option it lacks.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import URL_QUERY_ARGUMENT_PARSERS, parse_url
from redis.retry import Retry

from midflight_shared.errors import StartupError

_VERIFY = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
_TLS_PATHS = {"ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile"}
_TLS = {*_VERIFY, *_TLS_PATHS, "ssl_password", "ssl_min_version", "ssl_ciphers"}
# Timeouts and the like, which providers put in their URLs. Each of our connections has its own.
_TUNING = {name for name in URL_QUERY_ARGUMENT_PARSERS if not name.startswith("ssl_")} | {
    "client_name",
    "decode_responses",
}


@dataclass(frozen=True)
class RedisAddress:
    server: dict[str, Any]  # host, port, db, username and password
    tls: dict[str, Any]  # empty without TLS
    ignored: list[str]

    @classmethod
    def parse(cls, url: str) -> "RedisAddress":
        try:
            given: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
        except ValueError as error:  # its message can quote a part of the password
            raise bad_url("it has a port or an option that is not valid") from error
        if "db" not in given and urlsplit(url).path.strip("/"):
            raise bad_url("its path must be a database's number, as in /0")
        defaults = {"host": "localhost", "port": 6379, "db": 0, "username": None, "password": None}
        server = {name: given.pop(name, default) for name, default in defaults.items()}
        secure = given.pop("connection_class", None) is not None
        if unknown := given.keys() - _TLS - _TUNING:
            raise bad_url(f"it has the unknown option {min(unknown)}")
        tls = {name: value for name, value in given.items() if name in _TLS}
        if tls and not secure:
            raise bad_url(f"{min(tls)} needs a URL that starts with rediss://")
        return cls(server, _tls_options(tls) if secure else {}, sorted(given.keys() & _TUNING))

    @property
    def bare_url(self) -> str:
        """With no options."""
        host, port, db = (self.server[name] for name in ("host", "port", "db"))
        user, password = (quote(self.server[n] or "", safe="") for n in ("username", "password"))
        login = f"{user}:{password}@" if user or password else ""
        host = f"[{host}]" if ":" in host else host
        return f"{'rediss' if self.tls else 'redis'}://{login}{host}:{port}/{db}"

    def client(self, timeout: float) -> redis.Redis:
        return redis.Redis.from_url(
            self.bare_url,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            **self.tls,
        )


def bad_url(cause: str) -> StartupError:
    return StartupError(f"Cannot use MIDFLIGHT_REDIS_URL: {cause.rstrip('.')}.")


def _tls_options(given: dict[str, Any]) -> dict[str, Any]:
    options = _VERIFY | given
    # Celery's documentation writes CERT_REQUIRED where redis-py's writes required.
    demand = options["ssl_cert_reqs"] = str(options["ssl_cert_reqs"]).lower().removeprefix("cert_")
    if demand not in ("required", "optional", "none"):
        raise bad_url("ssl_cert_reqs must be required or none")
    if demand == "none":
        options["ssl_check_hostname"] = False
    for name in _TLS_PATHS & given.keys():
        if not Path(given[name]).exists():
            raise bad_url(f"{name} names {given[name]}, which does not exist")
    return options
