"""Quota, limit, weight, priority and dominant-resource fairness, with all work there at once."""

import pytest
from manifests import classes, job, node, nodes, pod, queue, settings, thing
from simulator import simulate

from testbed import ROOT


def hungry(*names, pods=70):
    return [job(f"{name}-work", name, pods) for name in names]


def test_quota_first_then_weight():
    result = simulate(
        nodes(2),
        [queue("a", 2), queue("b", 2, weight=2), queue("c", 4, weight=3)],
        [job("small", "a", 3), hungry("b", "c")],
    )
    assert result.amounts("fairShare") == result.gpus() == {"a": 3, "b": 4, "c": 9}


def test_a_tree_divides_level_by_level():
    result = simulate(
        nodes(8),
        [queue("prod", 40, 56, 3), queue("dev", 16, 32), queue("lab", 8, 24, 0.5)],
        [queue("train", 24, 40, 2, "prod"), queue("serve", 16, 24, 3, "prod")],
        [job("t", "train", 40), job("s", "serve", 20), job("d", "dev", 4), job("l", "lab", 30)],
    )
    expected = {"prod": 50, "dev": 4, "lab": 10, "train": 30, "serve": 20}
    assert result.amounts("fairShare") == result.gpus() == expected


def test_the_oldest_queue_gets_the_odd_gpu():
    result = simulate(nodes(1, 10), [queue(name) for name in "cba"], hungry(*"abc"))
    assert result.gpus() == {"c": 4, "b": 3, "a": 3}


def test_queue_priority_takes_the_surplus_but_no_guarantee():
    urgent = queue("urgent", spec={"priority": 200})
    result = simulate(nodes(1), queue("calm", 2, weight=100), urgent, hungry("calm", "urgent"))
    assert result.gpus() == {"calm": 2, "urgent": 6}


@pytest.mark.parametrize(("wanted", "left"), [(20, 0), (5, 3)])
def test_weight_zero_gets_only_what_nobody_wants(wanted, left):
    work = [hungry("meek"), job("bold-work", "bold", wanted)]
    result = simulate(nodes(1), queue("meek", weight=0), queue("bold"), work)
    assert result.gpus()["meek"] == left


def test_dominant_resources_are_equalised():
    cpu_heavy = job("a-work", "a", 20, 1, asks={"cpu": 6})
    gpu_heavy = job("b-work", "b", 20, 3, asks={"cpu": 2})
    result = simulate(node("n", 16, cpu=32), queue("a"), queue("b"), cpu_heavy, gpu_heavy)
    assert result.running() == {"a-work": 4, "b-work": 4}


def test_a_cpu_hog_does_not_block_anothers_gpus():
    hog = job("hog", "a", 100, 0, asks={"cpu": 1})
    training = job("training", "b", 8, 1, asks={"cpu": 2})
    result = simulate(node("n", 8, cpu=32), queue("a", 4), queue("b", 4), hog, training)
    assert result.running() == {"hog": 16, "training": 8}


def test_a_hopeless_gang_does_not_cost_its_queue_its_share():
    giant = job("giant", "a", 50, gang=50)
    result = simulate(nodes(1), queue("a"), queue("b"), giant, hungry("a", "b"))
    assert result.gpus() == {"a": 4, "b": 4}


def test_a_limit_holds_at_every_level():
    tree = [queue("top", limit=5), queue("mid", parent="top"), queue("q", limit=7, parent="mid")]
    result = simulate(nodes(1), tree, hungry("q"))
    assert result.gpus()["q"] == 5
    assert result.why("q-work") == (
        "OverLimit",
        "needs 1 GPU, which would exceed the limit of queue 'top' (5 of 5 GPUs used)",
    )


def test_non_preemptible_work_stays_within_quota_at_every_level():
    tree = [queue("dept", 3), queue("a", 2, parent="dept"), queue("b", 2, parent="dept")]
    work = [job(f"{name}-build", name, 3, priority="build") for name in "ab"]
    result = simulate(nodes(1), tree, work, job("borrower", "b", 9))
    assert result.running() == {"a-build": 1, "b-build": 2, "borrower": 5}
    assert "quota of queue 'b' (2 of 2 GPUs" in result.why("b-build")[1]
    assert "quota of queue 'dept' (3 of 3 GPUs" in result.why("a-build")[1]


