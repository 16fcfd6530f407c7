"""Objects that the tests submit."""

from typing import Any

from testbed import Json, pod

QUEUE_LABEL = "kai.scheduler/queue"
MIN_MEMBER = "kai.scheduler/batch-min-member"
HISTORY = "allot.scheduler/usage-history"


def manifest(api_version: str, kind: str, name: str, spec: Json, **metadata: Any) -> Json:
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def pod_group(name: str, minimum: int, queue: str = "default-queue", **spec: Any) -> Json:
    spec = {"minMember": minimum, "queue": queue, **spec}
    return manifest("scheduling.run.ai/v2alpha2", "PodGroup", name, spec)


def members(group: str, count: int, gpus: int = 1, namespace: str = "default") -> list[Json]:
    """Ownerless pods of a hand-written PodGroup, named <group>-0 and so on."""
    pods = [pod(f"{group}-{i}", gpus, namespace=namespace) for i in range(count)]
    for each in pods:
        each["metadata"]["annotations"] = {"pod-group-name": group}
    return pods


def with_spec(obj: Json, **spec: Any) -> Json:
    return obj | {"spec": obj["spec"] | spec}


def with_metadata(obj: Json, **metadata: Any) -> Json:
    return obj | {"metadata": obj["metadata"] | metadata}


def template(gpus: int = 1, labels: Json | None = None, restart: str = "Never") -> Json:
    spec = pod("", gpus)["spec"] | {"restartPolicy": restart}
    return {"metadata": {"labels": labels or {}}, "spec": spec}


def job(name: str, pods: int, gpus: int = 1, pod_labels: Json | None = None, **meta: Any) -> Json:
    spec = {"parallelism": pods, "completions": pods, "template": template(gpus, pod_labels)}
    return manifest("batch/v1", "Job", name, spec, **meta)


def replicated(kind: str, name: str, replicas: int, pod_labels: Json, **metadata: Any) -> Json:
    """A Deployment, or a StatefulSet that makes all its pods at once."""
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": pod_labels},
        "template": template(1, pod_labels, "Always"),
    } | ({"podManagementPolicy": "Parallel"} if kind == "StatefulSet" else {})
    return manifest("apps/v1", kind, name, spec, **metadata)


def owned_by(owner: Json) -> list[Json]:
    """The ownerReferences that a controller gives to what it makes for a stored object."""
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    kind = {key: owner[key] for key in ("apiVersion", "kind")}
    return [{**kind, **identity, "controller": True}]


def shard(**spec: Any) -> Json:
    return manifest("kai.scheduler/v1", "SchedulingShard", "default", spec)


def settings(text: str, namespace: str = "kai-scheduler") -> Json:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "kai-scheduler-config", "namespace": namespace},
        "data": {"config.yaml": text},
    }


def open_crd(api_version: str, kind: str) -> Json:
    """Stands in for an operator's CRD, and stores any fields."""
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [served | {"subresources": {"status": {}}}],
    }
    name = f"{plural}.{group}"
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec)
