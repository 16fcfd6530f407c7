"""How fast a backlog of pending pods is bound: by allot, by kube-scheduler with its rate limit
lifted, and by a loop that only posts Bindings, which shows the API server's ceiling.

Each run gets a new control plane with the same nodes (8 GPUs each), queues and pods (1 GPU each),
all created before the contender starts. One watch times the bindings. The exit status is 1 if a
node is overcommitted, if allot is not 3.5 times as fast as kube-scheduler (4 times, from 5,000
nodes on), or if it takes more than a tenth of its CPU for a pod.

With --engine, the engine alone then places the same pods, and may take 1/500 of that CPU.

With --constraints the nodes lie in 5 zones, and the pods are those of applications with up to 50
replicas, each with required anti-affinity by node and a DoNotSchedule spread by zone. The exit
status is then 1 also if a placement breaks either, and allot need only be as fast.
"""

import contextlib
import itertools
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import contest
import engine
import figures
import spread_out
from contest import GPUS_PER_NODE, REQUESTS, Write, revision
from figures import BenchError, Mark
from testbed import GPU, Cluster, Json, Process, node, pod, queue
from testbed.table import format_table

CONTENDERS = ("allot", "kube-scheduler", "bind-loop")
TITLES = {
    "pods_per_second": "Pods bound a second",
    "cpu_ms_per_pod": "Milliseconds of CPU a pod",
    "peak_rss_mib": "Peak MiB",
}


class Size(NamedTuple):
    pods: int
    nodes: int
    queues: int
    constraints: bool = False


class Result(NamedTuple):
    pods_per_second: float
    first_bound_seconds: float
    last_bound_seconds: float
    cpu_ms_per_pod: float
    writes_per_pod: float
    peak_rss_mib: float


def binding(pod: str, node: str) -> Write:
    body = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
    return Write("POST", f"/api/v1/namespaces/default/pods/{pod}/binding", body)


def scheduler_name(contender: str) -> str:
    return "allot" if contender == "allot" else "default-scheduler"


def furnish(cluster: Cluster, size: Size) -> list[str]:
    """Everything but the pods. Returns the names of the nodes."""
    cluster.install_allot()
    quota = size.nodes * GPUS_PER_NODE // size.queues
    cluster.api.create_all(queue(f"team-{i}", quota=quota) for i in range(size.queues))
    nodes = [f"node-{i:0{len(str(size.nodes - 1))}}" for i in range(size.nodes)]
    cluster.api.create_all(
        node(name, GPUS_PER_NODE, labels=spread_out.zone_labels(i) if size.constraints else None)
        for i, name in enumerate(nodes)
    )
    return nodes


def populate(cluster: Cluster, size: Size, contender: str) -> None:
    nodes, scheduler = furnish(cluster, size), scheduler_name(contender)
    replicas = spread_out.replicas(size.pods, size.nodes) if size.constraints else 1

    def make(i: int) -> Json:
        app = i // replicas
        made = pod(f"pod-{i}", 1, f"team-{app % size.queues}", "default", scheduler, REQUESTS)
        return spread_out.constrain(made, app) if size.constraints else made

    cluster.api.create_all(map(make, range(size.pods)))
    tasks = ([binding(f"pod-{i}", nodes[i % size.nodes])] for i in range(size.pods))
    contest.plan_loop(cluster, tasks)


@contextlib.contextmanager
def running_kube_scheduler(cluster: Cluster) -> Iterator[Process]:
    process = cluster.start_kube_scheduler()
    try:
        yield process
    finally:
        process.kill()


def running(cluster: Cluster, contender: str) -> contextlib.AbstractContextManager[Process]:
    if contender == "kube-scheduler":
        return running_kube_scheduler(cluster)
    return contest.running_allot(cluster) if contender == "allot" else contest.running_loop(cluster)


def check_placement(pods: list[Json], nodes: list[Json]) -> None:
    """GPUs run out before anything else that these pods ask for, and each pod takes one."""
    room = {each["metadata"]["name"]: int(each["status"]["allocatable"][GPU]) for each in nodes}
    for name, taken in Counter(each["spec"].get("nodeName") for each in pods).items():
        if taken > room.get(name, 0):
            raise BenchError(f"node '{name}' has {room.get(name, 0)} GPUs but got {taken} pods")


