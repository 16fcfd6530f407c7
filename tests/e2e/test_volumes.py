"""Volumes, with Kubernetes' own PersistentVolume controller. The tests play the provisioner."""

from collections.abc import Iterator

import pytest

from e2e.kueue import KueueSite, pool, queued_job, queues
from e2e.manifests import job, members, pod_group, with_spec
from e2e.site import Site, eventually
from testbed import Json, Scheduler, node, pod, wait_for
from testbed.storage import (
    DRIVER,
    SELECTED_NODE,
    attachment,
    capacity,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    local_volume,
    mounting,
    storage_class,
    volume,
)

ZONE = "topology.kubernetes.io/zone"
STORAGE = (
    *("persistentvolumeclaims", "persistentvolumes", "storageclasses", "csinodes", "csidrivers"),
    *("csistoragecapacities", "volumeattachments"),
)


@pytest.fixture(autouse=True)
def zones(idle_site: Site) -> Iterator[None]:
    idle_site.create(node("n0", labels={ZONE: "a"}), node("n1", labels={ZONE: "b"}))
    yield

    def cleared() -> bool:
        for resource in ("jobs", "pods", *STORAGE):
            idle_site.api.delete_all(resource, gracePeriodSeconds=0)
        return not any(idle_site.api.list(resource) for resource in STORAGE)

    wait_for(cleared, "the storage to go")


def using(made: Json, *claims: str) -> Json:
    return with_spec(made, volumes=[mounting(name) for name in claims])


def with_scratch(work: Json) -> Json:
    work["spec"]["template"]["spec"]["volumes"] = [ephemeral("scratch", claim("", "local"))]
    return work


def selected_node(site: Site, name: str) -> str | None:
    found = site.api.get("persistentvolumeclaims", name)
    return found["metadata"].get("annotations", {}).get(SELECTED_NODE)


def provision(site: Site, name: str, zone: str) -> None:
    owner = site.api.get("persistentvolumeclaims", name)
    made = volume(f"for-{name}", owner["spec"]["storageClassName"], reach={ZONE: [zone]})
    reference = {key: owner["metadata"][key] for key in ("namespace", "name", "uid")}
    site.create(with_spec(made, claimRef=reference))


def test_a_pod_waits_for_its_claim_and_then_follows_its_volume(site: Site) -> None:
    site.create(using(pod("p"), "data"))
    site.expect_message("p", "its volume claim 'data' does not exist")
    site.create(volume("v", "now", reach={ZONE: ["b"]}), storage_class("now", None, waits=False))
    site.create(claim("data", "now"))
    site.expect({"p": "n1"})


def test_a_burst_of_ephemeral_claims_gets_one_local_volume_each(site: Site) -> None:
    homes = ["n0"] * 2 + ["n1"] * 4
    site.create(storage_class("local", None))
    site.create(*(local_volume(f"v{i}", "local", home) for i, home in enumerate(homes)))
    site.create(with_scratch(job("j", 8)))
    site.expect_tally(bound=6, Unschedulable=2)
    fates = site.fates()
    for i, home in enumerate(homes):
        spec = site.api.get("persistentvolumes", f"v{i}")["spec"]
        assert fates[spec["claimRef"]["name"].removesuffix("-scratch")] == home


def test_a_gang_holds_its_nodes_through_a_restart_until_its_volumes_are_made(site: Site) -> None:
    first, second = members("g", 2, gpus=8)
    site.create(storage_class("made"), claim("a", "made"), claim("b", "made"), pod_group("g", 2))
    site.create(using(first, "a"), using(second, "b"))
    eventually(lambda: [selected_node(site, name) for name in "ab"], ["n0", "n1"])
    site.create(pod("later"))
    site.expect({"later": "Unschedulable"})
    site.scheduler.kill()
    site.scheduler.start()
    provision(site, "a", "a")
    site.expect({"g-0": "WaitingForGang", "g-1": "WaitingForVolumes", "later": "Unschedulable"})
    site.expect_message("g-1", "it has node n1, and waits for volume claim 'b' to be bound")
    provision(site, "b", "b")
    site.expect({"g-0": "n0", "g-1": "n1"})


