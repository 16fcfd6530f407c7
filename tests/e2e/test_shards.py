"""Node pools on the real control plane, in one process and in several."""

import json
import os
import random
import shlex
import signal
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from e2e.manifests import manifest, members, pod_group, settings, with_metadata
from e2e.site import SYSTEM, Launch, Site, condition, eventually
from testbed import Json, Scheduler, node, pod, queue

POOL = "kai.scheduler/node-pool"


def in_pool(obj: Json, pool: str, key: str = POOL) -> Json:
    return with_metadata(obj, labels=obj["metadata"].get("labels", {}) | {key: pool})


def pool(name: str, nodes: int = 1, gpus: int = 8, key: str = POOL) -> list[Json]:
    """A shard of that name, its nodes a0, a1, ... and its queue qa."""
    shard = manifest("kai.scheduler/v1", "SchedulingShard", name, {"partitionLabelValue": name})
    parts = [*(node(f"{name}{i}", gpus) for i in range(nodes)), queue(f"q{name}")]
    return [shard, *(in_pool(each, name, key) for each in parts)]


def work(name: str, of: str, gpus: int = 1, key: str = POOL) -> Json:
    return in_pool(pod(name, gpus, f"q{of}"), of, key)


def move_node(site: Site, name: str, to: str) -> None:
    site.api.patch("nodes", name, {"metadata": {"labels": {POOL: to}}})


def metric(process: Scheduler, name: str) -> list[str]:
    lines = process.get("/metrics")[1].splitlines()
    return [line.removeprefix(name).strip() for line in lines if line.startswith(name)]


def test_the_guide(site: Site, shared: Path) -> None:
    kubectl = site.cluster.kubectl
    guide = (shared / "guides/kai-shards.txt").read_text().splitlines()
    manifests = shared / "guides/kai-shards.yaml"
    site.create(*(node(f"node-{i}") for i in range(1, 6)))
    site.cluster.apply("{apiVersion: v1, kind: Namespace, metadata: {name: test}}")
    site.cluster.apply(manifests)
    for line in guide:
        if line.startswith("kubectl label"):
            kubectl(*shlex.split(line)[1:])

    def status() -> tuple[int, int, str]:
        shard = site.api.get("schedulingshards", "gpu-shard")
        return (
            shard["status"]["nodes"],
            shard["status"]["gpus"],
            condition(shard, "Ready")["status"],
        )

    eventually(status, (2, 16, "True"))
    assert "kubectl get schedulingshard" in guide
    table = kubectl("get", "schedulingshard").splitlines()
    assert table[2].split()[:7] == [
        "gpu-shard",
        "gpu-nodes",
        "2",
        "16",
        "binpack",
        "binpack",
        "True",
    ]
    assert "placed by binpack" in kubectl("describe", "schedulingshard", "gpu-shard")
    site.expect({"gpu-pod": "NodePoolNotServed"})
    assert site.messages() == ["it asks for node pool 'foo', which no SchedulingShard serves"]
    eventually(lambda: condition(site.api.get("queues", "gpu-queue"), "Ready")["status"], "True")
    unserved = condition(site.api.get("queues", "cpu-queue"), "Ready")
    assert "node pool 'cpu-nodes', which no SchedulingShard serves" in unserved["message"]

    group = site.group_of(site.api.get("pods", "gpu-pod", "test"))["metadata"]
    assert group["labels"][POOL] == "foo"
    redirected = {"metadata": {"labels": {POOL: "gpu-nodes"}}, "spec": {"queue": "gpu-queue"}}
    site.api.patch("podgroups", group["name"], redirected, "test")
    site.expect({"gpu-pod": "node-1"})

    site.api.patch("schedulingshards", "gpu-shard", {"spec": {"goMemLimitRatio": 0.85}})
    eventually(lambda: "goMemLimitRatio" in kubectl("get", "schedulingshard", "-o", "wide"), True)
    counts = site.settle()
    site.restart()
    assert not {key for key in site.settle() - counts if not key.startswith("events")}


