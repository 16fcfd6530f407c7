"""Ways to hinder a scheduler that the test itself has started."""

import contextlib
import ctypes
import os
import select
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

from testbed.process import LOOPBACK

_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT = 17, 0x4206, 0x4207
_ANY_THREAD = 0x40000000  # __WALL


@contextlib.contextmanager
def thread_stopped(pid: int, name: str) -> Iterator[None]:
    """Halts one thread of a child, as a debugger does."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    thread = next(int(each.name) for each in tasks if (each / "comm").read_text().strip() == name)
    libc = ctypes.CDLL(None, use_errno=True)

    def ptrace(request: int) -> None:
        if libc.ptrace(request, thread, None, None):
            raise OSError(ctypes.get_errno(), f"cannot trace thread {name}")

    ptrace(_PTRACE_SEIZE)
    ptrace(_PTRACE_INTERRUPT)
    os.waitpid(thread, _ANY_THREAD)
    try:
        yield
    finally:
        ptrace(_PTRACE_DETACH)


class Relay:
    """Joins the clients of `port` to another loopback port, except while it is cut."""

    def __init__(self, target: int) -> None:
        self._listener = socket.create_server((LOOPBACK, 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self._target = target
        self._cut = self._ended = False
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> "Relay":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._cut = self._ended = True
        self._thread.join()
        self._listener.close()

    def cut(self) -> None:
        self._cut = True

    def mend(self) -> None:
        self._cut = False

    def _serve(self) -> None:
        peers: dict[socket.socket, socket.socket] = {}
        while not self._ended or peers:
            done = set()
            for ready in select.select([self._listener, *peers], [], [], 0.05)[0]:
                if ready is self._listener:
                    client = ready.accept()[0]
                    server = socket.create_connection((LOOPBACK, self._target))
                    peers |= {client: server, server: client}
                elif self._cut or not _pass_on(ready, peers[ready]):
                    done |= {ready, peers[ready]}
            for each in set(peers) if self._cut else done:
                del peers[each]
                each.close()


def _pass_on(source: socket.socket, sink: socket.socket) -> bool:
    try:
        data = source.recv(1 << 16)
        sink.sendall(data)
    except OSError:
        return False
    return bool(data)
