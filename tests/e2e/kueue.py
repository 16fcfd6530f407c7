"""Kueue's objects, and the questions that tests ask about them."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from e2e.manifests import job, manifest, settings, with_metadata, with_spec
from e2e.site import PATIENCE, Site, condition, eventually
from testbed import GPU, Cluster, Json, Scheduler, node, pod

GROUP = "kueue.x-k8s.io"
K = f"{GROUP}/"
QUEUE = f"{K}queue-name"
PRIORITY = f"{K}priority-class"
GATES = [{"name": f"{K}admission"}]
POOL = "example.com/pool"


def resource(kind: str, name: str, **spec: Any) -> Json:
    return manifest(f"{GROUP}/v1beta2", kind, name, spec)


def priority_class(name: str, value: int) -> Json:
    made = resource("WorkloadPriorityClass", name)
    del made["spec"]
    return made | {"value": value}


def toleration(flavor: str) -> Json:
    return {"key": POOL, "operator": "Equal", "value": flavor, "effect": "NoSchedule"}


def pool(flavor: str, gpus: int = 8) -> list[Json]:
    """A flavor, and a node of the same name that takes only the pods that were given it."""
    taint = {"key": POOL, "value": flavor, "effect": "NoSchedule"}
    spec = {"nodeLabels": {POOL: flavor}, "tolerations": [toleration(flavor)]}
    tainted = node(flavor, gpus, labels={POOL: flavor}) | {"spec": {"taints": [taint]}}
    return [tainted, resource("ResourceFlavor", flavor, **spec)]


def gpu_groups(**quotas: int) -> list[Json]:
    flavors = [
        {"name": flavor, "resources": [{"name": GPU, "nominalQuota": quota}]}
        for flavor, quota in quotas.items()
    ]
    return [{"coveredResources": [GPU], "flavors": flavors}]


def queues(name: str, quotas: dict[str, int], **spec: Any) -> list[Json]:
    """A ClusterQueue with so many GPUs of each flavor, and a LocalQueue of the same name."""
    spec = {"namespaceSelector": {}, "resourceGroups": gpu_groups(**quotas), **spec}
    return [resource("ClusterQueue", name, **spec), resource("LocalQueue", name, clusterQueue=name)]


def queued(obj: Json, queue: str = "team", **labels: str) -> Json:
    """As its user writes it for Kueue: with a queue, and no scheduler's name."""

    def unnamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: unnamed(each) for key, each in value.items() if key != "schedulerName"}
        return [*map(unnamed, value)] if isinstance(value, list) else value

    labels = obj["metadata"].get("labels", {}) | {QUEUE: queue} | labels
    return with_metadata(unnamed(obj), labels=labels)


def queued_job(name: str, pods: int = 1, queue: str = "team", rank: str = "", **spec: Any) -> Json:
    """Each pod has one GPU."""
    return queued(with_spec(job(name, pods), **spec), queue, **({PRIORITY: rank} if rank else {}))


def group_pod(name: str, group: str, size: int, gpus: int = 1) -> Json:
    made = queued(pod(name, gpus), **{f"{K}pod-group-name": group})
    return with_metadata(made, annotations={f"{K}pod-group-total-count": str(size)})


def workload_name(owner: Json) -> str:
    meta, group = owner["metadata"], owner["apiVersion"].rpartition("/")[0]
    identity = "\n".join([owner["kind"], group, meta["name"], meta["uid"]])
    digest = hashlib.sha1(identity.encode()).hexdigest()
    return f"{owner['kind'].lower()}-{meta['name']}-{digest[:5]}"


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def conditions(obj: Json) -> dict[str, str]:
    """As {"Admitted": "False NoReservation"}."""
    found = obj.get("status", {}).get("conditions", [])
    return {each["type"]: f"{each['status']} {each['reason']}" for each in found}


def state(workload: Json) -> str:
    """Why it finished, else Evicted, Admitted or QuotaReserved, else why it waits."""
    if condition(workload, "Finished").get("status") == "True":
        return condition(workload, "Finished")["reason"]
    for kind in ("Evicted", "Admitted") if "admission" in workload.get("status", {}) else ():
        if condition(workload, kind).get("status") == "True":
            return kind
    return condition(workload, "QuotaReserved").get("reason", "")


def title(obj: Json) -> str:
    """The name of its controller, else its own."""
    meta = obj["metadata"]
    return next((o for o in meta.get("ownerReferences", []) if o.get("controller")), meta)["name"]


def evictions(workload: Json) -> dict[str, int]:
    """As {"Preempted": 1, "Deactivated AdmissionCheck": 1}."""
    counted = workload["status"].get("schedulingStats", {}).get("evictions", [])
    return {
        f"{each['reason']} {each['underlyingCause']}".strip(): each["count"] for each in counted
    }