def test_one_process_serves_all_shards_and_shows_them_as_one_cluster(site: Site) -> None:
    site.create(node("plain"), pod("early", 2))
    site.expect({"early": "plain"})
    site.create(*pool("a"), *pool("b", gpus=4), work("fits", "a", 6), work("too-big", "b", 6))
    site.expect({"fits": "a0", "too-big": "Unschedulable"})
    site.expect_gpus(**{"qa": 6, "qb": 0, "default-queue": 2})
    waiting = site.api.get("pods", "too-big")
    eventually(lambda: site.group_of(waiting)["status"]["schedulingConditions"][0]["nodePool"], "b")

    def api(path: str) -> Json:
        return json.loads(site.scheduler.get(f"/api/v1/{path}")[1])

    assert api("cluster") == {"nodes": 3, "gpus": 20, "used": 8, "usedOutsideQueues": 0}
    assert [each["name"] for each in api("nodes")["nodes"]] == ["a0", "b0", "plain"]
    assert [each["name"] for each in api("waiting")["waiting"]] == ["too-big"]
    assert metric(site.scheduler, "allot_gpus ") == ["20"]
    page = site.scheduler.get("/metrics")[1].splitlines()
    series = Counter(line.rsplit(" ", 1)[0] for line in page if not line.startswith("#"))
    assert max(series.values()) == 1
    site.settle()
    assert site.events(waiting) == [("Warning", "FailedScheduling")]
    usage = site.allot("usage", "--server", site.scheduler.url, "-o", "json")
    assert sorted(row["queue"] for row in json.loads(usage.stdout)["rows"]) == [
        "default-queue",
        "qa",
    ]
    lint = site.allot("lint", "-o", "json")
    assert {"qa", "qb"} < {each["name"] for each in json.loads(lint.stdout)["queues"]}
    assert "Unschedulable" in site.allot("explain", "too-big", "-o", "json").stdout

    site.api.delete("schedulingshards", "b")
    site.expect({"too-big": "NodePoolNotServed", "fits": "a0"})


def test_the_advice_to_work_in_the_wrong_pool_moves_it(site: Site) -> None:
    site.create(
        settings("nodePoolLabelKey: example.com/pool"), *pool("a", 2, key="example.com/pool")
    )
    site.create(pod_group("gang", 2, "qa"), *members("gang", 2, 8))
    site.expect_message("gang-0", "it is in node pool 'a'", "kubectl label")
    site.cluster.kubectl(*shlex.split(site.messages()[0].partition("kubectl")[2]))
    site.expect({"gang-0": "a0", "gang-1": "a1"})


def test_a_busy_shard_does_not_hold_up_another(idle_site: Site) -> None:
    site = idle_site
    site.create(*pool("a", 6, gpus=100), *pool("b"))
    site.api.create_all(work(f"flood-{i}", "a") for i in range(400))
    site.create(work("lone", "b"))
    _, version = site.api.snapshot("pods")
    with closing(site.api.watch("pods", resourceVersion=version)) as watch:
        site.scheduler.start()
        before: set[str] = set()
        for _, each in watch:
            if each["spec"].get("nodeName"):
                before.add(each["metadata"]["name"])
            if "lone" in before:
                break
    # It queues behind the Bindings that the other has under way, and no more.
    assert "lone" in before
    assert len(before) < 200


def test_a_process_for_one_shard_leaves_the_other_pools_alone(idle_site: Site) -> None:
    site = idle_site
    site.create(node("plain"), pod("plain"), work("ours", "a"), *pool("b"), work("theirs", "b"))
    with Scheduler(site.cluster, "--shard", "b") as only_b:
        site.expect({"theirs": "b0"})
    site.scheduler = Scheduler(site.cluster, "--shard", "a")
    site.scheduler.start(wait=False)
    eventually(lambda: "there is no SchedulingShard 'a'" in site.scheduler.log(), True)
    assert site.scheduler.get("/readyz")[0] == 503
    site.create(*pool("a"))
    site.expect({"ours": "a0"})
    site.settle()
    assert site.fates()["plain"] == ""
    assert len(site.api.list("podgroups")) == 2
    assert "scheduling on 1 node" in only_b.log()


