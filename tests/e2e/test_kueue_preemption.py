"""Preempting real Jobs, within Kueue's queues and between them and Queues."""

from e2e.kueue import (
    POOL,
    K,
    KueueSite,
    conditions,
    evictions,
    gpu_groups,
    pool,
    priority_class,
    queued_job,
    queues,
    resource,
    state,
    title,
    toleration,
)
from e2e.site import condition, eventually
from testbed import Json, node, pod, queue

HOLD = "allot.scheduler/hold"
BY_PRIORITY = {"withinClusterQueue": "LowerPriority"}


def holds(obj: Json) -> bool:
    return HOLD in obj["metadata"].get("annotations", {})


def test_a_victim_is_restored_and_later_runs_on_another_flavor(kueue: KueueSite) -> None:
    team = queues("team", {"a": 2, "b": 0}, preemption=BY_PRIORITY)
    kueue.start(*pool("a"), *pool("b"), priority_class("high", 10), *team)
    low = queued_job("low", 2)
    own = {"key": "own", "operator": "Exists"}
    low["spec"]["template"]["spec"]["tolerations"] = [own]
    low["spec"]["template"]["metadata"]["labels"] = {"own": "label"}
    low = kueue.create(low)
    kueue.expect_running(low=2)
    assert set(kueue.fates().values()) == {"a"}

    since = kueue.api.snapshot("workloads")[1]
    kueue.create(queued_job("high", 2, rank="high"))
    held = False
    for each in kueue.history(since):
        held = holds(each) if title(each) == "high" else held
        if state(each) == "Evicted":
            break
    assert held

    kueue.expect_running(high=2, low=0)
    kueue.expect_restored(low)
    kueue.expect_conditions(
        "low",
        QuotaReserved="False WaitingForQuota",
        Admitted="False NoReservation",
        Evicted="True Preempted",
        Preempted="True InClusterQueue",
        Requeued="True Preempted",
    )
    victim = kueue.workload("low")
    assert "high" in condition(victim, "Preempted")["message"]
    kueue.expect_events(victim, "Preempted", "EvictedDueToPreempted")
    kueue.expect_events(low, "Stopped")
    kueue.expect_events(kueue.workload("high"), "PreemptedWorkload")
    eventually(lambda: holds(kueue.workload("high")), False)

    kueue.edit("clusterqueues", "team", resourceGroups=gpu_groups(a=2, b=2))
    kueue.expect_running(high=2, low=2)
    assert {each["spec"]["nodeName"] for each in kueue.pods_of("low")} == {"b"}
    again = kueue.api.get("jobs", "low")
    assert again["spec"]["template"]["spec"]["nodeSelector"] == {POOL: "b"}
    assert again["spec"]["template"]["spec"]["tolerations"] == [own, toleration("b")]
    assert again["spec"]["template"]["metadata"]["labels"][f"{K}podset"] == "main"
    assert not again["status"].get("failed")
    victim = kueue.workload("low")
    assert conditions(victim)["Evicted"] == conditions(victim)["Preempted"] == "False QuotaReserved"
    assert condition(victim, "Evicted")["message"].startswith("Previously: ")
    assert evictions(victim) == {"Preempted": 1}


def test_the_room_is_still_held_after_a_crash_in_mid_eviction(kueue: KueueSite) -> None:
    reclaims = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    kueue.start(
        *pool("a", 4),
        priority_class("high", 10),
        *queues("owner", {"a": 3}, **reclaims),
        *queues("guest", {"a": 1}, cohortName="all"),
    )
    borrower = kueue.create(queued_job("borrower", 2, "guest"))
    kueue.expect_running(borrower=2)
    kueue.cluster.kubelet.pause()
    kueue.create(queued_job("claimant", 3, "owner"))
    kueue.expect_states(borrower="Evicted", claimant="WaitingForPreemptedWorkloads")

    kueue.scheduler.kill()
    kueue.scheduler.start()
    # It would fit in what is free, and goes first in its queue.
    kueue.create(queued_job("thief", 2, "guest", "high"))
    kueue.expect_states(thief="WaitingForQuota", claimant="WaitingForPreemptedWorkloads")
    kueue.expect_restored(borrower)
    kueue.expect_states(borrower="Evicted")
    assert not kueue.pods_of("claimant")

    kueue.cluster.kubelet.resume()
    kueue.expect_running(claimant=3, borrower=0, thief=0)
    kueue.expect_conditions("borrower", Preempted="True InCohortReclamation")
    assert evictions(kueue.workload("borrower")) == {"Preempted": 1}
    assert not evictions(kueue.workload("thief"))


def test_a_guarantee_holds_between_a_queue_and_a_cluster_queue(kueue: KueueSite) -> None:
    kueue.start(
        node("n", 4),
        queue("kai", quota=2),
        priority_class("high", 10),
        resource("ResourceFlavor", "any"),
        resource("Cohort", "all", resourceGroups=gpu_groups(any=2)),
        *queues("team", {"any": 2}, cohortName="all", preemption={"reclaimWithinCohort": "Any"}),
    )
    kueue.create(pod("greedy", 4, "kai"))
    kueue.expect_running(greedy=1)
    kueue.create(queued_job("within", 2, rank="high"))
    kueue.expect_running(within=2, greedy=0)

    borrower = kueue.create(queued_job("borrower", 2))
    kueue.expect_running(borrower=2)
    kueue.create(pod("entitled", 2, "kai"))
    kueue.expect_running(entitled=1, within=2, borrower=0)
    kueue.expect_restored(borrower)
    kueue.expect_states(within="Admitted", borrower="TopologyPlacementFailed")
    assert evictions(kueue.workload("borrower")) == {"Preempted": 1}

    kueue.finish("entitled")
    kueue.expect_running(within=2, borrower=2)
