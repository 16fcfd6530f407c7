"""Faults that other schedulers shipped, each as a scenario."""

import pytest
from manifests import job, member, node, nodes, pod, pod_group, queue, thing
from simulator import simulate


def test_t1_cycles_and_missing_parents_harm_only_themselves():
    parents = {"ok": None, "x": "y", "y": "x", "leaf": "x", "self": "self", "orphan": "gone"}
    objects = [
        nodes(1),
        [queue(name, 2, parent=parent) for name, parent in parents.items()],
        [job(f"in-{name}", name) for name in ("ok", "leaf", "self", "orphan")],
        thing("v1", "Namespace", "default", labels={"changed": "yes"}, at=5),
        [queue("y", 2, at=10), queue("self", 2, at=10), queue("gone", 2, at=10, until=20)],
    ]
    broken = simulate(objects, until=9)
    assert broken.running() == {"in-ok": 1}
    causes = {"leaf": "(x -> y -> x)", "self": "(self -> self)", "orphan": "'gone' does not exist"}
    for name, cause in causes.items():
        assert cause in broken.why(f"in-{name}")[1]
        assert cause in broken.queues[name]["message"]
        assert cause in broken.warnings
    end = simulate(objects, until=620)
    assert end.times("bind") == [0, 10, 10, 10]
    assert (len(end.running()), end.raw["summary"]["gpusAllocated"]) == (4, 4)


@pytest.mark.parametrize(
    ("spec", "asks", "running", "cap"),
    [
        ({"resources": {"cpu": {"limit": 4000}}}, {"cpu": "500m"}, 8, "4 of 4 cores"),
        ({"resources": {"memory": {"limit": 8192}}}, {"memory": "1Gi"}, 7, "7Gi of 8192M (7.63Gi)"),
        ({"resources": {"cpu": {"limit": "4"}}}, {"cpu": "500m"}, 8, "4 of 4 cores"),
        ({"resources": {"memory": {"limit": "8Gi"}}}, {"memory": "1Gi"}, 8, "8Gi of 8Gi"),
        (
            {"resources": {"cpu": {"limit": 4}, "memory": {"quota": "1Gi"}}},
            {"cpu": "500m"},
            8,
            "4 of 4 cores",
        ),
        ({"resourceQuota": {"cpu": {"limit": 4}}}, {"cpu": "500m"}, 8, "4 of 4 cores"),
    ],
)
def test_u1_the_same_number_in_different_units(spec, asks, running, cap):
    jobs = [job(f"j{i}", gpus=0, asks=asks) for i in range(10)]
    result = simulate(node("n", 0, cpu=16, memory="64Gi"), queue("q", spec=spec), jobs)
    assert len(result.running()) == running
    assert f"({cap} used)" in result.why("j9")[1]


def test_q1_an_empty_group_keeps_no_quota():
    objects = [
        [nodes(1), queue("q", 8, 8), pod_group("g1", spec={"minMember": 2})],
        [member(name, "g1", 4, until=100) for name in "ab"],
        job("next", gpus=8, at=1),
    ]
    leaving = simulate(objects, until=129)
    assert (leaving.gpus(), len(leaving.where("Terminating"))) == ({"q": 8}, 2)
    end = simulate(objects, until=730)
    assert (end.times("bind", "next"), end.gpus(), list(end.pods)) == ([130], {"q": 8}, ["next-0"])


def test_pods_stay_charged_while_they_outlive_their_owner():
    result = simulate(nodes(1), queue("q"), job("work", pods=2, until=10), until=20)
    assert result.gpus() == {"q": 2}


def test_d1_an_incomplete_group_can_be_deleted():
    objects = [
        [nodes(1), queue("q", 8, until=30), thing("v1", "Namespace", "team", until=20)],
        pod_group("g", spec={"minMember": 5}, namespace="team"),
        [member(name, "g", namespace="team", until=10) for name in "ab"],
    ]
    assert simulate(objects, until=9).amounts("requested") == {"q": 2}
    gone = simulate(objects, until=10)
    assert (gone.pods, gone.amounts("requested")) == ({}, {"q": 0})
    assert simulate(objects).queues == {}


def test_m1_the_reason_follows_the_cause():
    objects = [
        [node("n0"), queue("q", 6, 6), job("elastic", pods=10, gang=2)],
        [queue("q", 6, 12, at=10), node("n1", at=20)],
    ]
    limited, full, end = (simulate(objects, until=time) for time in (5, 15, 25))
    assert [len(result.placed()) for result in (limited, full, end)] == [6, 8, 10]
    assert limited.why("elastic") == (
        "OverLimit",
        "needs 1 GPU, which would exceed the limit of queue 'q' (6 of 6 GPUs used)",
    )
    assert full.why("elastic") == (
        "Unschedulable",
        "needs 1 GPU, but no GPU is free (8 of 8 GPUs used)",
    )
    assert {(pod["reason"], pod["message"]) for pod in end.pods.values()} == {("", "")}


@pytest.mark.parametrize("amount", ["abc", 1e30, 10**20, -2, "8Ei", {"a": 1}, True, "1K"])
def test_a_bad_amount_is_reported_and_never_becomes_zero_or_unlimited(amount):
    work = [pod("p", "bad"), pod("greedy", "good", amount), pod("fine", "good")]
    result = simulate(nodes(1), queue("bad", 1, amount), queue("good"), work)
    assert result.running() == {"fine": 1}
    assert "spec.resources.gpu.limit: " in result.why("p")[1]
    assert result.why("greedy")[0] == "InvalidRequest"
    assert "Queue bad (standard input:2)" in result.warnings


def test_sums_of_huge_requests_do_not_wrap():
    huge = job("huge", pods=50, gpus=0, asks={"memory": "4Ei"})
    foreign = {"schedulerName": "other", "nodeName": "n0"}
    squatters = [pod(f"s{i}", None, 0, {"memory": "4Ei"}, foreign) for i in range(4)]
    result = simulate(nodes(2), queue("q"), huge, squatters, pod("fine", asks={"memory": "1Gi"}))
    assert result.placed()["fine"] == "n1"
    assert result.amounts("requested", "memory") == {"q": 50 * 2**62 + 2**30}
