"""Gangs, subgroups and the kinds that make them."""

import pytest
from manifests import QUEUE, job, member, node, nodes, pod, pod_group, queue, template, thing
from simulator import simulate


def owner(api_version, kind, spec, **metadata):
    return thing(api_version, kind, "work", spec, labels={QUEUE: "q"}, **metadata)


def replicas(**counts):
    return {name: {"replicas": count, "template": template()} for name, count in counts.items()}


def kubeflow(kind, key, more=None, version="v1", **counts):
    return owner(f"kubeflow.org/{version}", kind, {key: replicas(**counts)} | (more or {}))


def ray_cluster(**group):
    workers = {"groupName": "Big", "replicas": 3, "template": template()} | group
    return {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [workers]}


def jobset(more=None, **metadata):
    def replicated(name, count, pods):
        spec = {"parallelism": pods, "template": template()}
        return {"name": name, "replicas": count, "template": {"spec": spec}}

    jobs = {"replicatedJobs": [replicated("driver", 1, 1), replicated("workers", 2, 2)]}
    return owner("jobset.x-k8s.io/v1alpha2", "JobSet", jobs | (more or {}), **metadata)


def leader_worker_set(count, **more):
    spec = {"replicas": count, "leaderWorkerTemplate": {"size": 3, "workerTemplate": template()}}
    return owner("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec | more)


AT_LEAST_TWO = {"runPolicy": {"schedulingPolicy": {"minAvailable": 2}}}
ELASTIC = {"elasticPolicy": {"minReplicas": 2}}
LATE_LAUNCHER = {"launcherCreationPolicy": "WaitForWorkersReady"}
IN_ORDER = {"startupPolicy": {"startupPolicyOrder": "InOrder"}}

# How many of its 1-GPU pods run on a node of 1, 2, 3 ... GPUs.
KINDS = {
    "job": (job("work", pods=3), [1, 2, 3, 3]),
    "job-gang": (job("work", pods=4, gang=3), [0, 0, 3, 4]),
    "deployment": (
        owner("apps/v1", "Deployment", {"replicas": 2, "template": template()}),
        [1, 2, 2],
    ),
    "statefulset": (
        owner("apps/v1", "StatefulSet", {"replicas": 2, "template": template()}),
        [1, 2, 2],
    ),
    "tf": (kubeflow("TFJob", "tfReplicaSpecs", PS=1, Worker=2), [0, 0, 3]),
    "tf-min": (kubeflow("TFJob", "tfReplicaSpecs", AT_LEAST_TWO, PS=1, Worker=2), [0, 2, 3]),
    "xgboost": (kubeflow("XGBoostJob", "xgbReplicaSpecs", Master=1, Worker=1), [0, 2]),
    "jax": (kubeflow("JAXJob", "jaxReplicaSpecs", Worker=2), [0, 2]),
    "paddle": (kubeflow("PaddleJob", "paddleReplicaSpecs", Worker=2), [0, 2]),
    "pytorch": (kubeflow("PyTorchJob", "pytorchReplicaSpecs", Master=1, Worker=2), [0, 0, 3]),
    "pytorch-elastic": (
        kubeflow("PyTorchJob", "pytorchReplicaSpecs", ELASTIC, Worker=3),
        [0, 2, 3],
    ),
    "mpi": (kubeflow("MPIJob", "mpiReplicaSpecs", {}, "v2beta1", Launcher=1, Worker=2), [0, 0, 3]),
    "mpi-late": (
        kubeflow("MPIJob", "mpiReplicaSpecs", LATE_LAUNCHER, Launcher=1, Worker=2),
        [0, 2, 3],
    ),
    "ray": (owner("ray.io/v1", "RayCluster", ray_cluster()), [0, 0, 0, 4]),
    "ray-job": (
        owner("ray.io/v1", "RayJob", {"rayClusterSpec": ray_cluster(minReplicas=1)}),
        [0, 2, 3, 4],
    ),
    "ray-service": (
        owner(
            "ray.io/v1", "RayService", {"rayClusterConfig": ray_cluster(replicas=1, numOfHosts=2)}
        ),
        [0, 0, 3],
    ),
    "jobset": (jobset(), [0, 0, 0, 0, 5]),
    "jobset-in-order": (jobset(IN_ORDER), [1, 1, 1, 1, 5]),
    "jobset-one-job": (
        jobset(annotations={"kai.scheduler/batch-min-member": "1"}),
        [1, 1, 1, 1, 5],
    ),
    "lws": (leader_worker_set(2), [0, 0, 3, 3, 3, 6]),
    "lws-leader-ready": (leader_worker_set(1, startupPolicy="LeaderReady"), [1, 1, 3]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_starts_whole_and_grows_one_by_one(kind):
    work, expected = KINDS[kind]
    sizes = range(1, len(expected) + 1)
    results = [simulate(nodes(1, gpus), queue("q", 8), work, until=10) for gpus in sizes]
    assert [len(result.placed()) for result in results] == expected


def test_a_deployment_has_a_non_preemptible_group_for_each_pod():
    result = simulate(nodes(1), queue("q", 1), KINDS["deployment"][0])
    assert len({pod["podGroup"] for pod in result.pods.values()}) == 2
    assert result.why("work")[0] == "NonPreemptibleOverQuota"


def test_a_cron_job_has_a_group_for_each_job():
    spec = {"schedule": "*/10 * * * *", "jobTemplate": job("unused", None, 2, gang=3)}
    result = simulate(nodes(1), queue("q"), owner("batch/v1", "CronJob", spec, run=60), until=1500)
    assert result.times("bind") == [600, 600, 1200, 1200]
    assert sorted({pod["podGroup"][:10] for pod in result.pods.values()}) == [
        "pg-work-10",
        "pg-work-20",
    ]


def test_a_gang_that_does_not_fit_takes_nothing_and_blocks_nobody():
    result = simulate(
        nodes(2), queue("q"), job("gang", pods=3, gpus=5, gang=3), job("small"), until=10
    )
    assert result.running() == {"small": 1}
    assert result.why("gang")[1].startswith(
        "the gang needs 3 pods to start together, but only 2 fit"
    )


def test_a_gang_is_checked_whole_against_the_limit():
    result = simulate(nodes(1), queue("q", limit=3), job("gang", pods=4, gang=4))
    assert result.why("gang")[1].startswith(
        "needs 4 GPUs for a gang of 4 pods, more than the limit"
    )


def test_a_gang_starts_when_its_last_member_and_its_pod_group_have_come():
    objects = [nodes(1), queue("q"), member("a", "g"), member("b", "g", at=20)]
    group = pod_group("g", spec={"minMember": 2}, at=10)
    assert simulate(objects, group, until=5).why("g")[0] == "PodGroupDoesNotExist"
    assert simulate(objects, group, until=15).why("g") == (
        "GangIncomplete",
        "the gang is incomplete: it needs 2 pods, and has 1 that can start",
    )
    assert simulate(objects, group).times("bind") == [20, 20]


def test_members_that_succeeded_count():
    work = job("work", pods=2, gang=2, run=10, job={"completions": 3})
    assert simulate(nodes(1), queue("q"), work).times("bind") == [0, 0, 10]


def test_unlike_members_do_not_take_each_others_only_place():
    cluster = [node("a", 2, labels={"fast": "yes"}), node("b", 3)]
    picky = member("picky", "g", 2, spec={"nodeSelector": {"fast": "yes"}})
    result = simulate(
        cluster, queue("q"), pod_group("g", spec={"minMember": 2}), member("easy", "g", 2), picky
    )
    assert result.placed() == {"easy": "b", "picky": "a"}


def test_an_elastic_pod_that_cannot_start_hides_no_other():
    pods = [member("first", "g"), member("huge", "g", 9), member("last", "g")]
    assert set(simulate(nodes(1), queue("q"), pod_group("g"), pods).placed()) == {"first", "last"}


def test_a_task_priority_orders_the_pods_of_a_workload():
    pods = [member("old", "g"), member("keen", "g")]
    pods[1]["metadata"]["labels"]["kai.scheduler/task-priority"] = "5"
    assert set(simulate(nodes(1, 1), queue("q"), pod_group("g"), pods).placed()) == {"keen"}


@pytest.mark.parametrize(("gpus", "expected"), [(2, 0), (3, 3), (4, 3), (5, 5)])
def test_nested_subgroups(gpus, expected):
    tree = [
        {"name": "lead", "minMember": 1},
        {"name": "shards", "minSubGroup": 1},
        {"name": "s0", "parent": "shards", "minMember": 2},
        {"name": "s1", "parent": "shards", "minMember": 2},
    ]
    roles = ["lead", "s0", "s0", "s1", "s1", "shards"]
    pods = [member(f"p{i}", "g", role=role) for i, role in enumerate(roles)]
    result = simulate(nodes(1, gpus), queue("q"), pod_group("g", spec={"subGroups": tree}), pods)
    assert len(result.placed()) == expected
    assert result.pods["p5"]["reason"] == "UnknownSubGroup"


@pytest.mark.parametrize(
    ("subgroups", "cause"),
    [
        ([{"name": "a", "minMember": 1}] * 2, "subgroup 'a' is given twice"),
        ([{"name": "a", "minMember": 1, "parent": "b"}], "unknown parent 'b'"),
        ([{"name": "a", "parent": "b"}, {"name": "b", "parent": "a"}], "form a cycle"),
        ([{"name": "a"}], "subgroup 'a': minMember is missing"),
        ([{"name": f"s{i}", "minMember": 1} for i in range(10000)], "more than 9999 entries"),
        ([{"name": f"s{i}", "parent": f"s{i - 1}" if i else ""} for i in range(99)], "16 deep"),
    ],
)
def test_a_broken_pod_group_harms_only_itself(subgroups, cause):
    broken = [pod_group("g", spec={"subGroups": subgroups}), member("p", "g", role="a")]
    result = simulate(nodes(1), queue("q"), broken, job("fine"))
    assert result.running() == {"fine": 1}
    assert cause in result.why("g")[1]


def test_owned_pods_join_a_hand_written_group_only_when_told_to():
    def running(annotations):
        work = job("work", pods=2, annotations=annotations)
        work["spec"]["template"]["metadata"] = {"annotations": {"pod-group-name": "g"}}
        return simulate(nodes(1), queue("q"), pod_group("g", spec={"minMember": 3}), work).running()

    assert running({}) == {"work": 2}
    assert running({"kai.scheduler/skip-podgrouper": "true"}) == {}


def test_groups_of_one_name_in_two_namespaces_are_two_groups():
    def half(namespace):
        group = pod_group("g", spec={"minMember": 2}, namespace=namespace)
        return [group, member(namespace, "g", namespace=namespace)]

    assert simulate(nodes(1), queue("q"), half("one"), half("two")).running() == {}


def test_upstream_examples(shared):
    examples = shared / "upstream/kai/examples"
    files = [
        examples / name for name in ("quickstart", "quickstart/pods", "batch", "elastic", "ray")
    ]
    result = simulate(nodes(4), files=files)
    assert (len(result.placed()), result.where("Pending"), result.warnings) == (20, [], "")


def test_the_last_pod_of_a_job_does_not_wait_for_those_that_succeeded_and_are_gone():
    work = job("work", pods=2, gpus=8, gang=2, job={"completions": 3}, run=100)
    cluster = [node("n0", until=150), node("n1", until=150), node("n2", at=200)]
    result = simulate(cluster, queue("q", 99), work)
    assert result.times("bind") == [0, 0, 100, 200]
    assert result.events("evict") == []


def test_the_last_pods_of_a_job_still_start_together():
    work = job("work", pods=3, gpus=8, gang=3, job={"completions": 5}, run=100)
    cluster = [node(f"n{i}", until=150) for i in range(3)]
    cluster += [node("late", at=200), node("later", at=250)]
    result = simulate(cluster, queue("q", 99), work)
    assert result.times("bind") == [0, 0, 0, 100, 100, 250, 250]


def child_of(parent, child):
    names = {"apiVersion": parent["apiVersion"], "kind": parent["kind"], "controller": True}
    child["metadata"]["ownerReferences"] = [names | {"name": parent["metadata"]["name"]}]
    return child


@pytest.mark.parametrize(
    ("kept", "waiting", "starts"), [(0, 2, 2), (0, 1, 0), (1, 1, 0), (2, 1, 1)]
)
def test_a_job_of_a_jobset_needs_its_last_pods_and_counts_the_others_once(kept, waiting, starts):
    """Of five pods three have succeeded, and `kept` of those still exist."""
    labels = {"jobset.sigs.k8s.io/replicatedjob-name": "w", "jobset.sigs.k8s.io/job-index": "0"}
    part = job("w-0", pods=3, job={"completions": 5}) | {"status": {"succeeded": 3}}
    jobs = [{"name": "w", "template": {"spec": part["spec"]}}]
    work = owner("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": jobs})
    pods = [child_of(part, pod(f"p{i}", labels=labels)) for i in range(kept + waiting)]
    for done in pods[:kept]:
        done["spec"]["nodeName"] = "n0"
        done["status"] = {"phase": "Succeeded"}
    result = simulate(nodes(1), queue("q", 99), work, child_of(work, part), pods)
    assert len(result.times("bind")) == starts
