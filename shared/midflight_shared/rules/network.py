"""Which hosts a `network` list lets a sandboxed program reach.

An entry without a port allows every port. `*.example.com` covers the names below example.com, and
not that name itself.
"""

from collections.abc import Iterable
from ipaddress import IPv6Address, IPv6Network, ip_address

from midflight.types.values import split_host

# Addresses that carry an IPv4 address in their last 32 bits: mapped, compatible, and NAT64.
_EMBEDDING = tuple(map(IPv6Network, ("::ffff:0:0/96", "::/96", "64:ff9b::/96")))


def allows(entries: Iterable[str], host: str, port: int) -> bool:
    """Whether the name may be looked up at all. `host` has no brackets."""
    return bool(_matching(entries, host, port))


def may_connect(entries: Iterable[str], host: str, port: int, address: str) -> bool:
    """Whether `host` may be reached at the address that it resolved to.

    Anyone can point a name at any address, so a wildcard covers only public ones.
    """
    return any("*" not in name or is_public(address) for name in _matching(entries, host, port))


def is_public(address: str) -> bool:
    parsed = ip_address(address)
    if isinstance(parsed, IPv6Address):
        if any(parsed in network for network in _EMBEDDING):
            parsed = ip_address(parsed.packed[-4:])
        elif parsed.sixtofour:
            parsed = parsed.sixtofour
        elif parsed.is_site_local:
            return False
    return parsed.is_global and not parsed.is_multicast


def _matching(entries: Iterable[str], host: str, port: int) -> list[str]:
    host = host.lower().removesuffix(".")
    return [
        name
        for name, only_port in map(split_host, entries)
        if only_port in (None, port)
        and (host.endswith(name[1:]) if name.startswith("*") else host == name)
    ]
