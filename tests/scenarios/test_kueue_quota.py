"""What a ClusterQueue admits, in which flavor and in which order."""

import re

import pytest
from kueue import (
    VERSION,
    K,
    admitted,
    cluster_queue,
    cohort,
    configuration,
    flavor,
    flavors_of,
    group,
    local_queue,
    many,
    preempts,
    priorities,
    queued,
    quota,
    victims,
    waits,
    workloads,
)
from manifests import GPU, node, nodes, settings, thing
from simulator import lint, simulate

ROOMY = [node("n", 1000)]


def available(objects, used, queue):
    """As a request for more than could ever be had, and the largest that is admitted, show it."""
    running = [queued(f"use-{name}", name, gpus) for name, gpus in used.items() if gpus]
    result = simulate(ROOMY, objects, running, many("probe", 30, queue, at=10))
    return sum(name.startswith("probe") for name in result.running())


def potential(objects, queue):
    reason, message = waits(simulate(ROOMY, objects, queued("huge", queue, 500)), "huge")
    assert reason == "ExceedsMaxQuota"
    return int(re.search(r"more than the (\d+)", message)[1])


FLAT = [cluster_queue("a", quota(9, borrow=1), "all"), cluster_queue("b", quota(12, lend=4), "all")]
TREE = [
    cohort("root", 4),
    cohort("r", quota(0, lend=2), "root"),
    cluster_queue("p", quota(8, borrow=3), "root"),
    cluster_queue("x", 6, "r"),
    cluster_queue("why", 2, "r"),
]


@pytest.mark.parametrize(
    ("a", "b", "for_a", "for_b"), [(0, 0, 10, 21), (10, 0, 0, 11), (0, 15, 6, 6)]
)
def test_a_flat_cohort_lends_and_borrows_within_its_limits(a, b, for_a, for_b):
    assert [available(FLAT, {"a": a, "b": b}, name) for name in "ab"] == [for_a, for_b]


def test_a_tree_keeps_what_a_cohort_does_not_lend():
    assert [available(TREE, {"x": 7, "p": 5}, name) for name in ("why", "p")] == [8, 6]
    assert [potential(TREE, name) for name in ("why", "p")] == [20, 11]


def test_work_that_borrows_from_nearer_goes_first():
    running = [queued("use-x", "x", 7), queued("use-p", "p", 5)]
    far, near, own = (
        queued(*each, at=10) for each in [("far", "why", 3), ("near", "x", 1), ("own", "why", 1)]
    )
    assert admitted(simulate(node("n", 13), TREE, running, near, own))[2:] == [("own", 10)]
    assert admitted(simulate(node("n", 15), TREE, running, far, near))[2:] == [("near", 10)]


@pytest.mark.parametrize(
    ("resource", "nominal", "each"),
    [("cpu", 4, "500m"), ("cpu", "4000m", "500m"), ("memory", "8Gi", "1Gi")],
)
def test_u1_the_same_number_in_different_units(resource, nominal, each):
    queue = cluster_queue("q", groups=[group(any={resource: nominal})])
    result = simulate(
        node("n", 0, 16, "64Gi"), queue, many("j", 10, "q", gpus=0, asks={resource: each})
    )
    assert len(result.running()) == 8
    cap = "4" if resource == "cpu" else "8Gi"
    assert waits(result, "j9") == (
        "WaitingForQuota",
        f"needs {each} {resource} in flavor 'any', but ClusterQueue 'q' has 0 available "
        f"({cap} of its nominal {cap} used)",
    )


def test_a_job_that_cannot_fit_holds_nothing_and_starts_whole_when_it_can():
    cluster = [nodes(3, gpus=6), cluster_queue("q", 18), queued("big", "q", gpus=4, pods=4)]
    result = simulate(cluster)
    assert (result.pods, result.gpus()["q"], result.raw["summary"]["gpusAllocated"]) == ({}, 0, 0)
    assert "needs 4 pods to start together, but only 3 fit" in waits(result, "big")[1]
    assert result.amounts("requested")["q"] == 16
    assert simulate(cluster, node("late", 4, at=100)).times("bind") == [100] * 4


def test_admitted_work_keeps_its_nodes_between_one_pod_and_the_next():
    stepwise = queued("steps", "q", gpus=8, job={"completions": 3}, run=100)
    result = simulate(nodes(1), cluster_queue("q", 16), stepwise, queued("next", "q", 8, at=1))
    assert result.times("bind", "steps") == [0, 100, 200]
    assert admitted(result) == [("steps", 0), ("next", 300)]


