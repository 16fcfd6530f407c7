"""Short ways to write Kueue's objects, and to ask about them."""

import json

from manifests import GPU, given_only, meta, settings, template, thing

K = "kueue.x-k8s.io/"
VERSION = K + "v1beta2"


def flavor(name, labels=None, **spec):
    return thing(VERSION, "ResourceFlavor", name, given_only({"nodeLabels": labels} | spec))


def quota(nominal, borrow=None, lend=None):
    return given_only({"nominalQuota": nominal, "borrowingLimit": borrow, "lendingLimit": lend})


def group(**flavors):
    """Each flavor maps resources to quotas. A bare quota is of GPUs, and a number is nominal."""

    def by_resource(given):
        is_map = isinstance(given, dict) and "nominalQuota" not in given
        return given if is_map else {GPU: given}

    def entry(name, given):
        return {"name": name} | (given if isinstance(given, dict) else quota(given))

    listed = {name: by_resource(given) for name, given in flavors.items()}
    return {
        "coveredResources": list(next(iter(listed.values()))),
        "flavors": [
            {"name": name, "resources": [entry(*each) for each in resources.items()]}
            for name, resources in listed.items()
        ],
    }


def local_queue(name, target=None, spec=None, **metadata):
    return thing(
        VERSION, "LocalQueue", name, {"clusterQueue": target or name} | (spec or {}), **metadata
    )


def cluster_queue(name, gpus=0, cohort=None, groups=None, at=None, **spec):
    """With a LocalQueue of the same name. Without `groups` its one flavor is `any`."""
    base = {
        "namespaceSelector": {},
        "cohortName": cohort,
        "resourceGroups": groups or [group(any=gpus)],
    }
    queue = thing(VERSION, "ClusterQueue", name, given_only(base | spec), at=at)
    return [flavor("any"), queue, local_queue(name)]


def cohort(name, gpus=None, parent=None, **spec):
    groups = None if gpus is None else [group(any=gpus)]
    return thing(
        VERSION, "Cohort", name, given_only({"parentName": parent, "resourceGroups": groups} | spec)
    )


def preempts(own=None, others=None, borrowing=None):
    policy = {
        "withinClusterQueue": own,
        "reclaimWithinCohort": others,
        "borrowWithinCohort": borrowing,
    }
    return {"preemption": given_only(policy)}


def priorities(*values):
    return [thing(VERSION, "WorkloadPriorityClass", f"w{v}") | {"value": v} for v in values]


def queue_labels(queue, priority=None, labels=None):
    own = {
        K + "queue-name": queue,
        K + "priority-class": None if priority is None else f"w{priority}",
    }
    return given_only(own) | (labels or {})


def pods_of(gpus=1, asks=None, spec=None):
    """A template that names no scheduler, as Kueue's users write it."""
    return template(gpus, asks, {"schedulerName": None} | (spec or {}))


def queued(name, queue, gpus=1, pods=1, asks=None, spec=None, priority=None, job=None, **metadata):
    """A Job."""
    labels = queue_labels(queue, priority, metadata.pop("labels", None))
    body = {"parallelism": pods, "template": pods_of(gpus, asks, spec)} | (job or {})
    return thing("batch/v1", "Job", name, body, labels=labels, **metadata)


def many(prefix, count, queue, **more):
    return [queued(f"{prefix}{i}", queue, **more) for i in range(count)]


def gated_pod(name, queue, gpus=1, of_group=None, size=None, annotations=None, **metadata):
    labels = queue_labels(queue, labels=given_only({K + "pod-group-name": of_group}))
    notes = given_only({K + "pod-group-total-count": size and str(size)}) | (annotations or {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": meta(name, labels, notes, **metadata),
    } | pods_of(gpus)


def configuration(version="v1beta2", **fields):
    return {"apiVersion": f"config.kueue.x-k8s.io/{version}", "kind": "Configuration"} | fields


def configured(config, own=""):
    """The settings ConfigMap with that Configuration."""
    config_map = settings(own)
    config_map["data"]["kueue.yaml"] = json.dumps(config)
    return config_map


def workloads(result):
    return {each["workload"]: each for each in result.raw["workloads"]}


def waits(result, name):
    workload = workloads(result)[name]
    assert workload["phase"] == "Pending"
    return workload["reason"], workload["message"]


def flavors_of(result, name):
    return [each.get("flavors") for each in workloads(result)[name]["podSets"]]


def admitted(result):
    """In order, with their times."""
    return [(event["workload"], event["time"]) for event in result.events("admit")]


def victims(result):
    return {event["workload"] for event in result.events("evict")}