def test_a_node_waits_for_a_frozen_process_to_let_go(idle_site: Site, launch: Launch) -> None:
    site = idle_site
    site.create(*pool("a", 2), *pool("b", 0), work("old", "a", 5))
    a, _ = (launch(600, "--shard", name) for name in "ab")
    site.expect({"old": "a0"})
    os.kill(a.process.pid, signal.SIGSTOP)
    try:
        move_node(site, "a0", "b")
        site.create(work("new", "b", 3), work("no-room", "b", 4))
        site.expect({"new": "Unschedulable"})
        site.settle()
        assert site.fates()["new"] == "Unschedulable"
    finally:
        os.kill(a.process.pid, signal.SIGCONT)
    site.expect({"old": "a0", "new": "a0", "no-room": "Unschedulable"})


def test_a_dead_process_is_waited_for_only_until_its_lease_expires(
    idle_site: Site, launch: Launch
) -> None:
    site = idle_site
    site.create(*pool("a"), *pool("b", 0), work("new", "b"))
    a, _ = (launch(3, "--shard", name) for name in "ab")
    site.expect({"new": "Unschedulable"})
    a.kill()
    move_node(site, "a0", "b")
    site.expect({"new": "a0"})
    assert site.api.get("leases", "allot-pool-a", SYSTEM)["spec"]["holderIdentity"]


def test_an_abandoned_lease_does_not_delay_a_failover(idle_site: Site, launch: Launch) -> None:
    site = idle_site
    leader = launch(600, "--leader-elect-retry-period=200ms")
    held = {"holderIdentity": "gone", "leaseDurationSeconds": 1}
    site.create(manifest("coordination.k8s.io/v1", "Lease", "allot-pool-a", held, namespace=SYSTEM))
    # Its own renewals are too rare to tell it anything within this test.
    launch(600)
    site.create(node("plain"))
    site.settle()
    site.settle()
    leader.stop()
    site.create(pod("p"))
    site.expect({"p": "plain"})


def test_a_pool_passes_between_one_process_and_many_by_its_lease(
    idle_site: Site, launch: Launch
) -> None:
    site = idle_site
    site.create(node("plain"), *pool("a"), work("first", "a"))
    whole = launch(600)
    site.expect({"first": "a0"})
    own = launch(600, "--shard", "a")
    assert metric(whole, "allot_leader") == ['{lease="allot"} 1', '{lease="allot-pool-a"} 1']
    assert metric(own, "allot_leader") == ['{lease="allot-pool-a"} 0']
    whole.stop()
    site.create(work("second", "a"))
    site.expect({"second": "a0"})
    again = launch(600)
    site.create(pod("third"))
    site.expect({"third": "plain"})
    assert sorted(metric(again, "allot_leader")) == [
        '{lease="allot"} 1',
        '{lease="allot-pool-a"} 0',
    ]
    assert (metric(again, "allot_gpus "), metric(own, "allot_gpus ")) == (["8"], ["8"])


def test_no_node_is_overbooked_while_it_passes_to_and_fro(idle_site: Site, launch: Launch) -> None:
    site, rng = idle_site, random.Random(1)
    site.create(*pool("a", 2, gpus=4), *pool("b", 2, gpus=4))
    for name in "ab":
        launch(600, "--shard", name)
    site.api.create_all(work(f"{name}-{i}", name) for name in "ab" for i in range(60))
    pods, version = site.api.snapshot("pods")
    held = {each["metadata"]["name"]: each["spec"].get("nodeName") for each in pods}
    with closing(site.api.watch("pods", resourceVersion=version)) as watch:
        # Each round frees room on a node in the moment that the other pool is given it.
        for _ in range(12):
            name = rng.choice(["a0", "a1", "b0", "b1"])
            there = site.api.list("pods", fieldSelector=f"spec.nodeName={name}")
            for each in there:
                site.api.delete("pods", each["metadata"]["name"], gracePeriodSeconds=0)
            labels = site.api.get("nodes", name)["metadata"]["labels"]
            move_node(site, name, "b" if labels[POOL] == "a" else "a")
            time.sleep(rng.random() / 4)
        eventually(lambda: sum("nodeName" in each["spec"] for each in site.api.list("pods")), 16)
        site.create(pod("end", 0))
        for change, each in watch:
            name = each["metadata"]["name"]
            if name == "end":
                break
            held[name] = None if change == "DELETED" else each["spec"].get("nodeName")
            assert max(Counter(filter(None, held.values())).values(), default=0) <= 4
    assert sum(map(bool, held.values())) == 16
