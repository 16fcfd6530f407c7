"""Ways to take one rule out of a case. A rule was decisive there if the verdict then changes."""

from collections.abc import Callable, Iterator
from typing import Any

from e2e.random_clusters import OLD_ZONE, REQUIRED, RESOURCES, ZONE
from testbed import Json
from testbed.storage import SELECTED_NODE

# Changes the objects of a cluster, of which the last is the pod that is put to it.
Ablation = Callable[[list[Json]], None]


def _at(value: Any, path: list[str]) -> Iterator[Json]:
    if isinstance(value, list):
        for each in value:
            yield from _at(each, path)
    elif not path:
        yield value
    elif path[0] in value:
        yield from _at(value[path[0]], path[1:])


def _of(objects: list[Json], who: str) -> list[Json]:
    """`who` is a kind, or "probe". The probe is no "Pod"."""
    return objects[-1:] if who == "probe" else [o for o in objects[:-1] if o["kind"] == who]


def without(who: str, path: str, *keys: str) -> Ablation:
    def ablate(objects: list[Json]) -> None:
        for holder in _at(_of(objects, who), path.split(".") if path else []):
            for key in keys:
                holder.pop(key, None)

    return ablate


def dropping(who: str, test: Callable[[Json], object] = bool) -> Ablation:
    def ablate(objects: list[Json]) -> None:
        for each in filter(test, _of(objects, who)):
            objects.remove(each)

    return ablate


def only_with(path: str, ablation: Ablation) -> Ablation:
    """Leaves alone the cases whose probe has no such rule."""
    return lambda objects: ablation(objects) if any(_at(objects[-1], path.split("."))) else None


def both(*ablations: Ablation) -> Ablation:
    def ablate(objects: list[Json]) -> None:
        for each in ablations:
            each(objects)

    return ablate


def in_terms(*keys: str) -> Ablation:
    return both(*(without("probe", f"{path}.{REQUIRED}", *keys) for path in (AFFINITY, ANTI)))


def fill_in_keys(objects: list[Json]) -> None:
    for each in _of(objects, "Node"):
        labels = each["metadata"]["labels"]
        for key in ("zone", "host"):
            labels.setdefault(f"{labels['cluster']}.test/{key}", each["metadata"]["name"])


def share_claims(objects: list[Json]) -> None:
    for each in _of(objects, "PersistentVolumeClaim"):
        if each["spec"]["accessModes"] == ["ReadWriteOncePod"]:
            each["spec"]["accessModes"] = ["ReadWriteOnce"]


def keep_volumes(test: Callable[[str], bool], who: str = "probe") -> Ablation:
    def ablate(objects: list[Json]) -> None:
        for spec in _at(_of(objects, who), ["spec"]):
            if "volumes" in spec:
                spec["volumes"] = [each for each in spec["volumes"] if test(each["name"])]

    return ablate


def bound_only(ablation: Ablation) -> Ablation:
    return lambda objects: ablation(
        [each for each in objects[:-1] if "claimRef" in each.get("spec", {})] + objects[-1:]
    )


AFFINITY, ANTI = "spec.affinity.podAffinity", "spec.affinity.podAntiAffinity"
SPREAD = "spec.topologySpreadConstraints"
_TERMINATING = dropping("Pod", lambda each: "deletionTimestamp" in each["metadata"])

ABLATIONS: dict[str, Ablation] = {
    "resources": without("probe", "spec.containers.resources.limits", *RESOURCES),
    "init containers": without("probe", "spec", "initContainers"),
    "node selector": without("probe", "spec.nodeSelector", "disk"),
    "node affinity": without("probe", "spec.affinity", "nodeAffinity"),
    "taints": without("Node", "spec", "taints"),
    "tolerations": without("probe", "spec", "tolerations"),
    "cordons": without("Node", "spec", "unschedulable"),
    "host ports": without("probe", "spec.containers", "ports"),
    "pod affinity": without("probe", "spec.affinity", "podAffinity"),
    "pod anti-affinity": without("probe", "spec.affinity", "podAntiAffinity"),
    "symmetry": without("Pod", "spec.affinity", "podAntiAffinity"),
    "first-pod rule": only_with(AFFINITY, without("probe", "metadata", "labels")),
    "namespaces": in_terms("namespaces"),
    "namespaceSelector": in_terms("namespaceSelector"),
    "label keys of terms": in_terms("matchLabelKeys", "mismatchLabelKeys"),
    "terminating pods in affinity": only_with(AFFINITY, _TERMINATING),
    "missing keys in affinity": only_with(AFFINITY, fill_in_keys),
    "spread": without("probe", "spec", "topologySpreadConstraints"),
    "minDomains": without("probe", SPREAD, "minDomains"),
    "nodeAffinityPolicy": without("probe", SPREAD, "nodeAffinityPolicy"),
    "nodeTaintsPolicy": without("probe", SPREAD, "nodeTaintsPolicy"),
    "matchLabelKeys of spread": without("probe", SPREAD, "matchLabelKeys"),
    "terminating pods in spread": only_with(
        SPREAD, without("Pod", "metadata", "deletionTimestamp")
    ),
    "missing keys in spread": only_with(SPREAD, fill_in_keys),
    "unusable claims": keep_volumes(lambda name: "unusable" not in name),
    "volume affinity": bound_only(without("PersistentVolume", "spec", "nodeAffinity")),
    "volume zones": without("PersistentVolume", "metadata.labels", ZONE, OLD_ZONE),
    "ReadWriteOncePod": share_claims,
    "inline disks": keep_volumes(lambda name: name != "inline", "Pod"),
    "attach limits": dropping("CSINode"),
    "attachments": dropping("VolumeAttachment"),
    "free volumes": dropping("PersistentVolume", lambda each: "claimRef" not in each["spec"]),
    "ephemeral volumes": keep_volumes(lambda name: not name.startswith("own")),
    "selected node": without("PersistentVolumeClaim", "metadata.annotations", SELECTED_NODE),
    "allowedTopologies": without("StorageClass", "", "allowedTopologies"),
    "capacity": dropping("CSIDriver"),
}
