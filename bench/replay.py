"""Replays two production traces in `allot simulate` under each named policy.

ITP's ten clusters are ten tenants on 176 nodes of 8 GPUs, and Helios's users are queues on 80 such
nodes. Quotas are in proportion to GPU-hours, and every other setting is the default. Nothing is
random, so each run gives the same table. The exit status is 1 if the accounts of a run do not add
up; how the policies rank is only reported.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import figures
from figures import BenchError
from testbed import ROOT, Json, allot_binary

TRACES = {"itp": ("itp-2021", "176x8"), "helios": ("helios-2020", "80x8")}
POLICIES = ["partitions", "fifo", "allot", "no-backfill", "history", "history-no-backfill"]
HEADINGS = [
    "Policy",
    "Utilisation",
    "Median wait",
    "95th",
    "95th, over 8 GPUs",
    "Mean delay",
    "Fairness",
    "Quota honoured",
    "Evictions",
    "Lost GPU-hours",
    "Unfinished",
]


def replay(trace: Path, nodes: str, policy: str, checkpoint: str | None) -> Json:
    command = [str(allot_binary()), "--kubeconfig", "/dev/null", "simulate", "-o", "json"]
    command += ["-f", str(trace), "--nodes", nodes, "--policy", policy]
    command += ["--checkpoint", checkpoint] if checkpoint else []
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise BenchError(f"{trace} could not be replayed under {policy}")
    result: Json = json.loads(done.stdout)["policies"][0]
    return result


def check(results: list[Json]) -> None:
    """Whatever the policy, the same jobs do the same useful work, and within the cluster."""
    complete = [result for result in results if result["finished"] == result["jobs"]]
    useful = [result["gpuHours"] - result["lostGpuHours"] for result in complete]
    if useful and max(useful) - min(useful) > 1e-6 * max(useful) + 1e-5:
        raise BenchError(f"the useful GPU-hours differ between policies: {useful}")
    for result in results:
        if result["utilisation"] > 1 or result["arrivalUtilisation"] > 1:
            raise BenchError(f"{result['name']} used more GPUs than there are")


def span(seconds: float) -> str:
    for least, size, unit in ((172800, 86400, "d"), (3600, 3600, "h"), (60, 60, "min")):
        if seconds >= least:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def cells(result: Json) -> list[str]:
    gangs = [size for size in result["sizes"] if size["name"] in ("9-32", "over 32")]
    return [
        f"`{result['name']}`",
        f"{result['arrivalUtilisation']:.1%}",
        span(result["medianWait"]),
        span(result["p95Wait"]),
        " / ".join(span(size["p95Wait"]) for size in gangs),
        span(result["meanDelay"]),
        f"{result['fairness']:.3f}",
        f"{result['quotaHonoured']:.1%}",
        f"{result['evictions']:,}",
        f"{result['lostGpuHours']:,.0f}",
        f"{result['jobs'] - result['finished']:,}",
    ]


def print_row(row: list[str]) -> None:
    print(f"| {' | '.join(row)} |")


def compare(trace: Path, nodes: str, policies: list[str], checkpoint: str | None) -> None:
    """Prints a table in Markdown, each row as soon as it is known."""
    results = []
    print(f"\n{trace.name} on {nodes} GPUs\n")
    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    for policy in policies:
        results.append(replay(trace, nodes, policy, checkpoint))
        print_row(cells(results[-1]))
    check(results)
    delays = {result["name"]: result["meanDelay"] / 3600 for result in results}
    lost = {result["name"]: result["lostGpuHours"] for result in results}
    figures.keep(f"replay-{trace.name}", {"Mean delay in hours": delays, "Lost GPU-hours": lost})


def main() -> None:
    parser = argparse.ArgumentParser(
        "bench/replay", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--traces",
        type=Path,
        default=ROOT.parent / "shared/traces",
        metavar="DIR",
        help="holds the folders itp-2021 and helios-2020 (../shared/traces)",
    )
    parser.add_argument("--only", choices=TRACES, help="one of the two traces")
    parser.add_argument("--policies", nargs="+", default=POLICIES, metavar="NAME", help="(all)")
    parser.add_argument("--checkpoint", metavar="DURATION", help="(none: victims start over)")
    arguments = parser.parse_args()
    for name, (folder, nodes) in TRACES.items():
        if arguments.only in (None, name):
            compare(arguments.traces / folder, nodes, arguments.policies, arguments.checkpoint)


if __name__ == "__main__":
    try:
        main()
    except BenchError as failure:
        sys.exit(f"replay: {failure}")
