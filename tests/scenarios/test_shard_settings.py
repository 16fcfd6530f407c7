"""A SchedulingShard's queue depths, args and plugins."""

import random

import pytest
from manifests import classes, job, member, node, nodes, pod, pod_group, queue, settings, shard
from simulator import lint, simulate


def depths(at=None, **of_action):
    return shard({"queueDepthPerAction": of_action}, at=at)


def args(**given):
    return shard({"args": {key.replace("_", "-"): value for key, value in given.items()}})


def plugin(name, spec=None, enabled=None, **arguments):
    given = {"enabled": enabled, "arguments": arguments or None}
    return shard({"plugins": {name: given}} | (spec or {}))


def too_large(count, queue="q", **more):
    return [job(f"large{i}", queue, gpus=9, **more) for i in range(count)]


@pytest.mark.parametrize(("depth", "starts"), [(2, False), (3, True), (-1, True), (0, False)])
def test_allocate_looks_only_at_the_first_workloads_of_each_queue(depth, starts):
    work = [too_large(1, pods=3), job("also", gpus=9), job("small"), job("other", "r")]
    result = simulate(nodes(1), depths(allocate=depth), queue("q"), queue("r"), work)
    assert ("small" in result.running(), "other" in result.running()) == (starts, depth != 0)
    if depth == 2:
        reason, message = result.why("small")
        assert reason == "BeyondQueueDepth"
        assert "not among the first 2 waiting workloads of queue 'q'" in message
        assert result.why("also")[0] == "Unschedulable"


@pytest.mark.parametrize(
    ("news", "starts_at"),
    [
        (job("large0", gpus=9, until=50), 50),
        (node("big", 9, at=60), 60),
        (depths(allocate=2, at=70), 70),
        (shard({}, at=80), 80),
        (job("small", priority=75, at=90), 90),
    ],
    ids=["deleted", "started", "deeper", "unset", "promoted"],
)
def test_work_starts_once_it_is_within_the_depth(news, starts_at):
    objects = [nodes(1), classes(75), depths(allocate=1), queue("q"), too_large(1), job("small")]
    assert simulate(objects, news).times("bind", "small") == [starts_at]


def test_a_depth_that_is_set_later_counts_the_work_that_waits_already():
    work = [too_large(1), job("early", at=5), job("late", at=20)]
    assert simulate(nodes(1), depths(allocate=1, at=10), queue("q"), work).running() == {"early": 1}


@pytest.mark.parametrize("seed", range(6))
def test_no_random_workload_starts_beyond_the_depth_or_waits_within_it(seed):
    rng = random.Random(seed)
    depth, work, order = 1 + seed % 3, [], {}
    for i in range(60):
        at, priority, home = i // 3 * 7, rng.choice([50, 50, 75]), rng.choice("ab")
        order[f"j{i}"] = (home, -priority, i, at)
        size = rng.choice([1, 2, 3, 8])
        work += [pod(f"j{i}", home, size, priority=priority, at=at, run=rng.randint(5, 60))]
    off = settings("preemption: {enabled: false}\nconsolidation: {enabled: false}")
    policy = shard(
        {"queueDepthPerAction": {"allocate": depth}, "actions": {"reserve": {"enabled": False}}}
    )
    # The checker proves after each step that nothing within the depth could start.
    result = simulate(nodes(2), classes(50, 75), off, policy, queue("a"), queue("b"), work)
    started = {event["pod"]: event["time"] for event in result.events("bind")}
    assert len(started) == 60

    def passed_over(name):
        home, *place, _ = order[name]
        return sum(
            where == home and rank < place and at <= started[name] < started[other]
            for other, (where, *rank, at) in order.items()
        )

    assert max(map(passed_over, started)) == depth - 1


@pytest.mark.parametrize(
    ("action", "claimant"),
    [("reclaim", {"queue": "b"}), ("preempt", {"queue": "a", "priority": 75})],
)
def test_evicting_actions_have_depths_of_their_own(action, claimant):
    ahead = too_large(1, at=10, until=200, **claimant)
    work = [job("first", "a", 8), ahead, job("x", at=100, **claimant)]
    objects = [nodes(1), classes(75), queue("a"), queue("b", 8), work]
    other = "preempt" if action == "reclaim" else "reclaim"
    assert simulate(objects, depths(**{action: 1})).times("evict") == [200]
    assert simulate(objects, depths(allocate=1)).times("evict") == [200]
    assert simulate(objects, depths(**{action: 2, other: 1})).times("evict") == [100]


