"""Faults that other GPU schedulers are known for, and bad input."""

import time

import pytest

from e2e.manifests import manifest, members, pod_group, with_metadata, with_spec
from e2e.site import QUIET_SECONDS, Site, condition, eventually
from testbed import GPU, Json, node, pod, queue


def test_t1_cycles_and_missing_parents(site: Site) -> None:
    parents = {"ok": "", "x": "y", "y": "x", "leaf": "x", "self": "self", "orphan": "gone"}
    used = ("ok", "leaf", "self", "orphan")
    site.create(node("n"), *(queue(name, parent, quota=2) for name, parent in parents.items()))
    site.create(*(pod(name, queue=name) for name in used))
    site.api.patch("namespaces", "default", {"metadata": {"labels": {"touched": "yes"}}})
    site.restart()
    site.expect(
        {"ok": "n", "leaf": "ParentCycle", "self": "ParentCycle", "orphan": "ParentDoesNotExist"}
    )
    for name, cause in {"leaf": "x -> y -> x", "self": "self -> self", "orphan": "'gone'"}.items():
        site.expect_message(name, cause)
        eventually(
            lambda n=name, c=cause: c in condition(site.api.get("queues", n), "Ready")["message"],
            True,
        )
    assert condition(site.api.get("queues", "orphan"), "Orphan")["status"] == "True"

    for name in ("y", "self"):
        site.api.patch("queues", name, {"spec": {"parentQueue": None}})
    site.create(queue("gone", quota=2))
    site.expect(dict.fromkeys(used, "n"))
    eventually(lambda: condition(site.api.get("queues", "orphan"), "Orphan"), {})

    site.api.delete("queues", "gone")
    site.create(pod("five", 5, "ok"))
    site.expect_message("five", "4 of 8 GPUs used")
    site.expect(dict.fromkeys(used, "n"))


@pytest.mark.parametrize(
    ("resource", "limit", "asked", "running", "cap"),
    [("cpu", 4000, "500m", 8, "4 cores"), ("memory", 8192, "1Gi", 7, "7.63Gi")],
)
def test_u1_units(
    site: Site, resource: str, limit: int, asked: str, running: int, cap: str
) -> None:
    site.create(node("n", 0, "16", "64Gi"))
    site.create(with_spec(queue("q"), resources={resource: {"limit": limit}}))
    site.create(*(pod(f"p{i}", 0, "q", requests={resource: asked}) for i in range(10)))
    site.expect_tally(bound=running, OverLimit=10 - running)
    site.expect_message("p9", "'q'", cap)


def test_q1_an_empty_group_keeps_no_quota(site: Site) -> None:
    site.create(node("n"), queue("q", quota=8, limit=8), pod_group("g1", 2, "q"))
    site.create(*members("g1", 2, gpus=4))
    site.expect_tally(bound=2)
    site.create(pod("next", 8, "q"))
    site.expect({"next": "OverLimit"})

    site.cluster.kubelet.pause()
    site.api.delete("pods", "g1-0")
    site.api.delete("pods", "g1-1")
    time.sleep(QUIET_SECONDS)
    site.expect_gpus(q=8)
    assert site.fates()["next"] != "n"

    site.cluster.kubelet.resume()
    eventually(site.fates, {"next": "n"})
    site.expect_gpus(q=8)
    eventually(
        lambda: site.api.get("podgroups", "g1")["status"]["resourcesStatus"]["allocated"][GPU], "0"
    )


def test_m1_the_reason_follows_the_cause(site: Site) -> None:
    site.create(node("n1"), queue("q", quota=6, limit=6), pod_group("g", 2, "q"))
    site.create(*members("g", 10))
    site.expect_tally(bound=6, OverLimit=4)
    limit = "needs 1 GPU, which would exceed the limit of queue 'q' (6 of 6 GPUs used)"
    eventually(site.messages, [limit] * 4)

    site.api.patch("queues", "q", {"spec": {"resources": {"gpu": {"limit": 12}}}})
    site.expect_tally(bound=8, Unschedulable=2)
    eventually(site.messages, ["needs 1 GPU, but no GPU is free (8 of 8 GPUs used)"] * 2)

    site.create(node("n2"))
    site.expect_tally(bound=10)
    site.settle()
    for each in site.api.list("pods"):
        said = condition(each, "PodScheduled")
        assert (said["status"], said.get("reason"), said.get("message")) == ("True", None, None)
    assert not site.api.get("podgroups", "g")["status"].get("schedulingConditions")


