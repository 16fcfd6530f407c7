"""What happens to a Job and its Workload between creation and deletion."""

from e2e.kueue import (
    PRIORITY,
    QUEUE,
    K,
    KueueSite,
    conditions,
    evictions,
    gpu_groups,
    pool,
    priority_class,
    queued,
    queued_job,
    queues,
    resource,
    seconds,
    state,
    title,
)
from e2e.manifests import with_metadata
from e2e.site import condition, eventually
from testbed import GPU
from testbed.api import STRATEGIC_PATCH


def test_pods_that_are_done_give_their_quota_back(kueue: KueueSite) -> None:
    kueue.start(*pool("a"), *queues("team", {"a": 4}))
    kueue.create(queued_job("wide", 3), queued_job("doomed", backoffLimit=0), queued_job("next", 3))
    kueue.expect_running(wide=3, doomed=1, next=0)
    kueue.finish("wide", 2)
    kueue.finish("doomed", phase="Failed")
    kueue.expect_states(wide="Admitted", doomed="Failed", next="Admitted")
    assert kueue.workload("wide")["status"]["reclaimablePods"] == [{"name": "main", "count": 2}]
    eventually(lambda: (kueue.counts(), kueue.usage()), ([0, 2, 2], {"a": 4}))

    # It comes back for its one remaining pod.
    kueue.set_active("wide", False)
    kueue.expect_states(wide="Deactivated")
    kueue.set_active("wide", True)
    kueue.expect_running(wide=1, next=3)
    eventually(lambda: (kueue.counts(), kueue.usage()), ([0, 2, 2], {"a": 4}))


def test_partial_admission_is_undone_by_deactivation(kueue: KueueSite) -> None:
    def sizes(name: str) -> tuple[int, int]:
        spec = kueue.api.get("jobs", name)["spec"]
        return spec["parallelism"], spec["completions"]

    kueue.start(*pool("a", 16), *queues("team", {"a": 3}), *queues("other", {"a": 2}))
    least = {f"{K}job-min-parallelism": "2"}
    follows = least | {f"{K}job-completions-equal-parallelism": "true"}
    indexed = queued_job("indexed", 4, "other", completionMode="Indexed")
    stored = [
        kueue.create(with_metadata(queued_job("plain", 5), annotations=least)),
        kueue.create(with_metadata(indexed, annotations=follows)),
    ]
    kueue.expect_running(plain=3, indexed=2)
    assert (sizes("plain"), sizes("indexed")) == ((3, 5), (2, 2))
    workload = kueue.workload("plain")
    assert [(each["count"], each["minCount"]) for each in workload["spec"]["podSets"]] == [(5, 2)]
    assert workload["status"]["admission"]["podSetAssignments"][0]["count"] == 3

    for name in ("team", "other"):
        kueue.edit("clusterqueues", name, resourceGroups=gpu_groups(a=8))
    for each in stored:
        kueue.set_active(title(each), False)
    for each in stored:
        kueue.expect_restored(each)
    kueue.expect_conditions(
        "plain",
        QuotaReserved="False Deactivated",
        Evicted="True Deactivated",
        Requeued="False Deactivated",
    )
    kueue.expect_events(workload, "EvictedDueToDeactivated")
    eventually(kueue.counts, [0, 0, 0])

    for each in stored:
        kueue.set_active(title(each), True)
    kueue.expect_running(plain=5, indexed=4)
    assert (sizes("plain"), sizes("indexed")) == ((5, 5), (4, 4))
    kueue.expect_conditions("plain", Requeued="True Reactivated")
    assert kueue.workload("plain")["metadata"]["uid"] == workload["metadata"]["uid"]


