"""Starting on a cluster as Kueue leaves it."""

import copy

from e2e.kueue import (
    GROUP,
    POOL,
    K,
    KueueSite,
    evictions,
    gpu_groups,
    group_pod,
    pool,
    priority_class,
    queued,
    queued_job,
    queues,
    resource,
    toleration,
    workload_name,
)
from e2e.manifests import owned_by, replicated, with_metadata, with_spec
from e2e.site import eventually
from testbed import GPU, Json

IN_USE = [f"{K}resource-in-use"]
MANAGED = f"{K}managed"
LONG_AGO = "2020-01-01T00:00:00Z"
ROLE = "1a2b3c4d"


def admitted(site: KueueSite, name: str, role: str, template: Json, **metadata: object) -> None:
    """A Workload of two pods."""
    sets = [{"name": role, "count": 2, "template": {"spec": template["spec"]}}]
    made = resource("Workload", name, queueName="team", priority=0, podSets=sets)
    site.create(with_metadata(made, finalizers=IN_USE, **metadata))
    assigned = {"name": role, "count": 2, "flavors": {GPU: "a"}, "resourceUsage": {GPU: "2"}}
    status = {
        "admission": {"clusterQueue": "team", "podSetAssignments": [assigned]},
        "conditions": [
            {"type": kind, "status": "True", "reason": kind}
            | {"message": "by Kueue", "lastTransitionTime": LONG_AGO}
            for kind in ("QuotaReserved", "Admitted")
        ],
    }
    site.api.patch("workloads", name, {"status": status}, subresource="status")


def marks(workload: str, role: str) -> Json:
    queue = {f"{K}local-queue-name": "team", f"{K}cluster-queue-name": "team"}
    return {"labels": {f"{K}podset": role, **queue}, "annotations": {f"{K}workload": workload}}


def injected(template: Json, workload: str, role: str) -> Json:
    made = with_spec(
        copy.deepcopy(template), nodeSelector={POOL: "a"}, tolerations=[toleration("a")]
    )
    for part, entries in marks(workload, role).items():
        made["metadata"][part] = made["metadata"].get(part, {}) | entries
    return made


def leave_job(site: KueueSite, **spec: object) -> Json:
    stored = site.create(queued_job("train", 2, suspend=True))
    name, template = workload_name(stored), stored["spec"]["template"]
    admitted(site, name, "main", template, ownerReferences=owned_by(stored))
    started = with_spec(injected(template, name, "main"), **spec)
    site.edit("jobs", "train", suspend=False, template=started)
    return stored


def leave_group(site: KueueSite) -> None:
    owners = []
    for name in ("g0", "g1"):
        made = injected(group_pod(name, "group", 2), "group", ROLE)
        made["metadata"]["labels"][MANAGED] = "true"
        made["metadata"]["annotations"][f"{K}role-hash"] = ROLE
        stored = site.create(with_metadata(made, finalizers=[MANAGED]))
        owners.append(owned_by(stored)[0] | {"controller": None})
    annotations = {f"{K}is-group-workload": "true"}
    template = group_pod("", "", 2)
    admitted(site, "group", ROLE, template, ownerReferences=owners, annotations=annotations)


def leave_stateful_set(site: KueueSite) -> None:
    made = queued(replicated("StatefulSet", "db", 2, {"app": "db"}))
    made["spec"]["template"]["metadata"]["annotations"] = {
        f"{K}pod-suspending-parent": "statefulset"
    }
    stored = site.create(made)
    name = workload_name(stored)
    admitted(site, name, "main", stored["spec"]["template"], ownerReferences=owned_by(stored))
    metadata = marks(name, "main")
    metadata["labels"] |= {MANAGED: "true", f"{K}queue-name": "team", f"{K}pod-group-name": name}
    metadata["annotations"] |= {
        f"{K}pod-group-total-count": "2",
        f"{K}pod-group-fast-admission": "true",
        f"{K}pod-group-serving": "true",
        f"{K}role-hash": "main",
    }
    eventually(lambda: len(site.pods_of("db")), 2)
    for each in ("db-0", "db-1"):
        site.api.patch("pods", each, {"metadata": metadata})


