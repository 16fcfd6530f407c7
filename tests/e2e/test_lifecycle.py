"""Starting, crashing, and a cluster that changes or fails under the scheduler."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest

from e2e.manifests import manifest, members, open_crd, pod_group, shard
from e2e.site import Site, condition, eventually
from testbed import GPU, ROOT, ApiError, Cluster, node, pod, queue, wait_for


@pytest.fixture
def bare(cluster: Cluster) -> Iterator[Site]:
    """This module's own control plane, which has no CRDs between tests."""
    site = Site(cluster)
    with site.scheduler:
        yield site
    cluster.kubectl("delete", "jobs,pods,nodes,customresourcedefinitions", "--all")


def test_crds_come_and_go(bare: Site) -> None:
    assert [bare.scheduler.get(page)[0] for page in ("/healthz", "/readyz")] == [200, 200]
    assert "deploy/crds" in bare.scheduler.log()
    bare.create(node("n"))
    for name in ("first", "second"):
        stored = bare.create(pod(name))
        bare.expect({name: "QueueDoesNotExist"})
        bare.cluster.install_allot()
        bare.expect({name: "n"})
        bare.group_of(stored)
        eventually(lambda: bare.queue_status("default-queue")["runningPods"], len(bare.fates()))
        bare.cluster.kubectl("delete", "-f", ROOT / "deploy/crds")
        assert bare.scheduler.get("/readyz")[0] == 200


def test_upstreams_crds_and_examples(bare: Site, shared: Path) -> None:
    examples = shared / "upstream/kai/examples"
    bare.cluster.install_crds(shared / "upstream/kai/crds")
    bare.create(node("n", 11), open_crd("kubeflow.org/v1", "PyTorchJob"))
    bare.create(shard(placementStrategy={"gpu": "spread"}))
    for path in ("quickstart", "quickstart/pods", "batch"):
        bare.cluster.apply(examples / path)
    bare.expect_tally(bound=12)
    eventually(
        lambda: sorted(g["spec"]["minMember"] for g in bare.api.list("podgroups")), [1, 1, 1, 2, 2]
    )
    eventually(lambda: bare.queue_status("default-parent-queue")["allocated"][GPU], "11")
    assert bare.queue_status("default-parent-queue")["childQueues"] == ["default-queue"]
    assert "fairShare" not in bare.queue_status("default-queue")
    eventually(
        lambda: condition(bare.api.get("schedulingshards", "default"), "Ready")["status"], "True"
    )
    eventually(
        lambda: "1 node with 11 GPUs" in str(bare.api.get("schedulingshards", "default")), True
    )

    waiting = bare.create(pod("waiting"))
    eventually(lambda: len(bare.group_of(waiting)["status"]["schedulingConditions"]), 1)
    writes, versions = bare.settle(), bare.versions()
    bare.restart()
    # Only by writing it can a new process learn that the status of each queue is pruned.
    assert bare.settle() - writes <= Counter({"queues/status 200": 2})
    assert bare.versions() == versions


def test_the_api_server_restarts(bare: Site) -> None:
    cluster, scheduler = bare.cluster, bare.scheduler
    cluster.install_allot()
    bare.create(node("n"), pod("first", 6), pod("second", 4))
    bare.expect({"first": "n", "second": "Unschedulable"})

    cluster.stop_api_server()
    latecomer = Site(cluster).scheduler
    latecomer.start(wait=False)
    try:
        latecomer.process.wait_until(lambda: latecomer.get("/healthz")[0] == 200)
        assert latecomer.get("/readyz")[0] == 503
        assert scheduler.get("/healthz")[0] == 200
    finally:
        latecomer.stop()
        cluster.start_api_server()

    bare.api.delete("pods", "first")
    bare.create(queue("new"), pod("third", 2, "new"))
    eventually(bare.fates, {"second": "n", "third": "n"}, timeout=60)
    bare.expect_gpus(new=2)


def test_a_crash_amid_bindings_leaves_whole_gangs_and_no_node_overfull(idle_site: Site) -> None:
    site = idle_site
    site.cluster.add_nodes(12)
    site.create(*(pod_group(f"g{i:02}", 5) for i in range(24)))
    site.api.create_all(each for i in range(24) for each in members(f"g{i:02}", 5))
    bound = site.api.watch("pods", fieldSelector="spec.nodeName!=")
    site.scheduler.start(wait=False)
    next(iter(bound))
    site.scheduler.kill()
    bound.close()

    site.scheduler.start()
    site.expect_tally(bound=95, Unschedulable=25)
    placed = {name: node for name, node in site.fates().items() if node != "Unschedulable"}
    assert set(Counter(name.split("-")[0] for name in placed).values()) == {5}
    assert max(Counter(placed.values()).values()) == 8
    site.expect_gpus(**{"default-queue": 95})


@contextlib.contextmanager
def barring(site: Site) -> Iterator[None]:
    """Adds a node, and meanwhile a policy that refuses every Binding of the pod "barred"."""
    group = "admissionregistration.k8s.io/v1"
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["pods/binding"],
    }
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "request.name != 'barred'", "message": "not today"}],
    }
    binding = {"policyName": "bar", "validationActions": ["Deny"]}

    def in_force() -> bool:
        body = {"metadata": {"name": "barred"}, "target": {"kind": "Node", "name": "n"}}
        with pytest.raises(ApiError) as refusal:
            site.api.request("POST", "/api/v1/namespaces/default/pods/barred/binding", body)
        return "not today" in str(refusal.value)

    site.create(node("n"), manifest(group, "ValidatingAdmissionPolicy", "bar", policy))
    site.create(manifest(group, "ValidatingAdmissionPolicyBinding", "bar", binding))
    try:
        wait_for(in_force, "the policy")
        yield
    finally:
        site.api.delete("validatingadmissionpolicybindings", "bar")
        site.api.delete("validatingadmissionpolicies", "bar")


def test_a_refused_binding_backs_off_and_blocks_nobody(site: Site) -> None:
    with barring(site):
        writes = site.writes()
        stored = site.create(pod("barred", 8))
        site.create(pod("other", 8))
        site.expect({"barred": "BindingRefused", "other": "n"})
        site.expect_message("barred", "not today")

        site.api.delete("pods", "other")
        time.sleep(3)
        assert 1 < (site.writes() - writes)["pods/binding 422"] <= 15
        assert site.events(stored).count(("Warning", "FailedScheduling")) <= 2
    site.expect({"barred": "n"})


def test_a_refused_claimant_evicts_once_and_does_not_keep_its_gang_half_started(site: Site) -> None:
    gang = members("gang", 2, gpus=4)
    gang[0]["metadata"]["name"] = "barred"
    with barring(site):
        site.create(queue("owner", quota=8), queue("guest"), pod("victim", 8, "guest"))
        site.expect({"victim": "n"})
        site.create(pod_group("gang", 2, "owner", stalenessGracePeriod="2s"), *gang)
        eventually(site.fates, {"barred": "BindingRefused"})

        site.create(pod("borrower", 8, "guest"))
        site.expect({"borrower": "n"})
        site.create(gang[1])
        site.restart()
        refusals = site.writes()["pods/binding 422"]
        wait_for(lambda: site.writes()["pods/binding 422"] >= refusals + 2, "two more dry runs")
        assert site.fates() == {
            "barred": "BindingRefused",
            "gang-1": "GangIncomplete",
            "borrower": "n",
        }
    eventually(site.fates, {"barred": "n", "gang-1": "n"})
