"""Pods, groups of pods, and Kubernetes' own kinds other than the Job."""

from collections import Counter

from e2e.kueue import (
    GATES,
    POOL,
    QUEUE,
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
    workload_name,
)
from e2e.manifests import manifest, replicated, with_metadata
from e2e.site import condition, eventually
from testbed import pod

GATED = "SchedulingGated"


def test_a_cron_jobs_runs_are_queued_one_by_one(kueue: KueueSite) -> None:
    run = {"metadata": {"labels": {QUEUE: "team"}}, "spec": queued_job("")["spec"]}
    spec = {"schedule": "@yearly", "suspend": True, "jobTemplate": run}
    kueue.start(*pool("a"), *queues("team", {"a": 1}))
    kueue.create(manifest("batch/v1", "CronJob", "cron", spec))
    for name in ("first", "second"):
        kueue.cluster.kubectl("create", "job", name, "--from=cronjob/cron")
    eventually(kueue.states, {"first": "Admitted", "second": "WaitingForQuota"})
    kueue.expect_running(first=1, second=0)
    kueue.finish("first")
    kueue.expect_running(first=0, second=1)


def test_lone_pods(kueue: KueueSite) -> None:
    team = queues("team", {"a": 1}, preemption={"withinClusterQueue": "LowerPriority"})
    kueue.start(*pool("a"), *team, priority_class("high", 10))
    first = kueue.create(queued(pod("first")))
    kueue.create(queued(pod("second")))
    kueue.expect({"first": "a", "second": GATED})
    kueue.expect_states(first="Admitted", second="WaitingForQuota")
    assert kueue.workload("first")["metadata"]["name"] == workload_name(first)
    assert kueue.api.get("pods", "first")["spec"]["nodeSelector"] == {POOL: "a"}
    assert kueue.api.get("pods", "second")["spec"]["schedulingGates"] == GATES

    kueue.expect_running(first=1)
    kueue.finish("first")
    kueue.expect_states(first="Succeeded", second="Admitted")
    kueue.expect_running(second=1)

    kueue.cluster.kubelet.pause()
    kueue.create(queued(pod("urgent"), **{f"{K}priority-class": "high"}))
    eventually(lambda: "deletionTimestamp" in kueue.api.get("pods", "second")["metadata"], True)
    assert condition(kueue.api.get("pods", "second"), "TerminationTarget")["status"] == "True"
    kueue.cluster.kubelet.resume()
    kueue.expect_running(urgent=1, second=0)
    eventually(kueue.counts, [0, 1, 1])


def test_a_group_of_pods(kueue: KueueSite) -> None:
    kueue.start(*pool("a"), *queues("team", {"a": 4}))
    kueue.create(group_pod("lead", "g", 3, gpus=2), group_pod("w0", "g", 3))
    kueue.create(queued(pod("later")))
    kueue.expect_running(later=1)
    assert "g" not in kueue.workloads()
    kueue.create(group_pod("w1", "g", 3))
    kueue.expect_states(g="WaitingForQuota")
    kueue.expect(dict.fromkeys(["lead", "w0", "w1"], GATED))
    workload = kueue.workload("g")
    assert sorted(each["count"] for each in workload["spec"]["podSets"]) == [1, 2]
    assert workload["metadata"]["annotations"][f"{K}is-group-workload"] == "true"

    kueue.finish("later")
    kueue.expect_running(lead=1, w0=1, w1=1)
    surplus = kueue.create(group_pod("surplus", "g", 3))
    kueue.expect_events(surplus, "ExcessPodDeleted")
    kueue.expect_running(surplus=0, lead=1, w0=1, w1=1)

    kueue.finish("w0", phase="Failed")
    kueue.create(queued(pod("outsider")))
    kueue.expect_states(outsider="WaitingForQuota")
    kueue.expect_conditions("g", WaitingForReplacementPods="True PodsFailed")
    kueue.create(group_pod("w2", "g", 3))
    kueue.expect_running(w2=1)
    kueue.expect_conditions("g", WaitingForReplacementPods="False PodsReady")

    kueue.finish("w1")
    kueue.expect_running(outsider=1)
    kueue.finish("lead")
    kueue.finish("w2")
    kueue.expect_states(g="Succeeded")
    eventually(kueue.usage, {"a": 1})


def test_an_evicted_group_starts_again_with_new_pods(kueue: KueueSite) -> None:
    team = queues("team", {"a": 2}, preemption={"withinClusterQueue": "LowerPriority"})
    kueue.start(*pool("a"), *team, priority_class("high", 10))
    kueue.create(group_pod("p0", "g", 2), group_pod("p1", "g", 2))
    kueue.expect_running(p0=1, p1=1)
    kueue.create(queued(pod("urgent"), **{f"{K}priority-class": "high"}))
    kueue.expect_running(urgent=1, p0=0, p1=0)
    kueue.create(group_pod("p2", "g", 2), group_pod("p3", "g", 2))
    kueue.expect_states(g="WaitingForQuota")
    kueue.finish("urgent")
    kueue.expect_running(p2=1, p3=1)

    kueue.api.delete_all("pods")
    eventually(lambda: (kueue.counts(), kueue.usage()), ([0, 0, 0], {"a": 0}))


