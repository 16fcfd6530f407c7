"""The cluster that faults are tried on, and work for it: gangs, fractions, Kueue jobs, Projects."""

import random
from dataclasses import dataclass
from typing import Any

from testbed import GPU, Json, node, pod, queue

# On each pod, so that the auditor need not believe what allot makes of it.
WORK, QUEUE, MINIMUM = (f"test.allot.scheduler/{key}" for key in ("work", "queue", "minimum"))
KUEUE = "kueue.x-k8s.io"
QUEUES, PROJECTS, CLUSTER_QUEUES = ("red", "blue"), ("vision", "speech"), ("east", "west")


def _thing(api_version: str, kind: str, name: str, spec: Json, **metadata: Any) -> Json:
    meta = {"name": name, **metadata}
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec}


def namespace_of(queue_name: str) -> str:
    return f"runai-{queue_name}" if queue_name in PROJECTS else "default"


def site(scale: int) -> list[Json]:
    """So many times 12 GPUs, on nodes of 4. All are guaranteed to some queue."""
    # Its victims may be anybody's, so with it every eviction would have a cause.
    settings = {"config.yaml": "consolidation: {enabled: false}"}
    meta = {"name": "kai-scheduler-config", "namespace": "kai-scheduler"}
    made = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": settings}]
    made += [node(f"node-{i}", 4, cpu="16") for i in range(3 * scale)]
    made += [queue(name, quota=2 * scale, limit=6 * scale) for name in QUEUES]
    lab = {"deservedGpus": 4 * scale, "maxAllowedGpus": 7 * scale}
    made.append(_thing("run.ai/v1", "Department", "lab", lab))
    for name in PROJECTS:
        spec = {"department": "lab", "deservedGpus": 2 * scale, "maxAllowedGpus": 5 * scale}
        made.append(_thing("run.ai/v1", "Project", name, spec))
    version = f"{KUEUE}/v1beta2"
    made.append(_thing(version, "ResourceFlavor", "any", {}))
    for name in CLUSTER_QUEUES:
        quota = {"name": GPU, "nominalQuota": 2 * scale, "borrowingLimit": scale}
        group = {"coveredResources": [GPU], "flavors": [{"name": "any", "resources": [quota]}]}
        spec = {
            "namespaceSelector": {},
            "cohortName": "compass",
            "resourceGroups": [group],
            "preemption": {"reclaimWithinCohort": "Any"},
        }
        made.append(_thing(version, "ClusterQueue", name, spec))
        made.append(_thing(version, "LocalQueue", name, {"clusterQueue": name}))
    return made


@dataclass
class Work:
    name: str
    queue: str
    pods: int = 1
    gpus: float = 1
    priority: str = "train"
    owned: bool = True  # By a Job; else its pods are bare, with a PodGroup if there are several.
    cores: int = 0

    def objects(self, grace: str = "60s") -> list[Json]:
        """`grace` is that of a broken gang."""
        namespace, queued = namespace_of(self.queue), self.queue in CLUSTER_QUEUES
        labels = {WORK: self.name, QUEUE: self.queue, MINIMUM: str(self.pods)}
        labels |= {"kai.scheduler/queue": self.queue} if self.queue in QUEUES else {}
        notes = {"gpu-fraction": str(self.gpus)} if self.gpus < 1 else {}
        cores = {"cpu": str(self.cores)} if self.cores else None
        spec = pod("", int(self.gpus), requests=cores)["spec"]
        spec |= {"priorityClassName": self.priority, "terminationGracePeriodSeconds": 5}
        meta = {"namespace": namespace, "labels": labels}
        if self.owned:
            template = {"metadata": {"labels": labels, "annotations": notes}, "spec": spec}
            job = {"parallelism": self.pods, "completions": self.pods, "backoffLimit": 1000}
            job_spec = job | {"suspend": queued, "template": template}
            gang = {"batch-min-member": str(self.pods), "staleness-grace-period": grace}
            notes = {} if queued else {f"kai.scheduler/{key}": each for key, each in gang.items()}
            meta["labels"] = labels | ({f"{KUEUE}/queue-name": self.queue} if queued else {})
            return [_thing("batch/v1", "Job", self.name, job_spec, annotations=notes, **meta)]
        if self.pods == 1:
            return [_thing("v1", "Pod", self.name, spec, annotations=notes, **meta)]
        group = {"queue": self.queue, "minMember": self.pods, "priorityClassName": self.priority}
        group["stalenessGracePeriod"] = grace
        notes["pod-group-name"] = self.name
        return [
            _thing("scheduling.run.ai/v2alpha2", "PodGroup", self.name, group, **meta),
            *(
                _thing("v1", "Pod", f"{self.name}-{i}", spec, annotations=notes, **meta)
                for i in range(self.pods)
            ),
        ]


def random_work(name: str, dice: random.Random) -> Work:
    target = dice.choice(QUEUES + PROJECTS + CLUSTER_QUEUES)
    pods, gpus = dice.choice([(1, 1), (1, 2), (1, 4), (2, 1), (2, 2), (3, 1), (4, 1)])
    if target in CLUSTER_QUEUES:
        return Work(name, target, pods, gpus)
    priority = dice.choice(["train", "train", "train", "build-preemptible", "build"])
    owned, cores = dice.random() < 0.5, dice.choice([0, 0, 1, 6])
    if dice.random() < 0.3:
        return Work(name, target, min(pods, 2), dice.choice([0.25, 0.5, 0.75]), priority, owned)
    return Work(name, target, pods, gpus, priority, owned, cores)
