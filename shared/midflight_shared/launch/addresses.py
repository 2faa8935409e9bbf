"""The addresses that a local cluster listens on."""

import errno
import socket
from urllib.parse import quote

from midflight.local import DEFAULT_HOST
from midflight_shared.errors import StartupError

_LOOPBACK_OF_WILDCARD = {"": DEFAULT_HOST, "0.0.0.0": DEFAULT_HOST, "::": "::1"}


def listen(host: str, port: int, option: str = "--port") -> socket.socket:
    """A listening socket. `option` is how the user would choose another port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is in use. Stop what uses it, or choose another with {option}."
        else:
            message = f"Cannot listen on {host!r}, port {port}: {error.strerror}."
        raise StartupError(message) from error


def unused_port() -> int:
    with listen(DEFAULT_HOST, 0) as probe:
        return int(probe.getsockname()[1])


def local_host(host: str) -> str:
    """How this machine reaches a server that listens on `host`."""
    return _LOOPBACK_OF_WILDCARD.get(host, host)


def local_url(host: str, port: int) -> str:
    host = local_host(host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def console_link(url: str, token: str) -> str:
    """The token rides in the fragment, which a browser never sends."""
    return f"{url}/#token={quote(token, safe='')}"
