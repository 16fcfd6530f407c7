"""Stands in for the operators of JobSet, Kubeflow, MPI, Ray and LeaderWorkerSet.

It follows what they document: nothing runs while the suspend flag is set, pods come from the
templates by way of the same kinds of object, and the status says whether they run or have ended.
Where an operator would edit a child, this one replaces it.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from e2e.manifests import manifest, open_crd, owned_by
from e2e.site import Site, condition, eventually
from testbed import ApiError, Json

ROOT_LABEL = "example.com/made-for"
LWS = "leaderworkerset.sigs.k8s.io/"
SUBMITTER = {
    "spec": {
        "containers": [
            {
                "name": "ray-job-submitter",
                "image": "work",
                "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}},
            }
        ]
    }
}


class Progress(NamedTuple):
    """Of all the pods below an object."""

    suspended: bool
    active: int
    ready: bool
    succeeded: bool


class Kind(NamedTuple):
    api_version: str
    suspend_path: str
    children: Callable[[Json, bool, list[Json]], Iterator[Json]]
    status: Callable[[Json, Progress], Json]
    replica_specs: str = ""


def _labelled(template: Json, labels: Json, restart: str = "Never") -> Json:
    meta = template.get("metadata", {})
    return {
        "metadata": meta | {"labels": meta.get("labels", {}) | labels},
        "spec": {"restartPolicy": restart} | template["spec"],
    }


def _pods(owner: Json, role: str, count: int, template: Json, labels: Json) -> Iterator[Json]:
    made = _labelled(template, labels)
    for i in range(count):
        meta = made["metadata"] | {"ownerReferences": owned_by(owner)}
        yield manifest("v1", "Pod", f"{owner['metadata']['name']}-{role}-{i}", made["spec"], **meta)


def _child(owner: Json, api_version: str, kind: str, role: str, spec: Json) -> Json:
    """It inherits its owner's labels and annotations, the queue's name among them."""
    meta = owner["metadata"]
    digest = hashlib.sha1(json.dumps([meta["uid"], spec], sort_keys=True).encode()).hexdigest()
    inherited = {key: meta.get(key, {}) for key in ("labels", "annotations")}
    name = f"{meta['name'][:20]}-{role}-{digest[:5]}"
    return manifest(api_version, kind, name, spec, ownerReferences=owned_by(owner), **inherited)


def _job(owner: Json, role: str, spec: Json, labels: Json) -> Json:
    spec = spec | {"template": _labelled(spec["template"], labels)}
    return _child(owner, "batch/v1", "Job", role, spec)


def _training_children(job: Json, suspended: bool, _: list[Json]) -> Iterator[Json]:
    for role, spec in job["spec"][KINDS[job["kind"]].replica_specs].items():
        labels = {"training.kubeflow.org/replica-type": role.lower()}
        if role == "Launcher":
            yield _job(
                job, "launcher", {"suspend": suspended, "template": spec["template"]}, labels
            )
        elif not suspended:
            yield from _pods(job, role.lower(), spec.get("replicas", 1), spec["template"], labels)


def _jobset_children(jobset: Json, suspended: bool, _: list[Json]) -> Iterator[Json]:
    for each in jobset["spec"]["replicatedJobs"]:
        for i in range(each.get("replicas", 1)):
            labels = {
                "jobset.sigs.k8s.io/replicatedjob-name": each["name"],
                "jobset.sigs.k8s.io/job-index": str(i),
            }
            spec = each["template"]["spec"] | {"suspend": suspended}
            yield _job(jobset, f"{each['name']}-{i}", spec, labels)


def _ray_cluster_children(cluster: Json, suspended: bool, _: list[Json]) -> Iterator[Json]:
    head = cluster["spec"]["headGroupSpec"] | {"groupName": "headgroup", "replicas": 1}
    for group in [] if suspended else [head, *cluster["spec"]["workerGroupSpecs"]]:
        name, count = group["groupName"], group["replicas"] * group.get("numOfHosts", 1)
        yield from _pods(cluster, name, count, group["template"], {"ray.io/group": name})


def _ray_job_children(job: Json, suspended: bool, _: list[Json]) -> Iterator[Json]:
    if not suspended:
        yield _child(job, "ray.io/v1", "RayCluster", "ray", job["spec"]["rayClusterSpec"])
    if not suspended and job.get("status", {}).get("jobDeploymentStatus") in (
        "Running",
        "Complete",
    ):
        submitter = job["spec"].get("submitterPodTemplate", SUBMITTER)
        yield _job(job, "submitter", {"template": submitter}, {})


def _ray_service_children(service: Json, *_: Any) -> Iterator[Json]:
    yield _child(service, "ray.io/v1", "RayCluster", "ray", service["spec"]["rayClusterConfig"])


def _stateful_set(owner: Json, role: str, replicas: int, template: Json, labels: Json) -> Json:
    spec = {
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": _labelled(template, labels, "Always"),
    }
    return _child(owner, "apps/v1", "StatefulSet", role, spec)


def _lws_children(lws: Json, _: bool, pods: list[Json]) -> Iterator[Json]:
    """The workers' StatefulSet belongs to their leader pod."""
    spec = lws["spec"]["leaderWorkerTemplate"]
    workers = spec["workerTemplate"]
    for i in range(lws["spec"]["replicas"]):
        group = {f"{LWS}name": lws["metadata"]["name"], f"{LWS}group-index": str(i)}
        leading, working = (group | {f"{LWS}worker-index": index} for index in "01")
        yield _stateful_set(lws, str(i), 1, spec.get("leaderTemplate", workers), leading)
        for each in pods:
            meta = each["metadata"]
            if meta["labels"].items() >= leading.items() and "deletionTimestamp" not in meta:
                leader = {"apiVersion": "v1", "kind": "Pod"}
                leader["metadata"] = lws["metadata"] | {key: meta[key] for key in ("name", "uid")}
                yield _stateful_set(leader, f"{i}-w", spec["size"] - 1, workers, working)


