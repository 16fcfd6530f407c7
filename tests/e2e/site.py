"""A cluster with its scheduler, and the questions that tests ask of them."""

import contextlib
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from testbed import ApiError, Cluster, Json, Scheduler, allot_binary, wait_for
from testbed.process import child_env

PATIENCE = 20
# Several times the scheduler's longest delay before it reports a change.
QUIET_SECONDS = 1.0

SYSTEM = "kai-scheduler"
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{SYSTEM}/leases"
Launch = Callable[..., Scheduler]

_DEFAULT_QUEUES = ("default-queue", "default-parent-queue")
_KUEUE = (
    *("workloads", "localqueues", "clusterqueues", "cohorts", "resourceflavors"),
    *("workloadpriorityclasses", "admissionchecks", "topologies"),
)
_WRITTEN = (
    *("pods", "jobs", "queues", "podgroups", "schedulingshards", "events", "namespaces"),
    *("projects", "departments"),
    *_KUEUE,
)
# Owners come before what they would make again.
_SWEPT = (
    *("cronjobs", "jobs", "deployments", "replicasets", "statefulsets", "poddisruptionbudgets"),
    *("pods", "podgroups"),
    *(f"{plural}.kueue.x-k8s.io" for plural in _KUEUE),
    "topologies.kai.scheduler",
)


