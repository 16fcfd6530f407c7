"""A workload's life, and the kinds of work that have one."""

import pytest
from kueue import (
    VERSION,
    K,
    admitted,
    cluster_queue,
    configuration,
    flavor,
    flavors_of,
    gated_pod,
    group,
    local_queue,
    many,
    pods_of,
    preempts,
    priorities,
    queue_labels,
    queued,
    victims,
    waits,
    workloads,
)
from manifests import GPU, node, nodes, settings, thing
from simulator import simulate

ROOMY = [node("n", 1000), priorities(1, 5)]
PREEMPTING = preempts("LowerPriority")


def workload_edit(cluster, name, at, **parts):
    """Changes the Workload that the cluster makes for that job."""
    stored = workloads(simulate(cluster, until=0))[name]["name"]
    return thing(VERSION, "Workload", stored, at=at) | parts


def test_pods_that_are_done_give_their_quota_back_early():
    tail = queued("tail", "q", pods=4, job={"completions": 5}, run=100)
    result = simulate(
        ROOMY,
        cluster_queue("q", 4),
        tail,
        queued("three", "q", 3, run=500),
        queued("one", "q", 1, at=1),
    )
    assert admitted(result) == [("tail", 0), ("three", 100), ("one", 200)]


def test_no_more_is_given_back_than_was_charged():
    few = queued("few", "q", pods=8, job={"completions": 2}, run=100)
    assert (
        workloads(simulate(ROOMY, cluster_queue("q", 4), few, until=50))["few"]["podSets"][0][
            "count"
        ]
        == 2
    )


def flexible(**more):
    return queued("flexible", "q", pods=10, annotations={K + "job-min-parallelism": "3"}, **more)


@pytest.mark.parametrize(
    ("gpus", "quota", "pods"), [(99, 7, 7), (5, 99, 5), (99, 99, 10), (99, 2, 0), (3, 3, 3)]
)
def test_partial_admission_takes_what_quota_and_nodes_allow(gpus, quota, pods):
    assert (
        simulate(node("n", gpus), cluster_queue("q", quota), flexible())
        .running()
        .get("flexible", 0)
        == pods
    )


def test_a_partly_admitted_job_asks_for_all_again_after_an_eviction():
    work = [
        queued("brief", "q", 6, priority=5, run=50),
        flexible(),
        queued("urgent", "q", 10, priority=5, at=100, run=50),
    ]
    result = simulate(ROOMY, cluster_queue("q", 10, **PREEMPTING), work)
    assert result.times("bind", "flexible") == [0] * 4 + [180] * 10


def part_of(pods, completions, notes=None):
    notes = {K + "job-min-parallelism": "1"} | (notes or {})
    body = {"completions": completions, "completionMode": "Indexed"}
    return queued("part", "q", pods=pods, job=body, annotations=notes, run=100)


@pytest.mark.parametrize("topology", [None, "net"])
def test_a_partly_admitted_job_that_is_partly_done_is_charged_when_it_returns(topology):
    levels = {"levels": [{"nodeLabel": "rack"}]}
    cluster = [node("n", labels={"rack": "r"}), thing(VERSION, "Topology", "net", levels)]
    cluster += [priorities(5), flavor("f", {"rack": "r"}, topologyName=topology)]
    work = [
        part_of(3, 3),
        queued("urgent", "q", priority=5, at=150, run=50),
        queued("next", "q", at=240),
    ]
    result = simulate(cluster, cluster_queue("q", groups=[group(f=1)], **PREEMPTING), work)
    assert result.times("bind", "part") == [0, 100, 230, 330]
    assert result.times("bind", "next") == [430]


def test_a_partly_admitted_job_gives_back_only_what_it_will_not_use():
    result = simulate(ROOMY, cluster_queue("q", 2), part_of(4, 5), many("next", 2, "q", at=1))
    assert admitted(result) == [("part", 0), ("next0", 200), ("next1", 300)]


