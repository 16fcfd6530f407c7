"""Lets the demo return to the shell while its cluster, which dies with it, stays up."""

import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn


def fork() -> Callable[[], NoReturn]:
    """Carry on in a child process. Call this before any thread or server is started.

    The parent exits as the child does, or with 0 once the child calls the returned function,
    which then sleeps until a signal arrives.
    """
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: os.kill(child, received))
        if os.read(reader, 1):
            sys.exit(0)
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os.close(reader)

    def detach() -> NoReturn:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        os.write(writer, b".")
        while True:
            signal.pause()

    return detach
