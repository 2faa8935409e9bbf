"""A loopback Git server that demands a password, and the repositories that it serves."""

import base64
import os
import subprocess
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.api import ok

USER, PASSWORD = "robot", "open-sesame-4711"
_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
}


def git(folder, *arguments, stdin=None):
    """What a git command printed. It must succeed."""
    options = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    argv = ["git", *options, "-c", "safe.directory=*", *map(str, arguments)]
    done = subprocess.run(argv, cwd=folder, env=_ENVIRONMENT, input=stdin, capture_output=True)
    assert done.returncode == 0, (arguments, done.stderr)
    return os.fsdecode(done.stdout).strip()


def files_in(folder):
    """Path → a file's content and whether it is executable, or a link's target."""
    paths = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {
        str(path.relative_to(folder)): (
            path.readlink() if path.is_symlink() else (path.read_bytes(), path.stat().st_mode & 64)
        )
        for path in paths
        if path.is_symlink() or path.is_file()
    }


class Upstream:
    """A repository on the server, and a clone from which a colleague pushes to it."""

    def __init__(self, server):
        self.name = f"repo-{uuid.uuid4().hex[:8]}"
        self.path = server.folder / f"{self.name}.git"
        self.clone = server.folder / self.name
        self.url = f"{server.url}/{self.name}.git"
        git(server.folder, "init", "--bare", "--initial-branch=main", self.path)
        git(server.folder, "init", "--initial-branch=main", self.clone)

    def commit(self, files, branch="main"):
        for name, content in files.items():
            (self.clone / name).parent.mkdir(parents=True, exist_ok=True)
            (self.clone / name).write_bytes(content.encode() if type(content) is str else content)
        git(self.clone, "add", "--all")
        git(self.clone, "commit", "--allow-empty", "--message", "A colleague's change")
        git(self.clone, "push", "--force", self.path, f"HEAD:refs/heads/{branch}")
        return git(self.clone, "rev-parse", "HEAD")

    def git(self, *arguments):
        return git(self.path, *arguments)

    def register(self, api, login=f"{USER}:{PASSWORD}", **fields):
        ok(api.put(f"/v1/secrets/{self.name}", json={"value": login}))
        body = {"url": self.url, "credential": {"secret": self.name}, **fields}
        ok(api.put(f"/v1/repositories/{self.name}", json=body))
        return self


class GitServer(ThreadingHTTPServer):
    """It holds back a pack of a repository in `stalled`, and dribbles one of those in `slow`."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = Path(folder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.stalled, self.slow = set(), set()
        self.packs = []  # the repository of each that was sent

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stalled.clear()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on a stalled server."""

    def repository(self, files=None):
        upstream = Upstream(self)
        if files != {}:
            upstream.commit(files or {"README.md": "one\ntwo\n", ".gitignore": "ignored/\n"})
        return upstream


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        body = self._body()
        if self.headers["Authorization"] != f"Basic {login}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()
            return
        head, _, reply = self._ask_git(body).partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.send_response(int(headers.pop("Status", "200")[:3]))
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        name = self.path.split("/")[1].removesuffix(".git")
        if b"packfile\n" in reply:
            self.server.packs.append(name)
            while name in self.server.stalled:
                time.sleep(0.05)
            while name in self.server.slow and len(reply) > 20_000:
                self.wfile.write(reply[:10_000])
                reply = reply[10_000:]
                time.sleep(0.1)
        self.wfile.write(reply)

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        return body

    def _ask_git(self, body):
        address = urlsplit(self.path)
        env = {
            **_ENVIRONMENT,
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "REMOTE_USER": USER,
            "REQUEST_METHOD": self.command,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        argv = ["git", "http-backend"]
        return subprocess.run(argv, env=env, input=body, capture_output=True).stdout
