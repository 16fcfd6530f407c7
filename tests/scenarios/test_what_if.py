"""Going on from a snapshot, and --diff."""

import json

import pytest
from kueue import cluster_queue, flavor, queued
from manifests import GPU, QUEUE, job, node, nodes, pod, queue, settings, template, thing
from simulator import as_json, run, simulate

HEADER = {"apiVersion": "allot.scheduler/v1", "kind": "Snapshot", "takenAt": "2026-03-01T12:00:00Z"}


def recorded(obj, created="2026-03-01T09:00:00Z", owner=None, **status):
    extra = {"uid": obj["metadata"]["name"], "creationTimestamp": created}
    if owner:
        name = owner["metadata"]["name"]
        kind = {key: owner[key] for key in ("apiVersion", "kind")}
        extra["ownerReferences"] = [kind | {"name": name, "uid": name, "controller": True}]
    return obj | {"metadata": obj["metadata"] | extra, "status": obj.get("status", {}) | status}


def running(owner, count, since="2026-03-01T11:00:00Z", gpus=1):
    name = owner["metadata"]["name"]
    pods = [pod(f"{name}-x{i}", None, gpus, spec={"nodeName": "n0"}) for i in range(count)]
    return [recorded(owner), *(recorded(each, owner=owner, startTime=since) for each in pods)]


def cluster(*more):
    return [HEADER, [recorded(each) for each in (node("n0"), queue("q"), queue("r"))], *more]


def partial(obj, spec=None, **metadata):
    return thing(obj["apiVersion"], obj["kind"], obj["metadata"]["name"], spec, **metadata)


def diff(tmp_path, before, *changes, form="json"):
    (tmp_path / "changes.json").write_text(as_json(changes))
    words = ["simulate", "-f", "-", "-f", tmp_path / "changes.json", "--diff", "-o", form]
    status, out, err = run(*words, stdin=as_json(before))
    assert status == 0, err
    return json.loads(out) if form == "json" else out


def changes(result):
    return {each["workload"]: each["change"] for each in result["workloads"]}


def test_controllers_make_no_pod_that_the_cluster_s_own_had_not():
    short = running(job("short", pods=4), 2)
    result = simulate(cluster(short, recorded(job("finished"))))
    assert (result.running(), result.raw["events"]) == ({"short": 2}, [])


def test_a_change_need_name_only_what_changes_and_victims_are_replaced(tmp_path):
    waiting = recorded(pod("owner", "r", 4))
    before = cluster(running(job("hog", pods=8), 8), waiting, recorded(queue("r", 0, weight=0)))
    raised = partial(queue("r"), {"resources": {"gpu": {"quota": 4}}})
    result = diff(tmp_path, before, raised)
    assert changes(result) == {"hog": "evicted", "owner": "starts"}
    hog = result["workloads"][0]["after"]
    assert (hog["running"], hog["waiting"], hog["reason"], hog["by"]) == (
        4,
        4,
        "Reclaimed",
        "owner",
    )
    assert [(each["name"], each["after"]["allocated"]) for each in result["queues"]] == [
        ("q", 4),
        ("r", 4),
    ]
    lines = [
        " ".join(line.split()) for line in diff(tmp_path, before, raised, form="table").split("\n")
    ]
    assert "evicted default/hog q 8 -> 4 0 -> 4 8 -> 4 4 pods Reclaimed for owner" in lines


def test_a_workload_that_was_admitted_to_a_domain_has_its_nodes_from_the_start():
    host = "kubernetes.io/hostname"
    pods = template() | {
        "metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": host}}
    }
    sets = [{"name": "main", "count": 2, "template": pods, "topologyRequest": {"required": host}}]
    grant = {"name": "main", "count": 2, "flavors": {GPU: "default"}, "resourceUsage": {GPU: "2"}}
    conditions = [{"type": each, "status": "True"} for each in ("QuotaReserved", "Admitted")]
    admitted = recorded(
        thing("kueue.x-k8s.io/v1beta2", "Workload", "w", {"queueName": "t", "podSets": sets}),
        admission={"clusterQueue": "t", "podSetAssignments": [grant]},
        conditions=conditions,
    )
    levels = thing("kueue.x-k8s.io/v1beta2", "Topology", "net", {"levels": [{"nodeLabel": host}]})
    objects = [HEADER, node("n0", 2, labels={host: "n0"}), levels, queue("q")]
    objects += [
        flavor("default", {host: "n0"}, topologyName="net"),
        cluster_queue("t", 2),
        admitted,
    ]
    assert simulate(objects, job("other")).running() == {}


