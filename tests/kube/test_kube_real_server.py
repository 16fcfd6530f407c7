"""The API client against a real control plane."""

import json

import pytest
from kube_probe import Plugin, names, rotate, service_account

from testbed import Cluster, pod
from testbed.api import MERGE_PATCH

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture(scope="module")
def cluster():
    with Cluster(controllers=False, kubelet=False) as running:
        yield running


def who_am_i(probe):
    reply = probe.call("POST", REVIEWS, body='{"kind":"SelfSubjectReview"}')
    assert reply["status"] == 201, reply
    return reply["object"]["status"]["userInfo"]


def test_token(cluster, launch):
    assert who_am_i(launch(kubeconfig=cluster.kubeconfig))["username"] == "admin"


def test_client_certificate(cluster, launch):
    pair = cluster.ca.client("carol")
    user = {"client-certificate": str(pair.cert), "client-key": str(pair.key)}
    probe = launch(kubeconfig=cluster.write_kubeconfig("carol", user))
    assert who_am_i(probe)["username"] == "carol"


def test_impersonation(cluster, launch):
    user = {"token": cluster.token, "as": "dana", "as-uid": "7", "as-groups": ["a", "b"]}
    user["as-user-extra"] = {"example.com/team": ["vision"]}
    assert who_am_i(launch(kubeconfig=cluster.write_kubeconfig("dana", user))) == {
        "username": "dana",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"example.com/team": ["vision"]},
    }


def test_exec_plugin_gives_a_token_or_a_certificate(cluster, launch, tmp_path):
    plugin = Plugin(tmp_path)
    path = cluster.write_kubeconfig("plugin", plugin.user())
    plugin.give(token=cluster.guest_token)
    assert who_am_i(launch(kubeconfig=path))["username"] == "guest"
    plugin.give_certificate(cluster.ca.client("erin"))
    assert who_am_i(launch(kubeconfig=path))["username"] == "erin"


def test_in_cluster_token_is_replaced_once_refused(cluster, launch, tmp_path):
    probe = launch(service_account(tmp_path / "account", cluster.port, cluster.ca.cert, "old"))
    assert probe.call("GET", PODS)["status"] == 401
    rotate(tmp_path / "account/token", cluster.token)
    assert who_am_i(probe)["username"] == "admin"


def test_forbidden_is_not_empty(cluster, launch):
    probe = launch(kubeconfig=cluster.write_kubeconfig("guest", {"token": cluster.guest_token}))
    probe.follow("/api/v1/nodes")
    failure = probe.expect("FAILED", status=403, reason="Forbidden")
    assert 'User "guest" cannot list resource "nodes"' in failure["problem"]


def test_paging_and_metadata_only(cluster, launch):
    path = "/api/v1/namespaces/kube-public/configmaps"
    probe = launch(kubeconfig=cluster.kubeconfig)
    body = json.dumps({"metadata": {"generateName": "many-"}, "data": {"a": "b"}})
    probe.send("POST", path, body=body, times=1100)
    for _ in range(1100):
        probe.expect("REPLY", status=201)

    probe.follow(path, metadata_only=True)
    probe.expect("BEGIN")
    pages = [probe.expect("PAGE")["object"] for _ in range(3)]
    probe.expect("END", status=200)
    assert [len(set(names(page))) for page in pages] == [500, 500, 100]
    assert "data" not in pages[0][0]

    name = names(pages[2])[0]
    cluster.api.patch("configmaps", name, {"data": {"a": "c"}}, "kube-public")
    changed = probe.expect("PUT")["object"]
    assert (changed["metadata"]["name"], changed["kind"]) == (name, "PartialObjectMetadata")


def test_a_bound_pod_leaves_a_field_selector(cluster, launch):
    watcher, writer = (launch(kubeconfig=cluster.kubeconfig) for _ in range(2))
    watcher.follow(PODS, field_selector="spec.nodeName=,status.phase!=Failed")
    assert watcher.expect_list() == []
    cluster.api.create(pod("train"))
    watcher.expect_event("PUT", "train")

    body = json.dumps({"metadata": {"name": "train"}, "target": {"kind": "Node", "name": "n"}})
    assert writer.call("POST", f"{PODS}/train/binding", body=body)["status"] == 201
    watcher.expect_event("DELETE", "train")
    again = writer.call("POST", f"{PODS}/train/binding", body=body)
    assert (again["status"], again["reason"]) == (409, "Conflict")
    assert writer.call("DELETE", f"{PODS}/", name="../pods/train")["status"] >= 400
    assert "deletionTimestamp" not in cluster.api.get("pods", "train")["metadata"]


def test_a_crd_comes_and_goes(cluster, launch):
    schema = {"openAPIV3Schema": {"type": "object"}}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Cluster",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    probe = launch(kubeconfig=cluster.kubeconfig)
    probe.follow("/apis/example.com/v2/widgets", other_path="/apis/example.com/v1/widgets")
    assert probe.expect_list(404) == []

    cluster.api.create(crd)
    cluster.api.create(
        {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}
    )
    probe.tell("retry_absent")
    assert names(probe.expect_list()) == ["w"]
    # The watch must stand before the type goes, or a new list would tell of that instead.
    widget = "/apis/example.com/v1/widgets/w"
    cluster.api.request("PATCH", widget, {"metadata": {"labels": {"a": "b"}}}, MERGE_PATCH)
    probe.expect_event("PUT", "w")

    cluster.api.delete("customresourcedefinitions", "widgets.example.com")
    probe.expect_event("DELETE", "w")
    assert probe.expect_list(404) == []


def test_watches_and_writes_outlive_a_server_crash(cluster, launch):
    probe, writer = (launch(kubeconfig=cluster.kubeconfig) for _ in range(2))
    probe.follow("/api/v1/nodes")
    assert probe.expect_list() == []
    writer.send("GET", "/version", times=64)
    for _ in range(64):
        writer.expect("REPLY", status=200)

    cluster.restart_api_server()
    probe.expect("FAILED", status=0)
    assert writer.call("POST", "/api/v1/nodes", body='{"metadata":{"name":"n"}}')["status"] == 201
    while "object" not in (message := probe.next()):
        assert message["type"] in ("FAILED", "BEGIN", "END")
    assert names(message["object"] if message["type"] == "PAGE" else [message["object"]]) == ["n"]


def test_each_write_happens_once_while_the_server_sends_connections_away(launch):
    flags = ["--goaway-chance=0.02"]
    with Cluster(controllers=False, kubelet=False, api_server_flags=flags) as cluster:
        probe = launch(kubeconfig=cluster.kubeconfig)
        body = '{"metadata":{"generateName":"each-"}}'
        probe.send("POST", "/api/v1/namespaces/default/configmaps", body=body, times=600)
        for _ in range(600):
            probe.expect("REPLY", status=201)
        made = names(cluster.api.list("configmaps"))
        assert sum(name.startswith("each-") for name in made) == 600
