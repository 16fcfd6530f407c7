"""Node pools: each is scheduled by itself, and nodes, queues and work move between them."""

import json
import random
from collections import Counter

import pytest
import yaml
from explaining import explain
from kueue import admitted, cluster_queue, queued, waits
from manifests import job, member, node, pod, pod_group, queue, settings, shard
from runai import department, project, work
from simulator import lint, run, simulate

from testbed import ROOT

POOL = "kai.scheduler/node-pool"


def of(pool, key=POOL):
    return {key: pool} if pool else {}


def serving(pool, spec=None, **metadata):
    return shard({"partitionLabelValue": pool} | (spec or {}), f"{pool}-shard", **metadata)


def pool_with(pool, count=1, gpus=8, quota=8, spec=None):
    """A shard, its nodes a0, a1, ... and its queue qa."""
    return [
        serving(pool, spec),
        [node(f"{pool}{i}", gpus, labels=of(pool)) for i in range(count)],
        queue(f"q{pool}", quota, labels=of(pool)),
    ]


def in_pool(pool, objects):
    for each in objects:
        if each["kind"] == "ClusterQueue":
            each["metadata"]["labels"] = of(pool)
    return objects


DEFAULT = [node("plain"), queue("q", 8)]


def test_each_pool_places_its_own_work_on_its_own_nodes():
    work_of = [job(name, f"q{name}", 10, labels=of(name)) for name in "ab"]
    result = simulate(
        DEFAULT, pool_with("a"), pool_with("b", gpus=4, quota=0), work_of, job("d", pods=2)
    )
    nodes = Counter((each["workload"], each["node"]) for each in result.where("Running"))
    assert nodes == {("a", "a0"): 8, ("b", "b0"): 4, ("d", "plain"): 2}
    assert result.gpus() == {"q": 2, "qa": 8, "qb": 4}
    assert result.amounts("fairShare") == {"q": 2, "qa": 8, "qb": 4}
    assert not result.warnings


def test_the_example():
    result = simulate(yaml.safe_load_all((ROOT / "examples/shards.yaml").read_text()))
    assert Counter(result.placed().values()) == {"h100-a": 2, "l4-a": 1, "l4-b": 1}
    assert result.why("train")[0] == "Unschedulable"
    assert not result.warnings


def test_each_shard_has_its_own_strategy():
    spread = {"placementStrategy": {"gpu": "spread"}}
    work_of = [job(name, f"q{name}", 4, labels=of(name)) for name in "ab"]
    result = simulate(pool_with("a", 4, spec=spread), pool_with("b", 4), work_of)
    used = {name: {each["node"] for each in result.where("Running", name)} for name in "ab"}
    assert (len(used["a"]), len(used["b"])) == (4, 1)


def test_each_shard_has_its_own_actions_and_minimum_runtime():
    specs = {
        "a": {},
        "b": {"minRuntime": {"reclaimMinRuntime": "5m"}},
        "c": {"actions": {"reclaim": {"enabled": False}}},
    }
    cluster = [
        [
            pool_with(name, spec=spec),
            queue(f"idle-{name}", labels=of(name)),
            pod(f"borrower-{name}", f"idle-{name}", 8, labels=of(name)),
            pod(f"owner-{name}", f"q{name}", 8, labels=of(name), at=10),
        ]
        for name, spec in specs.items()
    ]
    evictions = simulate(cluster, until=3600).events("evict")
    assert [(each["pod"], each["time"]) for each in evictions] == [
        ("borrower-a", 10),
        ("borrower-b", 300),
    ]


def test_work_for_a_pool_that_no_shard_serves_says_so_and_starts_when_one_does():
    _, *rest = pool_with("a")
    objects = [DEFAULT, rest, pod("p", "qa", labels=of("a"))]
    assert simulate(objects).why("p") == (
        "NodePoolNotServed",
        "it asks for node pool 'a', which no SchedulingShard serves",
    )
    assert simulate(objects, serving("a", at=60)).times("bind") == [60]


def test_deleting_a_shard_evicts_nothing_and_starts_nothing_more():
    _, *rest = pool_with("a")
    pods = [pod("early", "qa", labels=of("a")), pod("late", "qa", labels=of("a"), at=100)]
    result = simulate(serving("a", until=50), rest, pods)
    assert result.placed() == {"early": "a0"}
    assert result.why("late")[0] == "NodePoolNotServed"


