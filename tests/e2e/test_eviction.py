"""Reclaim, preemption, broken gangs, time limits and usage history on a real control plane."""

import json
import time

from e2e.manifests import (
    HISTORY,
    MIN_MEMBER,
    QUEUE_LABEL,
    job,
    manifest,
    members,
    pod_group,
    settings,
    with_metadata,
)
from e2e.site import PATIENCE, QUIET_SECONDS, Site, condition, eventually
from testbed import Json, node, pod, queue, wait_for

LIMIT = "allot.scheduler/time-limit"
HOLD = "allot.scheduler/hold"


def ranked(work: Json, priority_class: str) -> Json:
    labels = work["metadata"]["labels"] | {"priorityClassName": priority_class}
    return with_metadata(work, labels=labels)


def priority_class(site: Site, value: int) -> str:
    name = f"rank-{value}"
    site.create(
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": name},
            "value": value,
        }
    )
    return name


def leaving(site: Site) -> list[str]:
    pods = [each["metadata"] for each in site.api.list("pods")]
    return sorted(each["name"] for each in pods if "deletionTimestamp" in each)


def wait_running(site: Site, count: int) -> None:
    eventually(lambda: len(site.api.list("pods", fieldSelector="status.phase=Running")), count)


def evictions(site: Site, since: int = 0) -> int:
    """How many the API server has granted, once the writes have stopped."""
    return site.settle()["pods/eviction 201"] - since


def test_l1_the_victim_does_not_win_its_place_back_across_a_restart(site: Site) -> None:
    before = site.writes()["pods/eviction 201"]
    site.create(node("n"), queue("a", quota=3), queue("b", quota=5))
    site.create(pod("a1", 4, "a"), pod("b1", 1, "b"))
    wait_running(site, 2)
    site.cluster.kubelet.pause()
    b2 = site.create(pod("b2", 4, "b"))
    eventually(lambda: leaving(site), ["a1"])

    a1 = site.api.get("pods", "a1")
    assert condition(a1, "DisruptionTarget")["status"] == "True"
    assert a1["metadata"]["deletionGracePeriodSeconds"] == 30
    eventually(lambda: "Preempted" in [reason for _, reason in site.events(a1)], True)
    (said,) = site.api.list("events", fieldSelector="involvedObject.name=a1,reason=Preempted")
    assert all(part in said["message"] for part in ("b2", "'b'", "within its quota"))
    eventually(lambda: "Evict" in [reason for _, reason in site.events(site.group_of(a1))], True)
    hold = json.loads(site.group_of(b2)["metadata"]["annotations"][HOLD])
    assert (hold["version"], hold["nodes"]) == (1, [["n", 1]])
    eventually(lambda: site.api.get("pods", "b2")["status"]["nominatedNodeName"], "n")

    site.scheduler.kill()
    site.create(pod("a1-again", 4, "a"))
    site.scheduler.start()
    site.expect({"b2": "WaitingForRoom"})
    site.cluster.kubelet.resume()
    site.expect({"b1": "n", "b2": "n"})
    site.expect_gpus(a=0, b=5)
    eventually(lambda: HOLD in site.group_of(b2)["metadata"].get("annotations", {}), False)
    assert evictions(site, before) == 1
    assert "nodeName" not in site.api.get("pods", "a1-again")["spec"]


def test_e1_enough_in_total_but_not_on_one_node(site: Site) -> None:
    before = site.writes()["pods/eviction 201"]
    site.create(queue("q", quota=16))
    for count, name in ((3, "a"), (6, "b")):
        site.create(node(name), ranked(pod(f"{name}-firm", 6, "q"), "build"))
        site.create(pod(f"{name}-0", 1, "q"), pod(f"{name}-1", 1, "q"))
        wait_running(site, count)
    site.create(ranked(pod("big", 4, "q"), priority_class(site, 75)))
    site.expect_message("big")
    assert evictions(site, before) == 0
    site.expect_gpus(q=16)

    site.create(ranked(pod("small", 1, "q"), priority_class(site, 60)))
    eventually(lambda: "nodeName" in site.api.get("pods", "small")["spec"], True)
    assert evictions(site, before) == 1
    assert {"a-firm", "b-firm"} <= site.fates().keys()
    assert "nodeName" not in site.api.get("pods", "big")["spec"]


def break_a_gang(site: Site, **spec: str) -> str:
    """Cordons n2 and replaces the gang's pod on it. Returns the name of the survivor."""
    site.create(node("n1"), node("n2"), queue("q", quota=16), pod_group("gang", 2, "q", **spec))
    *first, replacement = members("gang", 3, gpus=8)
    site.create(*first)
    wait_running(site, 2)
    on = {where: name for name, where in site.fates().items()}
    site.create(pod("other", 8, "q"))
    site.api.patch("nodes", "n2", {"spec": {"unschedulable": True}})
    site.expect_message("other", "cordon")
    site.api.delete("pods", on["n2"], gracePeriodSeconds=0)
    site.create(replacement)
    return on["n1"]