def fragmented(halves=1):
    """Each of two nodes ends up half used, by so many jobs, and then one needs a whole node."""
    size = 4 // halves
    work = [
        [job(f"filler{i}", gpus=4, run=10), [job(f"part{i}{j}", gpus=size) for j in range(halves)]]
        for i in range(2)
    ]
    return [nodes(2), queue("q"), work, job("whole", gpus=8, at=100)]


@pytest.mark.parametrize(("depth", "times"), [(1, []), (2, [100])])
def test_consolidation_has_a_depth(depth, times):
    objects = [fragmented(), too_large(1, at=50), depths(consolidation=depth)]
    assert simulate(objects).times("evict") == times


@pytest.mark.parametrize(("depth", "reserved"), [(1, False), (2, True)])
def test_reserving_has_a_depth(depth, reserved):
    work = [job("first", gpus=4), too_large(1), job("whole", gpus=8)]
    result = simulate(nodes(1), queue("q"), depths(reserve=depth), work, until=400)
    assert ("capacity is reserved" in result.why("whole")[1]) == reserved


def broken_gang(*more):
    lost = member("lost", "g", 8, spec={"terminationGracePeriodSeconds": 0}, until=100)
    gang = [pod_group("g", spec={"minMember": 2}), member("stays", "g", 8), lost]
    return [nodes(2), queue("q", 16), gang, more]


def test_a_broken_gang_is_mended_at_any_depth():
    news = [classes(75), too_large(1, priority=75, at=50), member("new", "g", 8, at=100)]
    assert simulate(broken_gang(news), depths(allocate=1)).times("bind") == [0, 0, 100]


@pytest.mark.parametrize(
    ("policy", "times"),
    [
        (shard({}), [160]),
        (args(default_staleness_grace_period="5s"), [105]),
        (args(default_staleness_grace_period="-1s"), []),
        (shard({"actions": {"stalegangeviction": {"enabled": False}}}), []),
    ],
)
def test_the_grace_of_a_broken_gang(policy, times):
    assert simulate(broken_gang(policy)).times("evict") == times


@pytest.mark.parametrize(
    ("policy", "moved"),
    [
        (args(max_consolidation_preemptees="0"), 0),
        (args(max_consolidation_preemptees="1"), 0),
        (args(max_consolidation_preemptees="2"), 2),
        (args(max_consolidation_preemptees="-1"), 2),
        (shard({"actions": {"consolidation": {"enabled": False}}}), 0),
    ],
)
def test_how_many_workloads_a_consolidation_moves(policy, moved):
    assert len(simulate(fragmented(halves=2), policy).events("evict")) == moved


SLOW = {"minRuntime": {"reclaimMinRuntime": "5m"}}


@pytest.mark.parametrize(
    ("policy", "leafs_own", "at"),
    [
        (shard(SLOW), "2m", 300),
        (plugin("minruntime", SLOW, defaultReclaimMinRuntime="7m"), "2m", 420),
        (plugin("minruntime", SLOW, defaultPreemptMinRuntime="7m"), "2m", 10),
        (plugin("minruntime", SLOW, reclaimResolveMethod="queue"), "2m", 120),
        (plugin("minruntime", SLOW, enabled=False, reclaimResolveMethod="queue"), "2m", 10),
    ],
)
def test_the_plugin_minruntime(policy, leafs_own, at):
    leaf = queue("leaf", parent="top", spec={"reclaimMinRuntime": leafs_own})
    work = [job("first", "leaf", gpus=8), job("owner", "b", at=10)]
    objects = [nodes(1), policy, queue("top"), leaf, queue("b", 8), work]
    assert simulate(objects).times("evict") == [at]


@pytest.mark.parametrize(("meter", "gpus"), [("gpu", 1), ("cpu", 0)])
def test_each_strategy_is_set_by_its_field_or_by_the_plugin(meter, gpus):
    def nodes_used(policy):
        work = job("j", pods=2, gpus=gpus, asks={"cpu": 1})
        return len(set(simulate(nodes(2), policy, queue("q"), work).placed().values()))

    spread = {"placementStrategy": {meter: "spread"}}
    other = "cpu" if meter == "gpu" else "gpu"
    assert nodes_used(shard(spread)) == 2
    assert nodes_used(shard({"placementStrategy": {other: "spread"}})) == 1
    assert nodes_used(plugin("nodeplacement", **{meter: "spread"})) == 2
    assert nodes_used(plugin("nodeplacement", spread, **{other: "binpack"})) == 1


