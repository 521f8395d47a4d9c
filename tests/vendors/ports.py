import socket
from contextlib import ExitStack

from tests.conftest import free_port


def free_seer_ports():
    """The lowest of four free ports in a row."""
    for _ in range(100):
        first = free_port()
        try:
            with ExitStack() as stack:
                for port in range(first, first + 4):
                    stack.enter_context(socket.create_server(("127.0.0.1", port)))
        except (OSError, OverflowError):
            continue
        return first
    raise AssertionError("no free ports")
