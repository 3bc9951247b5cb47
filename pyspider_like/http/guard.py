"""Telling public addresses from those that a stranger's page must not lead the crawler to."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import can_ada

# IPv6 addresses whose last four bytes are the IPv4 address that they lead to.
_CARRY_IPV4 = tuple(map(ip_network, ("::ffff:0:0/96", "64:ff9b::/96", "::/96")))
_ALSO_PRIVATE = tuple(map(ip_network, ("fec0::/10", "64:ff9b:1::/48", "192.0.0.0/24")))
# Reserved for private networks, or so common on them that they are not given out.
_PRIVATE_ENDINGS = (
    ".localhost",
    ".localdomain",
    ".local",
    ".internal",
    ".home.arpa",
    ".home",
    ".corp",
    ".lan",
    ".intranet",
)


class Guard:
    """Protection from server-side request forgery: says which addresses and hosts are private."""

    def __init__(self, public_networks: Sequence[str] = ()) -> None:
        """`public_networks` count as public whatever they are."""
        self._public = [ip_network(network, strict=False) for network in public_networks]
        self.is_private = lru_cache(maxsize=4096)(self._is_private)

    def _is_private(self, text: str) -> bool:
        try:
            address = ip_address(text.partition("%")[0])
        except ValueError:
            return True
        if isinstance(address, IPv6Address):
            carries = any(address in network for network in _CARRY_IPV4)
            address = IPv4Address(address.packed[-4:]) if carries else address.sixtofour or address
        if any(address in network for network in self._public):
            return False
        return not address.is_global or address.is_multicast or any(address in each for each in _ALSO_PRIVATE)

    def names_private(self, url: str) -> bool:
        """Whether the host is a private IP address, or a name that no public site has. Behind a proxy, no more
        can be known: a look-up would give the name away, and the proxy may get another answer."""
        host = can_ada.parse(url).hostname.strip("[]").rstrip(".")
        with suppress(ValueError):
            return self.is_private(str(ip_address(host)))
        return "." not in host or host.endswith(_PRIVATE_ENDINGS)
