"""Which node a pod gets, and what it is told when there is none."""

import pytest
from manifests import job, node, nodes, pod, queue, shard
from simulator import simulate

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def place(cluster, *work):
    return simulate(cluster, queue("q"), work)


def node_affinity(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def term(key, operator, *values, of="matchExpressions"):
    return {of: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"nodeSelector": {"size": "2"}}, {"b"}),
        ({"nodeSelector": {"size": "2", "other": "x"}}, set()),
        (node_affinity(term("size", "In", "2", "10")), {"b", "c"}),
        (node_affinity(term("size", "NotIn", "2")), {"a", "c", "d"}),
        (node_affinity(term("size", "Exists")), {"b", "c", "d"}),
        (node_affinity(term("size", "DoesNotExist")), {"a"}),
        (node_affinity(term("size", "Gt", "2")), {"c"}),
        (node_affinity(term("size", "Lt", "10")), {"b"}),
        (node_affinity(term("metadata.name", "In", "d", of="matchFields")), {"d"}),
        (node_affinity({}, term("size", "In", "2"), term("size", "DoesNotExist")), {"a", "b"}),
        (node_affinity(term("size", "Exists")) | {"nodeSelector": {"size": "big"}}, {"d"}),
        (node_affinity(), set()),
        (node_affinity(term("size", "Near", "2")), set()),
        (node_affinity(term("size", "NotIn")), set()),
    ],
)
def test_selectors_and_affinity(spec, expected):
    sizes = {"b": "2", "c": "10", "d": "big"}
    cluster = [node("a", 1)] + [
        node(name, 1, labels={"size": size}) for name, size in sizes.items()
    ]
    assert set(place(cluster, job("work", pods=4, spec=spec)).placed().values()) == expected


@pytest.mark.parametrize(
    ("effect", "toleration", "fits"),
    [
        ("NoSchedule", None, False),
        ("NoExecute", None, False),
        ("PreferNoSchedule", None, True),
        ("NoSchedule", {"key": "k", "value": "v"}, True),
        ("NoSchedule", {"key": "k"}, False),
        ("NoSchedule", {"key": "k", "operator": "Exists", "effect": "NoExecute"}, False),
        ("NoExecute", {"key": "k", "operator": "Exists", "tolerationSeconds": 1}, True),
        ("NoSchedule", {"operator": "Exists"}, True),
    ],
)
def test_taints(effect, toleration, fits):
    tainted = node("n", spec={"taints": [{"key": "k", "value": "v", "effect": effect}]})
    result = place(tainted, pod("p", spec={"tolerations": [toleration] if toleration else []}))
    assert ("p" in result.running()) == fits


def test_a_cordon_can_be_tolerated():
    tolerant = {"tolerations": [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]}
    result = place(
        node("n", spec={"unschedulable": True}), pod("plain"), pod("tolerant", spec=tolerant)
    )
    assert result.running() == {"tolerant": 1}


@pytest.mark.parametrize(
    ("first", "second", "conflict"),
    [
        ({}, {}, True),
        ({}, {"protocol": "UDP"}, False),
        ({}, {"hostPort": 81}, False),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "127.0.0.2"}, False),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "0.0.0.0"}, True),
    ],
)
def test_host_ports(first, second, conflict):
    pods = [pod("first"), pod("second")]
    for item, port in zip(pods, (first, second), strict=True):
        item["spec"]["containers"][0]["ports"] = [{"hostPort": 80} | port]
    assert len(place(nodes(1), pods).running()) == 2 - conflict