def test_another_node_is_tried_when_provisioning_fails(site: Site) -> None:
    site.create(storage_class("made"), claim("data", "made"), using(pod("p"), "data"))
    eventually(lambda: selected_node(site, "data"), "n0")
    given_back = {"metadata": {"annotations": {SELECTED_NODE: None}}}
    site.api.patch("persistentvolumeclaims", "data", given_back)
    eventually(lambda: selected_node(site, "data"), "n1")
    provision(site, "data", "b")
    site.expect({"p": "n1"})


def test_capacity_is_waited_for(site: Site) -> None:
    site.create(csi_driver(), capacity("room", "made", {ZONE: "b"}, "1Mi"), storage_class("made"))
    site.create(claim("data", "made"))
    site.restart()
    site.create(using(pod("p"), "data"))
    site.expect_message("p", "2 have no free volume")
    site.api.patch("csistoragecapacities", "room", {"capacity": "1Ti"})
    eventually(lambda: selected_node(site, "data"), "n1")


def test_attach_limits_count_other_schedulers_and_leftovers(idle_site: Site) -> None:
    site = idle_site
    site.create(csi_node("n0", {DRIVER: 2}), csi_node("n1", {DRIVER: 0}))
    for name in "abc":
        site.create(volume(name), with_spec(claim(name, ""), volumeName=name))
        eventually(lambda n=name: site.api.get(STORAGE[0], n)["status"]["phase"], "Bound")
    site.create(attachment("a", "n0"))
    site.create(with_spec(using(pod("other", scheduler="other"), "b"), nodeName="n0"))
    site.create(using(pod("p"), "c"), using(pod("sharer"), "b"))
    site.scheduler.start()
    site.expect({"sharer": "n0"})
    site.expect_message("p", "2 can attach no more volumes")
    site.api.delete("volumeattachments", "a")
    site.expect({"p": "n0"})


def test_without_the_right_to_read_storage_only_what_needs_it_waits(kueue: KueueSite) -> None:
    rbac = "rbac.authorization.k8s.io"
    known = kueue.api.request("GET", "/apis")["groups"]
    groups = ["", *(each["name"] for each in known if each["name"] != "storage.k8s.io")]
    role = {"apiVersion": f"{rbac}/v1", "kind": "ClusterRole", "metadata": {"name": "older"}}
    kueue.create(
        role | {"rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]},
        role
        | {"kind": "ClusterRoleBinding", "subjects": [{"kind": "User", "name": "guest"}]}
        | {"roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "older"}},
    )
    config = kueue.cluster.write_kubeconfig("guest", {"token": kueue.cluster.guest_token})
    kueue.scheduler = Scheduler(kueue.cluster, kubeconfig=config, webhook=True)
    kueue.start(*pool("any"), *queues("team", {"any": 8}))
    kueue.create(pod("plain"), using(pod("p"), "data"), with_scratch(queued_job("j")))
    kueue.expect({"plain": "n0"})
    kueue.expect_message("p", "allot may not list storageclasses")
    eventually(
        lambda: [each["spec"]["schedulerName"] for each in kueue.pods_of("j")],
        ["default-scheduler"],
    )
    kueue.api.delete("clusterrolebindings", "older")


def test_a_queued_job_is_admitted_only_with_its_volumes(kueue: KueueSite) -> None:
    disks = [local_volume(f"v{i}", "local", "any") for i in range(2)]
    kueue.start(*pool("any"), *queues("team", {"any": 8}), storage_class("local", None), disks[0])
    kueue.create(with_scratch(queued_job("j", 2)))
    kueue.expect_states(j="TopologyPlacementFailed")
    kueue.create(disks[1])
    kueue.expect_running(j=2)
