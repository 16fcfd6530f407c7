"""The engine alone, with no parsing and no API server: it fills an empty cluster.

Nodes have 8 GPUs, and each pod is a workload of its own. There are 10 pods a node, 8 of which take
a GPU. "Submit" is telling the engine of a pod, and "place" is deciding and booking it. Times are
CPU times, and the median of the runs. `bench/burst --engine` compares it with kube-scheduler.
"""

import argparse
import json
import statistics
import subprocess
from typing import NamedTuple

import contest
import figures
from testbed import allot_binary
from testbed.table import format_table

PODS_PER_NODE = 10


class Result(NamedTuple):
    submit_seconds: float
    place_seconds: float
    peak_rss_mib: float


def measure(nodes: int, pods: int, queues: int) -> Result:
    command = [str(allot_binary().with_name("bench-engine")), str(nodes), str(pods), str(queues)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise figures.BenchError(done.stderr.strip())
    found = json.loads(done.stdout)
    if (placed := found.pop("placed")) != pods:
        raise figures.BenchError(f"the engine placed {placed} of {pods} pods")
    return Result(**found)


def main() -> None:
    parser = argparse.ArgumentParser(
        "bench/engine", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sizes = [1000, 5000, 20000, 100000]
    parser.add_argument("--nodes", nargs="+", type=int, default=sizes, help=f"({sizes})")
    for name, default in {"queues": 20, "repeats": 3}.items():
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"({default})"
        )
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    rows = [["NODES", "PODS", "SUBMIT/POD", "PLACE/POD", "IN ALL", "PEAK RSS"]]
    placing, memory = {}, {}
    for nodes in arguments.nodes:
        pods, label = nodes * PODS_PER_NODE, f"{nodes:,} nodes"
        runs = [measure(nodes, pods, arguments.queues) for _ in range(arguments.repeats)]
        submit, place, memory[label] = map(statistics.median, zip(*runs, strict=True))
        placing[label] = place / pods * 1e6
        costs = [f"{submit / pods * 1e6:.2f} µs", f"{placing[label]:.2f} µs"]
        totals = [f"{submit + place:.2f} s", f"{memory[label]:.0f} MiB"]
        rows.append([f"{nodes:,}", f"{pods:,}", *costs, *totals])
    print(format_table(rows))
    figures.keep("engine", {"Microseconds a placement": placing, "Peak MiB": memory})


if __name__ == "__main__":
    contest.run("engine", main)
