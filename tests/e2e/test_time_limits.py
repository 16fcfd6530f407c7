"""Classes and time limits on a real control plane, with its own controllers."""

import json

import pytest

from e2e.kueue import KueueSite, pool, queued, queues
from e2e.manifests import job, manifest, open_crd, owned_by, replicated, with_metadata, with_spec
from e2e.site import Site, condition, eventually
from testbed import ApiError, Json, Scheduler, node, pod

LIMIT = "allot.scheduler/time-limit"
TIMED_OUT = "allot.scheduler/timed-out"
RBAC = "rbac.authorization.k8s.io/v1"
PREEMPTIBLE = "interactive-preemptible"
BUILD = {"project": "lab", "priorityClassName": "build"}


def project(**spec: int) -> Json:
    return manifest("run.ai/v1", "Project", "lab", {"deservedGpus": 8, **spec})


def warnings(site: Site, about: Json) -> list[str]:
    return [reason for kind, reason in site.events(about) if kind == "Warning"]


def record(site: Site, owner: Json) -> Json:
    return json.loads(site.group_of(owner)["metadata"]["annotations"]["allot.scheduler/time-used"])


def reason(group: Json) -> str:
    return str(group["status"]["schedulingConditions"][0]["reasons"][0]["reason"])


def test_a_projects_limit_ends_each_kind_despite_a_budget(site: Site) -> None:
    guard = {"selector": {}, "maxUnavailable": 0}
    site.create(node("n"), project(interactiveJobTimeLimitSecs=2))
    site.create(manifest("policy/v1", "PodDisruptionBudget", "guard", guard))
    longer = site.create(
        with_spec(job("longer", 1, labels=BUILD, annotations={LIMIT: "1h"}), backoffLimit=0)
    )
    owners = [longer] + [
        site.create(replicated(kind, kind.lower(), 2, {"app": kind}, labels=BUILD))
        for kind in ("Deployment", "StatefulSet")
    ]
    bare = site.create(with_metadata(pod("bare", 1), labels=BUILD))
    for work in (*owners, bare):
        eventually(lambda w=work: warnings(site, w), ["TimeLimitNear", "TimedOut"])
    eventually(site.fates, {})
    for owner in owners:
        eventually(lambda o=owner: reason(site.group_of(o)), "TimedOut")
        assert TIMED_OUT in site.group_of(owner)["metadata"]["annotations"]
    stopped = site.api.get("jobs", "longer")
    assert stopped["spec"]["suspend"]
    assert not condition(stopped, "Failed")

    site.api.patch("jobs", "longer", {"spec": {"suspend": False}})
    site.api.patch("deployments", "deployment", {"spec": {"replicas": 1}})
    eventually(lambda: site.api.get("jobs", "longer")["spec"]["suspend"], True)
    eventually(lambda: site.api.get("deployments", "deployment")["spec"]["replicas"], 0)
    assert not any(fate == "n" for fate in site.fates().values())


def test_the_time_used_outlives_a_crash_and_a_deleted_pod(site: Site) -> None:
    site.create(node("n"), project(trainJobTimeLimitSecs=3600))
    work = site.create(job("work", 1, labels={"project": "lab"}))
    eventually(lambda: "runningSince" in record(site, work), True)
    since = record(site, work)["runningSince"]
    site.scheduler.kill()
    site.api.patch("jobs", "work", {"spec": {"suspend": True}})
    eventually(site.fates, {})
    site.scheduler.start()
    suspended = condition(site.api.get("jobs", "work"), "Suspended")["lastTransitionTime"]
    stopped = max(since, suspended.replace("Z", ".000Z"))
    eventually(lambda: record(site, work)["stoppedAt"], stopped)


