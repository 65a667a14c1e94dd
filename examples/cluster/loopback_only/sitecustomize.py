"""Keeps every Python process of the test on this machine, by stopping a call before it is made."""

import os
import sys
from typing import Any

LOOPBACK = ("127.0.0.1", "::1")


def check(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.bind", "socket.connect", "socket.sendto", "socket.sendmsg"):
        if not isinstance(arguments[1], tuple):  # It is a Unix socket, or is connected already.
            return
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    with open(os.path.join(os.environ["TEST_TMPDIR"], "hosts"), "a") as log:
        print(os.getpid(), host, file=log)
    if host not in LOOPBACK:
        raise RuntimeError(f"{event} was given {host!r}, and the test allows only {LOOPBACK}")


sys.addaudithook(check)
