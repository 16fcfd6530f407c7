"""Clusters for `allot simulate` that can be made in any size. Each has a queue for every 10 nodes
and about 8 pods a node, unless it says otherwise."""

import random
from collections.abc import Callable, Iterator

from testbed import GPU, Json, node, pod, queue

GPUS = 8
NODES_PER_QUEUE = 10
RACK, RACK_NODES, ZONE, ZONE_NODES = "example.com/rack", 10, "topology.kubernetes.io/zone", 100
KUEUE = "kueue.x-k8s.io/v1beta2"
HOUR = 3600

Case = Callable[[int, random.Random], Iterator[Json]]


def thing(api_version: str, kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def annotated(obj: Json, notes: dict[str, object]) -> Json:
    obj["metadata"].setdefault("annotations", {}).update({k: str(v) for k, v in notes.items()})
    return obj


def site(nodes: int) -> Iterator[Json]:
    for i in range(nodes):
        labels = {ZONE: f"zone-{i // ZONE_NODES}", RACK: f"rack-{i // RACK_NODES}"}
        yield node(f"node-{i}", GPUS, labels=labels)


def teams(nodes: int) -> Iterator[Json]:
    return (queue(f"q{i}", quota=GPUS * NODES_PER_QUEUE) for i in range(nodes // NODES_PER_QUEUE))


def any_team(nodes: int, dice: random.Random) -> str:
    return f"q{dice.randrange(nodes // NODES_PER_QUEUE)}"


def unlike_pod(name: str, team: str, dice: random.Random, gpus: int | None = None) -> Json:
    """Hardly two ask for the same. On average it takes one GPU."""
    asks = {"cpu": f"{dice.randint(500, 12000)}m", "memory": f"{dice.randint(1024, 98304)}Mi"}
    gpus = dice.choice((0, 0, 0, 1, 1, 1, 1, 1, 1, 4)) if gpus is None else gpus
    return pod(name, gpus, team, requests=asks)


def job(name: str, labels: dict[str, str], pods: int, template: Json) -> Json:
    made = thing("batch/v1", "Job", name, {"parallelism": pods, "completions": pods})
    made["metadata"]["labels"] = labels
    made["spec"]["template"] = {"spec": template["spec"]}
    return made


def gang_job(name: str, team: str, pods: int, gpus: int) -> Json:
    made = job(name, {"kai.scheduler/queue": team}, pods, pod("", gpus))
    return annotated(made, {"kai.scheduler/batch-min-member": pods})


def unlike(nodes: int, dice: random.Random) -> Iterator[Json]:
    """Pods with unlike requests, for about all the GPUs."""
    yield from teams(nodes)
    for i in range(nodes * 8):
        yield unlike_pod(f"p{i}", any_team(nodes, dice), dice)


def wide(nodes: int, dice: random.Random) -> Iterator[Json]:
    """The same, with a queue for every node under one parent."""
    yield queue("all", quota=nodes * GPUS)
    yield from (queue(f"q{i}", "all", quota=GPUS) for i in range(nodes))
    for i in range(nodes * 8):
        yield unlike_pod(f"p{i}", f"q{dice.randrange(nodes)}", dice)


def deep(nodes: int, dice: random.Random) -> Iterator[Json]:
    """The same, with the queues as the leaves of a binary tree."""
    leaves = nodes // NODES_PER_QUEUE
    quotas = [0] * leaves + [GPUS * NODES_PER_QUEUE] * leaves
    for i in range(leaves - 1, 0, -1):
        quotas[i] = quotas[2 * i] + quotas[2 * i + 1]
    for i in range(1, 2 * leaves):
        yield queue(f"q{i}", f"q{i // 2}" if i > 1 else "", quota=quotas[i])
    for i in range(nodes * 8):
        yield unlike_pod(f"p{i}", f"q{leaves + dice.randrange(leaves)}", dice)


def gang(nodes: int, _: random.Random) -> Iterator[Json]:
    """One gang, with a pod for every node."""
    yield queue("all", quota=nodes * GPUS)
    yield gang_job("gang", "all", nodes, GPUS)


def fractions(nodes: int, dice: random.Random) -> Iterator[Json]:
    """Unlike pods that each take a part of a GPU."""
    yield from teams(nodes)
    for i in range(nodes * 8):
        made = unlike_pod(f"p{i}", any_team(nodes, dice), dice, gpus=0)
        yield annotated(made, {"gpu-fraction": dice.randint(5, 95) / 100})


def topology(nodes: int, dice: random.Random, required: str = ZONE) -> Iterator[Json]:
    """Gangs that need one zone and prefer one rack."""
    levels = [{"nodeLabel": each} for each in (ZONE, RACK, "kubernetes.io/hostname")]
    yield thing("kai.scheduler/v1alpha1", "Topology", "net", {"levels": levels})
    yield from teams(nodes)
    wishes: dict[str, object] = {
        "kai.scheduler/topology": "net",
        "kai.scheduler/topology-required-placement": required,
        "kai.scheduler/topology-preferred-placement": RACK,
    }
    for i in range(nodes):
        pods = dice.choice((2, 4, 4, 6, 8, 24))
        yield annotated(gang_job(f"g{i}", any_team(nodes, dice), pods, 1), wishes)


def racks(nodes: int, dice: random.Random) -> Iterator[Json]:
    """The same, but they need one rack."""
    return topology(nodes, dice, RACK)


def cohorts(nodes: int, dice: random.Random) -> Iterator[Json]:
    """Kueue's Jobs of 4 pods, in ClusterQueues that borrow and reclaim within one cohort tree."""
    yield thing(KUEUE, "ResourceFlavor", "any", {})
    quota = {"name": GPU, "nominalQuota": GPUS * NODES_PER_QUEUE}
    group = {"coveredResources": [GPU], "flavors": [{"name": "any", "resources": [quota]}]}
    for i in range(nodes // NODES_PER_QUEUE):
        if i % 10 == 0:
            yield thing(KUEUE, "Cohort", f"c{i // 10}", {"parentName": "all"})
        rules = {"namespaceSelector": {}, "preemption": {"reclaimWithinCohort": "Any"}}
        spec = rules | {"cohortName": f"c{i // 10}", "resourceGroups": [group]}
        yield thing(KUEUE, "ClusterQueue", f"q{i}", spec)
        yield thing(KUEUE, "LocalQueue", f"q{i}", {"clusterQueue": f"q{i}"})
    for i in range(nodes * 2):
        made = job(f"j{i}", {"kueue.x-k8s.io/queue-name": any_team(nodes, dice)}, 4, pod(""))
        made["spec"]["suspend"] = True
        yield made


def fair(nodes: int, dice: random.Random) -> Iterator[Json]:
    """The same, under Kueue's fair sharing."""
    version = f"config.{KUEUE}"
    strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
    sharing = {"preemptionStrategies": strategies}
    yield {"apiVersion": version, "kind": "Configuration", "fairSharing": sharing}
    yield from cohorts(nodes, dice)


def backlog(nodes: int, dice: random.Random) -> Iterator[Json]:
    """Every GPU is taken within its quota, and as many unlike pods again cannot start."""
    yield from teams(nodes)
    for i in range(nodes):
        yield pod(f"p{i}", GPUS, f"q{i // NODES_PER_QUEUE}")
    for i in range(nodes * 7):
        made = unlike_pod(f"w{i}", any_team(nodes, dice), dice, dice.choice((1, 1, 2, 4)))
        yield annotated(made, {"allot.scheduler/submit-at": 10})


def arrivals(nodes: int, pods: int, least: int, most: int, dice: random.Random) -> Iterator[Json]:
    for i in range(pods):
        times: dict[str, object] = {
            "allot.scheduler/submit-at": f"{i * HOUR * 1000 // pods}ms",
            "allot.scheduler/run-time": dice.randint(least, most),
        }
        yield annotated(unlike_pod(f"p{i}", any_team(nodes, dice), dice), times)


def stream(nodes: int, dice: random.Random) -> Iterator[Json]:
    """Unlike pods that come one by one over an hour, and run for up to half an hour."""
    yield from teams(nodes)
    yield from arrivals(nodes, nodes * 8, 60, HOUR // 2, dice)


def rush(nodes: int, dice: random.Random) -> Iterator[Json]:
    """The same, but for 1.5 times the GPUs and for hours: many wait and look for victims."""
    yield from teams(nodes)
    yield from arrivals(nodes, nodes * 12, HOUR, 2 * HOUR, dice)


ALL_AT_ONCE: list[Case] = [unlike, wide, deep, gang, fractions, topology, racks, cohorts, fair]
CASES: dict[str, Case] = {each.__name__: each for each in (*ALL_AT_ONCE, backlog, stream, rush)}


def cluster(case: str, nodes: int) -> Iterator[Json]:
    yield from site(nodes)
    yield from CASES[case](nodes, random.Random(1))