def test_an_evicted_job_sheds_its_flavor():
    kinds = [node(f"n-{name}", labels={"model": name}) for name in "ab"] + [
        flavor(name, {"model": name}) for name in "ab"
    ]
    urgent = queued("urgent", "q", 8, priority=5, spec={"nodeSelector": {"model": "a"}}, at=10)
    result = simulate(
        kinds,
        priorities(5),
        cluster_queue("q", groups=[group(a=8, b=8)], **PREEMPTING),
        queued("moved", "q", 8),
        urgent,
    )
    assert [(event["node"], event["time"]) for event in result.events("bind", "moved")] == [
        ("n-a", 0),
        ("n-b", 40),
    ]


def readiness(**given):
    config = configuration(waitForPodsReady={"timeout": "100s"} | given)
    return [config, settings("autoscaling: true"), cluster_queue("q", 2)]


def test_work_whose_pods_do_not_come_backs_off_and_is_then_deactivated():
    strategy = {"backoffBaseSeconds": 10, "backoffMaxSeconds": 30, "backoffLimitCount": 3}
    result = simulate(readiness(requeuingStrategy=strategy), queued("stuck", "q"))
    assert result.times("admit") == [0, 110, 230, 360]
    assert waits(result, "stuck") == (
        "Deactivated",
        "it is deactivated: its pods were not ready in time, after 3 requeues",
    )


def test_a_run_ends_though_work_times_out_for_ever():
    assert len(simulate(readiness(), queued("stuck", "q")).times("admit")) == 10


@pytest.mark.parametrize(("timestamp", "second"), [("Eviction", "other"), ("Creation", "stuck")])
def test_work_that_timed_out_goes_back_by_the_chosen_time(timestamp, second):
    stuck = {"nodeSelector": {"no": "where"}}
    work = [
        queued("stuck", "q", 2, spec=stuck),
        queued("filler", "q", 2, run=50),
        queued("other", "q", 2),
    ]
    result = simulate(
        nodes(1),
        readiness(requeuingStrategy={"timestamp": timestamp, "backoffBaseSeconds": 1}),
        work,
        until=150,
    )
    assert admitted(result)[:3] == [("stuck", 0), ("filler", 100), (second, 150)]


def test_work_that_loses_a_pod_has_its_time_to_recover():
    cluster = [readiness(recoveryTimeout="40s"), node("n", until=500), queued("j", "q")]
    assert workloads(simulate(cluster, until=539))["j"]["phase"] == "Admitted"
    assert "not all ready within 40 s" in waits(simulate(cluster, until=540), "j")[1]


@pytest.mark.parametrize(("blocks", "second_at"), [(True, 60), (False, 0)])
def test_admission_can_wait_for_the_pods_of_the_last(blocks, second_at):
    assert simulate(readiness(blockAdmission=blocks), node("n", at=60), many("j", 2, "q")).times(
        "admit"
    ) == [0, second_at]


def test_execution_time_adds_up_across_evictions():
    limited = queued("limited", "q", labels={K + "max-exec-time-seconds": "100"})
    result = simulate(
        ROOMY,
        cluster_queue("q", 1, **PREEMPTING),
        limited,
        queued("urgent", "q", priority=5, at=60, run=110),
    )
    assert result.times("admit", "limited") == [0, 200]
    assert result.times("evict", "limited") == [60, 240]
    assert "maximum execution time of 100 s" in waits(result, "limited")[1]


def test_a_workload_can_be_deactivated_and_brought_back():
    cluster = [ROOMY, cluster_queue("q", 1), queued("j", "q"), queued("other", "q", run=100)]
    edits = [
        workload_edit(cluster, "j", at, spec={"active": active})
        for at, active in [(10, False), (500, True)]
    ]
    result = simulate(cluster, edits)
    assert admitted(result) == [("j", 0), ("other", 40), ("j", 500)]
    assert [event["reason"] for event in result.events("evict")] == ["Deactivated"]


