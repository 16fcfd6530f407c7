"""How the time and memory of `allot simulate` grow with the cluster.

Each case is run at a size and at ten times that, in turns. Times are CPU times from reading the
input to writing the report, and the medians are compared. The exit status is 1 if the larger run
takes more than 15 times the time or 11 times the memory. "rush" is run at a tenth of both sizes.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import contest
import figures
from figures import BenchError, Mark
from growth_cases import CASES, cluster
from testbed import allot_binary
from testbed.table import format_table

FACTOR = 10
ALLOWED_TIME, ALLOWED_MEMORY = 15, 11
# At full size it would take many minutes.
TENFOLD_SMALLER = {"rush"}


class Cost(NamedTuple):
    cpu_seconds: float
    peak_rss_mib: float


def write_input(folder: Path, case: str, nodes: int) -> Path:
    path = folder / f"{case}-{nodes}.json"
    with path.open("w") as file:
        file.writelines(f"{json.dumps(each)}\n" for each in cluster(case, nodes))
    return path


def simulate(path: Path) -> Cost:
    command = [str(allot_binary()), "simulate", "-f", str(path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise BenchError(f"the simulation of {path.name} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure(case: str, nodes: int, repeats: int) -> list[Cost]:
    """Of the small cluster and the large."""
    nodes = max(nodes // FACTOR, 10) if case in TENFOLD_SMALLER else nodes
    with tempfile.TemporaryDirectory() as folder:
        paths = [write_input(Path(folder), case, size) for size in (nodes, nodes * FACTOR)]
        turns = [[simulate(path) for path in paths] for _ in range(repeats)]
    return [
        Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*turns, strict=True)
    ]


def report(costs: dict[str, list[Cost]]) -> None:
    rows = [
        [case, *(f"{seconds:.2f} s, {mib:.0f} MiB" for seconds, mib in pair)]
        for case, pair in costs.items()
    ]
    print(format_table([["CASE", "SMALL", "LARGE"], *rows]), end="\n\n")
    times = {case: large[0] / small[0] for case, (small, large) in costs.items()}
    memories = {case: large[1] / small[1] for case, (small, large) in costs.items()}
    figures.keep("growth", {"Times the time": times, "Times the memory": memories})
    figures.judge(
        [Mark(f"{case}, time", times[case], most=ALLOWED_TIME) for case in costs]
        + [Mark(f"{case}, memory", memories[case], most=ALLOWED_MEMORY) for case in costs]
    )


def main() -> None:
    cases = "\n".join(f"  {name:10} {case.__doc__}" for name, case in CASES.items())
    parser = argparse.ArgumentParser(
        "bench/growth",
        description=f"{__doc__}\n{cases}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for name, default in {"nodes": 1000, "repeats": 3}.items():
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"({default})"
        )
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="CASE")
    arguments = parser.parse_args()
    if arguments.nodes < 10 or arguments.repeats < 1:
        parser.error("--nodes must be at least 10, and --repeats at least 1")
    report({case: measure(case, arguments.nodes, arguments.repeats) for case in arguments.only})


if __name__ == "__main__":
    contest.run("growth", main)
