"""Topology in both dialects, with upstream's examples."""

from collections import Counter
from pathlib import Path

import pytest
import yaml

from e2e.kueue import K, KueueSite, evictions, queued_job, queues, resource
from e2e.manifests import MIN_MEMBER, job, manifest, members, pod_group, template, with_spec
from e2e.operators import Operator, root_of
from e2e.site import Site, eventually
from testbed import GPU, ApiError, Json, node

HOST = "kubernetes.io/hostname"
CLOUD = "cloud.provider.com/"
KAI_TOPOLOGIES = "topologies.kai.scheduler"
REQUIRED = "kai.scheduler/topology-required-placement"


def host(name: str, gpus: int = 1, cpu: str = "4") -> Json:
    """`a2-1` is the second node of rack 2 in block a."""
    labels = {f"{CLOUD}topology-block": name[0], f"{CLOUD}topology-rack": name[1]}
    labels |= {"rack": name[:2], "accelerator.nvidia.com/rack": name[:2]}
    return node(name, gpus, cpu, labels=labels | {f"{CLOUD}node-group": "tas-group"})


def racks(gpus: int = 1, cpu: str = "4", **sizes: int) -> list[Json]:
    return [host(f"{rack}-{i}", gpus, cpu) for rack, size in sizes.items() for i in range(size)]


def kai_topology(*levels: Json) -> Json:
    return manifest("kai.scheduler/v1alpha1", "Topology", "net", {"levels": list(levels)})


def by_rank(site: Site) -> list[str]:
    """The nodes of the pods of the only Job, with "" for one that waits."""
    live = [p for p in site.api.list("pods") if "deletionTimestamp" not in p["metadata"]]
    live.sort(
        key=lambda p: int(p["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"])
    )
    return [each["spec"].get("nodeName", "") for each in live]


def drop_pods_on(site: Site, name: str) -> None:
    """As the node's controllers would, in time."""
    for each in site.api.list("pods", fieldSelector=f"spec.nodeName={name}"):
        site.api.delete("pods", each["metadata"]["name"], gracePeriodSeconds=0)


def test_the_schema_of_kais_topology(idle_site: Site) -> None:
    rack, hosts = {"nodeLabel": "rack"}, {"nodeLabel": HOST}
    for words, levels in {
        "of its own": [rack, rack],
        "only be the last": [hosts, rack],
        "an alias may not": [rack, hosts | {"alias": "rack"}],
    }.items():
        with pytest.raises(ApiError, match=words):
            idle_site.create(kai_topology(*levels))
    idle_site.create(kai_topology(rack, hosts))
    idle_site.api.patch(KAI_TOPOLOGIES, "net", {"spec": {"levels": [rack | {"alias": "r"}, hosts]}})
    with pytest.raises(ApiError, match="only aliases can change"):
        idle_site.api.patch(KAI_TOPOLOGIES, "net", {"spec": {"levels": [hosts]}})


def test_a_jobs_level_reaches_its_pod_group(site: Site) -> None:
    site.create(*racks(a1=1, a2=2), kai_topology({"nodeLabel": "rack"}, {"nodeLabel": HOST}))
    notes = {MIN_MEMBER: "2", "kai.scheduler/topology": "net", REQUIRED: HOST}
    work = site.create(with_spec(job("work", 2, annotations=notes), completionMode="Indexed"))
    site.expect_tally(Unschedulable=2)
    site.api.patch("jobs", "work", {"metadata": {"annotations": {REQUIRED: "rack"}}})
    eventually(lambda: by_rank(site), ["a2-0", "a2-1"])
    eventually(
        lambda: site.group_of(work)["spec"]["topologyConstraint"],
        {"topology": "net", "requiredTopologyLevel": "rack"},
    )


def test_a_gang_is_mended_within_its_domain_after_a_restart(site: Site) -> None:
    constraint = {"topology": "net", "requiredTopologyLevel": "rack"}
    first, second, spare = members("g", 3)
    site.create(*racks(a2=2), kai_topology({"nodeLabel": "rack"}))
    site.create(pod_group("g", 2, topologyConstraint=constraint), first, second)
    site.expect_tally(bound=2)
    site.scheduler.stop()
    site.api.delete("nodes", "a2-0")
    drop_pods_on(site, "a2-0")
    site.create(host("a1-0"), spare)
    site.scheduler.start()
    site.expect({"g-2": "Unschedulable"})
    site.create(host("a2-2"))
    site.expect({"g-2": "a2-2"})


def test_segments_are_written_into_the_pod_group(site: Site) -> None:
    operator = Operator(site, "PyTorchJob")
    notes = {"kai.scheduler/topology": "net", "kai.scheduler/segment-size": "2"}
    notes["kai.scheduler/segment-topology-required-placement"] = "rack"
    workers = {"replicas": 5, "template": template() | {"metadata": {"annotations": notes}}}
    spec = {"elasticPolicy": {"minReplicas": 4}, "pytorchReplicaSpecs": {"Worker": workers}}
    site.create(*racks(a1=1, a2=2, b1=2), kai_topology({"nodeLabel": "rack"}))
    work = site.create(manifest("kubeflow.org/v1", "PyTorchJob", "w", spec))
    operator.expect(
        lambda: [site.fates()[f"w-worker-{i}"][:2] for i in range(5)],
        ["a2", "a2", "b1", "b1", "a1"],
    )
    constraint = {"topology": "net", "requiredTopologyLevel": "rack"}
    assert site.group_of(work)["spec"]["subGroups"] == [
        {"name": "worker", "minSubGroup": 3},
        *(
            {"name": f"worker-{i}", "parent": "worker", "minMember": least}
            | {"topologyConstraint": constraint}
            for i, least in enumerate([2, 2, 0])
        ),
    ]
    operator.clear()


