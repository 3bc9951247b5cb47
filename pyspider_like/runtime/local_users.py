"""Which user of this machine is at the other end of a loopback connection. Only Linux tells."""

import os
import socket
import struct
import sys
from functools import cache
from typing import Any

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ANY = 2**32 - 1
_LISTENING = 10


def is_other_user(connection: socket.socket) -> bool:
    """Whether it may be someone other than root and this process's user."""
    if not _system_tells():
        return False
    return _peer_user(connection) not in (0, os.getuid(), os.geteuid())


@cache
def _system_tells() -> bool:
    try:
        with (
            socket.create_server(("127.0.0.1", 0)) as server,
            socket.create_connection(server.getsockname()),
            server.accept()[0] as connection,
        ):
            return _peer_user(connection) is not None
    except OSError:
        return False


def _peer_user(connection: socket.socket) -> int | None:
    """Asks for the other end's socket, as sock_diag(7) describes."""
    if sys.platform != "linux":
        return None

    def packed(address: Any) -> bytes:
        return socket.inet_pton(connection.family, address[0])

    try:
        peer, own = connection.getpeername(), connection.getsockname()
        request = (
            struct.pack("=BBxxI", connection.family, socket.IPPROTO_TCP, _ANY)
            + struct.pack("!HH16s16s", peer[1], own[1], packed(peer), packed(own))
            + struct.pack("=III", 0, _ANY, _ANY)
        )
        head = struct.pack("=IHH8x", 16 + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(head + request)
            answer = kernel.recv(4096, socket.MSG_DONTWAIT)
        kind, state, user, inode = struct.unpack_from("=4xH10xxB62xII", answer)
    except (OSError, struct.error):
        return None
    # A socket that its owner has closed has no inode, and is listed as root's.
    return user if kind == _SOCK_DIAG_BY_FAMILY and state != _LISTENING and inode else None