@pytest.mark.parametrize("why", ["autoscaling", "another scheduler", "a volume claim"])
def test_quota_alone_admits_where_allot_does_not_find_the_nodes(why):
    spec = {
        "another scheduler": {"schedulerName": "other"},
        "a volume claim": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]},
    }.get(why)
    policy = settings(f"autoscaling: {why == 'autoscaling'}")
    result = simulate(policy, cluster_queue("q", 8), many("j", 2, "q", gpus=8, spec=spec))
    assert admitted(result) == [("j0", 0)]
    reasons = {"autoscaling": "Unschedulable", "a volume claim": "VolumeNotReady"}
    assert result.why("j0")[0] == reasons.get(why, "OtherScheduler")


TWO_KINDS = [
    node("n-old", labels={"model": "old"}),
    node(
        "n-new", labels={"model": "new"}, spec={"taints": [{"key": "dear", "effect": "NoSchedule"}]}
    ),
    flavor("old", {"model": "old"}),
    flavor("new", {"model": "new"}, tolerations=[{"key": "dear", "operator": "Exists"}]),
]


def test_flavors_fill_in_order_and_confine_their_pods():
    result = simulate(
        TWO_KINDS, cluster_queue("q", groups=[group(new=4, old=4)]), many("j", 3, "q", gpus=4)
    )
    assert result.placed() == {"j0-0": "n-new", "j1-0": "n-old"}
    assert re.findall(r"in flavor '(\w+)'", waits(result, "j2")[1]) == ["new", "old"]


def test_a_flavor_whose_nodes_are_full_gives_way_to_the_next():
    result = simulate(
        TWO_KINDS, cluster_queue("q", groups=[group(old=99, new=99)]), many("j", 3, "q", gpus=8)
    )
    assert result.placed() == {"j0-0": "n-old", "j1-0": "n-new"}
    assert "flavor 'old' has the quota but not the nodes" in waits(result, "j2")[1]


def affinity(*terms):
    selector = {"nodeSelectorTerms": [{"matchExpressions": [term]} for term in terms]}
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}
    }


@pytest.mark.parametrize(
    ("spec", "wanted"),
    [
        ({}, "old"),
        ({"tolerations": [{"key": "spot", "operator": "Exists"}]}, "spot"),
        ({"nodeSelector": {"model": "new"}}, "new"),
        (affinity({"key": "model", "operator": "NotIn", "values": ["old"]}), "new"),
        (
            affinity(
                {"key": "model", "operator": "In", "values": ["new"]},
                {"key": "zone", "operator": "DoesNotExist"},
            ),
            "old",
        ),
    ],
)
def test_taints_and_selectors_rule_flavors_out(spec, wanted):
    spot = flavor("spot", nodeTaints=[{"key": "spot", "effect": "NoSchedule"}])
    queue = cluster_queue("q", groups=[group(spot=1, old=1, new=1)])
    assert flavors_of(simulate(TWO_KINDS, spot, queue, queued("j", "q", spec=spec)), "j") == [
        {GPU: wanted}
    ]


def test_each_group_of_resources_has_a_flavor_of_its_own():
    groups = [group(any={"cpu": 4, "memory": "8Gi", "pods": 3}), group(old=1, new=8)]
    asks = {"cpu": 1, "memory": "1Gi"}
    result = simulate(
        TWO_KINDS, cluster_queue("q", groups=groups), many("j", 2, "q", pods=2, asks=asks)
    )
    assert flavors_of(result, "j0") == [{"cpu": "any", "memory": "any", "pods": "any", GPU: "new"}]
    assert workloads(result)["j0"]["podSets"][0]["resourceUsage"] == {
        "cpu": "2",
        "memory": "2Gi",
        "pods": "2",
        GPU: "2",
    }
    assert "needs 2 pods" in waits(result, "j1")[1]


NEXT = "TryNextFlavor"


