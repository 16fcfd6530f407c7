"""Projects and Departments on the real control plane."""

import re
from collections import Counter

import pytest

from e2e.manifests import job, manifest, settings, with_metadata, with_spec
from e2e.site import Site, condition, eventually, fate
from testbed import ApiError, Json, Scheduler, pod, wait_for


def project(name: str, **spec: object) -> Json:
    return manifest("run.ai/v1", "Project", name, spec)


def namespace(name: str, **metadata: object) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, **metadata}}


def status(site: Site, name: str, plural: str = "projects") -> Json:
    return site.api.get(plural, name)["status"]


def plain(name: str, where: str, gpus: int = 1, scheduler: str | None = "runai-scheduler") -> Json:
    made = with_metadata(pod(name, gpus, namespace=where), labels={})
    return with_spec(made, schedulerName=scheduler)


def work(name: str, of: str, pods: int, gpus: int = 1) -> Json:
    made = job(name, pods, gpus, namespace=f"runai-{of}")
    made["spec"]["template"]["spec"]["schedulerName"] = "runai-scheduler"
    return made


def test_the_guide_s_story(site, shared):
    def running() -> dict[str, int]:
        pods = [each for each in site.api.list("pods") if each["status"]["phase"] == "Running"]
        return dict(Counter(each["metadata"]["labels"]["job-name"] for each in pods))

    site.cluster.add_nodes(5, 4)
    site.cluster.apply(shared / "guides/runai-quotas.yaml")
    for name in ("team-alpha", "team-beta", "team-gamma"):
        eventually(lambda name=name: status(site, name)["namespace"], f"runai-{name}")
    site.create(work("alpha", "team-alpha", 12), work("beta", "team-beta", 4))
    site.create(work("gamma", "team-gamma", 4))
    eventually(running, {"alpha": 12, "beta": 4, "gamma": 4})
    eventually(
        lambda: condition(site.api.get("projects", "team-alpha"), "OverQuota")["status"], "True"
    )

    site.create(work("more", "team-beta", 8))
    eventually(running, {"alpha": 8, "beta": 4, "more": 4, "gamma": 4})
    eventually(lambda: status(site, "research", "departments")["allocated"]["gpu"], "12")

    alpha = status(site, "team-alpha")
    assert alpha["timeLimits"] == {"interactive": "12h", "training": "168h"}
    assert ["nodeAffinityType" in each for each in alpha["ignored"]] == [True]
    assert status(site, "research", "departments")["childQueues"] == ["team-alpha", "team-gamma"]
    eventually(
        lambda: re.sub(" +", " ", site.cluster.kubectl("get", "rp", "team-beta")),
        "NAME DEPARTMENT NAMESPACE DESERVED MAX-ALLOWED FAIR-SHARE ALLOCATED RUNNING WAITING STATUS"
        "\nteam-beta production runai-team-beta 8 GPUs 12 GPUs 8 8 8 4 Ready\n",
    )
    before = site.settle()
    site.restart()
    # The Job controller still has the evicted pods to account for.
    assert not [key for key in site.settle() - before if key.startswith(("pro", "dep", "name"))]


def test_a_project_gets_or_adopts_a_namespace_and_leaves_it_behind(site):
    def label(name: str) -> str:
        return site.api.get("namespaces", name)["metadata"]["labels"]["runai/queue"]

    site.cluster.add_nodes(1)
    site.create(namespace("older-home", labels={"runai/queue": "adopter"}))
    site.create(namespace("runai-named"))
    site.create(project("maker", deservedGpus=0.5), project("adopter"), project("named"))
    site.create(project("dotted.name", colour="red"))
    homes = {"maker": "runai-maker", "adopter": "older-home", "named": "runai-named"}
    eventually(lambda: {name: status(site, name)["namespace"] for name in homes}, homes)
    eventually(lambda: [label(each) for each in homes.values()], list(homes))
    assert status(site, "maker")["understood"]["gpu"]["quota"] == "0.5 GPUs"
    with pytest.raises(ApiError):
        site.api.get("namespaces", "runai-adopter")
    dotted = site.api.get("projects", "dotted.name")
    assert "has a dot" in condition(dotted, "NamespaceReady")["message"]
    assert dotted["status"]["ignored"] == ["spec.colour is unknown and ignored"]

    site.create(plain("runs", "runai-maker"))
    site.expect({"runs": "node-0"})
    site.api.delete("projects", "maker")
    site.create(plain("late", "runai-maker"))
    site.expect({"late": "QueueDoesNotExist"})
    site.settle()
    home = site.api.get("namespaces", "runai-maker")["metadata"]
    assert not {"ownerReferences", "deletionTimestamp"} & home.keys()
    assert "deletionTimestamp" not in site.api.get("pods", "runs", "runai-maker")["metadata"]
    assert "1 GPU outside any queue" in " ".join(site.allot("lint").stdout.split())


def test_tenants_stay_in_their_lanes(idle_site):
    site = idle_site
    site.scheduler = Scheduler(site.cluster, webhook=True)
    site.scheduler.start()
    site.cluster.add_nodes(1)
    site.create(settings("restrictProjects: true"), project("keeper"), project("rival"))
    capped = {"annotations": {"allot.scheduler/max-priority": "train"}}
    site.api.patch("projects", "rival", {"metadata": capped})
    eventually(lambda: status(site, "rival")["namespace"], "runai-rival")
    eventually(lambda: status(site, "keeper")["namespace"], "runai-keeper")

    site.create(with_metadata(plain("poacher", "runai-rival"), labels={"project": "keeper"}))
    site.create(with_metadata(plain("high", "runai-rival"), labels={"priorityClassName": "build"}))
    site.expect({"poacher": "NamespaceNotAllowed", "high": "PriorityNotAllowed"})

    outsider = site.create(with_spec(plain("out", "runai-rival", 2, None), nodeName="node-0"))
    eventually(lambda: site.events(outsider), [("Warning", "GpusOutsideQueues")])
    assert "holds 2 GPUs outside any queue" in site.scheduler.log()

    def given_scheduler(where: str) -> str:
        path = f"/api/v1/namespaces/{where}/pods?dryRun=All"
        return site.api.request("POST", path, plain("a", where, 1, None))["spec"]["schedulerName"]

    imposing = {"runai/enforce-scheduler-name": "true"}
    site.api.patch("namespaces", "runai-keeper", {"metadata": {"annotations": imposing}})
    eventually(lambda: given_scheduler("runai-keeper"), "runai-scheduler")
    assert given_scheduler("runai-rival") == "default-scheduler"
    unnamed = job("unnamed", 1, namespace="runai-keeper")
    del unnamed["spec"]["template"]["spec"]["schedulerName"]
    assert site.create(unnamed)["spec"]["podFailurePolicy"]["rules"][0]["action"] == "Ignore"
    (made,) = wait_for(lambda: site.api.list("pods", "runai-keeper"), "its pod")
    eventually(
        lambda: fate(site.api.get("pods", made["metadata"]["name"], "runai-keeper")), "node-0"
    )
    eventually(lambda: status(site, "keeper")["allocated"]["gpu"], "1")
