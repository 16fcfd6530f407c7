"""How much of a cluster's GPUs each packer fills, by the protocol of the FGD paper.

Pods of Alibaba's 2023 trace are shuffled, and offered one by one to its 1,213 GPU nodes until they
have asked for 130% of the GPUs. A pod that fits nowhere is dropped, and nothing leaves or moves.
allot's two strategies run in `allot simulate`, whose every step is then audited; FGD runs here, and
is told the mix. The exit status is 1 if an audit fails, or if fragmentation-aware does not beat
both baselines and FGD's published ratio.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import figures
import pack_fgd
import pack_trace
from figures import BenchError
from pack_trace import DERIVED, LOAD_PERCENT, PUBLISHED, WHOLE, Pod, Room
from testbed import ROOT, Json, allot_binary, node, pod, queue
from testbed.table import format_table

OURS, FGD = "fragmentation-aware", "FGD"
PACKERS = ("binpack", FGD, OURS)
MODEL_LABEL = "nvidia.com/gpu.product"
ACTIONS_OFF = ("reclaim", "preempt", "consolidation", "reserve", "stalegangeviction")


class Ratios(NamedTuple):
    """Percentages of the cluster's GPUs that were filled."""

    at_capacity: float
    at_end: float


def node_manifest(number: int, room: Room) -> Json:
    cpu, memory = f"{room.millicores}m", f"{room.memory_mib}Mi"
    return node(f"node-{number:04}", len(room.shares), cpu, memory, {MODEL_LABEL: room.model})


def pod_manifest(number: int, arrival: Pod) -> Json:
    """One arrives each second, so none is known before its turn."""
    requests = {"cpu": f"{arrival.millicores}m", "memory": f"{arrival.memory_mib}Mi"}
    gpus = arrival.gpus if arrival.share == WHOLE else 0
    manifest = pod(f"pod-{number}", gpus, "all", requests=requests)
    manifest["metadata"]["annotations"] = {"allot.scheduler/submit-at": str(number)}
    if 0 < arrival.share < WHOLE:
        manifest["metadata"]["annotations"]["gpu-fraction"] = str(arrival.share / WHOLE)
    if arrival.model:
        manifest["spec"]["nodeSelector"] = {MODEL_LABEL: arrival.model}
    return manifest