@pytest.mark.parametrize("kind", ["ClusterQueue", "LocalQueue"])
@pytest.mark.parametrize("policy", ["Hold", "HoldAndDrain"])
def test_a_stopped_queue_admits_nothing_and_may_drain(kind, policy):
    def stop(at, word):
        if kind == "LocalQueue":
            return local_queue("q", spec={"stopPolicy": word}, at=at)
        return cluster_queue("q", 2, at=at, stopPolicy=word)[1]

    result = simulate(
        ROOMY,
        cluster_queue("q", 2),
        queued("early", "q"),
        stop(10, policy),
        queued("late", "q", at=20),
        stop(100, "None"),
    )
    assert result.times("admit", "late") == [100]
    assert result.times("admit", "early") == ([0] if policy == "Hold" else [0, 100])
    assert [event["reason"] for event in result.events("evict")] == [f"{kind}Stopped"] * (
        policy != "Hold"
    )


def test_retention_deletes_finished_workloads_and_deactivated_jobs():
    config = configuration(
        objectRetentionPolicies={
            "workloads": {"afterFinished": "100s", "afterDeactivatedByKueue": "200s"}
        }
    )
    cluster = [
        ROOMY,
        config,
        cluster_queue("q", 2),
        queued("done", "q", run=10),
        queued("slow", "q", labels={K + "max-exec-time-seconds": "10"}),
    ]
    assert [set(workloads(simulate(cluster, until=at))) for at in (109, 110, 210)] == [
        {"done", "slow"},
        {"slow"},
        set(),
    ]


def test_a_running_job_that_grows_is_admitted_anew():
    result = simulate(
        ROOMY, cluster_queue("q", 4), queued("j", "q", pods=2), queued("j", "q", pods=3, at=10)
    )
    assert result.times("bind") == [0, 0, 40, 40, 40]


def test_a_waiting_job_follows_its_edits():
    queues = [cluster_queue("q", 4), cluster_queue("none", 0)]
    result = simulate(
        ROOMY,
        queues,
        queued("j", "none", pods=9),
        queued("j", "q", pods=9, at=10),
        queued("j", "q", pods=4, at=20),
    )
    assert admitted(result) == [("j", 20)]


def test_a_new_value_of_a_priority_class_reaches_waiting_work():
    raised = thing(VERSION, "WorkloadPriorityClass", "w1", at=50) | {"value": 7}
    work = [queued("runs", "q", priority=5), queued("waits", "q", priority=1)]
    assert simulate(ROOMY, raised, cluster_queue("q", 1, **PREEMPTING), work).times("evict") == [50]


def test_a_job_waits_for_its_priority_class():
    cluster = [ROOMY, cluster_queue("q", 1), queued("j", "q", priority=3)]
    assert waits(simulate(cluster), "j") == (
        "WorkloadPriorityClassNotFound",
        "its WorkloadPriorityClass 'w3' does not exist",
    )
    assert admitted(
        simulate(cluster, thing(VERSION, "WorkloadPriorityClass", "w3", at=9) | {"value": 3})
    ) == [("j", 9)]


def test_a_gate_holds_a_job_until_it_is_lifted():
    gated = queued("j", "q", annotations={K + "admission-gated-by": "example.com/review"})
    assert admitted(simulate(ROOMY, cluster_queue("q", 1), gated, queued("j", "q", at=30))) == [
        ("j", 30)
    ]


def checked():
    active = {"status": {"conditions": [{"type": "Active", "status": "True"}]}}
    check = (
        thing(VERSION, "AdmissionCheck", "review", {"controllerName": "example.com/review"})
        | active
    )
    strategy = {"admissionChecks": [{"name": "review"}]}
    return [
        node("n0"),
        node("n1", labels={"picked": "yes"}),
        check,
        cluster_queue("q", 1, admissionChecksStrategy=strategy),
        many("j", 2, "q"),
    ]


def verdict(at, state, **more):
    entry = {
        "name": "review",
        "state": state,
        "message": "so",
        "lastTransitionTime": f"2024-01-01T00:00:{at:02}Z",
    } | more
    return workload_edit(checked(), "j0", at, status={"admissionChecks": [entry]})


