"""The nodes and pods of Alibaba's 2023 GPU trace, and the arrivals that FGD's protocol draws."""

import csv
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

WHOLE = 1000
LOAD_PERCENT = 130


class Pod(NamedTuple):
    millicores: int
    memory_mib: int
    gpus: int
    share: int  # thousandths of each GPU
    model: str = ""  # empty: any

    @property
    def demand(self) -> int:
        return self.gpus * self.share


class Room(NamedTuple):
    """What a node has free."""

    millicores: int
    memory_mib: int
    shares: tuple[int, ...]  # of each GPU, ascending
    model: str

    def takes(self, pod: Pod) -> bool:
        return (
            pod.millicores <= self.millicores
            and pod.memory_mib <= self.memory_mib
            and pod.model in ("", self.model)
            and pod.gpus <= len(self.shares)
            and (not pod.gpus or self.shares[-pod.gpus] >= pod.share)
        )

    def after(self, pod: Pod, free_share: int) -> "Room":
        """With the pod on GPUs that each have `free_share` left."""
        shares = list(self.shares)
        for _ in range(pod.gpus):
            shares[shares.index(free_share)] -= pod.share
        return Room(
            self.millicores - pod.millicores,
            self.memory_mib - pod.memory_mib,
            tuple(sorted(shares)),
            self.model,
        )


def capacity(nodes: list[Room]) -> int:
    return sum(sum(node.shares) for node in nodes)


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_nodes(folder: Path) -> list[Room]:
    return [
        Room(
            int(row["cpu_milli"]), int(row["memory_mib"]), (WHOLE,) * int(row["gpu"]), row["model"]
        )
        for row in read_rows(folder / "openb_node_list_gpu_node.csv")
    ]


def more_cpu_pods(pods: list[Pod], _nodes: list[Room]) -> list[Pod]:
    return pods + 2 * [pod for pod in pods if not pod.gpus]


def more_cores(pods: list[Pod], _nodes: list[Room]) -> list[Pod]:
    return [p._replace(millicores=p.millicores * 5 // 4) if p.gpus == 1 else p for p in pods]


def more_memory(pods: list[Pod], _nodes: list[Room]) -> list[Pod]:
    return [p._replace(memory_mib=p.memory_mib * 3 // 2) if p.gpus <= 1 else p for p in pods]


def named_models(pods: list[Pod], nodes: list[Room]) -> list[Pod]:
    """Every third GPU pod names the model of a random GPU that it could use."""
    chance = random.Random(0)

    def pinned(pod: Pod) -> Pod:
        hosts = [node for node in nodes if node.takes(pod)]
        (host,) = chance.choices(hosts, [len(node.shares) for node in hosts])
        return pod._replace(model=host.model)

    return [pinned(pod) if pod.gpus and i % 3 == 0 else pod for i, pod in enumerate(pods)]


# The trace's own lists, with FGD's published ratio at 130%.
PUBLISHED = {"default": 95.39, "gpushare100": 86.90, "multigpu50": 97.18}
# Ours, each made from the default list.
DERIVED: dict[str, Callable[[list[Pod], list[Room]], list[Pod]]] = {
    "cpu-pods": more_cpu_pods,
    "cores": more_cores,
    "memory": more_memory,
    "models": named_models,
}


def read_pods(folder: Path, mix: str, nodes: list[Room]) -> list[Pod]:
    if mix in DERIVED:
        return DERIVED[mix](read_pods(folder, "default", nodes), nodes)
    return [
        Pod(int(r["cpu_milli"]), int(r["memory_mib"]), int(r["num_gpu"]), int(r["gpu_milli"]))
        for r in read_rows(folder / f"openb_pod_list_{mix}.csv")
    ]


def draw_arrivals(pods: list[Pod], nodes: list[Room], seed: int) -> list[Pod]:
    """Shuffles the pods, and deletes or copies random ones until they ask for the load."""
    chance = random.Random(seed)
    arrivals = chance.sample(pods, len(pods))
    excess = sum(pod.demand for pod in pods) - capacity(nodes) * LOAD_PERCENT // 100
    while excess > 0:
        excess -= arrivals.pop(chance.randrange(len(arrivals))).demand
    while excess < 0:
        arrivals.append(chance.choice(pods))
        excess += arrivals[-1].demand
    return arrivals
