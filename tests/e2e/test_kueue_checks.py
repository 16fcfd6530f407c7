"""Admission checks, with an outside controller that writes by server-side apply."""

import time
from typing import Any

from e2e.kueue import (
    GROUP,
    POOL,
    KueueSite,
    conditions,
    evictions,
    pool,
    queued_job,
    queues,
    resource,
    seconds,
    toleration,
)
from e2e.site import condition, eventually
from testbed import Json


class Controller:
    """Owns one AdmissionCheck, and its entry in each Workload."""

    def __init__(self, site: KueueSite, name: str) -> None:
        self._site, self._name = site, name
        site.create(resource("AdmissionCheck", name, controllerName=f"example.com/{name}"))

    def activate(self) -> None:
        active = {"type": "Active", "status": "True", "reason": "Active", **self._stamp()}
        self._apply("AdmissionCheck", "admissionchecks", self._name, conditions=[active])

    def answer(self, job: str, state: str, **fields: Any) -> Json:
        entry = {"name": self._name, "state": state, **self._stamp(), **fields}
        name = self._site.workload(job)["metadata"]["name"]
        self._apply("Workload", "namespaces/default/workloads", name, admissionChecks=[entry])
        return entry

    def _stamp(self) -> Json:
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        return {"message": f"{self._name} says so", "lastTransitionTime": now}

    def _apply(self, kind: str, collection: str, name: str, **status: Any) -> None:
        version = f"{GROUP}/v1beta2"
        path = f"/apis/{version}/{collection}/{name}/status?fieldManager={self._name}&force=true"
        body = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "status": status}
        self._site.api.request("PATCH", path, body, "application/apply-patch+yaml")


def checks(site: KueueSite, job: str) -> dict[str, str]:
    return {each["name"]: each["state"] for each in site.workload(job)["status"]["admissionChecks"]}


def test_pending_ready_retry_and_rejected(kueue: KueueSite) -> None:
    budget, capacity = Controller(kueue, "budget"), Controller(kueue, "capacity")
    rules = [{"name": "budget"}, {"name": "capacity", "onFlavors": ["a"]}]
    strategy = {"admissionChecks": rules}
    kueue.start(*pool("a"), *queues("team", {"a": 1}, admissionChecksStrategy=strategy))
    stored = kueue.create(queued_job("j"))
    kueue.expect_states(j="Suspended")
    team = kueue.api.get("clusterqueues", "team")
    assert conditions(team) == {"Active": "False AdmissionCheckInactive"}
    assert checks(kueue, "j") == {"budget": "Pending"}

    budget.activate()
    capacity.activate()
    kueue.expect_conditions(
        "j", QuotaReserved="True QuotaReserved", Admitted="False UnsatisfiedAdmissionChecks"
    )
    assert checks(kueue, "j") == {"budget": "Pending", "capacity": "Pending"}
    eventually(kueue.counts, [0, 1, 0])
    assert (kueue.usage(field="flavorsReservation"), kueue.usage()) == ({"a": 1}, {"a": 0})
    budget.answer("j", "Ready")
    eventually(lambda: "capacity" in condition(kueue.workload("j"), "Admitted")["message"], True)
    kueue.expect_events(stored, "UpdatedAdmissionCheck")
    kueue.expect_restored(stored)

    update = {
        "name": "main",
        "labels": {"paid": "yes"},
        "annotations": {"booking": "7"},
        "nodeSelector": {"kubernetes.io/hostname": "a"},
        "tolerations": [toleration("booked")],
    }
    capacity.answer("j", "Ready", podSetUpdates=[update])
    kueue.expect_running(j=1)
    (started,) = kueue.pods_of("j")
    assert started["metadata"]["labels"]["paid"] == "yes"
    assert started["metadata"]["annotations"]["booking"] == "7"
    assert started["spec"]["nodeSelector"] == {POOL: "a", "kubernetes.io/hostname": "a"}
    assert toleration("booked") in started["spec"]["tolerations"]

    asked = budget.answer("j", "Retry", requeueAfterSeconds=2)
    kueue.expect_conditions(
        "j", QuotaReserved="True QuotaReserved", Requeued="True BackoffFinished"
    )
    workload = kueue.workload("j")
    reserved = condition(workload, "QuotaReserved")["lastTransitionTime"]
    assert seconds(reserved) >= seconds(asked["lastTransitionTime"]) + 2
    assert checks(kueue, "j") == {"budget": "Pending", "capacity": "Pending"}
    assert workload["status"]["admissionChecks"][0]["retryCount"] == 1
    kueue.expect_restored(stored)
    kueue.expect_running(j=0)

    capacity.answer("j", "Rejected")
    kueue.expect_states(j="Deactivated")
    kueue.expect_conditions("j", Evicted="True DeactivatedDueToAdmissionCheck")
    assert evictions(kueue.workload("j")) == {"AdmissionCheck": 1, "Deactivated AdmissionCheck": 1}
    eventually(lambda: ("Warning", "AdmissionCheckRejected") in kueue.events(workload), True)
    eventually(kueue.counts, [0, 0, 0])

    kueue.set_active("j", True)
    kueue.expect_states(j="QuotaReserved")
    budget.answer("j", "Ready")
    capacity.answer("j", "Ready", podSetUpdates=[{"name": "main", "nodeSelector": {POOL: "b"}}])
    kueue.expect_states(j="FailedToStart")
    kueue.expect_restored(stored)
    eventually(kueue.counts, [0, 0, 0])
