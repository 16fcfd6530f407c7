"""What it costs to take GPUs back in a full cluster, beside the cost of filling it.

In `allot simulate`, one queue fills every node (8 GPUs each) with one-GPU Jobs, and then the queue
that owns the GPUs submits. The same input is run up to three moments: before the filling, after
it, and until the claim has settled. The differences in CPU time are the two costs, so neither
includes reading the input. The exit status is 1 if a case ends wrongly, or if it costs more than
five fillings.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import figures
from figures import BenchError
from testbed import Json, allot_binary, node, pod, queue
from testbed.table import format_table

ALLOWED_RATIO = 5
GPUS_PER_NODE = 8
FILL_AT, CLAIM_AT = 10, 100
# The last is late enough for a waiting gang to try for a reservation too.
STOPS = (FILL_AT - 1, CLAIM_AT - 1, CLAIM_AT + 600)


class Case(NamedTuple):
    name: str
    claimants: list[Json]
    evicted: int
    started: int


class Cost(NamedTuple):
    fill_seconds: float
    claim_seconds: float


def job(name: str, queue: str, at: int, pods: int = 1, gpus: int = 1) -> Json:
    annotations = {
        "allot.scheduler/submit-at": str(at),
        "kai.scheduler/batch-min-member": str(pods),
    }
    metadata = {"name": name, "labels": {"kai.scheduler/queue": queue}, "annotations": annotations}
    spec = {"parallelism": pods, "template": {"spec": pod("", gpus)["spec"]}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def full_cluster(nodes: int) -> list[Json]:
    """A GPU of the first node is within its user's quota, so nobody can ever have every node."""
    gpus = nodes * GPUS_PER_NODE
    return [
        *(node(f"node-{i}", GPUS_PER_NODE) for i in range(nodes)),
        queue("keeper", quota=1),
        queue("borrower", quota=0),
        queue("owner", quota=gpus),
        job("kept", "keeper", FILL_AT),
        *(job(f"borrowed-{i}", "borrower", FILL_AT) for i in range(gpus - 1)),
    ]


def cases(nodes: int) -> list[Case]:
    half = nodes // 2
    gpus = half * GPUS_PER_NODE
    singles = [job(f"single-{i}", "owner", CLAIM_AT) for i in range(gpus)]

    def gang(pods: int) -> list[Json]:
        return [job("gang", "owner", CLAIM_AT, pods, GPUS_PER_NODE)]

    return [
        Case(f"a gang of {half} eight-GPU pods", gang(half), gpus, half),
        Case(f"{gpus} one-GPU jobs", singles, gpus, gpus),
        Case(f"a hopeless gang of {nodes} eight-GPU pods", gang(nodes), 0, 0),
    ]


def simulate(path: Path, until: int, output: str) -> bytes:
    command = [str(allot_binary()), "simulate", "-f", str(path), f"--until={until}s", "-o", output]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        raise BenchError(done.stderr.decode())
    return done.stdout


def cpu_seconds(path: Path, until: int) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    simulate(path, until, "table")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def check_outcome(path: Path, case: Case) -> None:
    events = json.loads(simulate(path, STOPS[-1], "json"))["events"]
    counts = Counter(event["type"] for event in events if event["time"] >= CLAIM_AT)
    if (counts["evict"], counts["bind"]) != (case.evicted, case.started):
        raise BenchError(
            f"{case.name}: {counts['evict']} pods were evicted and {counts['bind']} started, "
            f"not {case.evicted} and {case.started}"
        )


def measure(nodes: int, case: Case, repeats: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cluster.json")
        path.write_text("\n".join(map(json.dumps, full_cluster(nodes) + case.claimants)))
        check_outcome(path, case)
        runs = [[cpu_seconds(path, until) for until in STOPS] for _ in range(repeats)]
    # Noise only adds time, and would swamp a difference of medians.
    read, filled, settled = map(min, zip(*runs, strict=True))
    return Cost(filled - read, settled - filled)


def report(costs: dict[str, Cost]) -> None:
    if any(cost.fill_seconds <= 0 for cost in costs.values()):
        raise BenchError("the filling is too quick to measure; use more nodes")
    ratios = {name: cost.claim_seconds / cost.fill_seconds for name, cost in costs.items()}
    rows = [
        [name, *(f"{seconds * 1000:.0f}" for seconds in cost), f"{ratios[name]:.2f}"]
        for name, cost in costs.items()
    ]
    print(format_table([["CLAIMANT", "FILL MS", "CLAIM MS", "RATIO"], *rows]))
    figures.keep("reclaim", {"The claim's CPU, in fillings of the cluster": ratios})
    if slow := [name for name, ratio in ratios.items() if ratio > ALLOWED_RATIO]:
        raise BenchError(f"more than {ALLOWED_RATIO} times the filling: {', '.join(slow)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        "bench/reclaim", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in {"nodes": 1000, "repeats": 9}.items():
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"({default})"
        )
    arguments = parser.parse_args()
    if arguments.nodes < 2 or arguments.repeats < 1:
        parser.error("--nodes must be at least 2, and --repeats at least 1")
    nodes = arguments.nodes
    report({case.name: measure(nodes, case, arguments.repeats) for case in cases(nodes)})


if __name__ == "__main__":
    try:
        main()
    except BenchError as failure:
        sys.exit(f"reclaim: {failure}")