@pytest.mark.parametrize(
    ("fungibility", "wanted"),
    [
        ({}, "old"),
        ({"whenCanBorrow": NEXT, "whenCanPreempt": NEXT}, "old"),
        (
            {
                "whenCanBorrow": NEXT,
                "whenCanPreempt": NEXT,
                "preference": "PreemptionOverBorrowing",
            },
            "new",
        ),
        ({"whenCanBorrow": NEXT, "whenCanPreempt": "MayStopSearch"}, "new"),
    ],
)
def test_fungibility_chooses_between_borrowing_and_preempting(fungibility, wanted):
    own = cluster_queue(
        "q",
        cohort="all",
        groups=[group(old=0, new=4)],
        flavorFungibility=fungibility,
        **preempts("LowerPriority"),
    )
    lender = cluster_queue("lender", cohort="all", groups=[group(old=4)])
    low = queued("low", "q", 4, spec={"nodeSelector": {"model": "new"}})
    result = simulate(
        TWO_KINDS, priorities(5), own, lender, low, queued("j", "q", 4, priority=5, at=10)
    )
    assert flavors_of(result, "j") == [{GPU: wanted}]
    assert victims(result) == ({"low"} if wanted == "new" else set())


@pytest.mark.parametrize(
    ("when", "wanted"), [(NEXT, "new"), ("MayStopSearch", "old"), ("Preempt", "old")]
)
def test_a_flavor_that_needs_victims_gives_way_only_if_told_to(when, wanted):
    queue = cluster_queue(
        "q",
        groups=[group(old=4, new=4)],
        flavorFungibility={"whenCanPreempt": when},
        **preempts("LowerPriority"),
    )
    result = simulate(
        TWO_KINDS,
        priorities(5),
        queue,
        queued("low", "q", 4),
        queued("j", "q", 4, priority=5, at=10),
    )
    assert flavors_of(result, "j") == [{GPU: wanted}]


@pytest.mark.parametrize(
    ("strategy", "runs"), [("BestEffortFIFO", {"first", "small"}), ("StrictFIFO", {"first"})]
)
def test_only_a_strict_queue_is_held_back_by_its_head(strategy, runs):
    work = [queued("first", "q", 2), queued("large", "q", 4), queued("small", "q", 1)]
    result = simulate(ROOMY, cluster_queue("q", 4, queueingStrategy=strategy), work)
    assert set(result.running()) == runs
    if strategy == "StrictFIFO":
        assert re.search(
            "StrictFIFO, and Workload default/job-large-.* is ahead", waits(result, "small")[1]
        )


def test_priority_goes_before_age_and_a_refused_namespace_blocks_nobody():
    selector = {"matchLabels": {"kubernetes.io/metadata.name": "default"}}
    queue = cluster_queue("q", 1, queueingStrategy="StrictFIFO", namespaceSelector=selector)
    stranger = [
        local_queue("q", namespace="other"),
        queued("stranger", "q", priority=9, namespace="other"),
    ]
    work = [
        queued("old", "q", run=10),
        queued("urgent", "q", priority=5, run=10),
        queued("new", "q", run=10),
    ]
    result = simulate(ROOMY, priorities(5, 9), queue, stranger, work)
    assert admitted(result) == [("urgent", 0), ("old", 10), ("new", 20)]
    assert "does not admit from namespace 'other'" in waits(result, "stranger")[1]


def without(objects, kind):
    return [each for each in objects if each["kind"] != kind]


@pytest.mark.parametrize(
    ("objects", "reason", "words"),
    [
        (
            without(cluster_queue("q", 4), "LocalQueue"),
            "Misconfigured",
            "LocalQueue 'q' does not exist",
        ),
        (
            without(cluster_queue("q", 4), "ClusterQueue"),
            "Misconfigured",
            "ClusterQueue 'q' does not exist",
        ),
        (
            without(cluster_queue("q", 4), "ResourceFlavor"),
            "Suspended",
            "ResourceFlavor 'any' does not exist",
        ),
        (
            cluster_queue("q", 4, namespaceSelector=None),
            "Misconfigured",
            "it has no namespaceSelector",
        ),
        (
            cluster_queue("q", groups=[group(any={"cpu": 4})]),
            "NoMatchingFlavor",
            f"{GPU}, which ClusterQueue 'q' does not cover",
        ),
        (cluster_queue("q", "four"), "Suspended", "nominalQuota"),
        (cluster_queue("q", "1e30"), "Suspended", "nominalQuota"),
        (cluster_queue("q", 4, stopPolicy="Hold"), "Suspended", "stopPolicy is Hold"),
        (
            cluster_queue("q", 4, admissionChecks=["gone"]),
            "Suspended",
            "AdmissionCheck 'gone' does not exist",
        ),
        (
            [cluster_queue("q", 4, "x"), cohort("x", parent="z"), cohort("z", parent="x")],
            "Misconfigured",
            "its own ancestor",
        ),
    ],
)
def test_misconfigured_work_waits_and_says_why(objects, reason, words):
    result = simulate(
        ROOMY,
        objects,
        queued("j", "q"),
        cluster_queue("sound", groups=[group(ok=1)])[1:],
        flavor("ok"),
        queued("fine", "sound"),
    )
    assert set(result.running()) == {"fine"}
    assert waits(result, "j")[0] == reason
    assert words in waits(result, "j")[1]
    assert result.warnings


