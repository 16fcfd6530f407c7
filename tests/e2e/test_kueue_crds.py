"""What the API server does with Kueue's objects under deploy/crds. No scheduler runs."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import yaml

from e2e.manifests import manifest, template, with_metadata
from e2e.site import Site
from testbed import ApiError, Json

GROUP = "kueue.x-k8s.io"
VERSIONS = ("v1beta1", "v1beta2")
PLURALS = {
    "AdmissionCheck": "admissionchecks",
    "ClusterQueue": "clusterqueues",
    "Cohort": "cohorts",
    "LocalQueue": "localqueues",
    "ResourceFlavor": "resourceflavors",
    "Topology": "topologies",
    "Workload": "workloads",
    "WorkloadPriorityClass": "workloadpriorityclasses",
}
NOW = "2030-01-01T00:00:00Z"
# Upstream lists the values of these in v1beta2 only.
UNLISTED = {"admissionMode": "NoAdmissionFairSharing", "delayedTopologyRequest": "Ready"}


def kueue(kind: str, name: str = "a", version: str = "v1beta2", **spec: Any) -> Json:
    return manifest(f"{GROUP}/{version}", kind, name, spec)


def workload(name: str = "a", **spec: Any) -> Json:
    return kueue("Workload", name, **{"podSets": [{"template": template()}], **spec})


def true(kind: str, reason: str) -> Json:
    return {
        "type": kind,
        "status": "True",
        "reason": reason,
        "message": "",
        "lastTransitionTime": NOW,
    }


def fullest(schema: Json, choice: int, name: str = "") -> Any:
    """A value with every field of the schema. `choice` picks from each enum."""
    if "enum" in schema:
        return schema["enum"][choice % len(schema["enum"])]
    match schema.get("type"):
        case "object" if "additionalProperties" in schema:
            return {"a": fullest(schema["additionalProperties"], choice)}
        case "object":
            fields = schema.get("properties", {})
            return {key: fullest(field, choice, key) for key, field in fields.items()}
        case "array":
            return [fullest(schema["items"], choice)]
        case "string":
            return NOW if schema.get("format") == "date-time" else UNLISTED.get(name, "a")
        case "boolean":
            return False
        case "integer":
            return 2
    return "2Gi" if choice % 2 else 2


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if value and isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, f"{path}.{key}")
    else:
        yield path, value


def content(obj: Json) -> set[tuple[str, str]]:
    fields = {key: obj[key] for key in obj.keys() - {"apiVersion", "metadata"}}
    return {(path, json.dumps(value)) for path, value in leaves(fields)}


def table(site: Site, *args: str) -> list[list[str]]:
    return [re.split(r" {2,}", line) for line in site.cluster.kubectl("get", *args).splitlines()]


def test_the_guides_objects(idle_site: Site, shared: Path) -> None:
    blocks = (shared / "guides/kueue.txt").read_text().split("\n\n")
    manifests = [block for block in blocks if block.startswith(f"apiVersion: {GROUP}/")]
    assert len(manifests) == 2
    idle_site.cluster.apply("\n---\n".join(manifests))
    for written in map(yaml.safe_load, manifests):
        read = idle_site.api.get(PLURALS[written["kind"]], written["metadata"]["name"])
        assert read["apiVersion"] == f"{GROUP}/v1beta2"
        assert not content(written) - content(read)


def test_upstreams_examples(idle_site: Site, shared: Path) -> None:
    objects = [
        each
        for path in sorted((shared / "upstream/kueue/examples").rglob("*.yaml"))
        for each in yaml.safe_load_all(path.read_text())
        if each and each["kind"] in PLURALS
    ]
    assert len(objects) > 30
    # Several examples use the same names, so nothing is stored.
    text = yaml.safe_dump_all(objects)
    said = idle_site.cluster.kubectl("create", "--dry-run=server", "-f", "-", stdin=text)
    assert said.count(" created") == len(objects)


@pytest.mark.parametrize(("kind", "plural"), PLURALS.items())
def test_all_that_upstream_has_is_kept_and_read_in_both_versions(
    idle_site: Site, shared: Path, kind: str, plural: str
) -> None:
    api = idle_site.api
    text = (shared / f"upstream/kueue/crds/{GROUP}_{plural}.yaml").read_text()
    upstream = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]
    scope = "namespaces/default/" if upstream["scope"] == "Namespaced" else ""
    for version in upstream["versions"]:
        path = f"/apis/{GROUP}/{version['name']}/{scope}{plural}"
        for choice in range(4):  # The length of the longest enum.
            name = f"{version['name']}-{choice}"
            written = fullest(version["schema"]["openAPIV3Schema"], choice)
            written |= {"apiVersion": f"{GROUP}/{version['name']}", "kind": kind}
            written["metadata"] = {"name": name}
            stored = api.request("POST", f"{path}?fieldValidation=Strict", written)
            if "status" in written:
                assert "status" not in stored
                stored["status"] = written["status"]
                api.request("PUT", f"{path}/{name}/status?fieldValidation=Strict", stored)
            for other in VERSIONS:
                assert content(api.get(f"{plural}.{other}.{GROUP}", name)) == content(written)


def test_defaults(idle_site: Site) -> None:
    assert idle_site.create(kueue("ClusterQueue"))["spec"] == {
        "queueingStrategy": "BestEffortFIFO",
        "stopPolicy": "None",
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
        "preemption": {
            "withinClusterQueue": "Never",
            "reclaimWithinCohort": "Never",
            "borrowWithinCohort": {"policy": "Never"},
        },
    }
    everyone = idle_site.create(kueue("ClusterQueue", "b", namespaceSelector={}))
    assert everyone["spec"]["namespaceSelector"] == {}
    assert idle_site.create(kueue("LocalQueue", fairSharing={}))["spec"] == {
        "stopPolicy": "None",
        "fairSharing": {"weight": 1},
    }
    assert idle_site.create(workload())["spec"] == {
        "active": True,
        "podSets": [{"name": "main", "count": 1, "template": template()}],
    }


def test_quantities_are_numbers_or_strings(idle_site: Site) -> None:
    quotas = [{"name": "cpu", "nominalQuota": 0.5, "borrowingLimit": 2, "lendingLimit": "250m"}]
    groups = [{"coveredResources": ["cpu"], "flavors": [{"name": "a", "resources": quotas}]}]
    objects = [
        kueue("ClusterQueue", "plain", "v1beta1", resources=quotas),
        kueue("ClusterQueue", "grouped", resourceGroups=groups, fairSharing={"weight": 0.5}),
        kueue("Cohort", resourceGroups=groups, fairSharing={"weight": "0.5"}),
    ]
    idle_site.cluster.kubectl("apply", "--server-side", "-f", "-", stdin=yaml.dump_all(objects))
    for written in objects:
        read = idle_site.api.get(PLURALS[written["kind"]], written["metadata"]["name"])
        assert not content(written) - content(read)


def test_malformed_objects_are_refused(idle_site: Site) -> None:
    for field, obj in {
        "spec.queueingStrategy": kueue("ClusterQueue", queueingStrategy="LIFO"),
        "spec.cohort": kueue("ClusterQueue", version="v1beta1", cohort="Not A Name"),
        "spec.resources[0].nominalQuota": kueue("ClusterQueue", resources=[{"name": "cpu"}]),
        "spec.stopPolicy": kueue("LocalQueue", stopPolicy="Drain"),
        "spec.podSets[0].count": workload(podSets=[{"template": {}, "count": -1}]),
        "spec.podSets[1]": workload(podSets=[{"template": {}}] * 2),
        "spec.controllerName": kueue("AdmissionCheck"),
        "spec.levels": kueue("Topology", levels=[]),
    }.items():
        with pytest.raises(ApiError, match=f"^422: .*{re.escape(field)}"):
            idle_site.create(obj)


def test_a_checks_controller_applies_its_own_entry_only(idle_site: Site) -> None:
    def check(name: str, state: str) -> Json:
        return {"name": name, "state": state, "message": "", "lastTransitionTime": NOW}

    reserved = true("QuotaReserved", "QuotaReserved")
    pending = [check("theirs", "Pending"), check("other", "Pending")]
    idle_site.create(workload())
    before = {"conditions": [reserved], "admissionChecks": pending}
    idle_site.api.patch("workloads", "a", {"status": before}, subresource="status")
    verdict = {"conditions": [true("Paid", "Paid")], "admissionChecks": [check("theirs", "Ready")]}
    identity = {"apiVersion": f"{GROUP}/v1beta1", "kind": "Workload", "metadata": {"name": "a"}}
    flags = ("--server-side", "--subresource=status", "--force-conflicts", "--field-manager=theirs")
    applied = json.dumps(identity | {"status": verdict})
    idle_site.cluster.kubectl("apply", *flags, "-f", "-", stdin=applied)
    assert idle_site.api.get("workloads", "a")["status"] == {
        "conditions": [reserved, true("Paid", "Paid")],
        "admissionChecks": [check("theirs", "Ready"), check("other", "Pending")],
    }


def test_what_kubectl_shows(idle_site: Site) -> None:
    counts = {
        "pendingWorkloads": 2,
        "admittedWorkloads": 4,
        "conditions": [true("Active", "Ready")],
    }
    admitted = {"admission": {"clusterQueue": "pool"}, "conditions": [true("Admitted", "Admitted")]}
    for obj, status in [
        (kueue("ClusterQueue", "pool"), counts | {"understood": {"cohort": "all"}}),
        (kueue("LocalQueue", "team", clusterQueue="pool"), counts),
        (workload("running", queueName="team"), admitted),
        (workload("waiting", queueName="team"), {}),
    ]:
        name = idle_site.create(obj)["metadata"]["name"]
        idle_site.api.patch(PLURALS[obj["kind"]], name, {"status": status}, subresource="status")

    assert table(idle_site, "cq") == [["NAME", "COHORT", "PENDING WORKLOADS"], ["pool", "all", "2"]]
    wide = table(idle_site, f"clusterqueues.v1beta1.{GROUP}", "-o", "wide")
    assert wide[1:] == [["pool", "all", "BestEffortFIFO", "2", "4", "Ready"]]
    assert table(idle_site, "lq", "-o", "wide")[1:] == [["team", "pool", "2", "4", "Ready"]]
    reserved = table(idle_site, "kwl", "--field-selector=status.admission.clusterQueue=pool")
    assert [row[:4] for row in reserved[1:]] == [["running", "team", "pool", "True"]]
    for name in ("queue", "queues"):
        listed = [row[0] for row in table(idle_site, name)[1:]]
        assert listed == ["default-parent-queue", "default-queue"]


def test_the_next_test_finds_nothing(idle_site: Site) -> None:
    for obj in (kueue("ClusterQueue"), kueue("ResourceFlavor"), workload()):
        idle_site.create(with_metadata(obj, finalizers=[f"{GROUP}/resource-in-use"]))
    idle_site.clear()
    assert not any(idle_site.api.list(plural) for plural in PLURALS.values())
