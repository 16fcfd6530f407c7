"""Clusters of zones and racks, and the same work in KAI's words and in Kueue's."""

from kueue import VERSION, K, cluster_queue, flavor, group, preempts, priorities, queued
from manifests import classes, given_only, job, node, pod, queue, thing

HOST = "kubernetes.io/hostname"
LEVELS = ("zone", "rack", HOST)
INDEXED = {"completionMode": "Indexed"}


def host(name, gpus=8, **more):
    """`a2-1` is the second node of rack 2 in zone a. Both zones have racks of the same names."""
    labels = {"zone": name[0], "rack": name[1], HOST: name, "pool": "main"}
    return node(name, gpus, labels=labels | more.pop("labels", {}), **more)


def racks(**sizes):
    return [host(f"{rack}-{i}") for rack, size in sizes.items() for i in range(size)]


def lost(name, at):
    return host(name, until=at)


def squatter(on, gpus=8, **more):
    """Another scheduler's pod."""
    return pod(f"on-{on}", None, gpus, spec={"schedulerName": "other", "nodeName": on}, **more)


def by_rank(result, workload="work"):
    """The nodes of its running pods."""
    return [p["node"] for p in sorted(result.where("Running", workload), key=lambda p: p["index"])]


def racks_of(result, workload="work"):
    return [name[:2] for name in by_rank(result, workload)]


def topology(api_version, levels=LEVELS, name="net", **metadata):
    listed = [each if isinstance(each, dict) else {"nodeLabel": each} for each in levels]
    return thing(api_version, "Topology", name, {"levels": listed}, **metadata)


def kai_notes(required=None, preferred=None, name="net"):
    keys = {"": name, "-required-placement": required, "-preferred-placement": preferred}
    return given_only({f"kai.scheduler/topology{key}": value for key, value in keys.items()})


def with_template_notes(holder, notes):
    holder["template"]["metadata"] = {"annotations": notes}


class Kai:
    """Each pod takes a whole node, unless it is given fewer GPUs."""

    NO_ROOM = "Unschedulable"

    @staticmethod
    def setup(levels=LEVELS, **quotas):
        queues = [queue(name, quota) for name, quota in (quotas or {"q": 800}).items()]
        return [topology("kai.scheduler/v1alpha1", levels), queues, classes(1, 2)]

    @staticmethod
    def work(pods, required=None, preferred=None, name="work", queue="q", gpus=8, **more):
        notes = kai_notes(required, preferred) if required or preferred else {}
        return job(name, queue, pods, gpus, gang=pods, annotations=notes, job=INDEXED, **more)

    @staticmethod
    def why(result, name="work"):
        return result.why(name)


class Kueue:
    NO_ROOM = "TopologyPlacementFailed"

    @staticmethod
    def setup(levels=LEVELS, **quotas):
        rights = preempts("LowerPriority", "Any")
        queues = [
            cluster_queue(name, cohort="all", groups=[group(tas=quota)], **rights)
            for name, quota in (quotas or {"q": 800}).items()
        ]
        tas = flavor("tas", {"pool": "main"}, topologyName="net")
        return [topology(VERSION, levels), tas, queues, priorities(1, 2)]

    @staticmethod
    def work(pods, required=None, preferred=None, name="work", queue="q", gpus=8, **more):
        notes = {"required-topology": required, "preferred-topology": preferred}
        notes = given_only(notes) | more.pop("notes", {})
        made = queued(name, queue, gpus, pods, job=INDEXED, **more)
        with_template_notes(made["spec"], {f"{K}podset-{k}": v for k, v in notes.items()})
        return made

    @staticmethod
    def why(result, name="work"):
        (only,) = [each for each in result.raw["workloads"] if each["workload"] == name]
        return only["reason"], only["message"]
