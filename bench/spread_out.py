"""Pods like those of Deployments that are built to survive a failure: no two replicas on a node,
and as many in each zone."""

import math
from collections import Counter, defaultdict

from contest import GPUS_PER_NODE
from figures import BenchError
from testbed import Json

ZONES = 5
MOST_REPLICAS = 50
ZONE = "topology.kubernetes.io/zone"


def zone_labels(node: int) -> dict[str, str]:
    return {ZONE: f"zone-{node % ZONES}"}


def replicas(pods: int, nodes: int) -> int:
    """Few enough that the last of them finds a node, however the earlier pods were placed."""
    spare_in_zone = nodes // ZONES - math.ceil(pods / ZONES / GPUS_PER_NODE)
    if nodes % ZONES or spare_in_zone < 1:
        raise BenchError(
            f"the nodes must be a multiple of {ZONES}, and leave one free in each zone"
        )
    return min(MOST_REPLICAS, ZONES * spare_in_zone)


def constrain(pod: Json, app: int) -> Json:
    labels = {"app": f"app-{app}"}
    same_app = {"labelSelector": {"matchLabels": labels}}
    apart = same_app | {"topologyKey": "kubernetes.io/hostname"}
    even = same_app | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    pod["metadata"]["labels"] |= labels
    pod["spec"] |= {
        "affinity": {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
        },
        "topologySpreadConstraints": [even],
    }
    return pod


def check(pods: list[Json], nodes: list[Json]) -> None:
    zone_of = {each["metadata"]["name"]: each["metadata"]["labels"][ZONE] for each in nodes}
    homes = defaultdict(list)
    for each in pods:
        homes[each["metadata"]["labels"]["app"]].append(each["spec"]["nodeName"])
    for app, used in homes.items():
        ((node, count),) = Counter(used).most_common(1)
        if count > 1:
            raise BenchError(f"node '{node}' got {count} pods of '{app}'")
        by_zone = Counter(zone_of[each] for each in used)
        counts = sorted(by_zone[zone] for zone in set(zone_of.values()))
        if counts[-1] - counts[0] > 1:
            raise BenchError(f"the zones got {counts} pods of '{app}'")