def test_d1_an_incomplete_group_can_be_deleted(kueue: KueueSite) -> None:
    def submit(group: str) -> None:
        for i in range(2):
            kueue.create(with_metadata(group_pod(f"{group}-{i}", group, 5), namespace="doomed"))
        kueue.expect({f"{group}-{i}": GATED for i in range(2)})

    cluster, local = queues("team", {"a": 8})
    namespace = manifest("v1", "Namespace", "doomed", {})
    kueue.start(*pool("a"), namespace, cluster, with_metadata(local, namespace="doomed"))
    submit("watched")
    kueue.api.delete_all("pods")
    assert not kueue.api.list("pods")
    eventually(kueue.counts, [0, 0, 0])
    assert not kueue.api.list("workloads") + kueue.api.list("podgroups")

    submit("unwatched")
    kueue.scheduler.stop()
    kueue.api.delete_all("pods")
    kueue.api.delete("clusterqueues", "team")
    kueue.api.delete("namespaces", "doomed")
    assert not kueue.api.list("pods") + kueue.api.list("clusterqueues")
    eventually(lambda: kueue.api.answers("/api/v1/namespaces/doomed"), False)


def test_a_deployment_has_a_workload_for_each_pod(kueue: KueueSite) -> None:
    def expect(**fates: int) -> None:
        eventually(lambda: Counter(kueue.fates().values()), fates)

    kueue.start(*pool("a"), *pool("b"), *queues("team", {"a": 2, "b": 0}))
    kueue.create(queued(replicated("Deployment", "web", 3, {"app": "web"})))
    expect(a=2, SchedulingGated=1)
    eventually(kueue.counts, [1, 2, 2])
    assert kueue.states().keys() == kueue.fates().keys()

    kueue.edit("clusterqueues", "team", stopPolicy="HoldAndDrain")
    expect(SchedulingGated=3)
    kueue.edit("clusterqueues", "team", stopPolicy="None", resourceGroups=gpu_groups(a=0, b=3))
    expect(b=3)
    kueue.edit("deployments", "web", replicas=1)
    eventually(lambda: (kueue.counts(), kueue.usage()), ([0, 1, 1], {"a": 0, "b": 1}))


def test_a_stateful_set_has_one_workload(kueue: KueueSite) -> None:
    def expect_on(flavor: str, count: int) -> None:
        eventually(kueue.fates, {f"db-{i}": flavor for i in range(count)})
        kueue.expect_running(db=count)

    kueue.start(*pool("a"), *pool("b"), *queues("team", {"a": 3, "b": 0}))
    one_by_one = queued(replicated("StatefulSet", "db", 3, {"app": "db"}))
    del one_by_one["spec"]["podManagementPolicy"]
    kueue.create(one_by_one)
    expect_on("a", 3)
    (workload,) = kueue.api.list("workloads")
    assert [(each["name"], each["count"]) for each in workload["spec"]["podSets"]] == [("main", 3)]

    uid = kueue.api.get("pods", "db-1")["metadata"]["uid"]
    kueue.api.delete("pods", "db-1")
    eventually(lambda: kueue.api.get("pods", "db-1")["metadata"]["uid"] != uid, True)
    expect_on("a", 3)

    kueue.edit("clusterqueues", "team", stopPolicy="HoldAndDrain")
    kueue.expect_states(db="Suspended")
    kueue.edit("clusterqueues", "team", stopPolicy="None", resourceGroups=gpu_groups(a=0, b=3))
    expect_on("b", 3)
    assert evictions(kueue.workload("db")) == {"ClusterQueueStopped": 1}

    kueue.edit("statefulsets", "db", replicas=0)
    eventually(lambda: (kueue.fates(), kueue.usage()), ({}, {"a": 0, "b": 0}))
    kueue.edit("statefulsets", "db", replicas=2)
    expect_on("b", 2)
    eventually(kueue.usage, {"a": 0, "b": 2})


def test_a_stateful_set_that_is_scaled_past_its_quota_and_back_runs(kueue: KueueSite) -> None:
    kueue.start(*pool("a"), *queues("team", {"a": 4}))
    kueue.create(queued(replicated("StatefulSet", "db", 3, {"app": "db"})))
    kueue.expect_running(db=3)
    for replicas, state in ((8, "ExceedsMaxQuota"), (2, "Admitted")):
        kueue.api.patch("statefulsets", "db", {"spec": {"replicas": replicas}}, subresource="scale")
        kueue.expect_states(db=state)
    eventually(kueue.fates, {"db-0": "a", "db-1": "a"})