def test_a_pending_check_holds_quota_and_starts_nothing():
    result = simulate(checked())
    assert [each["phase"] for each in workloads(result).values()] == ["QuotaReserved", "Pending"]
    assert not result.pods


def test_a_ready_check_admits_with_its_updates():
    updates = [{"name": "main", "nodeSelector": {"picked": "yes"}}]
    assert simulate(checked(), verdict(10, "Ready", podSetUpdates=updates)).placed() == {
        "j0-0": "n1"
    }


def test_a_check_that_asks_for_a_retry_frees_the_quota_for_a_while():
    cluster = [checked(), verdict(10, "Ready"), verdict(20, "Retry", requeueAfterSeconds=100)]
    result = simulate(cluster, until=119)
    assert [event["reason"] for event in result.events("evict")] == ["AdmissionCheck"]
    assert (waits(result, "j0")[0], workloads(result)["j1"]["phase"]) == (
        "PendingEvaluation",
        "QuotaReserved",
    )
    assert waits(simulate(cluster, until=120), "j0")[0] == "WaitingForQuota"


def test_a_check_that_rejects_deactivates():
    assert waits(simulate(checked(), verdict(10, "Rejected")), "j0") == (
        "Deactivated",
        "it is deactivated: admission check 'review' rejected it: so",
    )


def replicas(**counts):
    return {name: {"replicas": count, "template": pods_of()} for name, count in counts.items()}


RAY = {
    "headGroupSpec": {"template": pods_of()},
    "workerGroupSpecs": [{"groupName": "w", "replicas": 2, "template": pods_of()}],
}
JOBS = [
    {"name": name, "replicas": count, "template": {"spec": {"template": pods_of()}}}
    for name, count in [("a", 1), ("b", 2)]
]
PAIR = {"master": 1, "worker": 2}
# Each has three pods of one GPU.
KINDS = {
    "Job": ("batch/v1", {"parallelism": 3, "template": pods_of()}, {"main": 3}),
    "JobSet": ("jobset.x-k8s.io/v1alpha2", {"replicatedJobs": JOBS}, {"a": 1, "b": 2}),
    "PyTorchJob": ("kubeflow.org/v1", {"pytorchReplicaSpecs": replicas(Worker=2, Master=1)}, PAIR),
    "TFJob": (
        "kubeflow.org/v1",
        {"tfReplicaSpecs": replicas(Worker=2, PS=1)},
        {"ps": 1, "worker": 2},
    ),
    "XGBoostJob": ("kubeflow.org/v1", {"xgbReplicaSpecs": replicas(Master=1, Worker=2)}, PAIR),
    "PaddleJob": ("kubeflow.org/v1", {"paddleReplicaSpecs": replicas(Master=1, Worker=2)}, PAIR),
    "JAXJob": ("kubeflow.org/v1", {"jaxReplicaSpecs": replicas(Worker=3)}, {"worker": 3}),
    "MPIJob": (
        "kubeflow.org/v2beta1",
        {
            "launcherCreationPolicy": "WaitForWorkersReady",
            "mpiReplicaSpecs": replicas(Launcher=1, Worker=2),
        },
        {"launcher": 1, "worker": 2},
    ),
    "RayJob": (
        "ray.io/v1",
        {"shutdownAfterJobFinishes": True, "rayClusterSpec": RAY},
        {"head": 1, "w": 2, "submitter": 1},
    ),
    "RayCluster": ("ray.io/v1", RAY, {"head": 1, "w": 2}),
    "RayService": ("ray.io/v1", {"rayClusterConfig": RAY}, {"head": 1, "w": 2}),
    "StatefulSet": ("apps/v1", {"replicas": 3, "template": pods_of()}, {"main": 3}),
    "LeaderWorkerSet": (
        "leaderworkerset.x-k8s.io/v1",
        {
            "startupPolicy": "LeaderReady",
            "leaderWorkerTemplate": {
                "size": 3,
                "leaderTemplate": pods_of(),
                "workerTemplate": pods_of(),
            },
        },
        {"leader": 1, "worker": 2},
    ),
}
ENDLESS = {"RayCluster", "RayService", "StatefulSet", "LeaderWorkerSet"}