def test_a_cut_in_quota_or_a_deleted_cohort_evicts_nothing_and_leaves_no_stale_total():
    lender = cohort("all", 6)
    lender["metadata"]["annotations"]["allot.scheduler/delete-at"] = "50"
    result = simulate(
        ROOMY,
        lender,
        cluster_queue("q", 2, "all"),
        many("old", 8, "q", run=100),
        many("new", 8, "q", at=60),
    )
    assert not victims(result)
    assert [time for _, time in admitted(result)] == [0] * 8 + [100] * 2


def test_exclusions_and_transformations_change_what_is_charged():
    rules = {
        "excludeResourcePrefixes": ["example.com/"],
        "transformations": [
            {
                "input": "nvidia.com/mig-1g.5gb",
                "strategy": "Replace",
                "outputs": {"gpu-memory": "5G", "credits": 10},
            },
            {"input": "cpu", "strategy": "Retain", "outputs": {"credits": 2}},
        ],
    }
    offers = {"nvidia.com/mig-1g.5gb": 14, "example.com/licence": 9}
    asks = {"nvidia.com/mig-1g.5gb": 2, "example.com/licence": 1, "cpu": "1500m"}
    queue = cluster_queue("q", groups=[group(any={"cpu": 9, "gpu-memory": "80G", "credits": 50})])
    result = simulate(
        node("n", 0, offers=offers),
        configuration(resources=rules),
        queue,
        many("j", 3, "q", gpus=0, asks=asks),
    )
    assert workloads(result)["j0"]["podSets"][0]["resourceUsage"] == {
        "cpu": "1500m",
        "gpu-memory": "10000000000",
        "credits": "23",
    }
    assert "needs 23 credits" in waits(result, "j2")[1]


def test_undeclared_resources_can_be_ignored():
    config = configuration(resources={"quotaCheckStrategy": "IgnoreUndeclared"})
    result = simulate(ROOMY, config, cluster_queue("q", 1), queued("j", "q", asks={"cpu": 2}))
    assert flavors_of(result, "j") == [{GPU: "any"}]


def test_a_template_is_charged_what_its_pods_will_ask():
    limits = [{"type": "Container", "defaultRequest": {"cpu": 2}, "max": {GPU: 2}}]
    runtime = thing("node.k8s.io/v1", "RuntimeClass", "vm") | {
        "overhead": {"podFixed": {"cpu": "250m"}}
    }
    cluster = [ROOMY, thing("v1", "LimitRange", "range", {"limits": limits}), runtime]
    queue = cluster_queue("q", groups=[group(any={"cpu": 9, GPU: 9})])
    result = simulate(
        cluster, queue, queued("j", "q", spec={"runtimeClassName": "vm"}), queued("greedy", "q", 3)
    )
    assert workloads(result)["j"]["podSets"][0]["resourceUsage"]["cpu"] == "2250m"
    assert result.amounts("allocated", "cpu")["q"] == 2.25
    assert "LimitRange 'range'" in waits(result, "greedy")[1]


def test_the_older_version_spells_the_same_queue():
    older = thing(
        K + "v1beta1",
        "ClusterQueue",
        "q",
        {"namespaceSelector": {}, "cohort": "all", "resources": [{"name": GPU, "nominalQuota": 1}]},
    )
    lender = thing(
        VERSION,
        "ClusterQueue",
        "lender",
        {"cohortName": "all", "resources": [{"name": GPU, "nominalQuota": 2}]},
    )
    result = simulate(ROOMY, older, lender, local_queue("q"), many("j", 4, "q"))
    assert (result.gpus(), result.queues["q"]["parent"]) == ({"all": 3, "lender": 0, "q": 3}, "all")