def test_running_work_keeps_its_age():
    guard = recorded(settings("minRuntime: {reclaimMinRuntime: 90m}"))
    objects = cluster(guard, running(job("hog", pods=1, gpus=8), 1, gpus=8))
    result = simulate(objects, queue("r", 8), job("owner", "r", gpus=8), until=7200)
    assert result.times("evict") == [1800]
    assert "1h ago" in run("simulate", "-f", "-", stdin=as_json(objects))[1]


@pytest.mark.parametrize(
    "limit",
    [
        {"annotations": {"allot.scheduler/time-limit": "3h"}},
        {"job": {"activeDeadlineSeconds": 10800}},
    ],
)
def test_distant_ends_are_followed_only_with_until(limit):
    owner, member = running(job("j", **limit), 1)
    objects = cluster(owner | {"status": {"startTime": "2026-03-01T11:00:00Z"}}, member)
    assert simulate(objects).running() == {"j": 1}
    assert simulate(objects, until=7100).running() == {"j": 1}
    assert simulate(objects, until=7300).running() == {}


def test_a_node_is_lost_or_cordoned_and_work_is_deleted(tmp_path):
    before = cluster(running(job("j", pods=2), 2))
    assert changes(diff(tmp_path, before, partial(node("n0"), until=0))) == {"j": "waits"}
    assert changes(diff(tmp_path, before, partial(job("j"), until=5))) == {"j": "leaves"}
    cordon = partial(node("n0"), {"unschedulable": True})
    assert "evicts nothing" in diff(tmp_path, before, cordon, form="table")
    assert changes(diff(tmp_path, before, cordon, job("new"))) == {"new": "waits"}


def test_a_change_to_a_job_reaches_its_pods(tmp_path):
    big = recorded(job("big", gpus=8))
    waiting = recorded(pod("big-x0", None, 8), owner=big)
    before = cluster(running(job("small", pods=2), 2), big, waiting)
    ended = diff(tmp_path, before, partial(job("small"), run=3900))
    assert changes(ended) == {"big": "starts", "small": "leaves"}
    assert ended["workloads"][0]["after"]["started"] == 300
    smaller = partial(big, {"template": template(6)})
    assert changes(diff(tmp_path, before, smaller)) == {"big": "starts"}


def test_work_whose_node_goes_restarts(tmp_path):
    before = cluster(running(job("j", pods=2), 2), recorded(node("n1")))
    assert changes(diff(tmp_path, before, partial(node("n0"), until=0))) == {"j": "restarts"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (queue("vison", 1), "is new; did you mean Queue 'vision'?"),
        (thing("run.ai/v1", "Project", "vision"), "is new; did you mean Queue 'vision'?"),
        (partial(node("absent"), until=0), "it is not in the snapshot"),
        (partial(queue("vision"), {"limt": 1}), "changes.json:1"),
    ],
)
def test_a_slip_in_a_change_is_named(tmp_path, change, said):
    (tmp_path / "changes.json").write_text(as_json([change]))
    before = as_json(cluster(recorded(queue("vision"))))
    assert said in run("simulate", "-f", "-", "-f", tmp_path / "changes.json", stdin=before)[2]


@pytest.mark.parametrize(("webhook", "bound"), [(True, 1), (False, 0)])
def test_a_snapshot_says_whether_the_webhook_hands_pods_over(webhook, bound):
    objects = [HEADER | {"webhook": webhook}, nodes(1), flavor("default"), cluster_queue("t", 2)]
    work = queued("j", "t", spec={"schedulerName": "default-scheduler"}, job={"suspend": True})
    assert len(simulate(objects, work).events("bind")) == bound


def test_plain_manifests_are_compared_too(tmp_path):
    before = [nodes(1), queue("q"), job("first", gpus=8, run=60), job("second", gpus=8, run=60)]
    assert changes(diff(tmp_path, before, node("more"))) == {"second": "earlier"}
    urgent = job("urgent", gpus=8, run=60, labels={QUEUE: "q", "priorityClassName": "low"}, at=1)
    assert changes(diff(tmp_path, before, urgent)) == {"urgent": "starts"}


@pytest.mark.parametrize(
    ("objects", "words", "said"),
    [
        ([HEADER | {"apiVersion": "allot.scheduler/v2"}], [], "is of version 'allot.scheduler/v2'"),
        ([HEADER | {"takenAt": "noon"}], [], "takenAt: expected a time"),
        ([queue("q"), HEADER], [], "must come first"),
        ([HEADER], ["--diff"], "the changes with more"),
    ],
)
def test_what_cannot_be_compared_is_refused(objects, words, said):
    status, _, err = run("simulate", "-f", "-", *words, stdin=as_json(objects))
    assert (status, said in err) == (1, True), err
