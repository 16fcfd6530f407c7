"""Short ways to write the manifests of a scenario."""

GPU = "nvidia.com/gpu"
QUEUE = "kai.scheduler/queue"


def meta(name, labels=None, annotations=None, namespace=None, at=None, until=None, run=None):
    times = {"submit-at": at, "delete-at": until, "run-time": run}
    timing = {f"allot.scheduler/{key}": str(t) for key, t in times.items() if t is not None}
    return {
        "name": name,
        "namespace": namespace,
        "labels": labels or {},
        "annotations": timing | (annotations or {}),
    }


def thing(api_version, kind, name, spec=None, **metadata):
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": meta(name, **metadata),
        "spec": spec or {},
    }


def node(name, gpus=8, cpu=64, memory="512Gi", offers=None, spec=None, conditions=(), **metadata):
    allocatable = {"cpu": cpu, "memory": memory, GPU: gpus} | (offers or {})
    status = {"allocatable": allocatable, "conditions": list(conditions)}
    return thing("v1", "Node", name, spec, **metadata) | {"status": status}


def nodes(count, gpus=8):
    return [node(f"n{i}", gpus) for i in range(count)]


def queue(name, quota=0, limit=None, weight=None, parent=None, spec=None, resources=None, **more):
    gpu = {"quota": quota, "limit": limit, "overQuotaWeight": weight}
    base = {"parentQueue": parent, "resources": {"gpu": gpu} | (resources or {})}
    return thing("scheduling.run.ai/v2", "Queue", name, base | (spec or {}), **more)


def pod_spec(gpus=1, asks=None, spec=None):
    requests = ({GPU: gpus} if gpus else {}) | (asks or {})
    containers = [{"name": "main", "resources": {"limits": requests}}]
    return {"schedulerName": "allot", "containers": containers} | (spec or {})


def template(gpus=1, asks=None, spec=None):
    return {"spec": pod_spec(gpus, asks, spec)}


def work_labels(queue, priority=None, labels=None):
    """A number as the priority names the class that `classes` makes for it."""
    name = f"p{priority}" if isinstance(priority, int) else priority
    pairs = {QUEUE: queue, "priorityClassName": name}
    return {key: value for key, value in pairs.items() if value} | (labels or {})


def classes(*values):
    return [thing("scheduling.k8s.io/v1", "PriorityClass", f"p{v}") | {"value": v} for v in values]


def pod(name, queue="q", gpus=1, asks=None, spec=None, priority=None, labels=None, **metadata):
    labels = work_labels(queue, priority, labels)
    return thing("v1", "Pod", name, pod_spec(gpus, asks, spec), labels=labels, **metadata)


def job(name, queue="q", pods=1, gpus=1, gang=None, asks=None, spec=None, **more):
    labels = work_labels(queue, more.pop("priority", None), more.pop("labels", None))
    annotations = more.pop("annotations", {})
    if gang is not None:
        annotations = annotations | {"kai.scheduler/batch-min-member": str(gang)}
    body = {"parallelism": pods, "template": template(gpus, asks, spec)} | more.pop("job", {})
    return thing("batch/v1", "Job", name, body, labels=labels, annotations=annotations, **more)


def pod_group(name, queue="q", spec=None, **metadata):
    body = {"queue": queue} | (spec or {})
    return thing("scheduling.run.ai/v2alpha2", "PodGroup", name, body, **metadata)


def member(name, group, gpus=1, role=None, **more):
    labels = {"kai.scheduler/subgroup-name": role} if role else None
    return pod(name, None, gpus, labels=labels, annotations={"pod-group-name": group}, **more)


def shard(spec, name="default", **metadata):
    return thing("kai.scheduler/v1", "SchedulingShard", name, spec, **metadata)


def settings(text, **metadata):
    base = thing("v1", "ConfigMap", "kai-scheduler-config", namespace="kai-scheduler", **metadata)
    return base | {"data": {"config.yaml": text}}


def given_only(mapping):
    return {key: value for key, value in mapping.items() if value is not None}