def test_the_queue_label_wins_over_its_annotation_and_over_any_other_queue():
    both = queued(
        "j", "q", labels={"kai.scheduler/queue": "q"}, annotations={K + "queue-name": "gone"}
    )
    other = thing("scheduling.run.ai/v2", "Queue", "q", {"resources": {"gpu": {"quota": 4}}})
    queues = simulate(ROOMY, other, cluster_queue("q", 1), both).raw["queues"]
    assert {each["kind"]: each["allocated"][GPU] for each in queues} == {
        "Queue": 0,
        "ClusterQueue": 1,
    }


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"resources": [{"name": "cpu", "nominalQuota": 1}]}, "cannot both be given"),
        ({"groups": [group(any=-1)]}, "'-1' is negative"),
        ({"groups": [group(any=quota(1, borrow=1))]}, "borrowingLimit needs a cohort"),
        (
            {"cohort": "c", "groups": [group(any=quota(1, lend=2))]},
            "lendingLimit is above nominalQuota",
        ),
        ({"groups": [group(any=1), group(other=1)]}, f"resource '{GPU}' is listed twice"),
        ({"groups": [group(any=1, other={"cpu": 1})]}, "exactly the coveredResources"),
        ({"queueingStrategy": "LIFO"}, "expected one of BestEffortFIFO, StrictFIFO, got 'LIFO'"),
        (preempts(borrowing={"policy": "LowerPriority"}), "needs a reclaimWithinCohort"),
        ({"flavorFungibility": {"preference": "PreemptionOverBorrowing"}}, "to be TryNextFlavor"),
        ({"fairSharing": {"weight": -1}}, "from 0 up"),
        (
            {"admissionChecksStrategy": {"admissionChecks": [{"name": "c", "onFlavors": ["x"]}]}},
            "which the queue does not list",
        ),
    ],
)
def test_lint_names_what_is_wrong_with_a_cluster_queue(spec, words):
    status, _, findings = lint(cluster_queue("q", **spec))
    assert status == 1
    assert any(severity == "error" and words in message for severity, _, message in findings), (
        findings
    )


def test_lint_shows_each_amount_as_it_was_understood():
    queue = cluster_queue(
        "q",
        cohort="all",
        groups=[group(any={"cpu": quota(0.5, borrow="1500m"), "memory": "1024Mi"})],
    )
    status, understood, findings = lint(queue)
    assert (status, findings) == (0, [])
    assert understood["q"] == {
        "cohort": "all",
        "quotas": [
            {"flavor": "any", "resource": "cpu", "nominalQuota": "500m", "borrowingLimit": "1500m"},
            {"flavor": "any", "resource": "memory", "nominalQuota": "1Gi"},
        ],
    }


@pytest.mark.parametrize(
    ("fields", "severity", "words"),
    [
        (
            {"fairSharing": {"preemptionStrategies": ["Luck"]}},
            "error",
            "preemptionStrategies: expected",
        ),
        ({"waitForPodsReady": {"timeout": "soon"}}, "error", "waitForPodsReady.timeout"),
        ({"admissionFairSharing": {}}, "error", "needs a usageHalfLifeTime"),
        (
            {"resources": {"transformations": [{"input": "cpu", "outputs": {"x": "many"}}]}},
            "error",
            "outputs.x",
        ),
        ({"fairShareing": {}}, "warning", "did you mean 'fairSharing'?"),
        ({"multiKueue": {}}, "note", "multiKueue is ignored"),
    ],
)
def test_lint_reads_the_configuration(fields, severity, words):
    ((found, _, message),) = lint(configuration(**fields))[2]
    assert found == severity
    assert words in message


def test_a_flavor_that_leaves_no_node_for_a_later_group_gives_way():
    machines = [node("cheap", 0, labels={"pay": "spot"}), node("dear", 8, labels={"pay": "full"})]
    flavors = [flavor(name, {"pay": name}) for name in ("spot", "full")]
    groups = [group(spot={"cpu": 8}, full={"cpu": 8}), group(any=8)]
    job = queued("j", "q", 1, asks={"cpu": 1})
    result = simulate(machines, flavors, cluster_queue("q", groups=groups), job)
    assert flavors_of(result, "j") == [{"cpu": "full", GPU: "any"}]
