"""What the benchmarks share in which contenders take turns on a real control plane."""

import argparse
import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from figures import BenchError
from testbed import ApiError, Cluster, Json, Process, ProcessError, Scheduler, wait_for
from testbed.control_plane import VERSION, UnavailableError
from testbed.process import exit_on_signals

GPUS_PER_NODE = 8
# Beside one GPU. A node's GPUs run out first.
REQUESTS = {"cpu": "4", "memory": "32Gi"}
TIMEOUT_SECONDS = 600

R = TypeVar("R")


class Write(NamedTuple):
    method: str
    path: str
    body: Json


def plan_loop(cluster: Cluster, tasks: Iterable[Sequence[Write]]) -> None:
    """Leave the tasks where running_loop() finds them."""
    (cluster.dir / "plan.json").write_text(json.dumps([*tasks]))


@contextlib.contextmanager
def running_loop(cluster: Cluster) -> Iterator[Process]:
    loop, plan = Path(__file__).with_name("write_loop.py"), cluster.dir / "plan.json"
    process = Process([sys.executable, loop, cluster.kubeconfig, plan], cluster.dir / "loop.log")
    try:
        yield process
    finally:
        process.kill()


@contextlib.contextmanager
def running_allot(cluster: Cluster, *flags: str) -> Iterator[Process]:
    # As an administrator, like its peers, so that the API server holds back neither.
    scheduler = Scheduler(cluster, *flags, kubeconfig=cluster.kubeconfig)
    scheduler.start(wait=False)
    try:
        yield scheduler.process
    finally:
        scheduler.stop()


def revision(cluster: Cluster) -> int:
    """etcd's count of writes so far."""
    return int(cluster.api.snapshot("namespaces")[1])


def arrival_times(
    cluster: Cluster,
    process: Process,
    resource: str,
    since: int,
    count: int,
    wanted: Callable[[Json], bool] = bool,
    **query: str,
) -> list[float]:
    """When each of the first `count` objects was first seen as wanted, after revision `since`."""
    times: dict[str, float] = {}
    version = str(since)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        process.check()
        for _, obj in cluster.api.watch(resource, None, 10, resourceVersion=version, **query):
            version = obj["metadata"]["resourceVersion"]
            if wanted(obj):
                times.setdefault(obj["metadata"]["uid"], time.monotonic())
                if len(times) == count:
                    return [*times.values()]
    raise process.failure(f"got to only {len(times)} of {count} {resource} in {TIMEOUT_SECONDS} s")


def count_writes(cluster: Cluster) -> int:
    """Refused ones too, but not those of Leases, which are renewed for ever."""
    counts = cluster.api.writes().items()
    return sum(count for target, count in counts if not target.startswith("leases "))


def wait_until_idle(cluster: Cluster, process: Process) -> None:
    """Events and status trail the work that is timed, and are part of its cost."""

    def idle() -> bool:
        cpu, writes = process.cpu_seconds(), revision(cluster)
        time.sleep(2)
        # The API server renews a Lease of its own now and then.
        return process.cpu_seconds() - cpu < 0.05 and revision(cluster) - writes <= 1

    wait_for(idle, f"{process.name} to fall idle", TIMEOUT_SECONDS)


def parse_arguments(
    name: str,
    description: str | None,
    contenders: Sequence[str],
    unit: str,
    count: int,
    nodes: int,
    switches: Sequence[str] = (),
    per_node: int = GPUS_PER_NODE,
) -> argparse.Namespace:
    """`unit` names the flag for the number of things to do, of which a node may have `per_node`."""
    parser = argparse.ArgumentParser(
        name, description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag, default in {unit: count, "nodes": nodes, "queues": 20, "repeats": 3}.items():
        parser.add_argument(
            f"--{flag}", type=int, default=default, metavar="N", help=f"({default})"
        )
    for switch in switches:
        parser.add_argument(f"--{switch}", action="store_true", help="see above")
    parser.add_argument("--only", nargs="+", choices=contenders, default=contenders)
    arguments = parser.parse_args()
    arguments.only = [each for each in contenders if each in arguments.only]
    if min(arguments.nodes, arguments.queues, arguments.repeats) < 1:
        parser.error("--nodes, --queues and --repeats must be at least 1")
    most = arguments.nodes * per_node
    if not 2 <= getattr(arguments, unit) <= most:
        parser.error(f"--{unit} must be from 2 to {most}, which is {per_node} a node")
    return arguments


def take_turns(
    arguments: argparse.Namespace,
    unit: str,
    measure: Callable[[str], R],
    wording: str,
) -> dict[str, list[R]]:
    """In turns, so that a slow spell of the machine does not fall on one contender alone.

    Each result is printed by the format `wording`.
    """
    print(
        f"{getattr(arguments, unit)} {unit} in {arguments.queues} queues, {arguments.nodes} nodes, "
        f"Kubernetes {VERSION}, {len(os.sched_getaffinity(0))} cores for everything"
    )
    runs: dict[str, list[R]] = {name: [] for name in arguments.only}
    for repeat in range(1, arguments.repeats + 1):
        for name, results in runs.items():
            results.append(measure(name))
            print(f"run {repeat}: {name}, {wording.format(results[-1])}")
    return runs


def run(name: str, main: Callable[[], None]) -> None:
    exit_on_signals()
    try:
        main()
    except (ApiError, BenchError, ProcessError, TimeoutError, UnavailableError) as failure:
        sys.exit(f"{name}: {failure}")
