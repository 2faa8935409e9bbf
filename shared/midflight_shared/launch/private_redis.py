"""A Redis for one local cluster. SQL holds the truth, so it keeps nothing on disk."""

import json
import secrets
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from midflight.local import DEFAULT_HOST
from midflight_shared.launch.addresses import unused_port

INSTALL_HINT = (
    "Redis is not installed, so a slower stand-in runs. "
    "For full speed: `apt install redis-server` or `brew install redis`."
)


@dataclass(frozen=True)
class PrivateRedis:
    """The password travels on standard input, where no other process can see it."""

    argv: list[str]
    stdin: str
    port: int
    url: str
    real: bool


def plan_private_redis(folder: Path) -> PrivateRedis:
    port, password = unused_port(), secrets.token_hex(24)
    url = f"redis://:{password}@{DEFAULT_HOST}:{port}/0"
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if not program:
        argv = [sys.executable, "-P", "-m", "midflight_shared.launch.stand_in_redis"]
        return PrivateRedis(argv, json.dumps([port, password]), port, url, real=False)
    # Without `dir`, Redis would load a dump.rdb that lies in the working folder.
    escaped_folder = "".join(f"\\x{byte:02x}" for byte in bytes(folder))
    config = f"""
        bind {DEFAULT_HOST}
        port {port}
        dir "{escaped_folder}"
        save ""
        requirepass {password}
    """
    return PrivateRedis([program, "-"], config, port, url, real=True)
