"""nginx on loopback, with its own defaults but for the given `http` block."""

import os
import shutil
import tempfile
from pathlib import Path

from tests.support.programs import require
from tests.support.servers import Server, free_port


def nginx(folder, port, http):
    """A `Server`, not yet started. `http` must listen on `port`."""
    program = require(shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    prefix = Path(tempfile.mkdtemp(prefix="nginx-", dir=folder))
    buffers = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (prefix / "nginx.conf").write_text(f"""
        {"user root;" if os.geteuid() == 0 else ""}
        daemon off;
        pid nginx.pid;
        error_log stderr;
        events {{}}
        http {{
            access_log off;
            {" ".join(f"{name}_temp_path {name};" for name in buffers)}
            {http}
        }}
    """)
    argv = [program, "-p", prefix, "-c", "nginx.conf", "-e", "stderr"]
    return Server(prefix.name, argv, folder, port)


def balancer(cluster):
    """Sends requests to the cluster's API nodes by turns. It is not yet started."""
    port = free_port()
    nodes = " ".join(f"server 127.0.0.1:{node.port} max_fails=0;" for node in cluster.apis)
    relay = "proxy_pass http://nodes; proxy_http_version 1.1; proxy_buffering off;"
    server = f"listen 127.0.0.1:{port}; client_max_body_size 0; location / {{ {relay} }}"
    return nginx(cluster.folder, port, f"upstream nodes {{ {nodes} }} server {{ {server} }}")
