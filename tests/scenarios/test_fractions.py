"""Parts of GPUs: fit, quota, reclaim, and the nodes whose GPUs cannot be divided."""

import pytest
from kueue import cluster_queue, queued, waits
from manifests import GPU, classes, job, node, pod, pod_group, queue, settings, shard, thing
from simulator import lint, simulate
from topologies import kai_notes, topology

MEMORY = "nvidia.com/gpu.memory"
GROUP = "runai-gpu-group"


def gpu_node(name="n", gpus=1, mib=40960, labels=None, **more):
    return node(name, gpus, labels=({MEMORY: str(mib)} if mib else {}) | (labels or {}), **more)


def asking(amount, devices=None):
    """A float is a fraction, and an integer is MiB."""
    key = "gpu-fraction" if isinstance(amount, float) else "gpu-memory"
    return {key: str(amount)} | ({"gpu-fraction-num-devices": str(devices)} if devices else {})


def part(name, amount, queue="q", devices=None, annotations=None, **more):
    return pod(name, queue, 0, annotations=asking(amount, devices) | (annotations or {}), **more)


def part_job(name, amount, queue="q", **more):
    made = job(name, queue, gpus=0, **more)
    made["spec"]["template"]["metadata"] = {"annotations": asking(amount)}
    return made


def devices(result):
    return {pod["name"]: pod["devices"] for pod in result.where("Running")}


@pytest.mark.parametrize(("limit", "priority"), [(None, None), (1, None), (None, 100)])
def test_f1_rounding_neither_overfills_nor_wastes_a_device(limit, priority):
    objects = [
        [gpu_node(), queue("q", 1, limit), classes(100)],
        [part(f"p{i}", 1800, priority=priority, at=i) for i in range(22)],
        [part(f"p{i}", 1800, priority=priority, at=i, until=50) for i in range(22, 25)],
        part("over", 1361, priority=priority, at=60, until=70),
        part("exact", 1360, priority=priority, at=80),
    ]
    full = simulate(objects, until=49)
    assert (len(full.where("Running")), len(full.where("Pending"))) == (22, 3)
    assert full.gpus()["q"] == pytest.approx(39600 / 40960, abs=1e-6)
    end = simulate(objects, until=700)
    assert end.times("bind") == [*range(22), 80]
    assert end.gpus() == {"q": 1}


@pytest.mark.parametrize(
    ("limit", "priority", "reason"),
    [(None, 100, "NonPreemptibleOverQuota"), (1, None, "OverLimit")],
)
def test_f2_every_device_of_a_fraction_is_charged(limit, priority, reason):
    objects = [
        [gpu_node(gpus=4), queue("q", 1, limit), classes(100)],
        part("three", 16384, devices=3, priority=priority, until=10),
        part("two", 20480, devices=2, priority=priority, at=20),
    ]
    refused = simulate(objects, until=9)
    assert refused.why("three")[0] == reason
    assert "needs 1.2 GPUs" in refused.why("three")[1]
    assert refused.amounts("requested") == {"q": 1.2}
    end = simulate(objects, until=700)
    assert (devices(end), end.gpus()) == ({"two": [0, 1]}, {"q": 1})


def test_fractions_and_memory_that_sum_to_a_device_fit_it():
    amounts = [0.1, 0.2, 8192, 0.5]
    pods = [part(f"p{i}", amount) for i, amount in enumerate(amounts)]
    result = simulate(gpu_node(), queue("q", 1, 1), pods, part("more", 1, at=1))
    assert devices(result) == {f"p{i}": [0] for i in range(4)}
    assert result.gpus() == {"q": 1}


def test_a_shared_gpu_is_whole_again_when_its_last_pod_has_ended():
    result = simulate(
        [gpu_node(), queue("q")],
        [part("short", 0.25, run=10), part("long", 0.25, run=50)],
        pod("whole", at=1),
    )
    assert [(e["time"], e["type"], e["pod"], e["devices"]) for e in result.raw["events"]] == [
        (0, "bind", "short", [0]),
        (0, "bind", "long", [0]),
        (10, "finish", "short", [0]),
        (50, "finish", "long", [0]),
        (50, "bind", "whole", []),
    ]
    assert list(result.pods) == ["short", "long", "whole"]