def of_kind(kind, gpus, **metadata):
    queue = cluster_queue(
        "q", groups=[group(any={GPU: 9, "cpu": 9, "memory": "9Gi"})], **PREEMPTING
    )
    return [
        node("n", gpus),
        priorities(5),
        queue,
        thing(KINDS[kind][0], kind, "w", KINDS[kind][1], labels=queue_labels("q"), **metadata),
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_admitted_whole_evicted_whole_and_admitted_again(kind):
    assert not simulate(of_kind(kind, 2)).events("bind")
    result = simulate(of_kind(kind, 3), queued("urgent", "q", priority=5, at=100, run=70))
    assert {each["name"]: each["count"] for each in workloads(result)["w"]["podSets"]} == KINDS[
        kind
    ][2]
    assert (result.times("bind", "w"), result.times("evict")) == ([0] * 3 + [200] * 3, [100] * 3)


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - ENDLESS))
def test_each_kind_frees_its_quota_when_it_finishes(kind):
    result = simulate(of_kind(kind, 3, run=50), queued("next", "q", 3))
    assert (workloads(result)["w"]["reason"], result.times("admit", "next")) == ("Succeeded", [50])


def test_each_pod_of_a_deployment_and_each_replica_of_a_leader_worker_set_stands_alone():
    deployment = thing(
        "apps/v1",
        "Deployment",
        "web",
        {"replicas": 5, "template": pods_of()},
        labels=queue_labels("q"),
    )
    assert len(simulate(ROOMY, cluster_queue("q", 3), deployment).where("Running")) == 3
    version, spec, _ = KINDS["LeaderWorkerSet"]
    serving = thing(
        version, "LeaderWorkerSet", "w", spec | {"replicas": 3}, labels=queue_labels("q")
    )
    assert simulate(ROOMY, cluster_queue("q", 8), serving).running() == {"w": 6}


def test_a_stateful_set_that_is_scaled_to_nothing_frees_its_quota():
    version, spec, _ = KINDS["StatefulSet"]
    sizes = [
        thing(version, "StatefulSet", "w", spec | {"replicas": n}, labels=queue_labels("q"), at=at)
        for at, n in [(0, 3), (10, 0), (100, 2)]
    ]
    result = simulate(ROOMY, cluster_queue("q", 3), sizes, queued("next", "q", 3, at=1, run=10))
    assert admitted(result) == [("w", 0), ("next", 40), ("w", 100)]
    assert result.running() == {"w": 2}


def test_each_job_of_a_cron_job_is_queued():
    job_template = {"metadata": {"labels": queue_labels("q")}, "spec": {"template": pods_of()}}
    cron = thing(
        "batch/v1", "CronJob", "c", {"schedule": "* * * * *", "jobTemplate": job_template}, run=150
    )
    assert simulate(ROOMY, cluster_queue("q", 1), cron, until=400).times("admit") == [60, 210, 360]


def test_a_lone_pod_waits_at_its_gate_and_is_deleted_by_an_eviction():
    pods = [gated_pod("first", "q"), gated_pod("second", "q")]
    cluster = [ROOMY, cluster_queue("q", 1, **PREEMPTING), pods]
    assert simulate(cluster).why("second")[0] == "WaitingForQuota"
    result = simulate(cluster, queued("urgent", "q", priority=5, at=10, run=10))
    assert (victims(result), result.running()) == ({"first"}, {"second": 1})


def test_a_pod_group_waits_for_all_of_its_pods_and_sheds_any_beyond():
    pods = [
        gated_pod(f"p{i}", "q", gpus, "g", 3, at=at, run=100)
        for i, (gpus, at) in enumerate([(1, 0), (2, 0), (2, 10), (2, 20)])
    ]
    cluster = [ROOMY, cluster_queue("q", 5), pods]
    assert simulate(cluster, until=5).why("g")[1] == "its group is incomplete: 2 of 3 pods exist"
    result = simulate(cluster)
    assert sorted(each["count"] for each in workloads(result)["g"]["podSets"]) == [1, 2]
    assert (result.times("bind"), set(result.pods)) == ([10] * 3, {"p0", "p1", "p2"})
    assert workloads(result)["g"]["phase"] == "Finished"


