"""Plays the kubelet of every node: starts bound pods and removes deleted ones."""

import http.client
import threading
import time
from collections.abc import Callable

from .api import STRATEGIC_PATCH, Api, ApiError, Json, Watch

_BOUND = "spec.nodeName!="
_ENDED = ("Succeeded", "Failed")


def _status(pod: Json, phase: str) -> Json:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    running = phase == "Running"
    ending = {"exitCode": int(phase == "Failed"), "finishedAt": now}
    state = {"running": {"startedAt": now}} if running else {"terminated": ending}
    return {
        "phase": phase,
        "startTime": pod["status"].get("startTime", now),
        "conditions": [{"type": "Ready", "status": str(running), "lastTransitionTime": now}],
        "containerStatuses": [
            {"name": each["name"], "image": each["image"], "ready": running, "state": state}
            for each in pod["spec"]["containers"]
        ],
    }


class Kubelet:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = threading.Lock()  # Held while acting, so that pause() takes effect at once.
        self._thread: threading.Thread | None = None
        self._watch: Watch | None = None
        self._paused = threading.Event()
        self.leaves: Callable[[Json], bool] = lambda _: False  # to whoever calls advance()

    def resume(self) -> None:
        """Catch up with the cluster, then follow it."""
        if not self._thread:
            self._paused.clear()
            self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)
            self._thread.start()

    def pause(self) -> None:
        """From now on bound pods stay Pending and deleted ones stay Terminating."""
        with self._lock:
            self._paused.set()
            if self._watch:
                self._watch.close()
        if self._thread:
            self._thread.join()
            self._thread = None

    def finish(self, name: str, namespace: str = "default", phase: str = "Succeeded") -> None:
        """End a pod's containers, with the phase Succeeded or Failed."""
        pod = self._api.get("pods", name, namespace)
        self._report(pod, phase, only_if={"uid": pod["metadata"]["uid"]})

    def _run(self) -> None:
        while not self._paused.is_set():
            try:
                self._follow()
            except (OSError, http.client.HTTPException, ApiError) as error:
                if isinstance(error, ApiError) and error.status in (400, 422):
                    raise  # Our own mistake; anything else is a server that restarts.
                self._paused.wait(0.2)

    def _follow(self) -> None:
        pods, version = self._api.snapshot("pods", fieldSelector=_BOUND)
        for pod in pods:
            self._sync(pod)
        watch = self._api.watch("pods", fieldSelector=_BOUND, resourceVersion=version)
        with self._lock:
            self._watch = watch
            if self._paused.is_set():
                watch.close()
        for change, pod in watch:
            if change != "DELETED":
                self._sync(pod)

    def _sync(self, pod: Json) -> None:
        if not self.leaves(pod):
            self.advance(pod)

    def advance(self, pod: Json) -> None:
        """Take a bound pod one step further: to Running or, once it is deleted, away."""
        meta, phase = pod["metadata"], pod["status"]["phase"]
        unchanged = {"resourceVersion": meta["resourceVersion"]}
        with self._lock:
            if self._paused.is_set():
                return
            try:
                if "deletionTimestamp" not in meta:
                    if phase == "Pending":
                        self._report(pod, "Running", unchanged)
                elif phase not in _ENDED:
                    # As a real kubelet does: the Job controller may be waiting for an end state.
                    self._report(pod, "Failed", unchanged)
                elif meta.get("deletionGracePeriodSeconds"):
                    self._api.delete(
                        "pods",
                        meta["name"],
                        meta["namespace"],
                        gracePeriodSeconds=0,
                        preconditions={"uid": meta["uid"]},
                    )
            except ApiError as error:
                if error.status not in (404, 409):  # It changed, and that event is still to come.
                    raise

    def _report(self, pod: Json, phase: str, only_if: Json) -> None:
        meta = pod["metadata"]
        patch = {"metadata": only_if, "status": _status(pod, phase)}
        self._api.patch("pods", meta["name"], patch, meta["namespace"], "status", STRATEGIC_PATCH)