def test_the_host_network_makes_container_ports_host_ports():
    work = job("work", pods=3, spec={"hostNetwork": True})
    work["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80}]
    assert sorted(place(nodes(2), work).placed().values()) == ["n0", "n1"]


@pytest.mark.parametrize(
    ("offers", "asks", "running", "message"),
    [
        ({"pods": 2}, {}, 2, "needs 1 pod slot, but no pod slot is free (2 of 2 used)"),
        (
            {"example.com/nic": 5},
            {"example.com/nic": 2},
            2,
            "needs 2 example.com/nic on one node, but no node has more than 1 free (4 of 5 used)",
        ),
        ({}, {"amd.com/gpu": 1}, 0, "needs 1 amd.com/gpu, but no node has any (1 checked)"),
        ({}, {"memory": "1Ti"}, 0, "needs 1Ti of memory on one node, but the largest has 512Gi"),
        ({}, {"cpu": 32}, 2, "needs 32 cores, but no CPU is free (64 of 64 cores used)"),
    ],
)
def test_any_resource_can_run_out(offers, asks, running, message):
    result = place(node("n", offers=offers), job("work", pods=3, asks=asks))
    assert len(result.placed()) == running
    assert result.why("work") == ("Unschedulable", message)


def test_each_node_is_counted_under_its_own_refusal():
    ours = {"labels": {"pool": "ours"}}
    cluster = [
        node("elsewhere"),
        node("small", 1, **ours),
        node("cordoned", spec={"unschedulable": True}, **ours),
        node("down", conditions=[{"type": "Ready", "status": "False"}], **ours),
        node("tainted", spec={"taints": [{"key": "spot", "effect": "NoSchedule"}]}, **ours),
    ]
    result = place(cluster, pod("p", gpus=2, spec={"nodeSelector": {"pool": "ours"}}))
    assert result.why("p")[1] == (
        "fits no node: of 5 nodes, 1 lacks 2 GPUs (0 of 1 GPU used); 1 has a taint that it does "
        "not tolerate ('spot'); 1 is not ready or under pressure; 1 is cordoned; 1 does not match "
        "its node selector or affinity"
    )


@pytest.mark.parametrize("count", [3, 100])
def test_binpack_and_spread(count):
    def used(strategy):
        cluster = [node(f"n{i:03}") for i in range(count)]
        chosen = shard({"placementStrategy": {"gpu": strategy}})
        return list(place([cluster, chosen], job("work", pods=3, gpus=3)).placed().values())

    assert used("binpack") == ["n000", "n000", "n001"]
    assert used("spread") == ["n000", "n001", "n002"]


def test_a_bad_strategy_leaves_the_last_good_one():
    shards = [shard({"placementStrategy": {"gpu": s}}, at=t) for t, s in enumerate(["spread", "x"])]
    result = place([nodes(2), shards], job("work", pods=2, at=5))
    assert sorted(result.placed().values()) == ["n0", "n1"]
    assert "spread or fragmentation-aware, got 'x'; the last good settings stay" in result.warnings


def test_pods_without_gpus_take_gpu_nodes_last():
    cluster = [node("a-gpu", cpu=2), node("b-cpu", 0, cpu=4)]
    result = place(cluster, job("work", pods=3, gpus=0, asks={"cpu": 2}))
    assert list(result.placed().values()) == ["b-cpu", "b-cpu", "a-gpu"]


def test_a_gated_pod_starts_when_its_gates_go():
    gated = pod("p", spec={"schedulingGates": [{"name": "wait"}]})
    assert place(nodes(1), gated).why("p")[0] == "SchedulingGated"
    assert place(nodes(1), gated, pod("p", at=40)).times("bind") == [40]


def test_a_running_pods_anti_affinity_keeps_others_out_until_it_goes():
    terms = [{"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "noisy"}}}]
    spec = {"nodeName": "a", "affinity": {"podAntiAffinity": {REQUIRED: terms}}}
    shy = pod("shy", None, 0, spec=spec | {"schedulerName": "other"}, until=100)
    cluster = [
        node(name, 1, labels={"zone": zone}) for name, zone in zip("abc", "xxy", strict=True)
    ]
    noisy = [pod(name, labels={"app": "noisy"}) for name in ("first", "second")]
    elsewhere = pod("elsewhere", labels={"app": "noisy"}, namespace="other")
    result = place(cluster, shy, noisy, elsewhere)
    binds = [(event["pod"], event["node"], event["time"]) for event in result.events("bind")]
    assert binds == [("first", "c", 0), ("elsewhere", "a", 0), ("second", "b", 130)]


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"spec": {"volumes": [{"persistentVolumeClaim": {}}]}}, "volume claim"),
        ({"spec": {"resourceClaims": [{"name": "gpu"}]}}, "resource claim"),
        ({"labels": {"kai.scheduler/node-pool": "fast"}}, "node pool 'fast'"),
    ],
)
def test_an_unchecked_constraint_is_never_ignored(more, named):
    result = place(nodes(1), pod("p", **more), pod("plain"))
    assert result.running() == {"plain": 1}
    assert named in result.why("p")[1]
    assert named in result.warnings


def test_preferences_and_plain_volumes_hold_nothing_back():
    spec = {
        "topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}],
        "affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{}]}},
        "volumes": [{"emptyDir": {}}, {"nfs": {}}],
    }
    assert place(nodes(1), pod("p", spec=spec)).running() == {"p": 1}
