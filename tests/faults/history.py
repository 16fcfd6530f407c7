"""Every change to the objects that the auditor judges, as etcd has kept them."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from testbed import Api, Json

# The API server is to keep all of it; and to give it, must run without its watch cache.
KEEP = "--etcd-compaction-interval=0"
GIVE = "--watch-cache=false"

RESOURCES = {
    "Node": "nodes",
    "Queue": "queues",
    "Department": "departments",
    "Project": "projects",
    "ClusterQueue": "clusterqueues",
    "LocalQueue": "localqueues",
    "Job": "jobs",
    "PodGroup": "podgroups",
    "Workload": "workloads",
    "Pod": "pods",
}

Change = tuple[float, str, bool, Json]  # Seconds, the kind, whether it is gone, and the object.


def _version(obj: Json) -> int:
    return int(obj["metadata"]["resourceVersion"])


def _seconds(obj: Json) -> float:
    """When it was last written, as far as it says."""
    meta = obj["metadata"]
    times = [each.get("time", "") for each in meta.get("managedFields", [])]
    times += [
        each.get("lastTransitionTime") or ""
        for each in obj.get("status", {}).get("conditions") or []
    ]
    latest = max([meta["creationTimestamp"], *times])
    return datetime.fromisoformat(latest.replace("Z", "+00:00")).timestamp()


def _changes(api: Api, kind: str, since: str) -> list[tuple[str, bool, Json]]:
    """Reads until they add up to what exists now, so that none can be missing."""
    present = {each["metadata"]["uid"]: _version(each) for each in api.list(RESOURCES[kind])}
    changes: list[tuple[str, bool, Json]] = []
    reached: dict[str, int] = {}
    watch = api.watch(RESOURCES[kind], timeout=300, resourceVersion=since)
    try:
        for change, obj in watch:
            changes.append((kind, change == "DELETED", obj))
            reached[obj["metadata"]["uid"]] = _version(obj)
            if change == "DELETED":
                del reached[obj["metadata"]["uid"]]
            if reached == present:
                return changes
    finally:
        watch.close()
    raise TimeoutError(f"the history of {kind} does not lead to the present")


def read(api: Api, since: str) -> list[Change]:
    """Of a cluster at rest that has objects of each kind, all made after that resourceVersion."""
    with ThreadPoolExecutor(len(RESOURCES)) as pool:
        parts = pool.map(lambda kind: _changes(api, kind, since), RESOURCES)
        # One etcd numbers the changes of all kinds.
        changes = sorted((each for part in parts for each in part), key=lambda c: _version(c[2]))
    start = _seconds(changes[0][2])
    return [(_seconds(obj) - start, kind, gone, obj) for kind, gone, obj in changes]
