"""Short ways to write the objects of storage, for the cluster and the simulator alike."""

from typing import Any

from .api import Json

SELECTED_NODE = "volume.kubernetes.io/selected-node"
DRIVER = "disks.test"
_MIGRATED = "storage.alpha.kubernetes.io/migrated-plugins"


def _object(kind: str, name: str, **metadata: Any) -> Json:
    version = "v1" if kind.startswith("Persistent") else "storage.k8s.io/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}}


def storage_class(
    name: str, driver: str | None = DRIVER, waits: bool = True, allowed: Json | None = None
) -> Json:
    """Without a driver it makes no volumes. `allowed` has the values for each label."""
    made = _object("StorageClass", name) | {
        "provisioner": driver or "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer" if waits else "Immediate",
    }
    if allowed:
        expressions = [{"key": key, "values": values} for key, values in allowed.items()]
        made["allowedTopologies"] = [{"matchLabelExpressions": expressions}]
    return made


def claim(
    name: str,
    class_name: str | None,
    size: str = "1Gi",
    mode: str = "ReadWriteOnce",
    namespace: str = "default",
) -> Json:
    spec: Json = {"accessModes": [mode], "resources": {"requests": {"storage": size}}}
    spec |= {} if class_name is None else {"storageClassName": class_name}
    return _object("PersistentVolumeClaim", name, namespace=namespace) | {"spec": spec}


def volume(
    name: str,
    class_name: str = "",
    size: str = "1Gi",
    mode: str = "ReadWriteOnce",
    driver: str = DRIVER,
    reach: Json | None = None,
    labels: Json | None = None,
) -> Json:
    """`reach` has the values that its nodes have for each label."""
    spec: Json = {
        "storageClassName": class_name,
        "capacity": {"storage": size},
        "accessModes": [mode],
        "csi": {"driver": driver, "volumeHandle": name},
    }
    if reach:
        tests = [{"key": key, "operator": "In", "values": values} for key, values in reach.items()]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": tests}]}}
    return _object("PersistentVolume", name, labels=labels or {}) | {"spec": spec}


def local_volume(name: str, class_name: str, node: str, size: str = "1Gi") -> Json:
    return volume(name, class_name, size, reach={"kubernetes.io/hostname": [node]})


def bound_pair(
    name: str, namespace: str = "default", mode: str = "ReadWriteOnce", **terms: Any
) -> list[Json]:
    """A volume and its claim, both of that name."""
    disk, owner = volume(name, mode=mode, **terms), claim(name, "", "1Gi", mode, namespace)
    disk["spec"]["claimRef"] = {"namespace": namespace, "name": name}
    owner["spec"]["volumeName"] = name
    owner["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    return [disk, owner]


def csi_node(name: str, limits: dict[str, int | None]) -> Json:
    drivers = [
        {"name": driver, "nodeID": name}
        | ({} if most is None else {"allocatable": {"count": most}})
        for driver, most in limits.items()
    ]
    made = _object("CSINode", name, annotations={_MIGRATED: "kubernetes.io/aws-ebs"})
    return made | {"spec": {"drivers": drivers}}


def csi_driver(name: str = DRIVER) -> Json:
    """One that reports its capacity."""
    return _object("CSIDriver", name) | {"spec": {"storageCapacity": True}}


def capacity(name: str, class_name: str, nodes: Json, size: str, most: str | None = None) -> Json:
    made = _object("CSIStorageCapacity", name, namespace="default")
    made |= {"storageClassName": class_name, "nodeTopology": {"matchLabels": nodes}}
    return made | {"capacity": size} | ({"maximumVolumeSize": most} if most else {})


def attachment(name: str, node: str, driver: str = DRIVER) -> Json:
    """Of the volume of that name."""
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": name}}
    return _object("VolumeAttachment", name) | {"spec": spec}


def mounting(name: str) -> Json:
    """An entry of a pod's volumes, for the claim of that name."""
    return {"name": name, "persistentVolumeClaim": {"claimName": name}}


def ephemeral(name: str, like: Json) -> Json:
    """An entry of a pod's volumes, for a claim of its own that is like the one given."""
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": like["spec"]}}}
