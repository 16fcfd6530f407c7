"""Plays the story on a control plane."""

import time
from collections import Counter

from testbed import GPU, Cluster, Json, Scheduler, wait_for

from .story import MANIFESTS, TEAMS, Eviction, Scene, Wait

# Nothing announces that the scheduler has finished, so an act ends after this long without change.
_QUIET_SECONDS = 1.5


class Stage:
    def __init__(self, cluster: Cluster, scheduler: Scheduler) -> None:
        self._cluster = cluster
        self._api = cluster.api
        self._scheduler = scheduler
        self._last_seen: list[str] = []
        self._changed_at = 0.0
        self._told: set[str] = set()  # The pods whose eviction an earlier act has shown.
        self._apply(0)

    def play(self, act: int) -> Scene:
        # As in a grace period, ending pods keep their GPUs until everything of this act is known.
        self._cluster.kubelet.pause()
        for job in self._api.list("jobs"):
            if job["metadata"]["annotations"].get("allot.scheduler/delete-at") == f"{act}m":
                self._api.delete("jobs", job["metadata"]["name"])
        earlier = self._api.list("pods")
        self._apply(act)
        wait_for(self._pods_match_jobs, "the Job controller")
        self._cluster.kubelet.resume()
        scene = wait_for(lambda: self._settled_scene(earlier), "the scheduler", timeout=90)
        self._told.update(eviction.pod for eviction in scene.evictions)
        return scene

    def _apply(self, act: int) -> None:
        for path in sorted(MANIFESTS.glob(f"{act}-*.yaml")):
            self._cluster.apply(path)

    def _pods_match_jobs(self) -> bool:
        wanted = self._pods_wanted()
        # An evicted pod is replaced only once it has ended, so until then it counts.
        return wanted == Counter(
            _job_of(pod)
            for pod in self._api.list("pods")
            if _job_of(pod) in wanted or not _is_ending(pod)
        )

    def _pods_wanted(self) -> dict[str, int]:
        jobs = self._api.list("jobs")
        return {job["metadata"]["name"]: job["spec"]["parallelism"] for job in jobs}

    def _settled_scene(self, earlier: list[Json]) -> Scene | None:
        self._scheduler.process.check()
        pods, queues = self._api.list("pods"), self._api.list("queues")
        seen = [each["metadata"]["resourceVersion"] for each in pods + queues]
        if seen != self._last_seen:
            self._last_seen, self._changed_at = seen, time.monotonic()
        if time.monotonic() - self._changed_at < _QUIET_SECONDS:
            return None

        wanted = self._pods_wanted()
        assert not any(map(_is_ending, pods)), "a pod still ending"
        assert wanted == Counter(map(_job_of, pods)), "an evicted pod not yet replaced"
        evictions = self._new_evictions()
        gone = {_name_of(pod) for pod in earlier if _job_of(pod) in wanted}
        gone -= {_name_of(pod) for pod in pods}
        assert gone <= {each.pod for each in evictions}, "a pod gone without an event"

        waiting = Counter(_wait_of(pod) for pod in pods if pod["status"]["phase"] != "Running")
        statuses = {queue["metadata"]["name"]: queue.get("status", {}) for queue in queues}
        gpus = {team: int(statuses[team].get("allocated", {}).get("gpu", 0)) for team in TEAMS}
        # The queues' status may be written a while after the bindings.
        for team, held in self._gpus_by_team(pods).items():
            assert gpus[team] == held, f"{team} holding {held} GPUs, but its status {gpus[team]}"
        reported = sum(statuses[team].get("waitingPods", 0) for team in TEAMS)
        assert reported == waiting.total(), f"{waiting.total()} pods waiting, {reported} reported"
        table = "$ kubectl get queues\n" + self._cluster.kubectl("get", "queues")
        return Scene(table, gpus, waiting, evictions)

    def _new_evictions(self) -> list[Eviction]:
        return [
            Eviction(event["involvedObject"]["name"], event["message"])
            for event in self._api.list("events")
            if event["reason"] == "Preempted" and event["involvedObject"]["name"] not in self._told
        ]

    def _gpus_by_team(self, pods: list[Json]) -> dict[str, int]:
        jobs = [job["metadata"] for job in self._api.list("jobs")]
        teams = {job["name"]: job["labels"]["kai.scheduler/queue"] for job in jobs}
        held = dict.fromkeys(TEAMS, 0)
        for pod in pods:
            if pod["status"]["phase"] == "Running":
                limits = pod["spec"]["containers"][0]["resources"]["limits"]
                held[teams[_job_of(pod)]] += int(limits[GPU])
        return held


def _name_of(pod: Json) -> str:
    return str(pod["metadata"]["name"])


def _job_of(pod: Json) -> str:
    return str(pod["metadata"]["labels"]["batch.kubernetes.io/job-name"])


def _is_ending(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _wait_of(pod: Json) -> Wait:
    name = _name_of(pod)
    conditions = {each["type"]: each for each in pod["status"].get("conditions", [])}
    scheduled = conditions.get("PodScheduled", {})
    assert scheduled.get("status") == "False", f"the pod {name} neither running nor explained"
    return Wait(_job_of(pod), scheduled["reason"], scheduled["message"])
