"""What a full cluster costs while nothing changes.

Every GPU runs a pod, and more pods wait. Once allot has told each of them why, its CPU and the API
server's count of writes are watched for three spells of 40 s. The exit status is 1 if it takes 0.5%
of a core in the median spell, or if it writes at all.
"""

import statistics
import time
from typing import NamedTuple

import burst
import contest
import figures
from contest import GPUS_PER_NODE, REQUESTS, count_writes
from figures import BenchError, Mark
from testbed import Cluster, Process, pod

SPELL_SECONDS = 40
ALLOWED_PERCENT = 0.5
MOST_PODS_PER_NODE = 100


class Spell(NamedTuple):
    percent_of_core: float
    writes: int


def watch_spell(cluster: Cluster, process: Process, seconds: float) -> Spell:
    writes, cpu = count_writes(cluster), process.cpu_seconds()
    time.sleep(seconds)
    process.check()
    return Spell((process.cpu_seconds() - cpu) / seconds * 100, count_writes(cluster) - writes)


def measure(size: burst.Size, spells: int, seconds: float = SPELL_SECONDS) -> list[Spell]:
    """`size.pods` wait."""
    pods = size.nodes * GPUS_PER_NODE + size.pods
    with Cluster(controllers=False, kubelet=False) as cluster:
        burst.furnish(cluster, size)
        cluster.api.create_all(
            pod(f"pod-{i}", 1, f"team-{i % size.queues}", requests=REQUESTS) for i in range(pods)
        )
        before = contest.revision(cluster)
        with contest.running_allot(cluster) as process:
            contest.arrival_times(
                cluster, process, "pods", before, pods, lambda each: "conditions" in each["status"]
            )
            contest.wait_until_idle(cluster, process)
            results = [watch_spell(cluster, process, seconds) for _ in range(spells)]
        waiting = len(cluster.api.list("pods", fieldSelector="spec.nodeName="))
    if waiting != size.pods:
        raise BenchError(f"{waiting} pods wait, not {size.pods}")
    return results


def report(spells: list[Spell]) -> None:
    percent = statistics.median(spell.percent_of_core for spell in spells)
    figures.judge(
        [
            Mark("percent of a core", percent, most=ALLOWED_PERCENT),
            Mark("writes", sum(spell.writes for spell in spells), most=0),
        ]
    )


def main() -> None:
    arguments = contest.parse_arguments(
        "bench/idle", __doc__, ["allot"], "pods", 10000, 1000, per_node=MOST_PODS_PER_NODE
    )
    size = burst.Size(arguments.pods, arguments.nodes, arguments.queues)
    report(measure(size, arguments.repeats))


if __name__ == "__main__":
    contest.run("idle", main)
