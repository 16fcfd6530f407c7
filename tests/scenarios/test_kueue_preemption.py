"""Preemption in cohorts, classic and fair; the order by past use; guarantees across dialects."""

import pytest
from kueue import (
    admitted,
    cluster_queue,
    cohort,
    configuration,
    configured,
    local_queue,
    many,
    preempts,
    priorities,
    queued,
    quota,
    victims,
    waits,
)
from manifests import job, node, nodes, queue, settings
from simulator import run, simulate

from testbed import ROOT

ROOMY = [node("n", 1000), priorities(1, 5, 9)]
ANY = preempts(others="Any")
FAIR = configuration(
    fairSharing={"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}
)


@pytest.mark.parametrize(
    ("asked", "wanted"), [(3, {"b2"}), (5, {"b3", "b1"}), (6, {"b2", "b1"}), (7, set())]
)
def test_classic_reclaim_takes_the_fewest_in_order(asked, wanted):
    queues = [cluster_queue("a", 6, "all", **ANY), cluster_queue("b", 6, "all")]
    running = [
        queued("b1", "b", 4),
        queued("b2", "b", 3, at=1),
        queued("b3", "b", 1, at=2),
        queued("b4", "b", 4, priority=5, at=3),
    ]
    result = simulate(ROOMY, queues, running, queued("claim", "a", asked, at=10))
    assert victims(result) == wanted
    assert result.times("bind", "claim") == ([40] if wanted else [])
    assert {(event["reason"], event["by"]) for event in result.events("evict")} <= {
        ("Reclaimed", "claim")
    }


@pytest.mark.parametrize(
    ("policy", "priority", "evicts"),
    [
        ("Never", 9, False),
        ("LowerPriority", 9, True),
        ("LowerPriority", 5, False),
        ("LowerOrNewerEqualPriority", 5, False),
    ],
)
def test_preemption_within_a_queue_follows_its_policy(policy, priority, evicts):
    work = [queued("runs", "q", 4, priority=5), queued("claim", "q", 4, priority=priority, at=10)]
    assert victims(simulate(ROOMY, cluster_queue("q", 4, **preempts(policy)), work)) == (
        {"runs"} if evicts else set()
    )


@pytest.mark.parametrize(
    ("policy", "wanted"), [("LowerPriority", set()), ("LowerOrNewerEqualPriority", {"newer"})]
)
def test_older_work_may_take_the_place_of_newer_work_that_passed_it(policy, wanted):
    work = [
        queued("first", "q", 2, run=100),
        queued("large", "q", 4),
        queued("newer", "q", 2, at=10),
    ]
    assert victims(simulate(ROOMY, cluster_queue("q", 4, **preempts(policy)), work)) == wanted


@pytest.mark.parametrize(
    ("policy", "priority", "evicts"),
    [
        ("Never", 9, False),
        ("LowerPriority", 9, True),
        ("LowerPriority", 5, False),
        ("Any", 1, True),
    ],
)
def test_reclaim_follows_the_claimants_policy(policy, priority, evicts):
    queues = [cluster_queue("a", 4, "all", **preempts(others=policy)), cluster_queue("b", 0, "all")]
    result = simulate(
        ROOMY,
        queues,
        queued("runs", "b", 4, priority=5),
        queued("claim", "a", 4, priority=priority, at=10),
    )
    assert bool(victims(result)) == evicts


@pytest.mark.parametrize(
    ("borrowing", "evicts"),
    [
        (None, False),
        ({"policy": "LowerPriority"}, True),
        ({"policy": "LowerPriority", "maxPriorityThreshold": 5}, True),
        ({"policy": "LowerPriority", "maxPriorityThreshold": 4}, False),
    ],
)
def test_a_borrower_preempts_only_if_it_may(borrowing, evicts):
    queues = [
        cohort("all", 4),
        cluster_queue("a", 0, "all", **preempts(others="Any", borrowing=borrowing)),
        cluster_queue("b", 0, "all"),
    ]
    result = simulate(
        ROOMY,
        queues,
        queued("runs", "b", 4, priority=5),
        queued("claim", "a", 4, priority=9, at=10),
    )
    assert bool(victims(result)) == evicts


def test_a_cohort_reclaims_its_own_quota_for_a_child_that_has_none():
    tree = [
        cohort("lab", 4, "root"),
        cluster_queue("a", 0, "lab", **ANY),
        cluster_queue("outsider", 0, "root"),
        cluster_queue("sibling", 0, "lab"),
    ]
    assert victims(
        simulate(ROOMY, tree, queued("far", "outsider", 4), queued("claim", "a", 4, at=10))
    ) == {"far"}
    assert not victims(
        simulate(ROOMY, tree, queued("near", "sibling", 4), queued("claim", "a", 4, at=10))
    )


def test_other_queues_borrowers_go_before_its_own_lesser_work():
    queues = [
        cluster_queue("a", 4, "all", **preempts("LowerPriority", "Any")),
        cluster_queue("b", 2, "all"),
    ]
    running = [queued("own", "a", 2), many("b", 2, "b", gpus=2, priority=5)]
    assert victims(
        simulate(ROOMY, queues, running, queued("claim", "a", 2, priority=9, at=10))
    ) == {"b1"}


def test_victims_must_free_a_node_and_not_only_quota():
    """A node has 6 GPUs of high priority and 2 of low: a quota of 4 can be had, but no node."""
    running = [
        queued(f"{name}{i}", "q", gpus, priority=p, at=2 * i + at)
        for i in range(2)
        for at, (name, gpus, p) in enumerate([("high", 6, 9), ("low", 2, 1)])
    ]
    cluster = [
        nodes(2),
        priorities(1, 5, 9),
        cluster_queue("q", 16, **preempts("LowerPriority")),
        running,
    ]
    result = simulate(
        cluster,
        queued("big", "q", 4, priority=5, at=10),
        queued("small", "q", 2, priority=5, at=20),
    )
    assert [(event["workload"], event["by"]) for event in result.events("evict")] == [
        ("low1", "small")
    ]
    assert "big" not in result.running()


def test_the_victims_are_those_on_one_node_though_others_are_newer():
    spread = [
        queued(f"low{i}", "q", 4, priority=1, at=i, spec={"nodeSelector": {"at": str(i % 2)}})
        for i in range(4)
    ]
    cluster = [node(f"n{i}", labels={"at": str(i)}) for i in range(2)]
    result = simulate(
        cluster,
        priorities(1, 5),
        cluster_queue("q", 16, **preempts("LowerPriority")),
        spread,
        queued("big", "q", 8, priority=5, at=10),
    )
    assert victims(result) == {"low1", "low3"}
    assert result.times("bind", "big") == [40]


def test_work_with_quota_to_spare_preempts_for_nodes():
    cluster = [nodes(1), priorities(5), cluster_queue("q", 100, **preempts("LowerPriority"))]
    result = simulate(
        cluster, many("low", 4, "q", gpus=2), queued("claim", "q", 4, priority=5, at=10)
    )
    assert victims(result) == {"low2", "low3"}


def test_the_room_is_held_while_victims_leave_at_different_times():
    quick, slow = ({"terminationGracePeriodSeconds": seconds} for seconds in (5, 100))
    queues = [cluster_queue("a", 8, "all", **ANY), cluster_queue("b", 0, "all")]
    work = [
        queued("quick", "b", 4, spec=quick),
        queued("slow", "b", 4, spec=slow),
        queued("claim", "a", 8, at=10),
        queued("sly", "b", 1, at=20),
    ]
    cluster = [nodes(1), queues, work, queue("other"), job("foreign", "other", at=20)]
    assert waits(simulate(cluster, until=50), "claim")[0] == "WaitingForPreemptedWorkloads"
    result = simulate(cluster)
    assert [event["workload"] for event in result.events("bind")] == ["quick", "slow", "claim"]
    assert result.times("bind", "claim") == [110]


def test_a_claimant_that_is_deleted_frees_what_was_held():
    queues = [cluster_queue("a", 8, "all", **ANY), cluster_queue("b", 0, "all")]
    result = simulate(
        nodes(1), queues, queued("runs", "b", 8), queued("claim", "a", 8, at=10, until=20)
    )
    assert admitted(result) == [("runs", 0), ("runs", 40)]


def test_a_victim_keeps_its_place_in_the_queue():
    work = [
        queued("old", "q", 4),
        queued("new", "q", 4, at=5),
        queued("urgent", "q", 4, priority=5, at=10, run=60),
    ]
    result = simulate(ROOMY, cluster_queue("q", 4, **preempts("LowerPriority")), work)
    assert admitted(result) == [("old", 0), ("urgent", 40), ("old", 100)]


def test_the_pause_switch_stops_it():
    work = [queued("runs", "q", 4), queued("claim", "q", 4, priority=5, at=10)]
    paused = [settings("evictions: {paused: true}"), settings("", at=100)]
    assert simulate(ROOMY, paused, cluster_queue("q", 4, **preempts("LowerPriority")), work).times(
        "evict"
    ) == [100]


def sharing(**weights):
    return [
        cohort("all", 12),
        [
            cluster_queue(name, 0, "all", fairSharing={"weight": weight}, **ANY)
            for name, weight in weights.items()
        ],
    ]


def test_fair_sharing_splits_a_cohort_by_weight():
    result = simulate(ROOMY, FAIR, sharing(a=2, b=1), many("b", 12, "b"), many("a", 12, "a", at=10))
    assert result.gpus() == {"all": 12, "a": 8, "b": 4}
    assert len(result.events("evict")) == 8


def test_fair_sharing_admits_by_weight_without_evicting():
    result = simulate(ROOMY, FAIR, sharing(a=3, b=1), many("b", 12, "b"), many("a", 12, "a"))
    assert (result.gpus(), victims(result)) == ({"all": 12, "a": 9, "b": 3}, set())


@pytest.mark.parametrize(
    ("strategies", "evicts"),
    [
        (["LessThanOrEqualToFinalShare", "LessThanInitialShare"], True),
        (["LessThanInitialShare"], True),
        (["LessThanOrEqualToFinalShare"], False),
    ],
)
def test_the_second_strategy_lets_a_smaller_job_in_and_the_victim_cannot_strike_back(
    strategies, evicts
):
    config = configured(configuration(fairSharing={"preemptionStrategies": strategies}))
    result = simulate(
        ROOMY, config, sharing(a=1, b=1), queued("large", "b", 8), queued("claim", "a", 6, at=10)
    )
    assert result.times("evict") == ([10] if evicts else [])
    assert set(result.running()) == {"claim" if evicts else "large"}


def test_the_older_configuration_must_enable_fair_sharing():
    for enable, share in [(None, 0), (True, 6)]:
        config = configuration("v1beta1", fairSharing={"enable": enable})
        assert (
            simulate(
                ROOMY, config, sharing(a=1, b=1), many("b", 12, "b"), many("a", 12, "a", at=10)
            ).gpus()["a"]
            == share
        )


def test_fair_sharing_compares_the_sides_of_a_tree():
    tree = [
        cohort("root", 12),
        cohort("left", parent="root"),
        cluster_queue("right", 0, "root", **ANY),
        [cluster_queue(n, 0, "left", **ANY) for n in ("l1", "l2")],
    ]
    result = simulate(
        ROOMY,
        FAIR,
        tree,
        many("r", 12, "right"),
        many("x", 12, "l1", at=10),
        many("z", 12, "l2", at=100),
    )
    assert result.gpus() == {"root": 12, "left": 6, "l1": 3, "l2": 3, "right": 6}


@pytest.mark.parametrize(("a", "b", "wanted"), [(0, 0, (6, 6)), (0, 1, (0, 12)), (1, 0, (12, 0))])
def test_zero_weights_settle(a, b, wanted):
    result = simulate(ROOMY, FAIR, sharing(a=a, b=b), many("b", 12, "b"), many("a", 12, "a", at=10))
    assert (result.gpus()["a"], result.gpus()["b"]) == wanted
    assert len(result.events("evict")) == wanted[0]


def test_fair_sharing_never_takes_nominal_quota():
    queues = [
        cluster_queue("a", 4, "all", **ANY),
        cluster_queue("b", quota(8), "all", fairSharing={"weight": 0}, **ANY),
    ]
    assert simulate(ROOMY, FAIR, queues, many("b", 12, "b"), many("a", 12, "a", at=10)).gpus() == {
        "all": 12,
        "a": 4,
        "b": 8,
    }


def by_usage(gpus, **weights):
    config = configuration(
        admissionFairSharing={"usageHalfLifeTime": "10m", "usageSamplingInterval": "5m"}
    )
    shared = cluster_queue(
        "q", gpus, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"}
    )
    return [
        ROOMY,
        config,
        shared,
        [local_queue(name, "q", {"fairSharing": {"weight": w}}) for name, w in weights.items()],
    ]


def test_the_local_queue_that_has_used_less_goes_first():
    result = simulate(
        by_usage(1, a=1, b=1), many("a", 3, "a", run=600, priority=9), many("b", 3, "b", run=600)
    )
    assert "".join(name[0] for name, _ in admitted(result)) == "ababab"


def test_each_admission_counts_at_once_and_by_weight():
    result = simulate(
        by_usage(8, a=3, b=1, idle=0), many("i", 8, "idle"), many("a", 8, "a"), many("b", 8, "b")
    )
    assert sorted(name[0] for name, _ in admitted(result)) == list("aaaaaabb")


@pytest.mark.parametrize(("other", "first"), [(13, "b"), (14, "a")])
def test_eight_gpus_read_four_at_the_next_sample(other, first):
    """An admission adds 0.293 of itself: 3.81 for 13 GPUs, and 4.10 for 14."""
    work = [
        queued("a", "a", 8, run=310),
        queued("b", "b", other, at=301, run=9),
        queued("next-a", "a", 22, at=305, run=1),
        queued("next-b", "b", 22, at=305, run=1),
    ]
    assert admitted(simulate(by_usage(22, a=1, b=1), work))[2] == (f"next-{first}", 310)


def test_a_queue_reclaims_its_quota_from_a_cluster_queue_that_borrows():
    queues = [queue("kai", 4), cluster_queue("own", 4, "all"), cluster_queue("lender", 4, "all")]
    result = simulate(
        nodes(1), queues, many("k", 4, "own", gpus=2), job("claim", "kai", pods=3, gpus=2, at=10)
    )
    assert victims(result) == {"k2", "k3"}
    assert result.times("bind", "claim") == [40, 40]
    assert result.gpus()["own"] == 4


def test_a_cluster_queue_reclaims_its_quota_from_a_queue_that_borrows():
    queues = [queue("kai", 4), cluster_queue("own", 4, "all"), cluster_queue("lender", 4, "all")]
    result = simulate(
        nodes(1), queues, job("borrower", "kai", pods=4, gpus=2), many("k", 3, "own", gpus=2, at=10)
    )
    assert [(event["reason"], event["by"]) for event in result.events("evict")] == [
        ("Reclaimed", "k0"),
        ("Reclaimed", "k1"),
    ]
    assert admitted(result) == [("k0", 40), ("k1", 40)]
    assert result.gpus()["kai"] == 4


@pytest.mark.parametrize("first", ["kai", "kueue"])
@pytest.mark.parametrize("guarantee", [0, 8])
def test_between_dialects_nothing_else_evicts(first, guarantee):
    """Neither one borrower another, nor one guarantee another, whatever the priorities."""
    queues = [
        queue("kai", guarantee),
        cohort("all", 8 - guarantee),
        cluster_queue("q", guarantee, "all", **preempts("LowerPriority", "Any")),
    ]
    work = [
        job("j", "kai", gpus=8, at=10 * (first != "kai")),
        queued("k", "q", 8, priority=9, at=10 * (first == "kai")),
    ]
    result = simulate(nodes(1), priorities(9), FAIR, queues, work)
    assert (victims(result), set(result.running())) == (set(), {"j" if first == "kai" else "k"})


@pytest.mark.parametrize("guaranteed", ["j", "k"])
def test_of_work_that_arrives_together_the_guaranteed_goes_first(guaranteed):
    own = 8 * (guaranteed == "k")
    queues = [queue("kai", 8 - own), cohort("all", 8 - own), cluster_queue("q", own, "all")]
    result = simulate(nodes(1), queues, job("j", "kai", gpus=8), queued("k", "q", 8))
    assert (victims(result), set(result.running())) == (set(), {guaranteed})


def test_what_cluster_queues_hold_is_not_divided_between_queues():
    result = simulate(
        nodes(2),
        queue("a"),
        queue("b"),
        cluster_queue("q", 8),
        queued("k", "q", 8),
        job("a", "a", 16),
        job("b", "b", 16),
    )
    assert result.amounts("fairShare") == {"a": 4, "b": 4, "q": 0}


def test_the_example_lends_reclaims_and_leaves_out_what_cannot_fit():
    status, out, err = run("simulate", "-f", ROOT / "examples/kueue.yaml")
    assert (status, err) == (0, "")
    assert "default/too-wide    vision        0        3     0     0        -" in out
    assert "FOR\n5m  default/segment     2  Reclaimed  transcribe\n\n" in out
