"""Child processes that keep a log and cannot outlive us."""

import os
import random
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .wait import wait_for

LOOPBACK = "127.0.0.1"
DIE_WITH_PARENT = ("setpriv", "--pdeathsig", "KILL", "--")

_ports_given: set[int] = set()


class ProcessError(RuntimeError):
    """A child failed. The message ends with what it printed."""


def free_port() -> int:
    """A loopback port below the ephemeral range, so no client takes it while its server is down."""
    # Test processes that run side by side must not be given the same port before either binds it.
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    for port in random.SystemRandom().sample(range(15000 + worker, 32000, workers), 200):
        if port in _ports_given:
            continue
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        _ports_given.add(port)
        return port
    raise ProcessError("cannot find a free port")


def child_env() -> dict[str, str]:
    """Our environment, less whatever could lead a child to another cluster or through a proxy."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("KUBE", "ETCD")) and not name.lower().endswith("_proxy")
    }


def exit_on_signals() -> None:
    """Make Ctrl-C, SIGTERM and a hang-up leave the `with` blocks, which then run undisturbed."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def leave(received: int, _: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)
        raise SystemExit(128 + received)

    for number in signals:
        signal.signal(number, leave)


class Process:
    """A running program. The kernel kills it when the thread that started it ends."""

    def __init__(
        self, argv: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = Path(argv[0]).name
        self._log = log
        with log.open("ab") as output:
            self._log_start = output.tell()
            self._child = subprocess.Popen(
                [*DIE_WITH_PARENT, *argv],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**child_env(), **(env or {})},
                # Ctrl-C reaches only us, and we stop the children in order.
                start_new_session=True,
            )
        self.pid = self._child.pid

    def running(self) -> bool:
        return self._child.poll() is None

    def log(self) -> str:
        return self._log.read_bytes()[self._log_start :].decode(errors="replace")

    def failure(self, what: str) -> ProcessError:
        # A sanitizer's report begins with the fault, and ends with a long legend.
        tail = "\n".join(self.log().partition("\nShadow bytes")[0].splitlines()[-120:])
        return ProcessError(f"{self.name} {what}; its log ends:\n{tail}")

    def check(self) -> None:
        """Raise if it has ended."""
        if not self.running():
            raise self.failure(f"ended with status {self._child.returncode}")

    def wait_until(self, ready: Callable[[], bool], timeout: float = 90) -> None:
        def probe() -> bool:
            self.check()
            try:
                return ready()
            except OSError:
                return False

        try:
            wait_for(probe, self.name, timeout)
        except TimeoutError:
            raise self.failure(f"is not ready after {timeout:g} s") from None

    def terminate(self, timeout: float = 30) -> int:
        """Send SIGTERM and return the exit status."""
        self._child.send_signal(signal.SIGTERM)
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise self.failure(f"ignored SIGTERM for {timeout:g} s") from None

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def cpu_seconds(self) -> float:
        """User and system time so far, of all its threads."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_rss_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
