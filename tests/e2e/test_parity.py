"""The simulator and the real control plane place the same scenarios in the same way.

Real creation times have a resolution of one second and ties go by name, whereas the simulator
goes by input order. So objects are made in the order of their names.
"""

import json
import random

import pytest

from e2e.manifests import members, pod_group, shard, with_metadata, with_spec
from e2e.site import Site, condition, eventually, fate
from testbed import ROOT, Json, node, pod, queue

SECOND_WAVE = "100s"
# When these act depends on the clock, which the two do not share.
TIMED_ACTIONS = ("reclaim", "preempt", "consolidation", "stalegangeviction", "reserve")


def random_nodes(rng: random.Random) -> list[Json]:
    nodes = []
    for i in range(rng.randint(4, 6)):
        gpus, cpu = rng.choice([0, 2, 4, 8, 8]), rng.choice(["16", "32", "64"])
        made = node(f"n{i}", gpus, cpu, rng.choice(["64Gi", "256Gi"]), {"zone": rng.choice("ab")})
        taints = [{"key": "reserved", "effect": "NoSchedule"}] if rng.random() < 0.2 else []
        nodes.append(made | {"spec": {"taints": taints}})
    return nodes


def random_queues(rng: random.Random) -> list[Json]:
    queues = []
    for i in range(rng.randint(4, 7)):
        made = queue(
            f"q{i}",
            f"q{rng.randrange(i)}" if i and rng.random() < 0.6 else "",
            quota=rng.choice([0, 2, 4, 8]),
            limit=rng.choice([-1, -1, 6, 12]),
            overQuotaWeight=rng.choice([0, 0.5, 1, 3]),
        )
        queues.append(with_spec(made, priority=rng.choice([100, 100, 200])))
    return queues


def random_workload(rng: random.Random, name: str, queues: list[Json]) -> list[Json]:
    """A pod, or a PodGroup and its pods."""
    home = rng.choice(queues)["metadata"]["name"]
    priority = rng.choice(["train", "train", "build-preemptible", "build", "inference"])
    requests = {"cpu": rng.choice(["500m", "2", "8"]), "memory": rng.choice(["1Gi", "24Gi"])}
    spec = pod(name, rng.choice([0, 1, 1, 1, 2, 4]), requests=requests)["spec"] | {
        "terminationGracePeriodSeconds": 0,
        "nodeSelector": {"zone": rng.choice("ab")} if rng.random() < 0.3 else {},
        "tolerations": [{"key": "reserved", "operator": "Exists"}] if rng.random() < 0.4 else [],
    }
    if rng.random() < 0.65:
        return [with_spec(pod(name, queue=home), **spec, priorityClassName=priority)]
    size = rng.randint(2, 4)
    # Named as generated groups are, so that both sorts are in name order.
    group = f"pg-{name}"
    return [
        pod_group(group, rng.randint(1, size + 1), home, priorityClassName=priority),
        *(with_spec(each, **spec) for each in members(group, size)),
    ]


def at(event: str, obj: Json) -> Json:
    annotations = obj["metadata"].get("annotations", {})
    return with_metadata(obj, annotations=annotations | {f"allot.scheduler/{event}": SECOND_WAVE})


def simulate(site: Site, objects: list[Json]) -> dict[str, tuple[str, str]]:
    """Each pod's node, or the reason and message with which it waits."""
    files = ["-f", str(ROOT / "deploy/defaults.yaml"), "-f", "-"]
    done = site.allot("simulate", *files, "-o", "json", stdin="\n".join(map(json.dumps, objects)))
    assert done.returncode == 0, done.stderr
    pods = json.loads(done.stdout)["pods"]
    assert {each["phase"] for each in pods} == {"Running", "Pending"}
    return {p["name"]: (p["node"], "") if p["node"] else (p["reason"], p["message"]) for p in pods}


def observe(site: Site) -> dict[str, tuple[str, str]]:
    return {
        each["metadata"]["name"]: (fate(each), condition(each, "PodScheduled").get("message", ""))
        for each in site.api.list("pods")
    }


@pytest.mark.parametrize("seed", range(12))
def test_the_same_placements(idle_site: Site, seed: int) -> None:
    site, rng = idle_site, random.Random(seed)
    strategy = {"gpu": ("binpack", "spread")[seed % 2], "cpu": ("binpack", "spread")[seed // 2 % 2]}
    actions = {name: {"enabled": False} for name in TIMED_ACTIONS}
    queues = random_queues(rng)
    setting = [shard(placementStrategy=strategy, actions=actions), *random_nodes(rng), *queues]
    workloads = [random_workload(rng, f"w{i:02}", queues) for i in range(32)]
    first = [each for workload in workloads[:24] for each in workload]
    second = [each for workload in workloads[24:] for each in workload]

    before = simulate(site, setting + first)
    site.create(*setting, *first)
    with site.scheduler:
        eventually(lambda: observe(site), before)

    # The scheduler is down meanwhile, so that it too sees all of the changes at one instant.
    running = sorted(name for name, (_, message) in before.items() if not message)
    gone = rng.sample(running, len(running) // 2)
    first = [at("delete-at", e) if e["metadata"]["name"] in gone else e for e in first]
    after = simulate(site, setting + first + [at("submit-at", each) for each in second])
    assert any(not message and name not in running for name, (_, message) in after.items())
    for name in gone:
        site.api.delete("pods", name, gracePeriodSeconds=0)
    site.create(*second)
    with site.scheduler:
        eventually(lambda: observe(site), after)
