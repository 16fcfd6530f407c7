"""Each check can fail: the history of a sound run is falsified in one way at a time."""

import copy
import json

import pytest

from faults.auditor import HOLD, Auditor
from faults.test_each_write import DAY, audit, histories
from faults.work import MINIMUM, QUEUE, WORK
from testbed import GPU, node, pod, queue


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    ((_, history),) = histories(DAY, "none", tmp_path_factory.mktemp("day"))
    return history


def put(path, value, kind, work=None):
    """In each object of that kind that has the path."""

    def falsify(its_kind, obj):
        if its_kind != kind or work not in (None, obj["metadata"].get("labels", {}).get(WORK)):
            return
        for step in path[:-1]:
            obj = obj[step] if isinstance(step, int) else obj.get(step, {})
        if path[-1] in obj:
            obj[path[-1]] = value

    return falsify


def unseen(kind, prefix):
    return lambda its_kind, obj: its_kind == kind and obj["metadata"]["name"].startswith(prefix)


CLUSTER_QUOTA = ("spec", "resourceGroups", 0, "flavors", 0, "resources", 0)
NOTES, LABELS = ("metadata", "annotations"), ("metadata", "labels")


@pytest.mark.parametrize(
    ("falsify", "kind", "words"),
    [
        (put(("status", "allocatable", GPU), "3", "Node"), "node", "-1 GPUs"),
        (put((*NOTES, "gpu-fraction"), "0.6", "Pod"), "device", "overfills"),
        (unseen("Pod", "gpu-reservation"), "device", "has no GPU reserved"),
        (put(("spec", "resources", "gpu", "limit"), 3, "Queue"), "quota", "took red to 4"),
        (put(("spec", "maxAllowedGpus"), 2, "Department"), "quota", "took lab to"),
        (put(("spec", "resources", "gpu", "quota"), 1, "Queue"), "quota", "cannot be evicted"),
        (put((*CLUSTER_QUOTA, "borrowingLimit"), 0, "ClusterQueue"), "quota", "took east to 3"),
        (put((*CLUSTER_QUOTA, "nominalQuota"), 1, "ClusterQueue"), "quota", "took its cohort"),
        (put(("status", "admission"), None, "Workload"), "quota", "without an admission"),
        (put((*LABELS, MINIMUM), "9", "Pod", "borrowing-gang"), "gang", "began with room for"),
        (put((*NOTES, HOLD), None, "PodGroup"), "eviction", "went for nobody"),
        (put((*NOTES, HOLD), None, "Workload"), "eviction", "Workload"),
        (put((*CLUSTER_QUOTA, "nominalQuota"), 3, "ClusterQueue"), "eviction", "within east's"),
        (put(("spec", "priorityClassName"), "build", "Pod"), "eviction", "not preemptible"),
    ],
)
def test_a_falsified_history_fails(sound, falsify, kind, words):
    kept = [each for each in copy.deepcopy(sound) if len(each) == 2 or not falsify(*each[1::2])]
    faults = audit(kept).faults
    assert any(fault.startswith(kind) and words in fault for fault in faults), faults


def cut_after(history, prefix):
    """Up to the first pod of that name that has a node."""
    for count, (_, kind, *rest) in enumerate(history, 1):
        if kind == "Pod" and rest[1]["metadata"]["name"].startswith(prefix):  # noqa: SIM102
            if rest[1]["spec"].get("nodeName"):
                return history[:count]
    raise AssertionError(f"no pod {prefix} was bound")


@pytest.mark.parametrize(
    ("prefix", "words"),
    [("borrowing-gang", "borrowing-gang is half-started"), ("gpu-reservation", "kept for nobody")],
)
def test_a_history_that_ends_too_soon_fails(sound, prefix, words):
    assert any(words in fault for fault in audit(cut_after(sound, prefix)).faults)


def member(work, name, team, minimum, home=""):
    made = pod(name, 1)
    made["metadata"] |= {"uid": name, "labels": {WORK: work, QUEUE: team, MINIMUM: str(minimum)}}
    made["spec"]["nodeName"] = home
    return made


@pytest.mark.parametrize(("minimum", "faults"), [(2, 0), (1, 1)])
def test_only_a_gang_follows_its_pod_off_a_node_that_was_claimed(minimum, faults):
    auditor = Auditor()
    victims = [member("w", f"w-{home}", "red", minimum, home) for home in "ab"]
    hold = {HOLD: json.dumps({"nodes": [["a", 1]]})}
    group = {"metadata": {"name": "c", "uid": "g", "annotations": hold}, "spec": {"queue": "blue"}}
    queues = [queue(name, quota=0, limit=9) for name in ("red", "blue")]
    for each in [node("a"), node("b"), *queues, *victims, member("c", "c", "blue", 1)]:
        auditor.see(0, each["kind"], False, each)
    auditor.see(0, "PodGroup", False, group)
    for seconds, victim in zip((0, 2), victims, strict=True):
        auditor.advance(seconds)
        auditor.see_eviction(victim["metadata"]["uid"])
        auditor.see(seconds, "Pod", True, victim)
    assert [each.endswith("went for nobody") for each in auditor.faults] == [True] * faults