def test_g1_a_gang_is_mended_first(site: Site) -> None:
    before = site.writes()["pods/eviction 201"]
    survivor = break_a_gang(site)
    site.expect_message("gang-2")
    site.api.patch("nodes", "n2", {"spec": {"unschedulable": False}})
    site.expect({survivor: "n1", "gang-2": "n2"})
    assert evictions(site, before) == 0
    assert "nodeName" not in site.api.get("pods", "other")["spec"]


def test_g1_a_gang_that_cannot_be_mended_is_released(site: Site) -> None:
    survivor = break_a_gang(site, stalenessGracePeriod="5s")
    site.expect({"other": "n1"})
    # Its room is free once it has ended, a moment before the kubelet removes it.
    left = site.api.list("pods", fieldSelector=f"metadata.name={survivor}")
    assert [each["status"]["phase"] for each in left] in ([], ["Failed"])
    eventually(lambda: survivor in site.fates(), False)
    assert "nodeName" not in site.api.get("pods", "gang-2")["spec"]


def test_the_twenty_gpu_story(site: Site) -> None:
    def submit(name: str, team: str) -> None:
        site.create(job(name, 1, 4, labels={QUEUE_LABEL: team}))

    before = site.writes()["pods/eviction 201"]
    site.create(*(node(f"n{i}", 4) for i in range(5)))
    for team, (quota, limit) in {"alpha": (8, 16), "beta": (8, 12), "gamma": (4, 32)}.items():
        site.create(queue(team, quota=quota, limit=limit))
    for i, team in enumerate(["alpha", "alpha", "alpha", "beta", "gamma"]):
        submit(f"{team}-{i}", team)
    site.expect_gpus(alpha=12, beta=4, gamma=4)
    submit("more-0", "beta")
    submit("more-1", "beta")
    site.expect_gpus(alpha=8, beta=8, gamma=4)
    assert evictions(site, before) == 1
    assert sum(name.startswith("more") and at[0] == "n" for name, at in site.fates().items()) == 1


def test_a_budget_protects_a_whole_gang_until_it_allows_all_of_it(site: Site) -> None:
    spec = {"selector": {"matchLabels": {"app": "guarded"}}, "minAvailable": 1}
    site.create(node("n"), queue("a"), queue("b", quota=8), pod_group("gang", 2, "a"))
    site.create(*(with_metadata(p, labels={"app": "guarded"}) for p in members("gang", 2, gpus=4)))
    site.create(manifest("policy/v1", "PodDisruptionBudget", "guard", spec))
    eventually(
        lambda: site.api.get("poddisruptionbudgets", "guard")["status"]["disruptionsAllowed"], 1
    )
    time.sleep(QUIET_SECONDS)
    site.create(pod("owner", 1, "b"))
    site.expect_message("owner")
    site.settle()
    site.expect({"gang-0": "n", "gang-1": "n"})
    assert leaving(site) == []

    site.api.patch("poddisruptionbudgets", "guard", {"spec": {"minAvailable": 0}})
    eventually(site.fates, {"owner": "n"})


def test_the_pause_switch_is_reloaded(site: Site) -> None:
    site.create(settings("evictions: {paused: true}"), node("n"), queue("a"), queue("b", quota=8))
    site.restart()
    site.create(pod("borrower", 8, "a"))
    wait_running(site, 1)
    site.create(pod("owner", 8, "b"))
    site.expect_message("owner")
    site.settle()
    site.expect({"borrower": "n"})
    site.api.delete("configmaps", "kai-scheduler-config", "kai-scheduler")
    eventually(site.fates, {"owner": "n"})


def test_a_time_limit_ends_a_job_until_it_is_raised(site: Site) -> None:
    annotations = {LIMIT: "2s", MIN_MEMBER: "1"}
    site.create(node("n"))
    limited = site.create(job("limited", 1, annotations=annotations))
    eventually(
        lambda: "allot.scheduler/timed-out" in site.group_of(limited)["metadata"]["annotations"],
        True,
    )
    site.restart()
    eventually(lambda: site.api.get("jobs", "limited")["spec"]["suspend"], True)
    eventually(site.fates, {})
    site.api.patch("jobs", "limited", {"metadata": {"annotations": annotations | {LIMIT: "1h"}}})
    site.expect_tally(bound=1)


def test_usage_history_outlives_a_restart(site: Site) -> None:
    """Without its past, `a` would go first: its pod is the older."""
    site.create(settings("timeBasedFairshare: {enabled: true, windowDuration: 10m}"))
    site.create(node("n"), queue("a"), queue("b"))
    site.restart()
    site.create(pod("past", 8, "a"))
    wait_running(site, 1)
    time.sleep(3)
    site.scheduler.stop()
    stored = json.loads(site.api.get("queues", "a")["metadata"]["annotations"][HISTORY])
    assert stored["version"] == 1
    assert stored["queue"]

    site.api.delete("pods", "past")
    wait_for(lambda: not site.fates(), "the pod to go", PATIENCE)
    site.create(pod("a-next", 8, "a"), pod("b-next", 8, "b"))
    site.scheduler.start()
    site.expect({"b-next": "n"})
