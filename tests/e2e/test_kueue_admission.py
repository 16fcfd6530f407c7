"""Admitting Jobs: the guide, what Kueue's users read, and quota and placement as one decision."""

import re
from collections import Counter
from pathlib import Path

import yaml

from e2e.kueue import (
    GROUP,
    POOL,
    K,
    KueueSite,
    conditions,
    pool,
    queued,
    queued_job,
    queues,
    resource,
    toleration,
    workload_name,
)
from e2e.manifests import job, manifest, owned_by, with_metadata, with_spec
from e2e.site import condition, eventually
from testbed import GPU, Json, Scheduler, node, pod

NO_WORKLOADS = {f"count/workloads.{GROUP}": "0"}
VERSIONS = ("v1beta1", "v1beta2")
LOCAL, CLUSTER = "ml-training-queue", "ml-cluster-queue"


def table(site: KueueSite, name: str, *flags: str) -> list[dict[str, str]]:
    head, *rows = site.cluster.kubectl("get", name, *flags).splitlines()
    columns = [*re.finditer(r"\S+( \S+)*\s*", head + " " * 40)]
    return [{c[0].strip(): row[c.start() : c.end()].strip() for c in columns} for row in rows]


def totals(flavors: list[Json]) -> list[tuple[str, str]]:
    (flavor,) = flavors
    return [(each["name"], each["total"]) for each in flavor["resources"]]


def check_the_guides_queues(site: KueueSite, version: str) -> None:
    used = [("cpu", "16"), ("memory", "32Gi"), (GPU, "4")]
    cluster = site.api.get(f"clusterqueues.{version}.{GROUP}", CLUSTER)
    local = site.api.get(f"localqueues.{version}.{GROUP}", LOCAL)
    assert conditions(cluster) == conditions(local) == {"Active": "True Ready"}
    assert "StrictFIFO" in condition(local, "Active")["message"]
    for flavors in (
        cluster["status"]["flavorsReservation"],
        cluster["status"]["flavorsUsage"],
        local["status"]["flavorsReservation"],
        local["status"]["flavorUsage" if version == "v1beta1" else "flavorsUsage"],
    ):
        assert totals(flavors) == used
    assert {each["borrowed"] for each in cluster["status"]["flavorsUsage"][0]["resources"]} == {"0"}

    counts = {"PENDING WORKLOADS": "2", "ADMITTED WORKLOADS": "4"}
    (row,) = table(site, f"clusterqueues.{version}.{GROUP}", "-o", "wide")
    assert row.items() >= (counts | {"COHORT": "ml-workloads", "STRATEGY": "StrictFIFO"}).items()
    assert table(site, f"localqueues.{version}.{GROUP}") == [
        {"NAME": LOCAL, "CLUSTERQUEUE": CLUSTER, **counts}
    ]
    assert Counter(
        (row["QUEUE"], row["RESERVED IN"], row["ADMITTED"] == "True", row["FINISHED"])
        for row in table(site, f"workloads.{version}.{GROUP}")
    ) == {(LOCAL, CLUSTER, True, ""): 4, (LOCAL, "", False, ""): 2}


def test_of_six_copies_of_the_guides_job_four_run(kueue: KueueSite, shared: Path) -> None:
    guide = shared / "guides/kueue.yaml"
    kueue.start(node("n"))
    kueue.cluster.apply(guide)
    kueue.expect_states(**{"pytorch-training": "Admitted"})
    *_, written = yaml.safe_load_all(guide.read_text())
    copies = [kueue.create(with_metadata(written, name=name)) for name in "bcdef"]
    kueue.expect_running(**{"pytorch-training": 1}, b=1, c=1, d=1, e=0, f=0)
    kueue.expect_states(e="WaitingForQuota", f="WaitingForQuota")
    eventually(lambda: [kueue.counts(CLUSTER), kueue.counts(LOCAL, "localqueues")], [[2, 4, 4]] * 2)
    for version in VERSIONS:
        check_the_guides_queues(kueue, version)

    asked = {"cpu": "4", "memory": "8Gi", GPU: "1"}
    running, waiting = kueue.workload("b"), kueue.workload("e")
    assert running["metadata"]["name"] == workload_name(copies[0])
    assert running["metadata"]["labels"] == {f"{K}job-uid": copies[0]["metadata"]["uid"]}
    assert running["metadata"]["ownerReferences"][0].items() >= owned_by(copies[0])[0].items()
    assert conditions(running) == {
        "QuotaReserved": "True QuotaReserved",
        "Admitted": "True Admitted",
    }
    (assigned,) = running["status"]["admission"]["podSetAssignments"]
    assert (assigned["name"], assigned["count"], assigned["resourceUsage"]) == ("main", 1, asked)
    assert waiting["status"]["resourceRequests"] == [{"name": "main", "resources": asked}]
    assert f"needs 1 {GPU}" in condition(waiting, "QuotaReserved")["message"]
    kueue.expect_events(running, "QuotaReserved", "Admitted")
    kueue.expect_events(copies[0], "Started")
    kueue.expect_events(copies[3], "CreatedWorkload")
    eventually(lambda: kueue.events(waiting), [("Warning", "WaitingForQuota")])

    (started,) = kueue.pods_of("b")
    assert started["spec"]["schedulerName"] == "allot"
    assert started["metadata"]["annotations"][f"{K}workload"] == running["metadata"]["name"]
    assert {key: value for key, value in started["metadata"]["labels"].items() if K in key} == {
        f"{K}podset": "main",
        f"{K}local-queue-name": LOCAL,
        f"{K}cluster-queue-name": CLUSTER,
    }
    assert not kueue.api.list("podgroups")

    kueue.finish("b")
    kueue.expect_states(b="Succeeded", e="Admitted", f="WaitingForQuota")
    kueue.expect_events(copies[0], "FinishedWorkload")
    eventually(lambda: kueue.counts(CLUSTER), [1, 4, 4])
    eventually(lambda: kueue.api.get("jobs", "e")["status"]["ready"], 1)
    kueue.expect_rest()