def eventually(probe: Callable[[], Any], wanted: Any, timeout: float = PATIENCE) -> None:
    """Wait until `probe()` gives `wanted`. What it looks at need not exist yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            seen = probe()
        except (KeyError, ApiError) as error:
            seen = error
        if seen == wanted or time.monotonic() > deadline:
            break
        time.sleep(0.05)
    assert seen == wanted


def condition(obj: Json, kind: str) -> Json:
    found = obj.get("status", {}).get("conditions") or []
    return next((each for each in found if each["type"] == kind), {})


def fate(pod: Json) -> str:
    """Its node, else the reason why it waits, else nothing."""
    return pod["spec"].get("nodeName") or condition(pod, "PodScheduled").get("reason", "")


class Site:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.api = cluster.api
        self.scheduler = Scheduler(cluster)

    def create(self, *objects: Json) -> Json:
        """Create them in order, and return the last as it was stored."""
        return [self.api.create(each) for each in objects][-1]

    def restart(self) -> None:
        self.scheduler.stop()
        self.scheduler.start()

    def allot(self, *args: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        argv = [allot_binary(), "--kubeconfig", self.cluster.kubeconfig, *args]
        return subprocess.run(
            argv, input=stdin, env=child_env(), capture_output=True, text=True, timeout=60
        )

    def fates(self) -> dict[str, str]:
        return {each["metadata"]["name"]: fate(each) for each in self.api.list("pods")}

    def expect(self, fates: dict[str, str]) -> None:
        """Wait until each of these pods has that node, or waits for that reason."""
        eventually(
            lambda: {name: is_ for name, is_ in self.fates().items() if name in fates}, fates
        )

    def expect_tally(self, **counts: int) -> None:
        """Wait until all the pods add up to so many `bound` and so many for each reason."""

        def tally() -> dict[str, int]:
            pods = self.api.list("pods")
            return dict(Counter("bound" if "nodeName" in p["spec"] else fate(p) for p in pods))

        eventually(tally, counts)

    def expect_message(self, name: str, *parts: str) -> None:
        def says_all() -> bool:
            said = condition(self.api.get("pods", name), "PodScheduled")
            assert said.get("status") == "False"
            assert all(part in said["message"] for part in parts), said["message"]
            return True

        wait_for(says_all, f"pod {name} to say {parts}", PATIENCE)

    def messages(self) -> list[str]:
        """Those of the pods that wait."""
        pods = self.api.list("pods", fieldSelector="spec.nodeName=")
        return [condition(each, "PodScheduled").get("message", "") for each in pods]

    def queue_status(self, name: str) -> Json:
        return self.api.get("queues", name).get("status", {})

    def expect_gpus(self, **allocated: int) -> None:
        eventually(
            lambda: {name: self.queue_status(name)["allocated"]["gpu"] for name in allocated},
            {name: str(count) for name, count in allocated.items()},
        )

    def group_of(self, owner: Json, suffix: str = "") -> Json:
        """Wait for the PodGroup that is generated for a stored object."""
        meta = owner["metadata"]
        name = f"pg-{meta['name']}-{meta['uid']}{suffix}"
        selector = f"metadata.name={name}"
        found = wait_for(lambda: self.api.list("podgroups", fieldSelector=selector), name, PATIENCE)
        return found[0]

    def events(self, about: Json) -> list[tuple[str, str]]:
        """The type and reason of each, sorted."""
        selector = f"involvedObject.uid={about['metadata']['uid']}"
        found = self.api.list("events", fieldSelector=selector)
        return sorted((each["type"], each["reason"]) for each in found)

    def writes(self) -> Counter[str]:
        """The API server's counts of requests to write what allot writes, as "pods/status 200"."""
        counts = self.api.writes().items()
        return Counter({key: n for key, n in counts if key.split()[0].split("/")[0] in _WRITTEN})

    def settle(self) -> Counter[str]:
        """Wait until the writes stop, and return their counts."""
        counts = [self.writes()]

        def quiet() -> bool:
            time.sleep(QUIET_SECONDS)
            counts.append(self.writes())
            assert not counts[-1] - counts[-2]
            return True

        wait_for(quiet, "the writes to stop", PATIENCE)
        return counts[-1]

    def versions(self) -> dict[str, str]:
        return {
            f"{resource}/{each['metadata']['name']}": each["metadata"]["resourceVersion"]
            for resource in self.api.served(_WRITTEN)
            for each in self.api.list(resource)
        }

    def clear(self) -> None:
        """Leave only deploy/crds and deploy/defaults.yaml."""
        if hasattr(self.scheduler, "process"):
            self.scheduler.kill()
        self.cluster.kubelet.resume()
        # Nothing answers them now.
        self.api.delete_all("mutatingwebhookconfigurations")
        self.api.delete_all("validatingwebhookconfigurations")
        wait_for(self._sweep, "the work and Kueue's objects to go")
        for path in (
            "/api/v1/nodes",
            "/api/v1/namespaces/kai-scheduler/configmaps",
            "/apis/kai.scheduler/v1/schedulingshards",
            "/apis/run.ai/v1/projects",
            "/apis/run.ai/v1/departments",
        ):
            self.api.request("DELETE", path)
        # Namespaces stay, and a later test's Project would adopt one that is labelled for it.
        for each in self.api.list("namespaces", labelSelector="runai/queue"):
            name, labels = each["metadata"]["name"], each["metadata"]["labels"]
            if name != f"runai-{labels['runai/queue']}":
                self.api.patch("namespaces", name, {"metadata": {"labels": {"runai/queue": None}}})
        for each in self.api.list("queues"):
            if each["metadata"]["name"] not in _DEFAULT_QUEUES:
                self.api.delete("queues", each["metadata"]["name"])

    def _sweep(self) -> bool:
        """Delete the work and Kueue's objects, whatever their finalizers. True if none was left."""
        clean = True
        for resource in _SWEPT:
            if not self.api.list(resource):
                continue
            clean = False
            self.api.delete_all(resource, gracePeriodSeconds=0)
            for meta in (each["metadata"] for each in self.api.list(resource)):
                if meta.get("finalizers"):
                    patch = {"metadata": {"finalizers": None}}
                    # It may be gone already, or a deleted webhook may be asked one last time.
                    with contextlib.suppress(ApiError):
                        self.api.patch(resource, meta["name"], patch, meta.get("namespace", ""))
        return clean