class KueueSite(Site):
    """Its scheduler has the webhook. A Workload goes by its `title`."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.scheduler = Scheduler(cluster, webhook=True)

    def start(self, *objects: Json, **configuration: Any) -> None:
        """Start the scheduler on a cluster that has these objects and this Configuration."""
        if objects:
            self.create(*objects)
        if configuration:
            self.configure(**configuration)
        self.scheduler.start()

    def configure(self, **fields: Any) -> None:
        text = json.dumps({"apiVersion": f"config.{K}v1beta2", "kind": "Configuration", **fields})
        made = settings("") | {"data": {"kueue.yaml": text}}
        name, namespace = made["metadata"]["name"], made["metadata"]["namespace"]
        if not self.api.answers(f"/api/v1/namespaces/{namespace}"):
            self.create(manifest("v1", "Namespace", namespace, {}))
        path = f"/api/v1/namespaces/{namespace}/configmaps/{name}?fieldManager=test"
        self.api.request("PATCH", path, made, "application/apply-patch+yaml")

    def edit(self, plural: str, name: str, **spec: Any) -> Json:
        return self.api.patch(plural, name, {"spec": spec})

    def workloads(self) -> dict[str, Json]:
        return {title(each): each for each in self.api.list("workloads")}

    def workload(self, name: str) -> Json:
        return self.workloads()[name]

    def set_active(self, name: str, active: bool) -> None:
        self.edit("workloads", self.workload(name)["metadata"]["name"], active=active)

    def states(self) -> dict[str, str]:
        return {name: state(each) for name, each in self.workloads().items()}

    def expect_states(self, **states: str) -> None:
        eventually(lambda: {name: s for name, s in self.states().items() if name in states}, states)

    def expect_conditions(self, name: str, **wanted: str) -> None:
        eventually(
            lambda: {k: is_ for k, is_ in conditions(self.workload(name)).items() if k in wanted},
            wanted,
        )

    def history(self, since: str) -> Iterator[Json]:
        """Every version of every Workload after that resourceVersion, in order."""
        watch = self.api.watch("workloads", timeout=PATIENCE, resourceVersion=since)
        return (each for _, each in watch)

    def pods_of(self, name: str) -> list[Json]:
        return [each for each in self.api.list("pods") if title(each) == name]

    def expect_running(self, **counts: int) -> None:
        """Wait until these controllers have so many running pods, and no others that are live."""

        def phases() -> Counter[tuple[str, str]]:
            live = self.api.list("pods", fieldSelector="status.phase!=Succeeded")
            return Counter(
                (
                    title(p),
                    "Leaving" if "deletionTimestamp" in p["metadata"] else p["status"]["phase"],
                )
                for p in live
                if title(p) in counts
            )

        eventually(phases, {(name, "Running"): count for name, count in counts.items() if count})

    def finish(self, name: str, count: int | None = None, phase: str = "Succeeded") -> None:
        """End so many of its running pods, or all."""
        running = [each for each in self.pods_of(name) if each["status"]["phase"] == "Running"]
        for each in running[:count]:
            self.cluster.kubelet.finish(each["metadata"]["name"], phase=phase)

    def usage(self, name: str = "team", field: str = "flavorsUsage") -> dict[str, int]:
        """A ClusterQueue's GPUs, by flavor."""
        return {
            flavor["name"]: int(each["total"])
            for flavor in self.api.get("clusterqueues", name)["status"][field]
            for each in flavor["resources"]
            if each["name"] == GPU
        }

    def counts(self, name: str = "team", plural: str = "clusterqueues") -> list[int]:
        """A queue's pending, reserving and admitted Workloads."""
        status = self.api.get(plural, name)["status"]
        return [status[f"{kind}Workloads"] for kind in ("pending", "reserving", "admitted")]

    def expect_events(self, about: Json, *reasons: str) -> None:
        eventually(lambda: set(reasons) - {reason for _, reason in self.events(about)}, set())

    def expect_restored(self, stored: Json) -> None:
        """Wait until the job is as it was when it was created, suspended."""
        plural, name = f"{stored['kind'].lower()}s", stored["metadata"]["name"]

        def written(obj: Json) -> list[Json]:
            return [obj["spec"], obj["metadata"].get("annotations", {}), obj["metadata"]["labels"]]

        eventually(lambda: written(self.api.get(plural, name)), written(stored))

    def expect_rest(self) -> None:
        """The writes stop, and a restart brings no more."""
        writes = self.settle()
        self.restart()
        more = self.settle() - writes
        # The dry run by which the scheduler learns that its webhook is in force.
        del more["events 403"]
        assert not more
