"""How fast a backlog of pending pods is bound: by allot, by kube-scheduler with its rate limit
lifted, and by a loop that only posts Bindings, which shows the API server's ceiling.

Each run gets a new control plane with the same nodes (8 GPUs each), queues and pods (1 GPU each),
all created before the contender starts. One watch times the bindings. The exit status is 1 if a
node is overcommitted, or if allot is not twice as fast as kube-scheduler.
"""

import argparse
import contextlib
import itertools
import json
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from testbed import (
    GPU,
    ApiError,
    Cluster,
    Json,
    Process,
    ProcessError,
    Scheduler,
    pod,
    queue,
    wait_for,
)
from testbed.control_plane import VERSION, UnavailableError
from testbed.process import exit_on_signals
from testbed.table import format_table

CONTENDERS = ("allot", "kube-scheduler", "bind-loop")
REQUIRED_RATIO = 2
GPUS_PER_NODE = 8
TIMEOUT_SECONDS = 600


class BenchError(RuntimeError):
    pass


class Size(NamedTuple):
    pods: int
    nodes: int
    queues: int


class Result(NamedTuple):
    pods_per_second: float
    first_bound_seconds: float
    last_bound_seconds: float
    cpu_ms_per_pod: float
    writes_per_pod: float
    peak_rss_mib: float


def populate(cluster: Cluster, size: Size, contender: str) -> None:
    cluster.install_allot()
    quota = size.nodes * GPUS_PER_NODE // size.queues
    cluster.api.create_all(queue(f"team-{i}", quota=quota) for i in range(size.queues))
    nodes = cluster.add_nodes(size.nodes, GPUS_PER_NODE)
    scheduler = "allot" if contender == "allot" else "default-scheduler"
    requests = {"cpu": "4", "memory": "32Gi"}
    cluster.api.create_all(
        pod(f"pod-{i}", 1, f"team-{i % size.queues}", scheduler=scheduler, requests=requests)
        for i in range(size.pods)
    )
    plan = {f"pod-{i}": nodes[i % size.nodes] for i in range(size.pods)}
    (cluster.dir / "plan.json").write_text(json.dumps(plan))


@contextlib.contextmanager
def running(cluster: Cluster, contender: str) -> Iterator[Process]:
    with contextlib.ExitStack() as stack:
        if contender == "allot":
            scheduler = Scheduler(cluster)
            scheduler.start(wait=False)
            stack.callback(scheduler.stop)
            process = scheduler.process
        elif contender == "kube-scheduler":
            process = cluster.start_kube_scheduler()
        else:
            loop, plan = Path(__file__).with_name("bind_loop.py"), cluster.dir / "plan.json"
            process = Process([sys.executable, loop, cluster.kubeconfig, plan], cluster.dir / "log")
            stack.callback(process.kill)
        yield process


def revision(cluster: Cluster) -> int:
    """etcd's count of writes so far."""
    return int(cluster.api.snapshot("namespaces")[1])


def binding_times(cluster: Cluster, process: Process, since: int, pods: int) -> list[float]:
    times: list[float] = []
    version = str(since)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        process.check()
        # A pod is ADDED to this selection when it is bound.
        for change, bound in cluster.api.watch(
            "pods", timeout=10, fieldSelector="spec.nodeName!=", resourceVersion=version
        ):
            version = bound["metadata"]["resourceVersion"]
            if change == "ADDED":
                times.append(time.monotonic())
                if len(times) == pods:
                    return times
    raise process.failure(f"bound only {len(times)} of {pods} pods in {TIMEOUT_SECONDS} s")


def wait_until_idle(cluster: Cluster, process: Process) -> None:
    """Events and status trail the bindings, and are part of their cost."""

    def idle() -> bool:
        cpu, writes = process.cpu_seconds(), revision(cluster)
        time.sleep(2)
        # The API server renews a Lease of its own now and then.
        return process.cpu_seconds() - cpu < 0.05 and revision(cluster) - writes <= 1

    wait_for(idle, f"{process.name} to fall idle", TIMEOUT_SECONDS)


def check_placement(pods: list[Json], nodes: list[Json]) -> None:
    """GPUs run out before anything else that these pods ask for, and each pod takes one."""
    room = {node["metadata"]["name"]: int(node["status"]["allocatable"][GPU]) for node in nodes}
    for node, taken in Counter(each["spec"].get("nodeName") for each in pods).items():
        if taken > room.get(node, 0):
            raise BenchError(f"node '{node}' has {room.get(node, 0)} GPUs but got {taken} pods")


def measure(contender: str, size: Size) -> Result:
    with Cluster(controllers=False, kubelet=False) as cluster:
        populate(cluster, size, contender)
        before = revision(cluster)
        started = time.monotonic()
        with running(cluster, contender) as process:
            times = binding_times(cluster, process, before, size.pods)
            wait_until_idle(cluster, process)
            result = Result(
                pods_per_second=(size.pods - 1) / (times[-1] - times[0]),
                first_bound_seconds=times[0] - started,
                last_bound_seconds=times[-1] - started,
                cpu_ms_per_pod=process.cpu_seconds() * 1000 / size.pods,
                writes_per_pod=(revision(cluster) - before) / size.pods,
                peak_rss_mib=process.peak_rss_bytes() / 2**20,
            )
        check_placement(cluster.api.list("pods"), cluster.api.list("nodes"))
    return result


def report(runs: dict[str, list[Result]]) -> None:
    """Print the medians, and raise if allot is too slow."""
    rows = [
        ["", "PODS/S", "RANGE", "FIRST BOUND", "LAST BOUND", "CPU/POD", "WRITES/POD", "PEAK RSS"]
    ]
    rates = {}
    for name, results in runs.items():
        median = Result(*map(statistics.median, zip(*results, strict=True)))
        rates[name] = median.pods_per_second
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
    for one, other in itertools.combinations(rates, 2):
        print(f"{one} / {other}: {rates[one] / rates[other]:.2f}")
    if "allot" in rates and rates["allot"] < REQUIRED_RATIO * rates.get("kube-scheduler", 0):
        raise BenchError(f"allot is not {REQUIRED_RATIO} times as fast as kube-scheduler")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/burst", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in {"pods": 5000, "nodes": 1000, "queues": 20, "repeats": 3}.items():
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"({default})"
        )
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    arguments = parser.parse_args()
    if min(arguments.nodes, arguments.queues, arguments.repeats) < 1:
        parser.error("--nodes, --queues and --repeats must be at least 1")
    if not 2 <= arguments.pods <= arguments.nodes * GPUS_PER_NODE:
        parser.error(f"--pods must be from 2 to {arguments.nodes * GPUS_PER_NODE}, the GPUs in all")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    size = Size(arguments.pods, arguments.nodes, arguments.queues)
    exit_on_signals()
    print(
        f"{size.pods} pods in {size.queues} queues, {size.nodes} nodes, "
        f"Kubernetes {VERSION}, {len(os.sched_getaffinity(0))} cores for everything"
    )
    runs: dict[str, list[Result]] = {name: [] for name in CONTENDERS if name in arguments.only}
    # They take turns, so that a slow spell of the machine does not fall on one alone.
    for repeat in range(1, arguments.repeats + 1):
        for name, results in runs.items():
            results.append(measure(name, size))
            print(f"run {repeat}: {name} bound {results[-1].pods_per_second:.0f} pods/s")
    report(runs)


if __name__ == "__main__":
    try:
        main()
    except (ApiError, BenchError, ProcessError, TimeoutError, UnavailableError) as failure:
        sys.exit(f"burst: {failure}")