def test_a_job_that_does_not_fit_on_the_nodes_holds_nothing(kueue: KueueSite) -> None:
    nodes = [node(f"n{i}", 6) for i in range(3)]
    kueue.start(*nodes, resource("ResourceFlavor", "any"), *queues("team", {"any": 18}))
    stored = kueue.create(queued(job("big", 4, gpus=4)))
    kueue.expect_states(big="TopologyPlacementFailed")
    said = condition(kueue.workload("big"), "QuotaReserved")["message"]
    assert "has the quota but not the nodes" in said
    assert "only 3 fit" in said
    eventually(kueue.counts, [1, 0, 0])
    assert kueue.usage(field="flavorsReservation") == {"any": 0}
    kueue.expect_restored(stored)
    assert not kueue.api.list("pods")

    kueue.create(queued(job("whole", 3, gpus=6)))
    kueue.expect_running(whole=3, big=0)
    kueue.api.delete("jobs", "whole")
    kueue.expect_running(whole=0)
    kueue.expect_states(big="TopologyPlacementFailed")

    kueue.create(node("n3", 6))
    kueue.expect_running(big=4)
    assert sorted(kueue.fates().values()) == ["n0", "n1", "n2", "n3"]
    eventually(kueue.usage, {"any": 16})


def test_work_waits_for_its_queues_and_says_so(kueue: KueueSite) -> None:
    def active() -> list[str]:
        found = [*kueue.api.list("localqueues"), *kueue.api.list("clusterqueues")]
        return [conditions(each)["Active"] for each in found]

    cluster, local = queues("team", {"a": 1})
    kueue.start()
    kueue.create(queued_job("j"))
    kueue.expect_states(j="Misconfigured")
    kueue.create(local)
    eventually(active, ["False ClusterQueueDoesNotExist"])
    kueue.create(cluster)
    eventually(active, ["False ClusterQueueIsInactive", "False FlavorNotFound"])
    kueue.expect_states(j="Suspended")
    kueue.create(*pool("a"))
    eventually(active, ["True Ready"] * 2)
    kueue.expect_running(j=1)

    kueue.api.delete("clusterqueues", "team")
    eventually(active, ["False ClusterQueueDoesNotExist"])
    kueue.create(cluster, queued_job("next"))
    kueue.expect_states(j="Admitted", next="WaitingForQuota")


def test_a_job_whose_workload_is_refused_is_told(kueue: KueueSite) -> None:
    kueue.create(manifest("v1", "ResourceQuota", "none", {"hard": NO_WORKLOADS}))
    try:
        status = {"status": {"hard": NO_WORKLOADS, "used": NO_WORKLOADS}}
        kueue.api.patch("resourcequotas", "none", status, subresource="status")
        kueue.start(*pool("a"), *queues("team", {"a": 1}))
        kueue.expect_events(kueue.create(queued_job("j")), "ErrWorkloadCompose")
    finally:
        kueue.api.delete("resourcequotas", "none")
    kueue.expect_running(j=1)


def test_without_the_webhook(kueue: KueueSite) -> None:
    kueue.scheduler = Scheduler(kueue.cluster)
    kueue.start(*pool("a"), node("plain"), *queues("team", {"a": 4}))
    labels = queued_job("")["metadata"]["labels"]
    kueue.create(with_spec(job("ours", 2, labels=labels), suspend=True))
    kueue.create(queued_job("theirs", suspend=True))
    kueue.create(job("eager", 1, labels=labels))
    kueue.expect_states(ours="Admitted", theirs="Admitted", eager="Admitted")
    kueue.expect_running(ours=2, eager=1)
    for each in kueue.pods_of("ours") + kueue.pods_of("eager"):
        assert each["spec"]["nodeName"] == "a"

    eventually(lambda: len(kueue.pods_of("theirs")), 1)
    spec = kueue.pods_of("theirs")[0]["spec"]
    assert (spec["schedulerName"], spec["nodeSelector"]) == ("default-scheduler", {POOL: "a"})
    assert toleration("a") in spec["tolerations"]

    late = kueue.create(job("late", 1, labels=labels))
    kueue.create(with_metadata(pod("lone"), labels=labels))
    kueue.expect_states(late="WaitingForQuota", lone="WaitingForQuota")
    kueue.expect_restored(with_spec(late, suspend=True))
    kueue.expect_events(late, "Suspended")
    kueue.expect_running(late=0)
    assert "nodeName" not in kueue.pods_of("theirs")[0]["spec"]
    kueue.expect({"lone": "WaitingForQuota"})
