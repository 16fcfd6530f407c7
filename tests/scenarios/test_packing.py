"""The fragmentation-aware strategy, beside what binpack does with the same pods."""

import pytest
from manifests import GPU, job, node, pod, queue, shard
from simulator import simulate

AWARE = "fragmentation-aware"
NO_MOVES = {"consolidation": {"enabled": False}}


def strategy(gpu=AWARE, at=None, **more):
    return shard({"placementStrategy": {"gpu": gpu, **more}, "actions": NO_MOVES}, at=at)


def place(gpu, *objects):
    return simulate(strategy(gpu), queue("q"), objects)


def fraction(name, amount, key="gpu-fraction", **more):
    return pod(name, gpus=0, annotations={key: str(amount)}, **more)


def past(make, count=20, at=0):
    """Pods that were seen, and have gone five seconds later."""
    return [make(f"past-{at}-{i}", at=at, run=1, until=at + 5) for i in range(count)]


def on(host):
    return {"nodeName": host}


@pytest.mark.parametrize(("resource", "unit"), [("cpu", ""), ("memory", "Gi")])
@pytest.mark.parametrize(("gpu", "running"), [(AWARE, 5), ("binpack", 4)])
def test_a_hungry_pod_goes_where_it_strands_no_gpu(resource, unit, gpu, running):
    def asks(amount):
        return {resource: f"{amount}{unit}"}

    cluster = [node("lean", 2, **asks(16)), node("rich", 3, **asks(64))]
    usual = [pod(f"usual-{i}", asks=asks(8), at=20 + i) for i in range(4)]
    seen = past(lambda name, **when: pod(name, asks=asks(8), **when))
    result = place(gpu, cluster, seen, pod("hungry", asks=asks(16), at=10), usual)
    assert len(result.placed()) == running


@pytest.mark.parametrize(("gpu", "expected"), [(AWARE, "rich"), ("binpack", "lean")])
def test_a_pod_without_gpus_leaves_the_cores_that_gpus_need(gpu, expected):
    cluster = [node("lean", 2, cpu=16), node("rich", 2, cpu=64)]
    work = job("work", pods=1, asks={"cpu": 8}, spec=on("rich"))
    result = place(gpu, cluster, work, pod("plain", gpus=0, asks={"cpu": 8}, at=10))
    assert result.placed()["plain"] == expected


def test_pods_without_gpus_still_follow_their_own_strategy_where_nothing_is_lost():
    cluster = [node("a-gpu"), node("b", 0), node("c", 0)]
    work = job("work", pods=2, gpus=0, asks={"cpu": 2})
    result = simulate(strategy(cpu="spread"), queue("q"), cluster, work)
    assert sorted(result.placed().values()) == ["b", "c"]


@pytest.mark.parametrize(("usual", "joins"), [(0.4, "half"), (0.5, "most")])
def test_a_fraction_takes_the_device_whose_rest_the_mix_can_use(usual, joins):
    """0.1 more leaves 0.4 and 0.4 free, or 0.5 and 0.3."""
    seen = past(lambda name, **when: fraction(name, usual, **when))
    held = [fraction("half", 0.5, at=10), fraction("most", 0.6, at=11)]
    pods = place(AWARE, node("n", 2), seen, held, fraction("small", 0.1, at=12)).pods
    assert pods["half"]["devices"] != pods["most"]["devices"]
    assert pods["small"]["devices"] == pods[joins]["devices"]


@pytest.mark.parametrize(("amount", "key"), [("0.333333333", "gpu-fraction"), (8192, "gpu-memory")])
def test_thirds_fill_a_device_before_another_is_opened(amount, key):
    cluster = [node(name, 2, labels={"nvidia.com/gpu.memory": "24576"}) for name in "ab"]
    result = place(AWARE, cluster, [fraction(f"p{i}", amount, key, at=i) for i in range(3)])
    assert [(p["node"], p["devices"]) for p in result.pods.values()] == 3 * [("a", [0])]


def models():
    return [node(name, 4, labels={"model": name}) for name in "ab"]


def wants(model):
    return lambda name, **when: pod(name, spec={"nodeSelector": {"model": model}}, **when)


@pytest.mark.parametrize(("wanted", "other"), ["ab", "ba"])
def test_a_model_is_kept_for_the_pods_that_name_it(wanted, other):
    result = place(AWARE, models(), past(wants(wanted)), pod("any", at=10))
    assert result.placed() == {"any": other}


def test_a_fraction_is_not_expected_on_another_vendors_gpus():
    amd = {"amd.com/gpu": 2, GPU: 0}
    cluster = [node("a-nvidia", 2, cpu=16), node("b-amd", cpu=16, offers=amd)]
    seen = past(lambda name, **when: fraction(name, 0.5, asks={"cpu": 4}, **when))
    result = place(AWARE, cluster, seen, pod("plain", gpus=0, asks={"cpu": 8}, at=10))
    assert result.placed() == {"plain": "b-amd"}


def test_the_pods_that_exist_are_learned_when_it_is_turned_on():
    waiting = job("picky", pods=20, gang=20, spec={"nodeSelector": {"model": "a"}})
    later = [strategy("binpack"), strategy(at=5), pod("any", at=10)]
    assert simulate(queue("q"), models(), waiting, later).placed()["any"] == "b"
    assert place("binpack", models(), waiting, pod("any", at=10)).placed()["any"] == "a"


def test_it_keeps_nodes_whole_before_it_has_seen_a_large_pod():
    cluster = [node(f"n{i}") for i in range(3)]
    small = [pod(f"small-{i}", asks={"cpu": 1 + i}, at=i) for i in range(8)]
    result = place(AWARE, cluster, small, job("large", pods=2, gpus=8, at=10))
    assert result.running()["large"] == 2


def test_a_preference_goes_before_it():
    term = {"matchExpressions": [{"key": "model", "operator": "In", "values": ["a"]}]}
    liked = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}
    work = pod("any", spec={"affinity": {"nodeAffinity": liked}}, at=10)
    assert place(AWARE, models(), past(wants("a")), work).placed() == {"any": "a"}


def test_it_is_no_strategy_for_cpu():
    result = simulate(strategy("binpack", cpu=AWARE))
    assert f"placementStrategy.cpu: expected binpack or spread, got '{AWARE}'" in result.warnings
