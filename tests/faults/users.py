"""Keeps a cluster busy: submits work, and ends it. Also reports the GPUs of reservation pods."""

import contextlib
import http.client
import itertools
import random
import threading
import time

from testbed import Api, ApiError

from .auditor import RESERVATIONS
from .work import WORK, Work, namespace_of, random_work

UNREACHABLE = (OSError, http.client.HTTPException, ApiError)
DEVICE = "run.ai/reserve_for_gpu_index"


class Users:
    """For a `with` block. While `busy` is set, about `population` pieces of work exist."""

    def __init__(self, api: Api, seed: int, population: int, lifetime: float) -> None:
        self.busy = threading.Event()
        self.acting = threading.Lock()
        self._api = api
        self._dice = random.Random(seed)
        self._population, self._lifetime = population, lifetime
        self._numbers = itertools.count()
        self._alive: list[tuple[float, Work]] = []
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._run, name="users", daemon=True)

    def __enter__(self) -> "Users":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()

    def rest(self) -> None:
        self.busy.clear()
        with self.acting:
            pass

    def _run(self) -> None:
        while not self._over.wait(0.2):
            with self.acting, contextlib.suppress(*UNREACHABLE):
                self._report_devices()
                if self.busy.is_set():
                    self._end_one()
                    self._submit_one()

    def _report_devices(self) -> None:
        for meta in (each["metadata"] for each in self._api.list("pods", RESERVATIONS)):
            if DEVICE not in meta.get("annotations", {}):
                patch = {"metadata": {"annotations": {DEVICE: f"GPU-{meta['uid']}"}}}
                self._api.patch("pods", meta["name"], patch, RESERVATIONS)

    def _submit_one(self) -> None:
        if len(self._alive) >= self._population:
            return
        work = random_work(f"w{next(self._numbers)}", self._dice)
        end = time.monotonic() + self._lifetime * self._dice.uniform(0.3, 1.7)
        self._alive.append((end, work))
        for each in work.objects(grace="8s"):
            self._api.create(each)

    def _end_one(self) -> None:
        """Half of the work that runs whole succeeds, and is deleted a little later."""
        self._alive.sort(key=lambda each: each[0])
        if not self._alive or self._alive[0][0] > time.monotonic():
            return
        work = self._alive[0][1]
        namespace, selector = namespace_of(work.queue), f"{WORK}={work.name}"
        pods = self._api.list("pods", namespace, labelSelector=selector)
        running = [
            each["metadata"]["name"] for each in pods if each["status"]["phase"] == "Running"
        ]
        if len(running) == work.pods and self._dice.random() < 0.5:
            for name in running:
                self._api.patch(
                    "pods", name, {"status": {"phase": "Succeeded"}}, namespace, "status"
                )
            self._alive[0] = (time.monotonic() + 2, work)
            return
        for root in (
            f"/apis/batch/v1/namespaces/{namespace}/jobs",
            f"/api/v1/namespaces/{namespace}/pods",
            f"/apis/scheduling.run.ai/v2alpha2/namespaces/{namespace}/podgroups",
        )[slice(1) if work.owned else slice(1, 3)]:
            options = {"propagationPolicy": "Background"}
            self._api.request("DELETE", f"{root}?labelSelector={selector}", options)
        del self._alive[0]