def test_a_queue_of_another_pool_is_named_as_such():
    result = simulate(DEFAULT, pool_with("a"), pod("p", "qa"), pod("r", "q", labels=of("a")))
    reason, message = result.why("p")
    assert reason == "QueueDoesNotExist"
    assert "'qa' does not exist in the default node pool: it is in node pool 'a'" in message
    assert message.endswith(f"-n default {POOL}=a --overwrite")
    assert result.why("r")[1].endswith(f"-n default {POOL}-")
    assert "in node pool 'a': it is in the default node pool" in result.why("r")[1]


def test_what_allot_submit_makes_goes_to_the_pool_of_its_queue():
    submit = ("submit", "j", "-i", "work", "-g", "1", "-p", "team", "--dry-run", "-o", "json")
    status, out, err = run(*submit)
    assert status == 0, err
    team = project("team", 8, labels=of("a"))
    result = simulate(DEFAULT, pool_with("a"), team, json.loads(out)["items"])
    assert list(result.placed().values()) == ["a0"]


def test_a_parent_must_be_in_the_same_pool():
    child = queue("child", parent="q", labels=of("a"))
    result = simulate(DEFAULT, pool_with("a"), child, pod("p", "child", labels=of("a")))
    reason, message = result.why("p")
    assert reason == "ParentDoesNotExist"
    assert "its parent 'q' does not exist in node pool 'a'" in message


def test_the_label_is_a_setting():
    key = "example.com/pool"
    objects = [
        serving("a"),
        node("ours", labels=of("a", key)),
        node("kais", labels=of("a")),
        queue("q", labels=of("a", key)),
        job("j", pods=9, labels=of("a", key)),
    ]
    result = simulate(objects, settings(f"nodePoolLabelKey: {key}"))
    assert Counter(result.placed().values()) == {"ours": 8}


def test_changing_the_label_divides_the_cluster_anew():
    objects = [serving("a"), node("n", labels=of("a", "pool")), queue("q"), pod("p", at=100)]
    assert simulate(objects).placed() == {"p": "n"}
    assert simulate(objects, settings("nodePoolLabelKey: pool", at=50)).placed() == {}


@pytest.mark.parametrize("key", ["no spaces", "a/b/c", "UPPER.com/x", "-x", "x" * 64])
def test_a_key_that_no_label_can_have_is_refused(key):
    status, _, findings = lint(settings(f"nodePoolLabelKey: '{key}'"))
    assert status == 1
    assert "nodePoolLabelKey: expected a label's key" in findings[0][2]


def test_relabelling_a_pod_group_moves_waiting_work():
    gang = [member(f"m{i}", "g", 8) for i in range(2)]
    groups = [
        pod_group("g", "qa", {"minMember": 2}, labels=of("a")),
        pod_group("g", "qb", {"minMember": 2}, labels=of("b"), at=60),
    ]
    result = simulate(pool_with("a"), pool_with("b", 2), groups, gang)
    assert result.placed() == {"m0": "b0", "m1": "b1"}
    assert result.times("bind") == [60, 60]


def test_work_that_runs_stays_with_its_queue_whatever_its_label():
    groups = [pod_group("g", "qa", labels=of("a")), pod_group("g", "qa", labels=of("b"), at=60)]
    members = [member("first", "g"), member("second", "g", at=100)]
    result = simulate(pool_with("a"), pool_with("b"), groups, members)
    assert result.placed() == {"first": "a0", "second": "a0"}
    assert result.gpus() == {"qa": 2, "qb": 0}


def test_a_relabelled_node_keeps_its_pods_and_gives_the_rest_to_its_new_pool():
    work_of = [job("old", "qa", 5, labels=of("a")), job("new", "qb", 8, labels=of("b"))]
    late = pod("late", "qa", labels=of("a"), at=90)
    moved = node("a0", labels=of("b"), at=60)
    result = simulate(pool_with("a"), pool_with("b", 0), work_of, moved, late)
    assert result.running() == {"old": 5, "new": 3}
    assert result.times("bind", "new") == [60] * 3
    assert result.gpus() == {"qa": 5, "qb": 3}
    assert not result.events("evict")


