"""Ports on loopback."""

import random
import socket

HOST = "127.0.0.1"
# Below the ports of outgoing connections, one of which could take a server's while it restarts.
SPARE = range(20_000, 32_000)


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def free_port(*wanted: int | None) -> int:
    """The first of the `wanted` ports that is free, or else any free one."""
    spare = random.SystemRandom().sample(SPARE, 100)
    return next(port for port in (*wanted, *spare) if port and is_free(port))