def _conditions(**states: bool) -> list[Json]:
    return [{"type": kind, "status": str(state)} for kind, state in states.items()]


def _training_status(_: Json, now: Progress) -> Json:
    return {
        "conditions": _conditions(Running=now.ready, Succeeded=now.succeeded),
        "replicaStatuses": {"Worker": {"active": now.active}},
    }


def _jobset_status(jobset: Json, now: Progress) -> Json:
    return {
        "conditions": _conditions(Completed=now.succeeded),
        "replicatedJobsStatus": [
            {"name": each["name"], "active": min(now.active, each.get("replicas", 1))}
            | {"ready": now.ready * each.get("replicas", 1)}
            for each in jobset["spec"]["replicatedJobs"]
        ],
    }


def _ray_cluster_status(_: Json, now: Progress) -> Json:
    return {"state": "ready" if now.ready else "suspended" if now.suspended else ""}


def _ray_job_status(job: Json, now: Progress) -> Json:
    stage = job.get("status", {}).get("jobDeploymentStatus")
    if now.suspended:
        stage = "Suspending" if now.active else "Suspended"
    elif now.succeeded:
        stage = "Complete"
    elif stage != "Running":
        stage = "Running" if now.ready else "Initializing"
    return {
        "jobDeploymentStatus": stage,
        "jobStatus": "SUCCEEDED" if now.succeeded else "",
        "rayClusterStatus": _ray_cluster_status(job, now),
    }


def _training(replica_specs: str, version: str = "v1") -> Kind:
    api_version = f"kubeflow.org/{version}"
    return Kind(
        api_version, "runPolicy.suspend", _training_children, _training_status, replica_specs
    )