def test_pods_that_are_never_ready_back_off_up_to_the_limit(kueue: KueueSite) -> None:
    def set_ready(status: str) -> None:
        patch = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
        name = kueue.pods_of("sound")[0]["metadata"]["name"]
        kueue.api.patch("pods", name, patch, subresource="status", content_type=STRATEGIC_PATCH)

    kueue.start(*pool("a"), *queues("team", {"a": 2}), waitForPodsReady={})
    kueue.create(queued_job("sound"))
    kueue.expect_conditions("sound", PodsReady="True Started")

    kueue.cluster.kubelet.pause()
    since = kueue.api.snapshot("workloads")[1]
    stuck = queued_job("stuck")
    stuck["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0
    stuck = kueue.create(stuck)
    requeuing = {"backoffBaseSeconds": 1, "backoffLimitCount": 2}
    kueue.configure(
        waitForPodsReady={"timeout": "1s", "recoveryTimeout": "0s", "requeuingStrategy": requeuing}
    )
    set_ready("False")
    waits, not_before = {}, 0.0
    for each in (each for each in kueue.history(since) if title(each) == "stuck"):
        if state(each) == "Deactivated":
            break
        if state(each) == "Admitted":
            assert seconds(condition(each, "Admitted")["lastTransitionTime"]) >= not_before
        if conditions(each).get("Requeued") == "False PodsReadyTimeout":
            requeue, evicted = each["status"]["requeueState"], condition(each, "Evicted")
            not_before = seconds(requeue["requeueAt"])
            waits[requeue["count"]] = not_before - seconds(evicted["lastTransitionTime"])
    assert waits == {1: 1, 2: 2}
    kueue.expect_conditions("stuck", Evicted="True DeactivatedDueToRequeuingLimitExceeded")
    kueue.expect_restored(stuck)
    assert evictions(kueue.workload("stuck")) == {
        "PodsReadyTimeout WaitForStart": 2,
        "Deactivated RequeuingLimitExceeded": 1,
    }

    kueue.expect_conditions("sound", Admitted="True Admitted", PodsReady="False WaitForRecovery")
    set_ready("True")
    kueue.expect_conditions("sound", PodsReady="True Recovered")


def test_maximum_execution_time_and_retention(kueue: KueueSite) -> None:
    kueue.start(*pool("a"), *queues("team", {"a": 3}))
    slow = kueue.create(queued(queued_job("slow"), **{f"{K}max-exec-time-seconds": "2"}))
    kueue.create(queued_job("done"), queued_job("paused"))
    kueue.expect_running(done=1, paused=1)
    kueue.finish("done")
    kueue.set_active("paused", False)
    kueue.expect_states(slow="Deactivated", done="Succeeded", paused="Deactivated")
    kueue.expect_restored(slow)
    workload = kueue.workload("slow")
    assert conditions(workload)["Evicted"] == "True DeactivatedDueToMaximumExecutionTimeExceeded"
    assert not workload["spec"]["active"]
    assert not workload["status"].get("accumulatedPastExecutionTimeSeconds")
    eventually(lambda: ("Warning", "MaximumExecutionTimeExceeded") in kueue.events(workload), True)

    kept = {"afterFinished": "1s", "afterDeactivatedByKueue": "1s"}
    kueue.configure(objectRetentionPolicies={"workloads": kept})
    eventually(lambda: [*map(title, kueue.api.list("jobs"))], ["done", "paused"])
    eventually(lambda: kueue.states().keys() - {"slow"}, {"paused"})
    kueue.expect_events(workload, "Deleted")


def test_stop_policies(kueue: KueueSite) -> None:
    stopped = {"cluster": "clusterqueues", "local": "localqueues"}

    def stop(policy: str) -> None:
        for name, plural in stopped.items():
            kueue.edit(plural, name, stopPolicy=policy)
        for name, plural in stopped.items():
            eventually(
                lambda name=name, plural=plural: conditions(kueue.api.get(plural, name))["Active"],
                "True Ready" if policy == "None" else "False Stopped",
            )

    kueue.start(*pool("a"), *queues("cluster", {"a": 2}), *queues("local", {"a": 2}))
    stored = [kueue.create(queued_job(name, 1, name)) for name in stopped]
    kueue.expect_running(cluster=1, local=1)

    stop("Hold")
    kueue.create(queued_job("c2", 1, "cluster"), queued_job("l2", 1, "local"))
    kueue.expect_states(cluster="Admitted", local="Admitted", c2="Suspended", l2="Suspended")

    stop("HoldAndDrain")
    kueue.expect_states(cluster="Suspended", local="Suspended")
    for each in stored:
        kueue.expect_restored(each)
        reason = f"{title(each).title()}QueueStopped"
        kueue.expect_conditions(title(each), Evicted=f"True {reason}", Requeued=f"False {reason}")

    stop("None")
    kueue.expect_running(cluster=1, local=1, c2=1, l2=1)
    kueue.expect_conditions("cluster", Requeued="True ClusterQueueRestarted")
    kueue.expect_conditions("local", Requeued="True LocalQueueRestarted")


def test_changes_by_hand_to_running_jobs(kueue: KueueSite) -> None:
    def uids() -> dict[str, str]:
        return {name: each["metadata"]["uid"] for name, each in kueue.workloads().items()}

    kueue.start(*pool("a"), *queues("team", {"a": 4}))
    kueue.create(queued_job("robbed"), queued_job("paused"))
    grown = kueue.create(queued_job("grown", completions=9))
    kueue.expect_running(robbed=1, paused=1, grown=1)
    before, (first,) = uids(), kueue.pods_of("robbed")

    kueue.api.delete("workloads", kueue.workload("robbed")["metadata"]["name"])
    kueue.edit("jobs", "paused", suspend=True)
    kueue.edit("jobs", "grown", parallelism=2)
    eventually(lambda: {n for n, uid in uids().items() if uid != before[n]}, {"robbed", "grown"})
    kueue.expect_states(robbed="Admitted", paused="Admitted", grown="Admitted")
    kueue.expect_running(robbed=1, paused=1, grown=2)
    kueue.expect_events(grown, "DeletedWorkload")
    assert kueue.workload("grown")["spec"]["podSets"][0]["count"] == 2
    assert not kueue.api.get("jobs", "paused")["spec"]["suspend"]
    assert first["metadata"]["name"] not in kueue.fates()
    eventually(kueue.usage, {"a": 4})


def test_changes_by_hand_to_waiting_jobs(kueue: KueueSite) -> None:
    def priority() -> tuple[str, int]:
        spec = kueue.workload("ranked")["spec"]
        return spec["priorityClassRef"]["name"], spec["priority"]

    def label(name: str, key: str, value: str) -> None:
        kueue.api.patch("jobs", name, {"metadata": {"labels": {key: value}}})

    team = queues("team", {"a": 1}, preemption={"withinClusterQueue": "LowerPriority"})
    kueue.start(*pool("a"), *team, *queues("other", {"a": 1}), priority_class("lowest", -9))
    forced, shrunk = (kueue.create(queued_job(name, 2)) for name in ("forced", "shrunk"))
    ranked = kueue.create(queued_job("ranked", rank="low"))
    kueue.expect_states(forced="ExceedsMaxQuota", shrunk="ExceedsMaxQuota")
    kueue.expect_events(ranked, "WorkloadPriorityClassNotFound")
    assert "ranked" not in kueue.workloads()

    kueue.edit("jobs", "forced", suspend=False)
    kueue.expect_restored(forced)
    uid = kueue.workload("shrunk")["metadata"]["uid"]
    kueue.edit("jobs", "shrunk", parallelism=1)
    kueue.expect_running(shrunk=1, forced=0)
    kueue.expect_events(shrunk, "UpdatedWorkload")
    assert kueue.workload("shrunk")["metadata"]["uid"] == uid

    kueue.create(priority_class("low", -1))
    eventually(priority, ("low", -1))
    label("ranked", PRIORITY, "lowest")
    eventually(priority, ("lowest", -9))
    kueue.expect_states(ranked="WaitingForQuota")
    kueue.api.patch("workloadpriorityclasses", "lowest", {"value": 9})
    eventually(priority, ("lowest", 9))
    kueue.expect_running(ranked=1, shrunk=0)

    label("shrunk", QUEUE, "other")
    kueue.expect_running(ranked=1, shrunk=1)
    assert kueue.pods_of("shrunk")[0]["metadata"]["labels"][f"{K}cluster-queue-name"] == "other"


def test_prebuilt_workloads(kueue: KueueSite) -> None:
    kueue.start(*pool("a"), *queues("team", {"a": 8}))
    for name, pods in (("fits", 2), ("differs", 3)):
        sets = [{"name": "main", "count": 2, "template": queued_job("")["spec"]["template"]}]
        kueue.create(resource("Workload", f"for-{name}", queueName="team", podSets=sets))
        kueue.expect_states(**{f"for-{name}": "Admitted"})
        prebuilt = {f"{K}prebuilt-workload-name": f"for-{name}"}
        kueue.create(queued(queued_job(name, pods), **prebuilt))
    kueue.expect_running(fits=2, differs=0)
    eventually(lambda: sorted(kueue.states().values()), ["Admitted", "OutOfSync"])
    assert kueue.workload("fits")["metadata"]["name"] == "for-fits"
    eventually(kueue.usage, {"a": 2})
    assert kueue.workload("fits")["status"]["admission"]["podSetAssignments"][0]["flavors"] == {
        GPU: "a"
    }


def test_a_job_that_is_deleted_without_its_workload_frees_its_quota(kueue: KueueSite) -> None:
    kueue.start(*pool("a"), *queues("team", {"a": 2}), queued_job("first", 2))
    kueue.expect_running(first=2)
    kueue.create(queued_job("second", 2))
    path = "/apis/batch/v1/namespaces/default/jobs/first"
    kueue.api.request("DELETE", path, {"propagationPolicy": "Orphan"})
    kueue.expect_running(second=2)
    eventually(
        lambda: [conditions(each).get("Finished") for each in kueue.api.list("workloads")],
        ["True OwnerNotFound", None],
    )