def test_a_reservation_takes_a_pod_slot():
    result = simulate(gpu_node(offers={"pods": 3}), queue("q"), [part(n, 0.1) for n in "abc"])
    assert list(result.placed()) == ["a", "b"]
    assert "pod slot" in result.why("c")[1]


def test_memory_is_charged_by_the_size_of_the_gpu_that_it_lands_on():
    nodes = [gpu_node("small", mib=16384), gpu_node("large", mib=81920 << 20), gpu_node("x", mib=0)]
    result = simulate(nodes, queue("q"), part("fits", 20480), part("huge", 81921))
    assert (result.placed(), result.gpus()) == ({"fits": "large"}, {"q": 0.25})
    assert "81921 MiB" in result.why("huge")[1]


def test_pods_that_come_bound_share_as_their_labels_say():
    def running(name, amount, labels, **more):
        return part(name, amount, labels=labels, spec={"nodeName": "n"}, **more)

    holder = pod("holder", None, labels={GROUP: "x"}, namespace="kai-resource-reservation")
    holder["spec"] |= {"nodeName": "n", "schedulerName": None}
    result = simulate(
        [gpu_node(gpus=3), queue("q"), holder],
        running("a", 0.25, {GROUP: "x"}),
        running("b", 0.25, {GROUP: "y"}),
        running("c", 0.5, {f"{GROUP}/x": "x", f"{GROUP}/y": "y"}, devices=2),
        [pod("whole"), part("half", 0.5), part("quarter", 0.25, devices=2)],
    )
    assert devices(result) == {"a": [0], "b": [1], "c": [0, 1], "whole": [], "quarter": [0, 1]}
    assert set(result.pods) == {"a", "b", "c", "whole", "half", "quarter"}
    assert not result.events("evict")


def test_a_gang_of_fractions_starts_whole_or_not_at_all():
    def gang(name, size):
        pods = [part(f"{name}-{i}", 0.5, annotations={"pod-group-name": name}) for i in range(size)]
        return [pod_group(name, spec={"minMember": size}), pods]

    result = simulate(gpu_node(gpus=2), queue("q"), gang("five", 5), gang("four", 4))
    assert result.running() == {"four": 4}


def test_reclaim_takes_only_the_fractions_that_it_needs():
    objects = [
        [gpu_node(), queue("a", 0.5), queue("b", 0.5)],
        part_job("borrow", 0.25, "a", pods=4),
        part_job("owed", 0.5, "b", at=10),
    ]
    result = simulate(objects, until=700)
    assert (result.times("evict"), result.times("bind", "owed")) == ([10, 10], [40])
    assert result.gpus() == {"a": 0.5, "b": 0.5}
    assert [event["devices"] for event in result.events("evict")] == [[0], [0]]


def test_reclaim_for_a_whole_gpu_empties_one_device():
    objects = [
        [gpu_node(gpus=2), queue("a", 1), queue("b", 1)],
        part_job("borrow", 0.5, "a", pods=4),
        job("owed", "b", at=10),
    ]
    result = simulate(objects, until=700)
    first, second = result.events("evict")
    assert first["devices"] == second["devices"]
    assert (result.times("bind", "owed"), result.gpus()) == ([40], {"a": 1, "b": 1})


def test_a_fraction_reclaims_a_borrowed_whole_gpu():
    objects = [gpu_node(), queue("a"), queue("b", 1), job("borrow", "a")]
    result = simulate(objects, part_job("owed", 4096, "b", pods=2, at=10), until=700)
    assert (result.times("evict"), result.times("bind", "owed")) == ([10], [40, 40])


