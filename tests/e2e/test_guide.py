"""The hierarchical queues guide, followed to the letter."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from e2e.manifests import HISTORY
from e2e.site import Site, condition, eventually
from testbed import GPU, Cluster, pod, queue


@pytest.fixture(scope="module")
def guide(installed: Cluster, shared: Path) -> Iterator[Site]:
    site = Site(installed)
    try:
        installed.add_nodes(8)
        with site.scheduler:
            installed.apply(shared / "guides/kai-queues.yaml")
            site.expect_tally(bound=6)
            site.expect_gpus(root=10, production=10, training=8, inference=2, research=0)
            site.settle()
            yield site
    finally:
        site.clear()


def rows(table: str) -> dict[str, dict[str, str]]:
    """kubectl's table, by the first column and then by heading."""
    head, *lines = table.splitlines()
    starts = [match.start() for match in re.finditer(r"\S+", head)]
    spans = list(zip(starts, [*starts[1:], None], strict=True))
    cells = [[line[start:end].strip() for start, end in spans] for line in lines]
    return {row[0]: dict(zip(head.split(), row, strict=True)) for row in cells}


def test_amounts_are_shown_as_understood(guide: Site) -> None:
    assert guide.queue_status("production")["understood"] == {
        "gpu": {"quota": "40 GPUs", "limit": "56 GPUs", "overQuotaWeight": "3"},
        "cpu": {"quota": "200 cores", "limit": "280 cores", "overQuotaWeight": "1"},
        "memory": {"quota": "800Gi", "limit": "1120Gi (1.09Ti)", "overQuotaWeight": "1"},
    }
    omitted = {"quota": "not tested", "limit": "unlimited", "overQuotaWeight": "2"}
    assert guide.queue_status("training")["understood"]["cpu"] == omitted
    assert guide.queue_status("research")["understood"]["gpu"]["overQuotaWeight"] == "0.5"
    assert guide.queue_status("root")["understood"]["gpu"]["quota"] == "unlimited"


def test_queue_status(guide: Site) -> None:
    production = guide.api.get("queues", "production")
    status = production["status"]
    assert status["childQueues"] == ["inference", "training"]
    for field, gpus in [
        ("allocated", "10"),
        ("requested", "10"),
        ("fairShare", "10"),
        ("allocatedNonPreemptible", "2"),
    ]:
        assert (status[field]["gpu"], status[field][GPU]) == (gpus, gpus), field
    assert (status["runningPods"], status["waitingPods"]) == (6, 0)
    assert "ignored" not in status
    assert condition(production, "Ready")["status"] == "True"
    assert condition(production, "OverQuota")["status"] == "False"


def test_the_jobs_pod_group(guide: Site) -> None:
    job = guide.api.get("jobs", "large-training", "ml-training")
    identity = {"name": "large-training", "uid": job["metadata"]["uid"], "kind": "Job"}
    group = guide.group_of(job)
    meta = group["metadata"]
    assert meta["namespace"] == "ml-training"
    assert meta["labels"] == {"runai/queue": "training"}
    assert meta["ownerReferences"] == [{"apiVersion": "batch/v1", **identity}]
    top_owner = yaml.safe_load(meta["annotations"]["kai.scheduler/top-owner-metadata"])
    assert top_owner == {"group": "batch", "version": "v1", **identity}
    assert group["spec"] == {"queue": "training", "minMember": 1, "priorityClassName": "train"}
    assert group["status"]["resourcesStatus"]["allocated"][GPU] == "8"
    assert not group["status"].get("schedulingConditions")
    for each in guide.api.list("pods", "ml-training"):
        assert each["metadata"]["annotations"]["pod-group-name"] == meta["name"]


def test_the_deployments_pod_groups(guide: Site) -> None:
    assert len(guide.api.list("podgroups", "ml-inference")) == 2
    for each in guide.api.list("pods", "ml-inference"):
        group = guide.group_of(each)
        assert group["spec"]["queue"] == "inference"
        assert group["spec"]["priorityClassName"] == "kai-high-priority"
        assert group["status"]["resourcesStatus"]["allocatedNonPreemptible"][GPU] == "1"