def test_kais_examples(site: Site, shared: Path) -> None:
    examples = shared / "upstream/kai/examples"
    operator = Operator(site, "PyTorchJob", "RayJob", "RayCluster")
    site.create(*racks(a1=2, a2=3, b1=4))
    site.cluster.apply(examples / "topology-aliases")
    eventually(lambda: sorted(site.fates().values()), ["a2-0", "a2-1", "a2-2"])

    def bound() -> Counter[str]:
        pods = site.api.list("pods", fieldSelector="spec.nodeName!=")
        return Counter(p["metadata"].get("labels", {}).get("job-name", root_of(p)) for p in pods)

    site.create(node("large", 16))
    for folder in ("batch", "elastic", "ray"):
        site.cluster.apply(examples / folder)
    operator.expect(
        bound,
        {"aliased-topology-job": 3, "batch-job": 2, "batch-job-min-member": 6}
        | {"external-batch-job": 2, "pytorch-dist-mnist-nccl": 3}
        | {"elastic-example-imagenet": 2, "rayjob-sample": 3},
    )
    operator.clear()


def assigned(kueue: KueueSite, name: str) -> list[str]:
    (entry,) = kueue.workload(name)["status"]["admission"]["podSetAssignments"]
    (column,) = entry["topologyAssignment"]["slices"][0]["valuesPerLevel"]
    return column["individual"]["roots"]


def test_kueues_examples(kueue: KueueSite, shared: Path) -> None:
    examples = shared / "upstream/kueue/examples"
    operator = Operator(kueue, "JobSet", "LeaderWorkerSet")
    kueue.start(*racks(2, "5", a1=1, a2=2, b1=3, b2=5))
    kueue.cluster.apply(examples / "tas/sample-gpu-queues.yaml")
    kueue.create(resource("LocalQueue", "user-queue", clusterQueue="tas-cluster-queue"))

    def run(path: str, pods: int) -> list[Json]:
        """Its pods once they are bound. They then make way for the next."""
        given = yaml.safe_load((examples / path).read_text())
        if "leaderWorkerTemplate" in given["spec"]:
            # Kubernetes makes no pod that requests a GPU without a limit.
            (worker,) = given["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"][
                "containers"
            ]
            worker["resources"]["limits"] = {GPU: "1"}
        made = kueue.create(given)
        operator.expect(lambda: len(kueue.api.list("pods", fieldSelector="spec.nodeName!=")), pods)
        found = kueue.api.list("pods")
        kueue.api.delete(f"{made['kind'].lower()}s", made["metadata"]["name"])
        operator.step()
        for plural in ("jobs", "statefulsets", "workloads"):
            kueue.api.delete_all(plural)
        kueue.api.delete_all("pods", gracePeriodSeconds=0)
        eventually(lambda: kueue.api.list("pods"), [])
        return found

    def racks_by(pods: list[Json], key: str) -> list[str]:
        pods.sort(key=lambda each: int(each["metadata"]["labels"][key]))
        return [each["spec"]["nodeName"][:2] for each in pods]

    rank = "batch.kubernetes.io/job-completion-index"
    assert racks_by(run("tas/sample-job-required.yaml", 10), rank) == ["a2"] * 10
    assert racks_by(run("tas/sample-job-preferred.yaml", 40), rank) == ["b1"] * 15 + ["b2"] * 25
    run("tas/sample-job-unconstrained.yaml", 6)
    slices = Counter(
        p["spec"]["nodeName"][:2] for p in run("jobs/sample-jobset-tas-combined.yaml", 8)
    )
    assert slices in ({"a2": 8}, {"a1": 4, "a2": 4})
    serving = run("serving-workloads/sample-leaderworkerset-tas.yaml", 6)
    replicas = racks_by(serving, "leaderworkerset.sigs.k8s.io/group-index")
    assert [len(set(replicas[:3])), len(set(replicas[3:]))] == [1, 1]


def test_a_workload_loses_nodes(kueue: KueueSite) -> None:
    levels = [{"nodeLabel": "rack"}, {"nodeLabel": HOST}]
    flavor = {"nodeLabels": {f"{CLOUD}node-group": "tas-group"}, "topologyName": "net"}
    kueue.start(
        *racks(a1=2),
        resource("Topology", "net", levels=levels),
        resource("ResourceFlavor", "tas", **flavor),
        *queues("team", {"tas": 8}),
    )
    work = queued_job("work", 2, completionMode="Indexed")
    notes = {f"{K}podset-required-topology": "rack"}
    work["spec"]["template"]["metadata"]["annotations"] = notes | {f"{K}podset-slice-size": "2"}
    with pytest.raises(ApiError, match="go together"):
        kueue.create(work)
    work["spec"]["template"]["metadata"]["annotations"] = notes
    kueue.create(work)
    eventually(lambda: by_rank(kueue), ["a1-0", "a1-1"])
    assert kueue.workload("work")["spec"]["podSets"][0]["topologyRequest"]["required"] == "rack"

    kueue.create(host("a1-2"), *racks(a0=2))
    ill = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    kueue.api.patch("nodes", "a1-0", ill, subresource="status")
    eventually(lambda: kueue.workload("work")["status"]["unhealthyNodes"], [{"name": "a1-0"}])
    kueue.restart()
    drop_pods_on(kueue, "a1-0")
    eventually(lambda: assigned(kueue, "work"), ["a1-1", "a1-2"])
    assert "unhealthyNodes" not in kueue.workload("work")["status"]

    kueue.api.delete("nodes", "a1-1")
    drop_pods_on(kueue, "a1-1")
    eventually(lambda: assigned(kueue, "work"), ["a0-0", "a0-1"])
    assert evictions(kueue.workload("work")) == {"NodeFailures": 1}