def test_a_queue_with_a_bad_amount_harms_only_itself(site: Site) -> None:
    bad: dict[str, Json] = {
        "huge": {"quota": 1e20},
        "huge-text": {"limit": "9999999999Ei"},
        "word": {"limit": "abc"},
        "empty": {"limit": ""},
        "map": {"quota": {"gpus": 1}},
        "list": {"limit": [1]},
        "truth": {"limit": True},
        "negative": {"limit": -2},
        "weight": {"overQuotaWeight": -1},
    }
    site.create(node("n"), queue("parent"), queue("good", "parent", quota=1))
    site.create(*(queue(name, "parent", **gpu) for name, gpu in bad.items()))
    site.create(*(pod(name, queue=name) for name in [*bad, "good"]))
    site.expect({"good": "n", **dict.fromkeys(bad, "InvalidQueue")})
    for name, gpu in bad.items():
        site.expect_message(name, f"'{name}'", f"spec.resources.gpu.{next(iter(gpu))}")
        eventually(lambda n=name: condition(site.api.get("queues", n), "Ready")["status"], "False")

    site.api.patch("queues", "word", {"spec": {"resources": {"gpu": {"limit": "1"}}}})
    site.expect({"word": "n"})


def test_a_pod_with_a_huge_request_harms_only_itself(site: Site) -> None:
    site.create(node("n"), *(pod(f"huge-{i}", 2**62, requests={"cpu": "1e30"}) for i in range(3)))
    site.create(pod("plain"))
    site.expect_tally(bound=1, InvalidRequest=3)
    site.expect({"plain": "n"})


def test_non_preemptible_work_stays_within_every_quota(site: Site) -> None:
    site.create(node("n"), queue("org", quota=2), queue("team", "org", quota=4))
    first = site.create(with_spec(pod("a", 2, "team"), priorityClassName="build"))
    site.expect({"a": "n"})
    second = site.create(with_spec(pod("b", 1, "team"), priorityClassName="build"))
    site.create(pod("c", 1, "team"))
    site.expect({"b": "NonPreemptibleOverQuota", "c": "n"})
    site.expect_message("b", "'org'", "2 of 2 GPUs")

    eventually(lambda: len(site.group_of(second)["status"]["schedulingConditions"]), 1)
    (waiting,) = site.group_of(second)["status"]["schedulingConditions"]
    assert (waiting["type"], waiting["nodePool"]) == ("UnschedulableOnNodePool", "default")
    assert waiting["reasons"][0]["reason"] == "NonPreemptibleOverQuota"
    assert waiting["reasons"][0]["details"]["queueDetails"]["name"] == "org"
    eventually(lambda: site.events(second), [("Warning", "FailedScheduling")])
    eventually(lambda: site.events(site.group_of(second)), [("Normal", "Unschedulable")])

    site.cluster.kubelet.finish(first["metadata"]["name"])
    site.expect({"b": "n"})
    eventually(lambda: site.group_of(second)["status"].get("schedulingConditions"), None)


def test_surplus_follows_weights(idle_site: Site) -> None:
    site = idle_site
    site.create(node("n", 16), queue("a", quota=2, overQuotaWeight=3), queue("b", quota=2))
    site.create(*(pod(f"{name}-{i}", queue=name) for name in "ba" for i in range(14)))
    site.scheduler.start()
    site.expect_gpus(a=11, b=5)
    assert [site.queue_status(name)["fairShare"]["gpu"] for name in "ab"] == ["11", "5"]


@pytest.mark.parametrize("scheduler", ["running", "stopped"])
def test_d1_an_incomplete_group_can_be_deleted(site: Site, scheduler: str) -> None:
    space = f"doomed-{scheduler}"
    site.create(node("n"), queue("q", quota=8), manifest("v1", "Namespace", space, {}))
    site.create(with_metadata(pod_group("g", 5, "q"), namespace=space))
    site.create(*members("g", 2, namespace=space))
    alone = site.create(pod("alone", 9, "q", space))
    site.expect_tally(GangIncomplete=2, Unschedulable=1)
    site.group_of(alone)
    eventually(lambda: site.queue_status("q")["waitingPods"], 3)

    if scheduler == "stopped":
        site.scheduler.stop()
    for name in site.fates():
        site.api.delete("pods", name, space)
    assert site.fates() == {}
    if scheduler == "running":
        eventually(lambda: site.queue_status("q")["waitingPods"], 0)
        assert site.queue_status("q")["requested"]["gpu"] == "0"
    # The garbage collector looks for new kinds only every 30 s.
    eventually(
        lambda: [g["metadata"]["name"] for g in site.api.list("podgroups", space)], ["g"], 60
    )

    site.api.delete("namespaces", space)
    site.api.delete("queues", "q")
    assert not site.api.list("queues", fieldSelector="metadata.name=q")
    eventually(lambda: site.api.list("namespaces", fieldSelector=f"metadata.name={space}"), [], 60)