def test_each_pod_has_one_event(guide: Site) -> None:
    for each in guide.api.list("pods"):
        assert guide.events(each).count(("Normal", "Scheduled")) == 1


def test_monitoring_commands(guide: Site) -> None:
    kubectl = guide.cluster.kubectl
    wanted = {
        "PARENT": "production",
        "QUOTA": "24 GPUs",
        "LIMIT": "40 GPUs",
        "FAIR-SHARE": "8",
        "ALLOCATED": "8",
        "RUNNING": "4",
        "WAITING": "0",
        "STATUS": "Ready",
        "DISPLAY-NAME": "ML Training",
    }
    assert rows(kubectl("get", "queues", "-o", "wide"))["training"].items() >= wanted.items()

    described = kubectl("describe", "queue", "training")
    assert re.search(r"Fair Share:\n(.*\n)?\s+Gpu:\s+8\n", described)

    columns = (
        "custom-columns=NAME:.metadata.name,GPU_QUOTA:.spec.resources.gpu.quota,"
        "GPU_LIMIT:.spec.resources.gpu.limit,PARENT:.spec.parentQueue"
    )
    row = rows(kubectl("get", "queues", "-o", columns))["team-alpha"]
    assert [*row.values()] == ["team-alpha", "8", "16", "development"]

    assert kubectl("get", "pods", "-A", "-l", "runai/queue=training").count("Running") == 4
    status = json.loads(kubectl("get", "queue", "training", "-o", "jsonpath={.status}"))
    assert status["allocated"]["gpu"] == "8"


def test_troubleshooting_commands(guide: Site) -> None:
    kubectl = guide.cluster.kubectl
    columns = "custom-columns=NAME:.metadata.name,ALLOCATED:.status.allocated.gpu"
    table = rows(kubectl("get", "queues", "-o", columns))
    busy = {name: row["ALLOCATED"] for name, row in table.items() if row["ALLOCATED"] != "0"}
    assert busy == {"root": "10", "production": "10", "training": "8", "inference": "2"}

    name = guide.api.list("pods", "ml-training")[0]["metadata"]["name"]
    for kind, subject, path, wanted in [
        ("queue", "training", ".spec.resources.gpu.overQuotaWeight", "2"),
        ("pod", name, ".metadata.labels.runai/queue", "training"),
        ("ns", "ml-training", ".metadata.labels.runai/queue", "training"),
        ("pod", name, ".spec.schedulerName", "kai-scheduler"),
    ]:
        output = f"jsonpath={{{path}}}"
        assert kubectl("get", kind, subject, "-n", "ml-training", "-o", output) == wanted


def test_lint_finds_no_error(guide: Site) -> None:
    done = guide.allot("lint")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "11 queues, 0 errors" in done.stdout


def test_a_namespace_may_name_a_queue_that_has_children(guide: Site) -> None:
    guide.create(*(pod(f"study-{i}", 8, namespace="research-projects") for i in range(4)))
    guide.expect_tally(bound=9, OverLimit=1)
    guide.expect_gpus(research=24, root=34)
    eventually(
        lambda: condition(guide.api.get("queues", "research"), "OverQuota")["status"], "True"
    )


def test_neither_rest_nor_a_restart_causes_writes(guide: Site) -> None:
    guide.create(pod("too-big", 9), pod("lost", queue="nowhere"), queue("orphan", "gone"))
    guide.expect({"too-big": "Unschedulable", "lost": "QueueDoesNotExist"})
    writes = guide.settle()
    guide.scheduler.stop()
    # The guide keeps a usage history, whose last part is stored on the way out.
    recorded = [
        q for q in guide.api.list("queues") if HISTORY in q["metadata"].get("annotations", {})
    ]
    assert guide.settle() - writes == {"queues 200": len(recorded)}
    writes, versions = guide.settle(), guide.versions()
    guide.scheduler.start()
    # A warning may be offered again, provided that the server turns it away as a duplicate.
    assert (guide.settle() - writes).keys() <= {"events 409"}
    assert guide.versions() == versions
