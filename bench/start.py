"""What it costs to start in a large, busy cluster: peak memory, and time to the first binding.

Every node runs its part of the pods, 8 with a GPU and the rest without. They are allot's own, each
with a PodGroup to itself, which is the most that it can have to keep. With --others they are
kube-scheduler's. Before each start, one more pod is created for the contender to bind. allot's very
first start, which has yet to write the PodGroups, is shown apart. The exit status is 1 if allot
takes more than an eighth of kube-scheduler's memory, or binds later.
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import burst
import contest
import figures
from contest import GPUS_PER_NODE, REQUESTS, revision
from figures import Mark
from testbed import Cluster, Json, pod
from testbed.table import format_table

CONTENDERS = ("allot", "kube-scheduler")
MOST_PODS_PER_NODE = 20
FIRST = "allot, the first time"


class Result(NamedTuple):
    first_bound_seconds: float
    peak_rss_mib: float
    cpu_seconds: float


def populate(cluster: Cluster, size: burst.Size, scheduler: str) -> None:
    nodes = burst.furnish(cluster, size)

    def make(i: int) -> Json:
        gpus = int(i < size.nodes * GPUS_PER_NODE)
        team = f"team-{i % size.queues}" if scheduler == "allot" else None
        made = pod(f"pod-{i}", gpus, team, "default", scheduler, REQUESTS)
        made["spec"]["nodeName"] = nodes[i % size.nodes]
        return made

    cluster.api.create_all(map(make, range(size.pods)))


def measure(cluster: Cluster, contender: str) -> Result:
    before = revision(cluster)
    name = f"new-{before}"
    cluster.api.create(pod(name, 0, "team-0", "default", burst.scheduler_name(contender), REQUESTS))
    started = time.monotonic()
    with burst.running(cluster, contender) as process:
        only = f"metadata.name={name},spec.nodeName!="
        (bound,) = contest.arrival_times(cluster, process, "pods", before, 1, fieldSelector=only)
        contest.wait_until_idle(cluster, process)
        return Result(bound - started, process.peak_rss_bytes() / 2**20, process.cpu_seconds())


def time_lists(cluster: Cluster) -> float:
    started = time.monotonic()
    with ThreadPoolExecutor() as pool:
        [*pool.map(cluster.api.download, ["nodes", "pods", "podgroups.scheduling.run.ai"])]
    return time.monotonic() - started


def report(name: str, runs: dict[str, list[Result]]) -> None:
    medians = {who: Result(*map(statistics.median, zip(*runs[who], strict=True))) for who in runs}
    rows = [
        [who, f"{seconds:.2f} s", f"{mib:.0f} MiB", f"{cpu:.1f} s"]
        for who, (seconds, mib, cpu) in medians.items()
    ]
    print(f"\n{format_table([['', 'FIRST BOUND', 'PEAK RSS', 'CPU'], *rows])}\n")
    titles = {"first_bound_seconds": "Seconds to the first binding", "peak_rss_mib": "Peak MiB"}
    figures.keep(name, figures.panels(medians, titles))
    if set(CONTENDERS) <= medians.keys():
        ours, theirs = (medians[who] for who in CONTENDERS)
        figures.judge(
            [
                Mark("kube-scheduler's memory / allot's", theirs[1] / ours[1], least=8),
                Mark("allot's time / kube-scheduler's", ours[0] / theirs[0], most=1),
            ]
        )


def main() -> None:
    arguments = contest.parse_arguments(
        "bench/start", __doc__, CONTENDERS, "pods", 50000, 5000, ["others"], MOST_PODS_PER_NODE
    )
    size = burst.Size(arguments.pods, arguments.nodes, arguments.queues)
    with Cluster(controllers=False, kubelet=False) as cluster:
        populate(cluster, size, "default-scheduler" if arguments.others else "allot")
        first = {} if arguments.others else {FIRST: [measure(cluster, "allot")]}
        runs = contest.take_turns(
            arguments, "pods", lambda name: measure(cluster, name), "{0.first_bound_seconds:.2f} s"
        )
        floor = statistics.median(time_lists(cluster) for _ in range(arguments.repeats))
    print(f"only downloading the nodes, pods and PodGroups: {floor:.2f} s")
    report("start-others" if arguments.others else "start", first | runs)


if __name__ == "__main__":
    contest.run("start", main)