def test_a_pod_is_warned_and_gets_no_endless_grace(site: Site) -> None:
    site.cluster.kubelet.pause()
    slow = job("slow", 1, labels=BUILD)
    slow["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 99999
    site.create(node("n"), project(interactiveJobTimeLimitSecs=1), slow)
    eventually(
        lambda: [each["metadata"]["deletionGracePeriodSeconds"] for each in site.api.list("pods")],
        [300],
    )
    eventually(lambda: warnings(site, site.api.list("pods")[0]), ["TimeLimitNear", "TimedOut"])


def test_without_the_right_to_stop_an_owner_its_pods_wait(idle_site: Site) -> None:
    site = idle_site
    groups = ["", "events.k8s.io", "scheduling.run.ai", "run.ai"]
    rules = [
        {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]},
    ]
    head = {"apiVersion": RBAC, "metadata": {"name": "no-patch"}}
    role = {"apiGroup": RBAC.split("/")[0], "kind": "ClusterRole", "name": "no-patch"}
    binding = {"roleRef": role, "subjects": [{"kind": "User", "name": "guest"}]}
    site.create(head | {"kind": "ClusterRole", "rules": rules})
    site.create(head | {"kind": "ClusterRoleBinding"} | binding)
    guest = site.cluster.write_kubeconfig("guest", {"token": site.cluster.guest_token})
    site.create(node("n"), project(interactiveJobTimeLimitSecs=1))
    work = site.create(replicated("StatefulSet", "w", 1, {"app": "w"}, labels=BUILD))
    try:
        with Scheduler(site.cluster, kubeconfig=guest):
            eventually(site.fates, {"w-0": "TimedOut"})
            eventually(lambda: warnings(site, work), ["CannotStop", "TimeLimitNear", "TimedOut"])
    finally:
        site.api.delete("clusterrolebindings", "no-patch")
        site.api.delete("clusterroles", "no-patch")


def test_a_notebook_is_stopped_as_its_own_page_would(idle_site: Site) -> None:
    site, stop = idle_site, "kubeflow-resource-stopped"
    # Not the version that allot prefers. Another module may have left it installed.
    version = "kubeflow.org/v1beta1"
    installed = site.api.served(["notebooks"])
    definition = None if installed else site.create(open_crd(version, "Notebook"))
    try:
        made = manifest(version, "Notebook", "nb", {}, labels={"project": "lab"})
        made["metadata"]["annotations"] = {LIMIT: "1s"}
        eventually(lambda: site.create(made)["kind"], "Notebook")
        above = owned_by(site.api.get("notebooks", "nb"))
        site.create(node("n"), project())
        site.create(replicated("StatefulSet", "nb", 1, {"app": "nb"}, ownerReferences=above))
        site.scheduler.start()

        def is_stopped() -> bool:
            return stop in site.api.get("notebooks", "nb")["metadata"]["annotations"]

        eventually(is_stopped, True)
        site.api.patch("notebooks", "nb", {"metadata": {"annotations": {LIMIT: "1h"}}})
        eventually(is_stopped, False)
    finally:
        site.api.delete_all("notebooks")
        if definition:
            site.api.delete("customresourcedefinitions", definition["metadata"]["name"])


def test_the_annotation_ends_kueues_work_until_it_is_raised(kueue: KueueSite) -> None:
    kueue.start(*pool("a"), *queues("team", {"a": 8}))
    work = kueue.create(queued(job("work", 1, annotations={LIMIT: "2s"})))
    eventually(lambda: warnings(kueue, work), ["TimeLimitNear", "TimedOut"])
    eventually(kueue.fates, {})
    assert TIMED_OUT in kueue.api.list("workloads")[0]["metadata"]["annotations"]
    kueue.api.patch("jobs", "work", {"metadata": {"annotations": {LIMIT: "1h"}}})
    eventually(lambda: list(kueue.fates().values()), ["a"])


def test_a_pod_may_name_a_class_that_nobody_installed(idle_site: Site) -> None:
    site = idle_site
    if any(each["metadata"]["name"] == PREEMPTIBLE for each in site.api.list("priorityclasses")):
        site.api.delete("priorityclasses", PREEMPTIBLE)
    bare = with_spec(pod("bare", 1), priorityClassName=PREEMPTIBLE)
    ranked = job("ranked", 1)
    ranked["spec"]["template"]["spec"]["priorityClassName"] = "medium-low"
    site.create(node("n"))
    with pytest.raises(ApiError, match="no PriorityClass"):
        site.create(with_spec(pod("never", 1), priorityClassName="very-low"))
    site.scheduler.start()
    try:
        eventually(lambda: site.create(bare)["spec"]["priority"], 75)
        site.create(ranked)
        site.expect_tally(bound=2)
        installed = {each["metadata"]["name"] for each in site.api.list("priorityclasses")}
        assert "very-low" not in installed
    finally:
        site.api.delete("priorityclasses", "medium-low")
