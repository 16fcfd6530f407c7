"""Judges a history of objects, change by change. It shares no code and no account with allot.

It knows as much of Kubernetes as the objects of work.py need.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fractions import Fraction

from testbed import GPU, Json

from .work import MINIMUM, QUEUE, WORK

RESERVATIONS = "kai-resource-reservation"
HOLD = "allot.scheduler/hold"
PRIORITIES = {"train": 50, "build-preemptible": 75, "build": 100}
PROTECTED = 100
# An eviction may be under way when its cause ends.
LAG_SECONDS = 10
# Every gang is below its minimum for a moment, as it starts and as it is evicted.
BROKEN_SECONDS = 5


@dataclass(frozen=True)
class Pod:
    name: str
    work: str  # Empty for a reservation pod.
    queue: str
    minimum: int
    priority: int
    node: str
    gpus: Fraction  # Whole, or its part of one.
    cores: Fraction
    device: str
    phase: str
    deleted: bool

    @property
    def holds_node(self) -> bool:
        return bool(self.node) and self.phase not in ("Succeeded", "Failed")

    @property
    def waits(self) -> bool:
        return not self.node and not self.deleted and self.phase == "Pending"

    @property
    def counts_for_gang(self) -> bool:
        return bool(self.node) and not self.deleted and self.phase != "Failed"


@dataclass
class Quota:
    guarantee: Fraction
    limit: Fraction
    parent: str
    admits: bool = False  # A ClusterQueue.


@dataclass
class Claim:
    work: str
    queue: str
    priority: int
    nodes: list[str]
    ended: float = float("inf")


@dataclass
class Admission:
    work: str
    queue: str
    gpus: Fraction
    evicted: bool


def _read_pod(obj: Json) -> Pod:
    meta, spec = obj["metadata"], obj["spec"]
    labels, resources = meta.get("labels", {}), spec["containers"][0].get("resources", {})
    asked = resources.get("limits", {}) | resources.get("requests", {})
    return Pod(
        name=meta["name"],
        work=labels.get(WORK, ""),
        queue=labels.get(QUEUE, ""),
        minimum=int(labels.get(MINIMUM, 1)),
        priority=PRIORITIES.get(spec.get("priorityClassName"), 0),
        node=spec.get("nodeName", ""),
        gpus=Fraction(meta.get("annotations", {}).get("gpu-fraction") or asked.get(GPU, 0)),
        cores=Fraction(asked.get("cpu", 0) if WORK in labels else 0),
        device=labels.get("runai-gpu-group", ""),
        phase=obj.get("status", {}).get("phase", "Pending"),
        deleted="deletionTimestamp" in meta,
    )


def condition(obj: Json, kind: str) -> Json:
    """Empty unless it is true."""
    found = obj.get("status", {}).get("conditions") or []
    return next((each for each in found if (each["type"], each["status"]) == (kind, "True")), {})


@dataclass
class Auditor:
    """Each of `faults` starts with its kind: node, device, quota, gang or eviction."""

    faults: list[str] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    now: float = 0
    pods: dict[str, Pod] = field(default_factory=dict)
    nodes: dict[str, tuple[Fraction, Fraction]] = field(default_factory=dict)
    quotas: dict[str, Quota] = field(default_factory=dict)
    admissions: dict[str, Admission] = field(default_factory=dict)
    vacated: dict[str, dict[str, float]] = field(default_factory=dict)  # When, by work and node.
    claims: dict[str, Claim] = field(default_factory=dict)
    ended: set[str] = field(default_factory=set)  # Jobs, whose Workloads may not say so yet.
    half_since: dict[str, float] = field(default_factory=dict)
    # Until when each of these was last true.
    waited: dict[str, float] = field(default_factory=dict)
    borrowed: dict[str, float] = field(default_factory=dict)
    broken: dict[str, float] = field(default_factory=dict)
    evicted: set[str] = field(default_factory=set)

    def advance(self, seconds: float) -> None:
        if seconds > self.now:
            self._note_standing()
            self.now = seconds
            self._note_standing()

    def see(self, seconds: float, kind: str, gone: bool, obj: Json) -> None:
        self.advance(seconds)
        name, spec = obj["metadata"]["name"], obj.get("spec", {})
        if kind == "Pod":
            self._see_pod(gone, obj)
        elif kind == "Workload":
            self._see_workload(gone, obj)
        elif kind == "PodGroup":
            priority = PRIORITIES.get(spec.get("priorityClassName"), 0)
            self._see_claim(gone, obj, spec.get("queue"), priority)
        elif kind == "Job":
            if gone or condition(obj, "SuccessCriteriaMet") or condition(obj, "Complete"):
                self.ended.add(name)
        elif kind == "Node":
            offered = obj["status"]["allocatable"]
            self.nodes[name] = Fraction(offered[GPU]), Fraction(offered["cpu"])
        elif kind == "Queue":
            gpu = spec["resources"]["gpu"]
            self.quotas[name] = Quota(Fraction(gpu["quota"]), Fraction(gpu["limit"]), "")
        elif kind in ("Project", "Department"):
            amounts = Fraction(spec["deservedGpus"]), Fraction(spec["maxAllowedGpus"])
            self.quotas[name] = Quota(*amounts, spec.get("department", ""))
        elif kind == "ClusterQueue":
            gpu = spec["resourceGroups"][0]["flavors"][0]["resources"][0]
            nominal = Fraction(gpu["nominalQuota"])
            limit = nominal + Fraction(gpu["borrowingLimit"])
            self.quotas[name] = Quota(nominal, limit, spec["cohortName"], admits=True)

    def see_eviction(self, uid: str) -> None:
        """To be called before the pod is seen to be deleted."""
        pod = self.pods[uid]
        if uid in self.evicted:
            return
        self.evicted.add(uid)
        self._note_standing()
        nodes = {each.node for each in self.pods.values() if each.work == pod.work}
        # A gang goes whole for the sake of any of its nodes, and its pod there may be gone first.
        vacated = self.vacated.setdefault(pod.work, {})
        nodes |= {node for node in vacated if pod.minimum > 1 and self._lately(vacated, node)}
        vacated[pod.node] = self.now
        # A Binding that may have happened makes a victim too, on a node that we cannot know.
        if "" in nodes:
            self.tally["evictions of work not seen to be bound"] += 1
            nodes = set()
        if self._lately(self.broken, pod.work):
            self.tally["evictions from broken gangs"] += 1
        elif pod.priority >= PROTECTED:
            self._fault("eviction", f"pod {pod.name} went, though it is not preemptible")
        else:
            self.tally["evictions for other work"] += 1
            self._check_eviction(f"pod {pod.name}", pod.queue, pod.priority, nodes)

    def half_started(self) -> list[str]:
        """Gangs that hold nodes, and are below their minimum."""
        members = Counter(pod.work for pod in self.pods.values() if pod.counts_for_gang)
        running = (pod for pod in self.pods.values() if pod.holds_node and not pod.deleted)
        return sorted({pod.work for pod in running if members[pod.work] < pod.minimum})

    def finish(self) -> None:
        """To be called when the cluster is at rest."""
        for work in set(self.half_started()) - self.ended:
            self._fault("gang", f"{work} is half-started")
        used = {pod.device for pod in self._holders() if pod.work}
        for pod in self._holders():
            if not pod.work and pod.device not in used and not pod.deleted:
                self._fault("device", f"reservation {pod.name} is kept for nobody")

    def used(self, queue: str, least_priority: int = 0) -> Fraction:
        """The GPUs that the pods of a queue and of its children hold."""
        below = {queue} | {name for name, each in self.quotas.items() if each.parent == queue}
        pods = (p for p in self._holders() if p.queue in below and p.priority >= least_priority)
        return sum((pod.gpus for pod in pods), Fraction())

    def _fault(self, kind: str, what: str) -> None:
        self.faults.append(f"{kind}: at {self.now:.0f} s {what}")

    def _holders(self) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.holds_node]

    def _free(self, node: str) -> tuple[Fraction, Fraction]:
        """A shared GPU is counted by its reservation pod."""
        gpus, cores = self.nodes[node]
        for pod in self._holders():
            if pod.node == node:
                gpus, cores = gpus - int(pod.gpus), cores - pod.cores
        return gpus, cores

    def _admitted(self, *queues: str) -> Fraction:
        going = (each for each in self.admissions.values() if each.work not in self.ended)
        return sum((each.gpus for each in going if each.queue in queues), Fraction())

    def _lately(self, until: dict[str, float], key: str) -> bool:
        return key in until and until[key] >= self.now - LAG_SECONDS

    def _note_standing(self) -> None:
        waiting = {pod.work for pod in self.pods.values() if pod.waits}
        waiting |= {each.work for each in self.admissions.values() if not each.gpus}
        self.waited |= dict.fromkeys(waiting, self.now)
        used: defaultdict[str, Fraction] = defaultdict(Fraction)
        for pod in self._holders():
            if pod.work and not self.quotas[pod.queue].admits:
                used[pod.queue] += pod.gpus
                used[self.quotas[pod.queue].parent] += pod.gpus
        # A Workload has its quota until it says that its Job has ended.
        for each in self.admissions.values():
            used[each.queue] += each.gpus
        self.borrowed |= {n: self.now for n, q in self.quotas.items() if used[n] > q.guarantee}
        self.half_since = {
            work: self.half_since.get(work, self.now) for work in self.half_started()
        }
        for work, since in self.half_since.items():
            if self.now - since >= BROKEN_SECONDS:
                self.broken[work] = self.now

    def _check_eviction(self, victim: str, queue: str, priority: int, nodes: set[str]) -> None:
        """Waiting work with a right against the victim must have stored its hold."""
        parent = self.quotas[queue].parent
        reclaimed: set[str] = set()  # The queues of which one must have borrowed.
        for claim in self.claims.values():
            if claim.ended < self.now - LAG_SECONDS or not self._lately(self.waited, claim.work):
                continue
            if claim.queue == queue and claim.priority > priority:
                return
            # Under one limit, a victim anywhere makes room.
            related = parent and parent == self.quotas[claim.queue].parent
            helps = related or not nodes or not claim.nodes or nodes.intersection(claim.nodes)
            if claim.queue != queue and helps:
                reclaimed |= {queue} if related else {queue, parent}
        if not reclaimed:
            self._fault("eviction", f"{victim} of {queue} went for nobody")
        elif not any(self._lately(self.borrowed, each) for each in reclaimed):
            self._fault("eviction", f"{victim} went, within {queue}'s quota")

    def _see_claim(self, gone: bool, obj: Json, queue: str, priority: int) -> None:
        meta = obj["metadata"]
        hold = None if gone else meta.get("annotations", {}).get(HOLD)
        key = f"{meta['uid']} {hold}"
        for other, claim in self.claims.items():
            if other.startswith(meta["uid"]) and other != key:
                claim.ended = min(claim.ended, self.now)
        if hold:
            work = (meta.get("ownerReferences") or [meta])[0]["name"]
            nodes = [name for name, _ in json.loads(hold).get("nodes", [])]
            self.claims[key] = Claim(work, queue, priority, nodes)
            self._note_standing()
        self.claims = {k: c for k, c in self.claims.items() if c.ended >= self.now - LAG_SECONDS}

    def _see_pod(self, gone: bool, obj: Json) -> None:
        uid, pod = obj["metadata"]["uid"], _read_pod(obj)
        before = self.pods.get(uid)
        if before and condition(obj, "DisruptionTarget"):
            self.see_eviction(uid)
        starts = not gone and pod.holds_node and not (before and before.node)
        if starts:
            self._check_gang(pod)
        self.pods[uid] = pod
        if gone:
            del self.pods[uid]
        if starts:
            self._check_start(pod)
        elif before and before.holds_node and before.device != pod.device:
            self._fault("device", f"pod {pod.name} was moved to another while it ran")

    def _check_gang(self, pod: Pod) -> None:
        """The first pod of a gang starts only if all can."""
        if pod.minimum == 1 or any(p.work == pod.work and p.node for p in self.pods.values()):
            return
        self.tally["gangs started"] += 1
        room = sum(self._free(node)[0] // pod.gpus for node in self.nodes)
        if pod.gpus >= 1 and room < pod.minimum and not self.quotas[pod.queue].admits:
            self._fault("gang", f"{pod.work} began with room for {room} of {pod.minimum} pods")

    def _check_start(self, pod: Pod) -> None:
        gpus, cores = self._free(pod.node)
        if min(gpus, cores) < 0:
            self._fault("node", f"pod {pod.name} left {pod.node} {gpus} GPUs and {cores} cores")
        if not pod.work:
            return
        self.tally["pods started"] += 1
        self._note_standing()
        if pod.gpus < 1:
            self._check_device(pod)
        quota = self.quotas[pod.queue]
        if quota.admits:
            if any(a.work == pod.work and not a.gpus for a in self.admissions.values()):
                self._fault("quota", f"pod {pod.name} started without an admission")
            return
        for name in filter(None, (pod.queue, quota.parent)):
            if self.used(name) > self.quotas[name].limit:
                self._fault("quota", f"pod {pod.name} took {name} to {self.used(name)} GPUs")
        if self.used(pod.queue, PROTECTED) > quota.guarantee:
            self._fault("quota", f"pod {pod.name} cannot be evicted, and borrows for {pod.queue}")

    def _check_device(self, pod: Pod) -> None:
        self.tally["fractions started"] += 1
        on_it = [each for each in self._holders() if each.device == pod.device]
        if [each.node for each in on_it if not each.work] != [pod.node]:
            self._fault("device", f"pod {pod.name} has no GPU reserved on {pod.node}")
        if sum(each.gpus for each in on_it if each.work) > 1:
            self._fault("device", f"pod {pod.name} overfills {pod.device}")

    def _see_workload(self, gone: bool, obj: Json) -> None:
        meta, queue = obj["metadata"], obj["spec"]["queueName"]
        self._see_claim(gone, obj, queue, 0)
        before = self.admissions.get(meta["uid"])
        if gone or condition(obj, "Finished"):
            self.admissions.pop(meta["uid"], None)
            return
        status = obj.get("status", {})
        sets = (status.get("admission") or {}).get("podSetAssignments", [])
        gpus = sum((Fraction(each["resourceUsage"][GPU]) for each in sets), Fraction())
        # Quota is given back for pods that have succeeded.
        done = sum(each["count"] for each in status.get("reclaimablePods") or [])
        (pods,) = obj["spec"]["podSets"]
        gpus -= gpus * done / pods["count"]
        work = (meta.get("ownerReferences") or [meta])[0]["name"]
        evicted = bool(condition(obj, "Evicted"))
        if evicted and before and not before.evicted:
            self._note_standing()
            self.tally["Workloads evicted"] += 1
            self._check_eviction(f"Workload {meta['name']}", queue, 0, set())
        self.admissions[meta["uid"]] = Admission(work, queue, gpus, evicted)
        if gpus and not (before and before.gpus):
            self._check_admission(meta["name"], queue)

    def _check_admission(self, name: str, queue: str) -> None:
        self.tally["Workloads admitted"] += 1
        self._note_standing()
        cohort = {n: q for n, q in self.quotas.items() if q.parent == self.quotas[queue].parent}
        if self._admitted(queue) > self.quotas[queue].limit:
            self._fault("quota", f"Workload {name} took {queue} to {self._admitted(queue)} GPUs")
        if self._admitted(*cohort) > sum(each.guarantee for each in cohort.values()):
            self._fault("quota", f"Workload {name} took its cohort to {self._admitted(*cohort)}")