def test_shared_gpus_go_with_their_node():
    def half(name, pool, **more):
        return pod(
            name, f"q{pool}", 0, labels=of(pool), annotations={"gpu-fraction": "0.5"}, **more
        )

    moved = node("a0", 1, labels=of("b"), at=60)
    pods = [half("old", "a"), half("new", "b"), half("too-many", "b")]
    result = simulate(pool_with("a", gpus=1), pool_with("b", 0), pods, moved)
    assert result.placed() == {"old": "a0", "new": "a0"}


def test_a_queue_that_moves_with_its_nodes_takes_its_running_work_along():
    before = [node("n"), queue("borrower"), job("old", "borrower", 8)]
    after = [node("n", labels=of("a"), at=60), queue("borrower", labels=of("a"), at=60)]
    owner = job("new", "qa", 3, labels=of("a"), at=100)
    result = simulate(pool_with("a", 0), before, after, owner, until=600)
    assert result.running() == {"old": 5, "new": 3}
    assert result.gpus() == {"borrower": 5, "qa": 3}


def test_a_time_limit_counts_on_in_the_new_pool():
    limited = job("j", annotations={"allot.scheduler/time-limit": "1h"})
    after = [node("plain", labels=of("a"), at=1200), queue("q", labels=of("a"), at=1200)]
    result = simulate(DEFAULT, serving("a"), limited, after, until=7200)
    assert result.times("evict") == [3600]


def test_projects_and_departments_have_pools_too():
    tenants = [department("default", 8), project("team", 8, labels=of("a"))]
    result = simulate(DEFAULT, pool_with("a"), tenants, work("j", "team", labels=of("a")))
    assert list(result.placed().values()) == ["a0"]


def test_a_kueue_job_runs_in_the_pool_of_its_cluster_queue():
    queues = [in_pool("a", cluster_queue("fast", 8)), cluster_queue("usual", 8)]
    jobs = [queued("f", "fast", pods=2), queued("u", "usual")]
    result = simulate(DEFAULT, pool_with("a"), queues, jobs)
    assert {(each["workload"], each["node"]) for each in result.where("Running")} == {
        ("f", "a0"),
        ("u", "plain"),
    }
    assert sorted(admitted(result)) == [("f", 0), ("u", 0)]


def test_a_cluster_queue_that_moves_keeps_its_quota_in_use():
    moved = in_pool("a", cluster_queue("cq", 8, at=60))
    jobs = [queued("first", "cq", 6, run=300), queued("second", "cq", 6)]
    result = simulate(DEFAULT, pool_with("a"), cluster_queue("cq", 8), moved, jobs)
    assert admitted(result) == [("first", 0), ("second", 300)]
    assert [each["node"] for each in result.events("bind")] == ["plain", "a0"]
    assert not result.events("evict")


def test_a_cluster_queue_in_a_pool_that_is_not_served_says_so():
    result = simulate(DEFAULT, in_pool("a", cluster_queue("cq", 8)), queued("j", "cq"))
    assert "it is in node pool 'a', which no SchedulingShard serves" in waits(result, "j")[1]


def test_two_shards_for_one_pool():
    second = shard({"partitionLabelValue": "a"}, "second")
    status, _, findings = lint(pool_with("a"), second)
    assert status == 1
    assert ("error", "second", "shard 'a-shard' already serves node pool 'a'") in findings


def test_a_second_shard_does_not_take_a_pool_from_the_first():
    idle = {"partitionLabelValue": "a", "actions": {"allocate": {"enabled": False}}}
    result = simulate(
        pool_with("a"), shard(idle, "0", at=60), pod("p", "qa", labels=of("a"), at=90)
    )
    assert [(each["time"], each["node"]) for each in result.events("bind")] == [(90, "a0")]


@pytest.mark.parametrize("value", ["two words", "a-", "x" * 64, "é"])
def test_a_pool_that_no_label_can_name_is_an_error(value):
    status, _, findings = lint(DEFAULT, shard({"partitionLabelValue": value}, "odd"))
    assert status == 1
    assert [
        (severity, name) for severity, name, words in findings if f"value '{value}'" in words
    ] == [("error", "odd")]