@pytest.mark.parametrize(
    ("priority", "label", "starts"),
    [
        (99, None, True),
        (100, None, False),
        (100, "preemptible", True),
        (1, "non-preemptible", False),
    ],
)
def test_preemptibility_follows_priority_unless_stated(priority, label, starts):
    labels = {"kai.scheduler/preemptibility": label} if label else None
    result = simulate(
        nodes(1), classes(priority), queue("q"), pod("p", priority=priority, labels=labels)
    )
    assert ("p" in result.running()) == starts


def test_work_in_a_parent_has_the_quota_that_its_children_leave():
    tree = [queue("dept", 6), queue("team", 4, parent="dept")]
    result = simulate(nodes(1), tree, job("own", "dept", 3, priority="build"), hungry("team"))
    assert result.running() == {"own": 2, "team-work": 6}
    assert "that queue 'dept' has left after its children (2 of 2" in result.why("own")[1]


def test_within_a_queue_priority_then_minimum_then_age():
    work = [job("elastic", pods=3), pod("older"), pod("newer"), pod("urgent", priority=75)]
    result = simulate(nodes(1), classes(75), queue("q"), work)
    order = [event["workload"] for event in result.events("bind")]
    assert order == ["urgent", "elastic", "older", "newer", "elastic", "elastic"]


def test_what_others_hold_or_is_cordoned_is_not_shared():
    foreign = pod("foreign", None, 2, spec={"schedulerName": "other", "nodeName": "n0"})
    cordoned = node("off", spec={"unschedulable": True})
    result = simulate(nodes(1), cordoned, foreign, queue("a"), queue("b"), hungry("a", "b"))
    assert result.amounts("fairShare") == result.gpus() == {"a": 3, "b": 3}


def test_a_tree_may_be_very_deep():
    depth = 20000
    chain = [queue(f"q{i}", 1, parent=f"q{i - 1}" if i else None) for i in range(depth)]
    result = simulate(
        nodes(1), chain, job("deep", f"q{depth - 1}", 2, priority="build"), check=False
    )
    assert result.running() == {"deep": 1}
    assert result.gpus()["q0"] == 1


@pytest.mark.parametrize(
    ("owner", "on_pod", "on_namespace", "expected"),
    [
        ({"runai/queue": "b"}, {"kai.scheduler/queue": "a"}, {}, "a"),
        ({"kai.scheduler/queue": "a"}, {"kai.scheduler/queue": "b"}, {}, "a"),
        ({"project": "a"}, {"runai/queue": "b"}, {}, "b"),
        ({}, {"project": "a"}, {"runai/queue": "b"}, "a"),
        ({}, {}, {"runai/queue": "a", "kai.scheduler/queue": "b"}, "a"),
        ({}, {}, {"kai.scheduler/queue": "b"}, "b"),
        ({}, {}, {}, "default-queue"),
    ],
)
def test_which_queue(owner, on_pod, on_namespace, expected):
    work = job("work", None, labels=owner, namespace="team")
    work["spec"]["template"]["metadata"] = {"labels": on_pod}
    namespace = thing("v1", "Namespace", "team", labels=on_namespace)
    defaults = [ROOT / "deploy/defaults.yaml"]
    result = simulate(nodes(1), queue("a"), queue("b"), work, namespace, files=defaults)
    assert [(pod["queue"], pod["phase"]) for pod in result.pods.values()] == [(expected, "Running")]


def test_strict_kai_makes_omissions_zero_while_it_is_set():
    strict = [settings("strictKai: true"), settings("strictKai: 7", at=10), settings("{}", at=20)]
    objects = [nodes(1), strict, queue("q", 4, 4), pod("gpu"), pod("both", asks={"cpu": 1})]
    during = simulate(objects, until=15)
    assert during.running() == {"gpu": 1}
    assert "limit of queue 'q' (0 of 0 cores used)" in during.why("both")[1]
    assert "strictKai: expected true or false" in during.warnings
    assert simulate(objects).times("bind", "both") == [20]


def test_the_guide_runs_unchanged(shared):
    files = [ROOT / "deploy/defaults.yaml", shared / "guides/kai-queues.yaml"]
    result = simulate(nodes(8), files=files)
    assert result.running() == {"large-training": 4, "model-server": 2}
    assert (result.gpus()["production"], result.warnings) == (10, "")
