"""How long a lone pod takes from its creation to its binding, in a quiet cluster.

One client creates a pod, and stops the clock when its watch shows the node. The next pod follows
once all is quiet again. The floor is the same client posting the Binding itself as soon as its
create is answered. The exit status is 1 if allot's median is above 0.7 of kube-scheduler's.
"""

import contextlib
import statistics
import time
from collections.abc import Iterator

import burst
import contest
import figures
from contest import REQUESTS, revision
from figures import Mark
from testbed import Cluster, Json, pod
from testbed.table import format_table

CONTENDERS = ("allot", "kube-scheduler", "create-and-bind")
ALLOWED_RATIO = 0.7
# Longer than allot gathers changes before it writes their status.
PAUSE_SECONDS = 0.3


def time_pod(cluster: Cluster, bound: Iterator[tuple[str, Json]], made: Json, node: str) -> float:
    """With a `node`, it binds the pod itself."""
    name = made["metadata"]["name"]
    started = time.perf_counter()
    cluster.api.create(made)
    if node:
        cluster.api.bind(name, node)
    if not any(each["metadata"]["name"] == name for _, each in bound):
        raise figures.BenchError(f"{name} was never bound")
    return time.perf_counter() - started


def time_pods(cluster: Cluster, contender: str, size: burst.Size) -> float:
    """The median, in milliseconds."""
    nodes = [each["metadata"]["name"] for each in cluster.api.list("nodes")]
    with contextlib.ExitStack() as stack:
        by_hand = contender == "create-and-bind"
        if not by_hand:
            contest.wait_until_idle(cluster, stack.enter_context(burst.running(cluster, contender)))
        query = {"resourceVersion": str(revision(cluster)), "fieldSelector": "spec.nodeName!="}
        watch = cluster.api.watch("pods", None, contest.TIMEOUT_SECONDS, **query)
        stack.callback(watch.close)
        bound, seconds = iter(watch), []
        for i in range(size.pods):
            team, scheduler = f"team-{i % size.queues}", burst.scheduler_name(contender)
            made = pod(f"lone-{i}", 1, team, "default", scheduler, REQUESTS)
            seconds.append(time_pod(cluster, bound, made, nodes[i % size.nodes] if by_hand else ""))
            time.sleep(PAUSE_SECONDS)
    return statistics.median(seconds) * 1000


def measure(contender: str, size: burst.Size) -> float:
    with Cluster(controllers=False, kubelet=False) as cluster:
        burst.furnish(cluster, size)
        return time_pods(cluster, contender, size)


def report(runs: dict[str, list[float]]) -> None:
    medians = {name: statistics.median(each) for name, each in runs.items()}
    rows = [
        [name, f"{medians[name]:.2f} ms", f"{min(each):.2f}-{max(each):.2f}"]
        for name, each in runs.items()
    ]
    print(f"\n{format_table([['', 'CREATE TO BOUND', 'RANGE'], *rows])}\n")
    figures.keep("lone", {"Milliseconds from create to bound": medians})
    if {"allot", "kube-scheduler"} <= medians.keys():
        ratio = medians["allot"] / medians["kube-scheduler"]
        figures.judge([Mark("allot's time / kube-scheduler's", ratio, most=ALLOWED_RATIO)])


def main() -> None:
    arguments = contest.parse_arguments("bench/lone", __doc__, CONTENDERS, "pods", 40, 1000)
    size = burst.Size(arguments.pods, arguments.nodes, arguments.queues)
    report(contest.take_turns(arguments, "pods", lambda name: measure(name, size), "{:.2f} ms"))


if __name__ == "__main__":
    contest.run("lone", main)
