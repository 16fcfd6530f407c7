"""The smallest useful nodes, pods and queues. Change the result for anything more."""

from collections.abc import Mapping
from typing import Any

from .api import Json

GPU = "nvidia.com/gpu"


def node(
    name: str,
    gpus: int = 8,
    cpu: str = "96",
    memory: str = "768Gi",
    labels: Mapping[str, str] | None = None,
) -> Json:
    """A ready node. It has no address, so the API server never tries to reach it."""
    capacity = {"cpu": cpu, "memory": memory, "pods": "110"} | ({GPU: str(gpus)} if gpus else {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "status": {
            "capacity": capacity,
            "allocatable": dict(capacity),
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }


def pod(
    name: str,
    gpus: int = 1,
    queue: str | None = None,
    namespace: str = "default",
    scheduler: str = "allot",
    requests: Mapping[str, str] | None = None,
) -> Json:
    limits = {GPU: str(gpus)} if gpus else {}
    resources = {"limits": limits, "requests": {**limits, **(requests or {})}}
    labels = {"kai.scheduler/queue": queue} if queue else {}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {
            "schedulerName": scheduler,
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": "work", "resources": resources}],
        },
    }


def queue(name: str, parent: str = "", **gpu: Any) -> Json:
    """`gpu` holds quota, limit and overQuotaWeight."""
    return {
        "apiVersion": "scheduling.run.ai/v2",
        "kind": "Queue",
        "metadata": {"name": name},
        "spec": {"resources": {"gpu": gpu}} | ({"parentQueue": parent} if parent else {}),
    }


def shared_gpu(node_name: str, number: int, queue: str, shares: Mapping[str, str]) -> list[Json]:
    """A reservation pod, and pods with these names and fractions that already run on its GPU."""
    group = f"{node_name}-{number}"
    keeper = pod(group, 1, namespace="kai-resource-reservation", scheduler="default-scheduler")
    keeper["metadata"]["annotations"] = {"run.ai/reserve_for_gpu_index": f"GPU-{group}"}
    pods = [keeper]
    for name, share in shares.items():
        pods.append(pod(name, 0, queue))
        pods[-1]["metadata"]["annotations"] = {"gpu-fraction": share}
    for each in pods:
        each["metadata"]["labels"]["runai-gpu-group"] = group
        each["spec"]["nodeName"] = node_name
    return pods