def test_a_device_number_stays_below_the_count_of_gpus():
    objects = [
        gpu_node(),
        queue("a"),
        queue("b", 1),
        shard({"placementStrategy": {"gpu": "spread"}}),
    ]
    result = simulate(objects, part("borrow", 0.75, "a"), part("owed", 0.75, "b", at=10))
    assert devices(result) == {"owed": [0]}


def test_weights_divide_gpus_between_fractions():
    queues = [queue("a", weight=3), queue("b", weight=1)]
    work = [part_job(f"in-{name}", 0.25, name, pods=16) for name in "ab"]
    assert simulate(gpu_node(gpus=4), queues, work, until=700).gpus() == {"a": 3, "b": 1}


@pytest.mark.parametrize(
    ("annotations", "gpus", "words"),
    [
        ({"gpu-fraction": "1"}, 0, "below 1, got '1'"),
        ({"gpu-fraction": "0"}, 0, "got '0'"),
        ({"gpu-fraction": "NaN"}, 0, "got 'NaN'"),
        ({"gpu-fraction": "500m"}, 0, "got '500m'"),
        ({"gpu-memory": "2Gi"}, 0, "gpu-memory: expected a whole number"),
        ({"gpu-memory": "1", "gpu-fraction": "0.5"}, 0, "cannot both be given"),
        (asking(0.5, 17), 0, "from 1 to 16, got '17'"),
        (asking(0.5), 1, "for whole GPUs too"),
        (asking(0.5) | {"gpu-fraction-container-name": "mian"}, 0, "no container 'mian'"),
        ({"gpu-fraction-num-devices": "2"}, 0, "needs gpu-fraction or gpu-memory"),
        ({"mps": "true"}, 0, "needs gpu-fraction or gpu-memory"),
        ({"nvidia.com/mig-1g.5gb": "1"}, 0, "ask for it in a container's resources"),
    ],
)
def test_a_bad_request_waits_and_says_why(annotations, gpus, words):
    objects = [gpu_node(), queue("q"), pod("bad", gpus=gpus, annotations=annotations)]
    reason, message = simulate(objects).why("bad")
    assert reason == "InvalidRequest"
    assert words in message


def test_sharing_can_be_turned_off():
    objects = [gpu_node(), queue("q"), part("before", 0.5), part("after", 0.5, at=20)]
    off = settings("gpuSharing: {enabled: false}", at=10, until=30)
    assert "turned off" in simulate(objects, off, until=29).why("after")[1]
    assert simulate(objects, off).times("bind") == [0, 30]


def test_a_bad_setting_is_reported():
    status, _, findings = lint(settings("gpuSharing: {reservationTimeout: 0s}"))
    assert status == 1
    assert "gpuSharing.reservationTimeout: expected at least 1s" in findings[0][2]


def test_the_runtime_class_adds_its_overhead():
    runtime = thing("node.k8s.io/v1", "RuntimeClass", "nvidia") | {
        "overhead": {"podFixed": {"cpu": 2}}
    }
    result = simulate(runtime, gpu_node(), queue("q"), part("p", 0.5))
    assert result.amounts("allocated", "cpu") == {"q": 2}


def test_work_in_a_cluster_queue_is_told_that_it_cannot_share():
    work = queued("work", "team", gpus=0, asks={"cpu": 0})
    work["spec"]["template"]["metadata"] = {"annotations": asking(0.5)}
    result = simulate(gpu_node(), cluster_queue("team", 1), work)
    assert not result.pods
    reason, message = waits(result, "work")
    assert reason == "Misconfigured"
    assert "part of a GPU" in message


SLICES = {"nvidia.com/mig.strategy": "single", "nvidia.com/gpu.product": "A100-MIG-1g.5gb"}
REPLICAS = {"nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.count": "1"}