def identities(site: KueueSite) -> set[str]:
    """Of the pods and Workloads, with each change to their spec, and to that of their owners."""
    return {
        f"{meta['name']} {meta['uid']} {meta.get('generation')} {meta.get('deletionTimestamp')}"
        for plural in ("pods", "workloads", "jobs", "statefulsets")
        for meta in (each["metadata"] for each in site.api.list(plural))
    }


def finalizers(site: KueueSite) -> list[str]:
    return [
        name
        for plural in ("pods", "workloads", "clusterqueues", "resourceflavors")
        for each in site.api.list(plural)
        for name in each["metadata"].get("finalizers", [])
        if GROUP in name
    ]


def test_admitted_work_is_adopted(kueue: KueueSite) -> None:
    machine, flavor = pool("a")
    cluster, local = queues("team", {"a": 6, "b": 0})
    kueue.create(machine, *pool("b"), local, priority_class("high", 10))
    kueue.create(*(with_metadata(each, finalizers=IN_USE) for each in (flavor, cluster)))
    train = leave_job(kueue)
    leave_group(kueue)
    leave_stateful_set(kueue)
    eventually(lambda: len(kueue.fates()), 6)
    for name in kueue.fates():
        kueue.api.bind(name, "a")
    kueue.expect_running(train=2, g0=1, g1=1, db=2)
    kueue.create(queued_job("waiting", suspend=True))
    before = identities(kueue)

    kueue.start(waitForPodsReady={})
    adopted = dict.fromkeys(["train", "group", "db"], "Admitted")
    eventually(kueue.states, adopted | {"waiting": "WaitingForQuota"})
    eventually(lambda: (kueue.counts(), kueue.usage()), ([1, 3, 3], {"a": 6, "b": 0}))
    eventually(lambda: finalizers(kueue), [])
    kueue.settle()
    assert identities(kueue) > before
    assert not any(map(evictions, kueue.api.list("workloads")))

    # Pods that come after the takeover are allot's to place.
    kueue.api.delete("jobs", "waiting")
    kueue.api.delete("pods", "db-0")
    kueue.finish("g0", phase="Failed")
    kueue.create(group_pod("g2", "group", 2))
    eventually(lambda: kueue.api.get("pods", "db-0")["spec"]["schedulerName"], "allot")
    kueue.expect_running(db=2, g1=1, g2=1)

    for name in ("group", "db"):
        kueue.edit("workloads", kueue.workload(name)["metadata"]["name"], priority=10)
    kueue.edit("clusterqueues", "team", preemption={"withinClusterQueue": "LowerPriority"})
    kueue.create(queued_job("urgent", 2, rank="high"))
    kueue.expect_running(urgent=2, train=0, db=2, g1=1, g2=1)
    kueue.expect_restored(train)
    kueue.edit("clusterqueues", "team", resourceGroups=gpu_groups(a=6, b=2))
    kueue.expect_running(train=2)
    assert {each["spec"]["nodeName"] for each in kueue.pods_of("train")} == {"b"}


def test_pods_that_wait_for_kueues_topology_are_released(kueue: KueueSite) -> None:
    kueue.create(*pool("a"), *queues("team", {"a": 2}))
    leave_job(kueue, schedulingGates=[{"name": f"{K}topology"}])
    eventually(lambda: len(kueue.pods_of("train")), 2)
    kueue.start()
    eventually(
        lambda: [p["spec"].get("schedulingGates") for p in kueue.pods_of("train")], [None] * 2
    )
    for name in (each["metadata"]["name"] for each in kueue.pods_of("train")):
        # With its finalizer it would count as failed, and the Job would back off for 20 s.
        kueue.api.patch("pods", name, {"metadata": {"finalizers": None}})
        kueue.api.delete("pods", name)
    kueue.expect_running(train=2)