def test_lint_judges_each_pool_by_its_own_nodes():
    _, understood, findings = lint(DEFAULT, pool_with("a", gpus=4))
    assert set(understood) == {"q", "qa"}
    warnings = [message for severity, _, message in findings if severity == "warning"]
    assert warnings == [
        "the gpu quotas below it add up to 8 GPUs, but the usable nodes have 4 GPUs"
    ]


def test_explain_looks_in_the_pool_of_the_work():
    limited = queue("small", limit=1, labels=of("a"))
    answer = explain("p", DEFAULT, pool_with("a"), limited, pod("p", "small", 2, labels=of("a")))
    assert answer["cause"]["reason"] == "OverLimit"
    assert answer["suggestions"]


def random_pool(rng, pool):
    objects = [serving(pool)] if pool else []
    objects += [node(f"{pool}n{i}", labels=of(pool)) for i in range(rng.randint(1, 3))]
    objects += [queue(f"{pool}q{i}", rng.randint(0, 8), labels=of(pool)) for i in range(3)]
    objects += in_pool(pool, cluster_queue(f"{pool}cq", 8))
    for i in range(12):
        times = {"at": rng.randrange(600), "run": rng.randrange(60, 900)}
        name, pods, gpus = f"{pool}j{i}", rng.randint(1, 3), rng.choice([1, 2, 4])
        if i % 4 == 0:
            objects.append(queued(name, f"{pool}cq", gpus, pods, **times))
        else:
            target = f"{pool}q{rng.randrange(3)}"
            objects.append(job(name, target, pods, gpus, pods, labels=of(pool), **times))
    return objects


@pytest.mark.parametrize("seed", range(4))
def test_a_pool_is_scheduled_as_if_it_were_alone(seed):
    rng = random.Random(seed)
    pools = {pool: random_pool(rng, pool) for pool in ("", "a", "b")}

    def history(result, pool):
        events = [each for each in result.raw["events"] if each["workload"].startswith(f"{pool}j")]
        return sorted((e["time"], e["type"], e["workload"], e.get("node") or "") for e in events)

    together = simulate(pools.values())
    for pool, objects in pools.items():
        assert history(together, pool) == history(simulate(objects), pool) != []


@pytest.mark.parametrize("seed", range(8))
def test_no_node_is_overbooked_or_used_by_another_pool_while_all_is_relabelled(seed):
    rng = random.Random(seed)
    names = ("", "a", "b")
    objects = [each for pool in names for each in random_pool(rng, pool)]
    movable = [each for each in objects if each["kind"] in ("Node", "Queue", "ClusterQueue")]
    moves = []
    for at in sorted(rng.sample(range(1, 900), 12)):
        moved = rng.choice(movable)
        timing = {"allot.scheduler/submit-at": str(at)}
        metadata = moved["metadata"] | {"labels": of(rng.choice(names)), "annotations": timing}
        moves.append((at, moved | {"metadata": metadata}))

    def pool_at(name, time):
        labels = [
            each["metadata"]["labels"] for each in movable if each["metadata"]["name"] == name
        ]
        labels += [
            m["metadata"]["labels"]
            for at, m in moves
            if m["metadata"]["name"] == name and at <= time
        ]
        return labels[-1].get(POOL)

    jobs = {each["metadata"]["name"]: each for each in objects if each["kind"] == "Job"}
    result = simulate(objects, [moved for _, moved in moves], until=3000)
    held = {}
    for event in result.raw["events"]:
        spec, labels = (
            jobs[event["workload"]]["spec"],
            jobs[event["workload"]]["metadata"]["labels"],
        )
        if event["type"] == "bind":
            target = labels.get("kai.scheduler/queue") or labels["kueue.x-k8s.io/queue-name"]
            assert pool_at(event["node"], event["time"]) == pool_at(target, event["time"]), event
            (container,) = spec["template"]["spec"]["containers"]
            held[event["pod"]] = event["node"], container["resources"]["limits"]["nvidia.com/gpu"]
            assert sum(gpus for name, gpus in held.values() if name == event["node"]) <= 8, event
        elif event["type"] != "admit":
            held.pop(event["pod"], None)
    assert len(result.events("bind")) > 10
