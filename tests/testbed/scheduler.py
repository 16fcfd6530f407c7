"""`allot scheduler` as a child process."""

import contextlib
import http.client
from collections.abc import Mapping, Sequence
from pathlib import Path

from .cluster import Cluster
from .paths import allot_binary
from .process import LOOPBACK, Process, free_port


class Scheduler:
    """Use it in a `with` block, or call start() and stop(). It may be started again.

    Without a `kubeconfig` it runs under the chart's service account, and stop() raises if it
    lacked a right. With `webhook` it serves and registers its webhook on `webhook_port`. That
    stays registered after it stops.
    """

    process: Process
    launcher: Sequence[str] = ()  # A command that becomes the scheduler, such as prlimit.

    def __init__(
        self,
        cluster: Cluster,
        *flags: str,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        webhook: bool = False,
    ) -> None:
        self.port = free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.log_path = cluster.dir / f"allot-{self.port}.log"
        self._argv = [str(allot_binary()), "scheduler", "--listen", f"{LOOPBACK}:{self.port}"]
        self._account = None if kubeconfig else cluster.account
        self._argv += ["--kubeconfig", str(kubeconfig or cluster.account.kubeconfig), *flags]
        if webhook:
            self.webhook_port = free_port()
            address = f"{LOOPBACK}:{self.webhook_port}"
            self._argv += ["--webhook-listen", address, "--webhook-url", f"https://{address}"]
        self._env = env
        self._started = False

    def __enter__(self) -> "Scheduler":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, wait: bool = True) -> None:
        if self._account:
            self._audit_start = self._account.audit_position()
            if "--webhook-listen" in self._argv:
                self._account.provide_webhook()
        self.process = Process([*self.launcher, *self._argv], self.log_path, self._env)
        self._started = True
        if wait:
            try:
                self.wait_ready()
            except BaseException:
                self.kill()
                raise

    def wait_ready(self) -> None:
        self.process.wait_until(lambda: self.get("/readyz")[0] == 200)

    def stop(self) -> None:
        """Raise unless it is running and then exits with 0: a sanitizer's report fails a test."""
        if self._started:
            self._started = False
            self.process.check()
            if status := self.process.terminate():
                raise self.process.failure(f"ended with status {status} after SIGTERM")
            if self._account and (refusals := self._account.refusals(self._audit_start)):
                raise self.process.failure(f"lacks the rights to {', '.join(refusals)}")

    def kill(self) -> None:
        """End it as a crash would."""
        self._started = False
        self.process.kill()

    def log(self) -> str:
        """What it has printed since it last started."""
        return self.process.log()

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of one of its HTTP pages."""
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=10)) as web:
            web.request("GET", path)
            response = web.getresponse()
            return response.status, response.read().decode()
