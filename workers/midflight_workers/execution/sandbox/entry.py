"""The first code that runs inside a sandbox. It is passed as text, and imports only built-ins.

It opens the gateway's listening socket in the sandbox's own network, hands it to the worker,
and becomes the program. The program's variables arrive only here, so that none of them (such as
`LD_PRELOAD`) can act on the steps that build the sandbox.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix  # `os` would take 3 ms to load
import sys


def main(channel_fd: int, orders_fd: int) -> None:
    with open(orders_fd, "rb") as orders:
        address, folder, argv, env = marshal.load(orders)
    listener = _socket.socket()
    listener.bind(address)
    listener.listen(1024)
    descriptor = listener.fileno().to_bytes(4, sys.byteorder)
    channel = _socket.socket(fileno=channel_fd)
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    posix.closerange(3, posix.sysconf("SC_OPEN_MAX"))
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    try:
        posix.chdir(folder)
        posix.execve(find(argv[0], env.get("PATH", "/usr/bin:/bin")), argv, env)
    except OSError as error:
        remedy = "the provider's `mounts` must hold all that it needs"
        print(f"cannot run {argv[0]} in the sandbox ({remedy}): {error}", file=sys.stderr)
        posix._exit(127)


def find(program: str, search_path: str) -> str:
    places = [] if "/" in program else [f"{folder}/{program}" for folder in search_path.split(":")]
    return next((place for place in places if posix.access(place, posix.X_OK)), program)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
