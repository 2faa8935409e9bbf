"""A network of the run's own. Each node has a namespace, with one cable to the run's.

A node has no loopback. Its 127.0.0.1 lies across the cable, where the tests' servers listen.
"""

import ctypes
import os
import subprocess
from contextlib import contextmanager, suppress

import psutil

_CLONE_NEWNS, _CLONE_NEWNET = 0x20000, 0x40000000
_ROUTE_LOOPBACK = "echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet"


def leave_the_machine():
    """From here on, this process and its children have their own network and mounts."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS | _CLONE_NEWNET):
        raise SystemExit(f"Chaos needs root, for namespaces: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["sh", "-c", _ROUTE_LOOPBACK], check=True)
    # The rule that delivers local packets moves back, so that others can drop them first.
    _ip(["link set lo up", "rule add pref 100 lookup local", "rule del pref 0"])


def _ip(commands, enter=()):
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _drop(verb, selectors):
    _ip(f"rule {verb} pref 10 {selector} blackhole" for selector in selectors)


class Cable:
    """Packets are dropped on the run's side, so the node is told nothing."""

    def __init__(self, node, number, folder):
        self.name = node.name
        self.address = f"10.0.{number}.2"
        self._node = node
        self._handle = folder / f"{node.name}.net"
        self._silenced = []
        self.enter = ["nsenter", f"--net={self._handle}"]
        self._handle.touch()
        subprocess.run(
            ["unshare", f"--net={self._handle}", "sh", "-c", _ROUTE_LOOPBACK], check=True
        )
        gateway = f"10.0.{number}.1"
        veth = f"link add name {self.name} type veth peer name eth0 netns {self._handle}"
        _ip([veth, f"address add {gateway}/24 dev {self.name}", f"link set {self.name} up"])
        inside = [f"address add {self.address}/24 dev eth0", "link set eth0 up"]
        _ip([*inside, f"route add 127.0.0.1 via {gateway} src {self.address}"], self.enter)

    def close(self):
        subprocess.run(["umount", "--lazy", self._handle], check=True)

    @contextmanager
    def cut(self, port=None, replies_only=False):
        """From the server on `port`, or else from everything."""
        selectors = self._both_ways(port)[replies_only:]
        _drop("add", selectors)
        try:
            yield
        finally:
            _drop("del", selectors)

    def silence(self, ports):
        """Its open connections to these ports go dead until the next call. New ones work."""
        _drop("del", self._silenced)
        self._silenced = []
        with suppress(psutil.Error):  # it may be down just now
            for link in psutil.Process(self._node.pid).net_connections("tcp"):
                if link.raddr and link.raddr.port in ports:
                    self._silenced += self._both_ways(link.raddr.port, link.laddr.port)
        _drop("add", self._silenced)

    def _both_ways(self, port, own_port=None):
        requests, replies = f"iif {self.name}", f"to {self.address}"
        if port:
            requests, replies = f"{requests} dport {port}", f"{replies} sport {port}"
        if own_port:
            requests, replies = f"{requests} sport {own_port}", f"{replies} dport {own_port}"
        return [requests, replies]