def test_a_pod_group_keeps_the_place_of_a_lost_pod_but_not_for_a_larger_one():
    pods = [gated_pod("p0", "q", 1, "g", 2), gated_pod("p1", "q", 1, "g", 2, until=10)]
    later = [gated_pod("larger", "q", 4, "g", 2, at=90), gated_pod("again", "q", 1, "g", 2, at=100)]
    result = simulate(node("n", 2), cluster_queue("q", 9), pods, queued("other", "q", at=5), later)
    assert set(result.placed()) == {"p0", "again"}
    assert "no place left" in result.pods["larger"]["message"]


def test_a_pod_group_cannot_take_another_jobs_workload():
    cluster = [ROOMY, cluster_queue("q", 1), queued("j", "q")]
    name = workloads(simulate(cluster))["j"]["name"]
    result = simulate(cluster, gated_pod("thief", "q", 1, name, 1, at=10))
    assert result.running() == {"j": 1}
    assert "another job's Workload" in result.pods["thief"]["message"]


def test_d1_an_incomplete_group_leaves_nothing_behind():
    result = simulate(
        ROOMY,
        cluster_queue("q", 8),
        [gated_pod(f"p{i}", "q", 1, "g", 5, until=10) for i in range(2)],
    )
    assert (result.pods, workloads(result), result.amounts("requested")) == ({}, {}, {"q": 0})


def test_a_job_adopts_a_prebuilt_workload_only_if_it_matches():
    def prebuilt(name, count):
        spec = {
            "queueName": "q",
            "podSets": [{"name": "main", "count": count, "template": pods_of()}],
        }
        return [
            thing(VERSION, "Workload", f"for-{name}", spec),
            queued(name, "q", pods=2, labels={K + "prebuilt-workload-name": f"for-{name}"}, at=10),
        ]

    result = simulate(ROOMY, cluster_queue("q", 9), prebuilt("fits", 2), prebuilt("cheats", 1))
    assert (result.running(), workloads(result)["cheats"]["reason"]) == ({"fits": 2}, "OutOfSync")


def test_a_local_queue_named_default_takes_jobs_that_name_none():
    plain = thing("batch/v1", "Job", "j", {"template": pods_of()})
    assert flavors_of(simulate(ROOMY, cluster_queue("default", 1), plain), "j") == [{GPU: "any"}]


def test_the_configuration_says_which_work_is_managed():
    plain = thing("batch/v1", "Job", "plain", {"template": pods_of()})
    cluster = [ROOMY, cluster_queue("q", 9), plain, queued("j", "q"), gated_pod("p", "q")]
    assert set(workloads(simulate(cluster))) == {"j", "p"}
    assert set(
        workloads(simulate(configuration(integrations={"frameworks": ["pod"]}), cluster))
    ) == {"p"}
    assert not workloads(
        simulate(configuration(managedJobsNamespaceSelector={"matchLabels": {"a": "b"}}), cluster)
    )
    assert (
        "names no queue"
        in waits(simulate(configuration(manageJobsWithoutQueueName=True), cluster), "plain")[1]
    )


def test_work_that_needs_what_allot_lacks_says_so():
    work = queued("j", "q", annotations={K + "elastic-job": "true"})
    assert "elastic job" in waits(simulate(ROOMY, cluster_queue("q", 1), work), "j")[1]


@pytest.mark.parametrize(("queue_name", "size"), [("other", 2), ("q", 3)])
def test_the_pods_of_a_group_must_agree(queue_name, size):
    pods = [gated_pod("p0", "q", 1, "g", 2), gated_pod("p1", queue_name, 1, "g", size)]
    result = simulate(ROOMY, cluster_queue("q", 8), cluster_queue("other", 8), pods)
    assert result.placed() == {}
    assert "disagree on the queue or the size" in result.pods["p0"]["message"]