def quarter(name, **more):
    return pod(name, gpus=0, annotations={"gpu-fraction": "0.25"}, **more)


SPREAD = {"placementStrategy": {"gpu": "spread"}}


@pytest.mark.parametrize(
    ("policy", "devices"),
    [
        (shard({}), 1),
        (plugin("gpuspread", enabled=True), 2),
        (plugin("gpupack", enabled=False), 2),
        (shard(SPREAD), 2),
        (plugin("gpupack", SPREAD, enabled=True), 1),
        (plugin("gpuspread", SPREAD, enabled=False), 1),
    ],
)
def test_plugins_choose_among_the_gpus_of_a_node(policy, devices):
    result = simulate(nodes(1), policy, queue("q"), quarter("a"), quarter("b"))
    assert len({each["devices"][0] for each in result.where("Running")}) == devices


@pytest.mark.parametrize(("enabled", "chosen"), [(True, "roomy"), (False, "tight")])
def test_the_plugin_gpusharingorder(enabled, chosen):
    cluster = [node("roomy", 8), node("tight", 2, at=5)]
    policy = plugin("gpusharingorder", enabled=enabled)
    result = simulate(cluster, policy, queue("q"), quarter("a"), quarter("b", at=10))
    assert result.placed() == {"a": "roomy", "b": chosen}


def test_the_plugin_proportion_sets_k():
    def gpus(policy):
        history = settings("timeBasedFairshare: {windowDuration: 2h}")
        work = [job("early", "a", 16), job("late", "b", 16, at=7200)]
        objects = [nodes(2), history, policy, queue("a"), queue("b"), work]
        return simulate(objects, until=7300, check=False).amounts("fairShare")

    assert gpus(plugin("proportion", {"kValue": 5}, kValue="0")) == {"a": 8, "b": 8}
    assert gpus(plugin("proportion", {"kValue": 0}, kValue="5")) == gpus(shard({"kValue": 5}))
    assert gpus(shard({"kValue": 5}))["a"] < 8


@pytest.mark.parametrize(
    ("policy", "severity", "words"),
    [
        (args(qps="50"), "note", "spec.args.qps is ignored: not needed"),
        (args(leader_elect="true"), "note", "whose flag is --leader-elect"),
        (shard({"goMemLimitRatio": 0.85}), "note", "goMemLimitRatio is ignored: not needed"),
        (
            args(brust="1"),
            "warning",
            "spec.args.brust is unknown and ignored; did you mean 'burst'",
        ),
        (args(v="loud"), "error", "spec.args.v: expected a whole number from 0, got 'loud'"),
        (args(max_consolidation_preemptees="-2"), "error", "from -1, got '-2'"),
        (args(default_staleness_grace_period="soon"), "error", "default-staleness-grace-period"),
        (depths(allocate=0), "warning", "allocate is 0, so that action looks at no work"),
        (depths(reclam=1), "warning", "did you mean 'reclaim'"),
        (depths(preempt="few"), "error", "spec.queueDepthPerAction.preempt: expected a whole"),
        (plugin("elastic", enabled=True), "note", "not needed"),
        (plugin("predicates", enabled=False), "warning", "it cannot be turned off"),
        (plugin("numa", enabled=True), "warning", "spec.plugins.numa is ignored"),
        (plugin("gpupak", enabled=True), "warning", "did you mean 'gpupack'"),
        (plugin("proportion", kValue="x"), "error", "kValue: expected a number, got 'x'"),
        (plugin("nodeplacement", cpu="x"), "error", "expected one of binpack, spread, got 'x'"),
        (plugin("minruntime", reclaimResolveMethod="x"), "error", "expected one of lca, queue"),
        (shard({"plugins": {"ray": "on"}}), "error", "spec.plugins.ray: expected a map"),
    ],
)
def test_lint_names_what_is_wrong_or_not_needed(policy, severity, words):
    status, _, ((said_as, _, message),) = lint(policy)
    assert (said_as, status, words in message) == (severity, severity == "error", True), message


def test_lint_is_silent_on_what_takes_effect():
    spec = {"queueDepthPerAction": {"allocate": 25}, "args": {"v": "3"}}
    assert lint(plugin("minruntime", spec, enabled=True, reclaimResolveMethod="lca"))[2] == []