def measure(contender: str, size: Size) -> Result:
    with Cluster(controllers=False, kubelet=False) as cluster:
        populate(cluster, size, contender)
        before = revision(cluster)
        started = time.monotonic()
        with running(cluster, contender) as process:
            times = contest.arrival_times(
                cluster, process, "pods", before, size.pods, fieldSelector="spec.nodeName!="
            )
            contest.wait_until_idle(cluster, process)
            result = Result(
                pods_per_second=(size.pods - 1) / (times[-1] - times[0]),
                first_bound_seconds=times[0] - started,
                last_bound_seconds=times[-1] - started,
                cpu_ms_per_pod=process.cpu_seconds() * 1000 / size.pods,
                writes_per_pod=(revision(cluster) - before) / size.pods,
                peak_rss_mib=process.peak_rss_bytes() / 2**20,
            )
        pods, nodes = cluster.api.list("pods"), cluster.api.list("nodes")
    check_placement(pods, nodes)
    if size.constraints:
        spread_out.check(pods, nodes)
    return result


def marks(ours: Result, theirs: Result, size: Size, engine_ms: float | None) -> Iterator[Mark]:
    speed = ours.pods_per_second / theirs.pods_per_second
    least = 1 if size.constraints else 3.5 if size.nodes < 5000 else 4
    yield Mark("allot's speed / kube-scheduler's", speed, least=least)
    cpu_ms = theirs.cpu_ms_per_pod
    yield Mark("kube-scheduler's CPU / allot's", cpu_ms / ours.cpu_ms_per_pod, least=10)
    if engine_ms:
        yield Mark("kube-scheduler's CPU / the engine's", cpu_ms / engine_ms, least=500)


def report(runs: dict[str, list[Result]], size: Size, engine_ms: float | None = None) -> None:
    """Print the medians, and raise if allot misses a mark."""
    rows = [
        ["", "PODS/S", "RANGE", "FIRST BOUND", "LAST BOUND", "CPU/POD", "WRITES/POD", "PEAK RSS"]
    ]
    medians = {}
    for name, results in runs.items():
        median = medians[name] = Result(*map(statistics.median, zip(*results, strict=True)))
        rows.append(
            [
                name,
                f"{median.pods_per_second:.0f}",
                f"{min(results).pods_per_second:.0f}-{max(results).pods_per_second:.0f}",
                f"{median.first_bound_seconds:.2f} s",
                f"{median.last_bound_seconds:.2f} s",
                f"{median.cpu_ms_per_pod:.2f} ms",
                f"{median.writes_per_pod:.2f}",
                f"{median.peak_rss_mib:.0f} MiB",
            ]
        )
    print(f"\n{format_table(rows)}\n")
    print("Medians. The rate is from the first binding to the last; times are from process start.")
    for one, other in itertools.combinations(medians, 2):
        ratio = medians[one].pods_per_second / medians[other].pods_per_second
        print(f"{one} / {other}: {ratio:.2f}")
    plot = "burst-constraints" if size.constraints else f"burst-{size.nodes}"
    figures.keep(plot, figures.panels(medians, TITLES))
    if {"allot", "kube-scheduler"} <= medians.keys():
        figures.judge(marks(medians["allot"], medians["kube-scheduler"], size, engine_ms))


def engine_ms_per_pod(size: Size, repeats: int) -> float:
    runs = [engine.measure(size.nodes, size.pods, size.queues) for _ in range(repeats)]
    seconds = statistics.median(run.submit_seconds + run.place_seconds for run in runs)
    print(f"the engine alone: {seconds / size.pods * 1e6:.2f} µs a pod")
    return seconds / size.pods * 1000


def main() -> None:
    arguments = contest.parse_arguments(
        "bench/burst", __doc__, CONTENDERS, "pods", 5000, 1000, ["constraints", "engine"]
    )
    size = Size(arguments.pods, arguments.nodes, arguments.queues, arguments.constraints)
    runs = contest.take_turns(
        arguments, "pods", lambda name: measure(name, size), "{0.pods_per_second:.0f} pods/s"
    )
    report(runs, size, engine_ms_per_pod(size, arguments.repeats) if arguments.engine else None)


if __name__ == "__main__":
    contest.run("burst", main)
