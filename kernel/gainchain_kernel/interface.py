"""Chooses the network interface on which gloo listens when the ranks are on several nodes.

By itself it listens where the node's own name resolves, and Debian and Ubuntu resolve that to 127.0.1.1.
"""

import fcntl
import os
import socket
import struct
from contextlib import suppress
from typing import Any

SIOCGIFADDR = 0x8915
# Linux's struct ifreq: a name, then a sockaddr_in, of which only the address is wanted.
IFREQ = struct.Struct("16s4x4s16x")


def address_towards(host: str) -> str:
    """Our own IPv4 address on the route to the host, or nothing if there is no such route."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe, suppress(OSError):
        # This only looks up the route, and sends nothing.
        probe.connect((host, int(os.environ["MASTER_PORT"])))
        return str(probe.getsockname()[0])
    return ""


def interface_of(address: str) -> str | None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            # It fails for an interface that has no address.
            with suppress(OSError):
                _, own = IFREQ.unpack(fcntl.ioctl(probe, SIOCGIFADDR, IFREQ.pack(name.encode(), b"")))
                if socket.inet_ntoa(own) == address:
                    return name
    return None


def choose_interface(store: Any, *, is_first_node: bool) -> None:
    """The other nodes take their route to the first, and the first takes its route back to one of them."""
    if is_first_node:
        other = store.get("other-node").decode()
        address = other and address_towards(other)
    else:
        address = address_towards(os.environ["MASTER_ADDR"])
        store.set("other-node", address)
    if name := interface_of(address):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