def simulate(strategy: str, nodes: list[Room], arrivals: list[Pod]) -> list[Json]:
    """Returns the events. Room is never freed, so a pod that waits is as good as dropped."""
    shard = {
        "apiVersion": "kai.scheduler/v1",
        "kind": "SchedulingShard",
        "metadata": {"name": "default"},
        "spec": {
            "placementStrategy": {"gpu": strategy},
            "actions": {action: {"enabled": False} for action in ACTIONS_OFF},
        },
    }
    manifests = [
        shard,
        queue("all", quota=pack_trace.capacity(nodes) // WHOLE),
        *(node_manifest(number, room) for number, room in enumerate(nodes)),
        *(pod_manifest(number, arrival) for number, arrival in enumerate(arrivals)),
    ]
    command = [str(allot_binary()), "simulate", "-f", "-", "-o", "json"]
    text = "\n".join(map(json.dumps, manifests))
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    if done.returncode or done.stderr:
        raise BenchError(done.stderr)
    return list(json.loads(done.stdout)["events"])


def audit(nodes: list[Room], arrivals: list[Pod], events: list[Json]) -> list[bool]:
    """Replays the events on a ledger of its own, and returns whether each arrival was placed."""
    binds = {}
    for event in events:
        if (event["type"], event["pod"]) != ("bind", f"pod-{event['time']}"):
            raise BenchError(f"{event['type']} of {event['pod']} at {event['time']} s")
        binds[event["time"]] = event
    rooms = list(nodes)
    shared: dict[tuple[int, int], int] = {}
    homeless = set()
    for number, arrival in enumerate(arrivals):
        if number not in binds:
            if arrival not in homeless and any(room.takes(arrival) for room in rooms):
                raise BenchError(f"pod-{number} was dropped, though it fits")
            homeless.add(arrival)
            continue
        host, free = int(binds[number]["node"].removeprefix("node-")), WHOLE
        if 0 < arrival.share < WHOLE:
            (device,) = binds[number]["devices"]
            free = shared.get((host, device), WHOLE)
            shared[host, device] = free - arrival.share
        has_gpu = not arrival.gpus or (free >= arrival.share and free in rooms[host].shares)
        if not (has_gpu and rooms[host].takes(arrival)):
            raise BenchError(f"pod-{number} does not fit where it was bound")
        rooms[host] = rooms[host].after(arrival, free)
    return [number in binds for number in range(len(arrivals))]


def ratios(nodes: list[Room], arrivals: list[Pod], placed: list[bool]) -> Ratios:
    percent = pack_trace.capacity(nodes) / 100
    offered = accumulate(arrival.demand for arrival in arrivals)
    filled = accumulate(
        arrival.demand * kept for arrival, kept in zip(arrivals, placed, strict=True)
    )
    steps = [(round(a / percent), b / percent) for a, b in zip(offered, filled, strict=True)]

    def ratio_at(load: int) -> float:
        # On a small cluster one pod can step over a whole percent.
        nearest = min(step for step, _ in steps if step >= load)
        return statistics.mean(ratio for step, ratio in steps if step == nearest)

    return Ratios(ratio_at(100), ratio_at(LOAD_PERCENT))


def measure(nodes: list[Room], pods: list[Pod], packer: str, seed: int) -> Ratios:
    arrivals = pack_trace.draw_arrivals(pods, nodes, seed)
    if packer == FGD:
        placed = pack_fgd.place(nodes, pods, arrivals)
    else:
        placed = audit(nodes, arrivals, simulate(packer, nodes, arrivals))
    return ratios(nodes, arrivals, placed)


def report(results: dict[str, dict[str, list[Ratios]]]) -> None:
    rows, lost = [["MIX", "PACKER", "AT 100%", f"AT {LOAD_PERCENT}%", "DEVIATION", "LEAST"]], []
    unfilled = {}
    for mix, by_packer in results.items():
        means = {}
        for packer, runs in by_packer.items():
            at_capacity, at_end = zip(*runs, strict=True)
            means[packer] = statistics.mean(at_end)
            spread = statistics.pstdev(at_end), min(at_end)
            found = statistics.mean(at_capacity), means[packer], *spread
            rows.append([mix, packer, *(f"{figure:.2f}" for figure in found)])
        if mix in PUBLISHED:
            unfilled[f"{mix}: % unfilled"] = {packer: 100 - mean for packer, mean in means.items()}
        if means.pop(OURS) <= max(*means.values(), PUBLISHED.get(mix, 0)):
            lost.append(mix)
    print(format_table(rows))
    figures.keep("pack", unfilled)
    if lost:
        raise BenchError(f"{OURS} is not the best on: {', '.join(lost)}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/pack", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--trace",
        type=Path,
        default=ROOT.parent / "shared/traces/alibaba-2023",
        metavar="DIR",
        help="the CSV files of cluster-trace-gpu-v2023 (../shared/traces/alibaba-2023)",
    )
    mixes = [*PUBLISHED, *DERIVED]
    parser.add_argument("--mixes", nargs="+", choices=mixes, default=mixes, help="(all)")
    for name, default in {"shuffles": 10, "first-seed": 1, "jobs": os.cpu_count()}.items():
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"({default})"
        )
    arguments = parser.parse_args()
    if arguments.shuffles < 1 or arguments.jobs < 1:
        parser.error("--shuffles and --jobs must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.shuffles)
    try:
        nodes = pack_trace.read_nodes(arguments.trace)
        mixes = {mix: pack_trace.read_pods(arguments.trace, mix, nodes) for mix in arguments.mixes}
    except OSError as failure:
        raise BenchError(
            f"cannot read the trace; name its folder with --trace: {failure}"
        ) from None
    with ProcessPoolExecutor(arguments.jobs) as pool:
        results = {
            mix: {
                packer: list(pool.map(partial(measure, nodes, pods, packer), seeds))
                for packer in PACKERS
            }
            for mix, pods in mixes.items()
        }
    report(results)


if __name__ == "__main__":
    try:
        main()
    except BenchError as failure:
        sys.exit(f"pack: {failure}")