@pytest.mark.parametrize(
    ("labels", "offers", "words"),
    [
        (SLICES, {GPU: 7}, "MIG"),
        ({"node-role.kubernetes.io/mig-enabled": "true"}, {GPU: 7}, "MIG"),
        ({"nvidia.com/mig.strategy": "mixed"}, {GPU: 1, "nvidia.com/mig-3g.20gb": 2}, "MIG"),
        (REPLICAS, {GPU: 4}, "replicas"),
        ({"nvidia.com/gpu.sharing-strategy": "mps"}, {GPU: 4}, "replicas"),
        ({"nvidia.com/gpu.product": "Tesla-T4-SHARED"}, {GPU: 4}, "replicas"),
        (REPLICAS, {GPU: 0, "nvidia.com/gpu.shared": 4}, "replicas"),
        ({}, {GPU: 0, "amd.com/gpu": 4}, "NVIDIA"),
    ],
)
def test_only_whole_nvidia_gpus_are_divided(labels, offers, words):
    result = simulate(gpu_node(labels=labels, offers=offers), queue("q"), part("p", 0.5))
    reason, message = result.why("p")
    assert reason == "Unschedulable"
    assert words in message


def test_the_operators_default_labels_do_not_stop_sharing():
    labels = SLICES | {
        "nvidia.com/gpu.product": "A100-SXM4-40GB",
        "nvidia.com/gpu.replicas": "1",
        "nvidia.com/gpu.sharing-strategy": "none",
    }
    stale = {"nvidia.com/mig-1g.5gb": 0}
    assert simulate(gpu_node(labels=labels, offers=stale), queue("q"), part("p", 0.5)).placed()


@pytest.mark.parametrize(
    ("labels", "resource", "offered", "each"),
    [
        (SLICES, GPU, 7, 1),
        ({"nvidia.com/mig.strategy": "mixed"}, "nvidia.com/mig-3g.20gb", 2, 3),
        (REPLICAS, GPU, 4, 1),
        (REPLICAS, "nvidia.com/gpu.shared", 4, 1),
        ({}, "amd.com/gpu", 4, 1),
    ],
)
def test_slices_replicas_and_amd_fit_by_allocatable_and_count_as_gpus(
    labels, resource, offered, each
):
    nodes = [gpu_node(gpus=0, labels=labels, offers={resource: offered})]
    work = job("work", pods=offered + 1, gpus=0, asks={resource: 1})

    free = simulate(nodes, queue("q"), work)
    assert free.amounts("allocated", resource) == {"q": offered}
    assert free.raw["summary"]["gpusAllocated"] == offered * each
    assert free.why("work")[0] == "Unschedulable"

    capped = simulate(nodes, queue("q", limit=2 * each - 0.5), work)
    assert (capped.running(), capped.why("work")[0]) == ({"work": 1}, "OverLimit")

    owed = job("owed", "b", gpus=0, asks={resource: 1}, at=10)
    reclaimed = simulate(nodes, queue("q"), queue("b", each), work, owed, until=700)
    assert (reclaimed.times("evict"), reclaimed.times("bind", "owed")) == ([10], [40])


def test_a_mig_pod_needs_its_own_profile():
    nodes = [gpu_node(gpus=8), gpu_node("mig", 0, offers={"nvidia.com/mig-3g.20gb": 2})]
    result = simulate(nodes, queue("q"), pod("p", gpus=0, asks={"nvidia.com/mig-1g.5gb": 1}))
    assert "needs 1 nvidia.com/mig-1g.5gb, but no node has any" in result.why("p")[1]


@pytest.mark.parametrize("wishes", [None, kai_notes(required="zone")])
def test_an_amount_of_memory_goes_to_the_gpu_on_which_it_is_within_the_limit(wishes):
    sizes = {"small": 10000, "large": 40000}
    machines = [gpu_node(name, mib=mib, labels={"zone": name}) for name, mib in sizes.items()]
    cluster = [machines, topology("kai.scheduler/v1alpha1", ["zone"]), queue("q", 0, 0.5)]
    result = simulate(cluster, part("p", 8000, annotations=wishes), part("over", 16000, at=1))
    assert (result.placed(), result.gpus()) == ({"p": "large"}, {"q": 0.2})
    assert result.why("over")[0] == "OverLimit"