KINDS = {
    "PyTorchJob": _training("pytorchReplicaSpecs"),
    "TFJob": _training("tfReplicaSpecs"),
    "XGBoostJob": _training("xgbReplicaSpecs"),
    "PaddleJob": _training("paddleReplicaSpecs"),
    "JAXJob": _training("jaxReplicaSpecs"),
    "MPIJob": _training("mpiReplicaSpecs", "v2beta1"),
    "JobSet": Kind("jobset.x-k8s.io/v1alpha2", "suspend", _jobset_children, _jobset_status),
    "RayCluster": Kind("ray.io/v1", "suspend", _ray_cluster_children, _ray_cluster_status),
    "RayJob": Kind("ray.io/v1", "suspend", _ray_job_children, _ray_job_status),
    "RayService": Kind(
        "ray.io/v1",
        "rayClusterConfig.suspend",
        _ray_service_children,
        lambda _, now: {"conditions": _conditions(Ready=now.ready)},
    ),
    "LeaderWorkerSet": Kind("leaderworkerset.x-k8s.io/v1", "", _lws_children, lambda *_: {}),
}


TRAINER = "trainer.kubeflow.org/v1alpha1"


def plural(kind: str) -> str:
    return f"{kind.lower()}s"


def install_operators(site: Site) -> None:
    """Their CRDs, all at once: the API server delays the first objects of a new kind by 2 s."""
    crds = "customresourcedefinitions"
    if site.api.served(["jobsets"]):
        return
    site.create(open_crd(TRAINER, "TrainJob"))
    site.create(*(open_crd(row.api_version, kind) for kind, row in KINDS.items()))
    eventually(
        lambda: {condition(c, "Established")["status"] for c in site.api.list(crds)}, {"True"}
    )


def _is_suspended(obj: Json) -> bool:
    value = obj["spec"]
    for key in KINDS[obj["kind"]].suspend_path.split("."):
        value = value.get(key, {})
    return bool(value)


def root_of(obj: Json) -> str:
    """The name of the object that a user wrote."""
    return obj["metadata"].get("labels", {}).get(ROOT_LABEL, obj["metadata"]["name"])


class Operator:
    """Of the named kinds, or of all. It acts only while a test waits in `expect`."""

    def __init__(self, site: Site, *kinds: str) -> None:
        self._api, self._kinds = site.api, kinds or [*KINDS]
        install_operators(site)
        self.clear()

    def clear(self) -> None:
        for kind in KINDS:
            self._api.delete_all(plural(kind))

    def expect(self, probe: Callable[[], Any], wanted: Any) -> None:
        def step_and_probe() -> Any:
            self.step()
            return probe()

        eventually(step_and_probe, wanted)

    def step(self) -> None:
        owners = [each for kind in self._kinds for each in self._api.list(plural(kind))]
        pods = self._api.list("pods", labelSelector=ROOT_LABEL)
        wanted = {}
        for owner in owners:
            row, root, suspended = KINDS[owner["kind"]], root_of(owner), _is_suspended(owner)
            own = [each for each in pods if root_of(each) == root]
            for child in row.children(owner, suspended, own):
                for part in (child, child["spec"].get("template", child)):
                    meta = part["metadata"]
                    meta["labels"] = meta["labels"] | {ROOT_LABEL: root}
                wanted[child["kind"], child["metadata"]["name"]] = child
            phases = [each["status"]["phase"] for each in own]
            active = sum(phase in ("Pending", "Running") for phase in phases)
            now = Progress(
                suspended, active, set(phases) == {"Running"}, set(phases) == {"Succeeded"}
            )
            if (status := row.status(owner, now)) != owner.get("status", {}):
                name, patch = owner["metadata"]["name"], {"status": status}
                with contextlib.suppress(ApiError):
                    self._api.patch(plural(owner["kind"]), name, patch, subresource="status")
        self._converge(wanted)

    def _converge(self, wanted: dict[tuple[str, str], Json]) -> None:
        for kind in ("Pod", "Job", "StatefulSet", "RayCluster"):
            for each in self._api.list(plural(kind), labelSelector=ROOT_LABEL):
                meta = each["metadata"]
                ours = kind != "Pod" or meta["ownerReferences"][0]["kind"] in KINDS
                unwanted = not wanted.pop((kind, meta["name"]), None)
                if ours and unwanted and "deletionTimestamp" not in meta:
                    with contextlib.suppress(ApiError):
                        self._api.delete(plural(kind), meta["name"])
        for child in wanted.values():
            try:
                self._api.create(child)
            except ApiError as error:
                if error.status != 422:  # Its owner has an invalid template.
                    raise
