"""How long nothing is scheduled when a leader goes, beside a start from nothing.

On a real control plane full of running pods, a pod is created just after the leader was told to
stop, or was killed, and the time runs until it is bound. The standby is ready beforehand. For the
start, the time runs from launching a lone scheduler. Each figure is the median of the repeats.
"""

import argparse
import contextlib
import os
import signal
import statistics
import time
from collections import defaultdict

import figures
from contest import count_writes
from testbed import Cluster, Scheduler, pod, wait_for
from testbed.table import format_table

START = "a start from nothing"
SIGNALS = {"SIGTERM": signal.SIGTERM, "SIGKILL": signal.SIGKILL}


def fill(cluster: Cluster, nodes: int) -> None:
    pods = []
    for name in cluster.add_nodes(nodes):
        for i in range(8):
            pods.append(pod(f"{name}-{i}"))
            pods[-1]["spec"]["nodeName"] = name
    cluster.api.create_all(pods)


def seconds_until_bound(cluster: Cluster, name: str, since: float) -> float:
    cluster.api.create(pod(name, 0))
    with contextlib.closing(cluster.api.watch("pods", fieldSelector=f"metadata.name={name}")) as it:
        if "nodeName" not in cluster.api.get("pods", name)["spec"]:
            next(each for _, each in it if "nodeName" in each["spec"])
    return time.monotonic() - since


def await_quiet(cluster: Cluster) -> None:
    """The first scheduler writes a PodGroup for every pod, and later ones have nothing to add."""

    def quiet() -> bool:
        before = count_writes(cluster)
        time.sleep(2)
        return count_writes(cluster) == before

    wait_for(quiet, "the writes to stop", timeout=900)


def measure(cluster: Cluster, lease_seconds: int, repeats: int) -> dict[str, float]:
    flags = ("--leader-elect", f"--leader-elect-lease-duration={lease_seconds}s")
    times: dict[str, list[float]] = defaultdict(list)
    with Scheduler(cluster):
        await_quiet(cluster)
    for turn in range(repeats):
        with contextlib.ExitStack() as running:
            lone, began = Scheduler(cluster), time.monotonic()
            lone.start(wait=False)
            running.callback(lone.stop)
            times[START].append(seconds_until_bound(cluster, f"start-{turn}", began))
        for name, number in SIGNALS.items():
            with Scheduler(cluster, *flags) as leader, Scheduler(cluster, *flags):
                began = time.monotonic()
                os.kill(leader.process.pid, number)
                wait_for(lambda: not leader.process.running(), "the leader to end")
                leader.kill()
                times[name].append(seconds_until_bound(cluster, f"{name.lower()}-{turn}", began))
    return {name: statistics.median(each) for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        "bench/failover", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in {"nodes": 500, "lease-seconds": 15, "repeats": 3}.items():
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"({default})"
        )
    arguments = parser.parse_args()
    if min(vars(arguments).values()) < 1:
        parser.error("every number must be at least 1")
    with Cluster(controllers=False, kubelet=False) as cluster:
        cluster.install_allot()
        fill(cluster, arguments.nodes)
        seconds = measure(cluster, arguments.lease_seconds, arguments.repeats)
    rows = [
        [
            name,
            f"{each:.2f}",
            f"{each / seconds[START]:.2f}",
            f"{each / arguments.lease_seconds:.2f}",
        ]
        for name, each in seconds.items()
    ]
    print(format_table([["AFTER", "SECONDS", "OF A START", "OF THE LEASE"], *rows]))
    figures.keep("failover", {"Seconds until a new pod is bound": seconds})


if __name__ == "__main__":
    main()
