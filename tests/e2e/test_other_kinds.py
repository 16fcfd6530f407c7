"""The owners of other platforms, in the chains that their operators make."""

from collections.abc import Iterator

import pytest

from e2e.manifests import QUEUE_LABEL, manifest, open_crd, owned_by, replicated, with_metadata
from e2e.site import Site, condition, eventually
from testbed import Json, Scheduler, node, pod, queue

TEAM = {QUEUE_LABEL: "team"}
KINDS = {
    "Notebook": "kubeflow.org/v1beta1",
    "Configuration": "serving.knative.dev/v1",
    "Revision": "serving.knative.dev/v1",
    "DynamoGraphDeployment": "nvidia.com/v1alpha1",
    "PodCliqueSet": "grove.io/v1alpha1",
    "PodClique": "grove.io/v1alpha1",
    "PodGang": "scheduler.grove.io/v1alpha1",
}
RBAC = "rbac.authorization.k8s.io/v1"


@pytest.fixture
def platform(idle_site: Site) -> Iterator[Site]:
    """The scheduler is not started yet."""
    site = idle_site
    if not site.api.served(["podgangs"]):
        made = [site.create(open_crd(version, kind)) for kind, version in KINDS.items()]
        for name in (each["metadata"]["name"] for each in made):
            eventually(
                lambda name=name: condition(
                    site.api.get("customresourcedefinitions", name), "Established"
                )["status"],
                "True",
            )
    site.create(queue("team", quota=16))
    yield site
    for kind in KINDS:
        site.api.delete_all(f"{kind.lower()}s")


def make(site: Site, kind: str, spec: Json | None = None, **metadata: object) -> Json:
    return site.create(manifest(KINDS[kind], kind, kind.lower(), spec or {}, **metadata))


def test_notebooks_revisions_and_pod_gangs(platform: Site) -> None:
    site = platform
    site.scheduler.start()
    site.create(node("n"))

    notebook = make(site, "Notebook", labels=TEAM)
    site.create(replicated("StatefulSet", "nb", 1, {"a": "nb"}, ownerReferences=owned_by(notebook)))
    assert site.group_of(notebook)["spec"]["priorityClassName"] == "build"

    above = owned_by(make(site, "Configuration", labels=TEAM))
    scale = {"autoscaling.knative.dev/min-scale": "2"}
    revision = make(site, "Revision", ownerReferences=above, annotations=scale)
    site.create(replicated("Deployment", "d", 2, {"a": "d"}, ownerReferences=owned_by(revision)))
    spec = site.group_of(revision)["spec"]
    assert spec == {"queue": "team", "minMember": 2, "priorityClassName": "inference"}

    above = owned_by(make(site, "DynamoGraphDeployment", labels=TEAM))
    above = owned_by(make(site, "PodCliqueSet", ownerReferences=above))
    clique = owned_by(make(site, "PodClique", ownerReferences=above))
    for name in "ab":
        labels = {"grove.io/podgang": "podgang"}
        site.create(with_metadata(pod(name), labels=labels, ownerReferences=clique))
    site.expect_message("a", "PodGang 'podgang'")
    cliques = [{"name": n, "minReplicas": 1, "podReferences": [{"name": n}]} for n in "ab"]
    parents = [{"name": "both", "podGroupNames": ["a", "b"]}]
    spec = {"podgroups": cliques, "topologyConstraintGroupConfigs": parents}
    gang = make(site, "PodGang", spec | {"priorityClassName": "build"}, ownerReferences=above)
    site.expect_tally(bound=5)
    site.expect_gpus(team=5)
    assert site.group_of(gang)["spec"]["subGroups"] == [
        {"name": "both", "minSubGroup": 2},
        *({"name": name, "parent": "both", "minMember": 1} for name in "ab"),
    ]


def test_rights_that_predate_these_kinds_and_topologies(platform: Site) -> None:
    site = platform
    groups = ["", "apps", "batch", "policy", "events.k8s.io", "scheduling.k8s.io", "node.k8s.io"]
    groups += ["apiextensions.k8s.io", "scheduling.run.ai"]
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]
    rules += [{"apiGroups": ["kai.scheduler"], "resources": ["schedulingshards"], "verbs": ["*"]}]
    role = {"apiGroup": RBAC.split("/")[0], "kind": "ClusterRole", "name": "earlier"}
    head = {"apiVersion": RBAC, "metadata": {"name": "earlier"}}
    site.create(head | {"kind": "ClusterRole", "rules": rules})
    binding = {"roleRef": role, "subjects": [{"kind": "User", "name": "guest"}]}
    site.create(head | {"kind": "ClusterRoleBinding"} | binding)
    guest = site.cluster.write_kubeconfig("guest", {"token": site.cluster.guest_token})
    above = owned_by(make(site, "Notebook"))
    stateful = site.create(
        node("n"), replicated("StatefulSet", "nb", 1, TEAM, ownerReferences=above)
    )
    try:
        with Scheduler(site.cluster, kubeconfig=guest):
            site.expect({"nb-0": "n"})
            assert site.group_of(stateful)["spec"]["queue"] == "team"
    finally:
        site.api.delete("clusterrolebindings", "earlier")
        site.api.delete("clusterroles", "earlier")
