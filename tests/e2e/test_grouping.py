"""Which pods start together, for each kind of owner."""

import pytest
import yaml

from e2e.manifests import (
    MIN_MEMBER,
    QUEUE_LABEL,
    job,
    manifest,
    members,
    owned_by,
    pod_group,
    replicated,
    template,
    with_metadata,
    with_spec,
)
from e2e.operators import KINDS, install_operators
from e2e.site import Site, eventually
from testbed import GPU, Json, node, pod, queue

TEAM = {QUEUE_LABEL: "team"}
REPLICA_TYPE = "training.kubeflow.org/replica-type"


@pytest.fixture(autouse=True)
def team(site: Site) -> None:
    site.create(queue("team", quota=16))


def operated(site: Site, kind: str, spec: Json, **metadata: object) -> Json:
    """Create an operator's object. The first brings the CRDs, under the running scheduler."""
    install_operators(site)
    made = manifest(KINDS[kind].api_version, kind, "", spec, **(metadata or {"labels": TEAM}))
    return site.create(with_metadata(made, generateName="w-"))


def child(owner: Json, name: str, labels: Json, gpus: int = 1) -> Json:
    return with_metadata(pod(name, gpus), labels=labels, ownerReferences=owned_by(owner))


def expect_whole_or_nothing(site: Site, size: int) -> None:
    """The pods that exist are a gang. None starts on one GPU too few, and all on enough."""
    site.create(node("most", size - 1))
    eventually(lambda: [f"only {size - 1} fit" in m for m in site.messages()], [True] * size)
    site.create(node("rest", 1))
    site.expect_tally(bound=size)
    site.expect_gpus(team=size)


def leaves(group: Json) -> dict[str, int]:
    return {s["name"]: s["minMember"] for s in group["spec"]["subGroups"] if "minMember" in s}


def top_owner(group: Json) -> str:
    annotations = group["metadata"]["annotations"]
    return yaml.safe_load(annotations["kai.scheduler/top-owner-metadata"])["kind"]


def test_a_bare_pod(site: Site) -> None:
    stored = site.create(node("n"), pod("p"))
    group = site.group_of(stored)
    assert group["spec"] == {"queue": "default-queue", "minMember": 1, "priorityClassName": "train"}
    assert top_owner(group) == "Pod"
    site.expect({"p": "n"})


def test_queue_labels_in_order_of_precedence(site: Site) -> None:
    for name, (owner, own) in {
        "owner-first": (TEAM, {QUEUE_LABEL: "other"}),
        "new-label-first": ({"runai/queue": "other"}, TEAM),
        "project-last": ({"project": "other"}, {"runai/queue": "team"}),
        "project": ({"project": "team"}, {}),
    }.items():
        stored = site.create(job(name, 1, pod_labels=own, labels=owner))
        assert site.group_of(stored)["spec"]["queue"] == "team", name


def test_a_plain_job_is_a_gang_of_one(site: Site) -> None:
    stored = site.create(node("n", 2), job("j", 3, labels=TEAM))
    site.expect_tally(bound=2, Unschedulable=1)
    assert site.group_of(stored)["spec"]["minMember"] == 1


def test_a_job_with_a_minimum(site: Site) -> None:
    stored = site.create(job("j", 3, labels=TEAM, annotations={MIN_MEMBER: "3"}))
    assert site.group_of(stored)["spec"]["minMember"] == 3
    expect_whole_or_nothing(site, 3)


def test_a_gang_job_runs_its_last_completion(site: Site) -> None:
    made = job("j", 2, labels=TEAM, annotations={MIN_MEMBER: "2"})
    site.create(node("n", 2), with_spec(made, completions=3))
    eventually(lambda: [p["status"]["phase"] for p in site.api.list("pods")], ["Running"] * 2)
    for name in site.fates():
        site.cluster.kubelet.finish(name)
    site.expect_tally(bound=3)
    site.expect_gpus(team=1)


def test_a_job_with_a_bad_minimum_says_so(site: Site) -> None:
    site.create(node("n"), job("j", 1, annotations={MIN_MEMBER: "many"}))
    site.expect_tally(InvalidWorkload=1)
    assert MIN_MEMBER in site.messages()[0]


def test_a_cron_job_has_a_group_for_each_run(site: Site) -> None:
    run = {"metadata": {"labels": TEAM, "annotations": {MIN_MEMBER: "2"}}}
    spec = {
        "schedule": "@yearly",
        "suspend": True,
        "jobTemplate": run | {"spec": job("", 2)["spec"]},
    }
    site.create(node("n", 3), manifest("batch/v1", "CronJob", "cron", spec))
    for name in ("first", "second"):
        site.cluster.kubectl("create", "job", name, "--from=cronjob/cron")
        group = site.group_of(site.api.get("jobs", name))
        assert (group["spec"]["queue"], group["spec"]["minMember"]) == ("team", 1)
    site.expect_tally(bound=3, Unschedulable=1)


def test_a_deployment_has_a_group_for_each_pod(site: Site) -> None:
    site.create(node("n", 2), replicated("Deployment", "d", 3, {"app": "d"}, labels=TEAM))
    site.expect_tally(bound=2, Unschedulable=1)
    for each in site.api.list("pods"):
        group = site.group_of(each)
        assert group["spec"] == {"queue": "team", "minMember": 1, "priorityClassName": "inference"}
        assert group["metadata"]["ownerReferences"][0]["uid"] == each["metadata"]["uid"]


def test_a_stateful_set_has_one_group(site: Site) -> None:
    made = replicated("StatefulSet", "s", 3, {"app": "s"}, labels=TEAM)
    stored = site.create(node("n", 2), with_spec(made, podManagementPolicy="OrderedReady"))
    site.expect({"s-0": "n", "s-1": "n", "s-2": "Unschedulable"})
    assert site.group_of(stored)["spec"]["minMember"] == 1
    assert len(site.api.list("podgroups")) == 1


def replica_specs(**counts: int) -> Json:
    return {role: {"replicas": count, "template": template()} for role, count in counts.items()}


def training_pods(owner: Json, **counts: int) -> list[Json]:
    made = []
    for role, count in counts.items():
        labels = {REPLICA_TYPE: role.lower()}
        if role in ("Master", "Chief", "Launcher"):
            labels["training.kubeflow.org/job-role"] = "master"
        made += [child(owner, f"{role.lower()}-{i}", labels) for i in range(count)]
    return made


@pytest.mark.parametrize(
    ("kind", "field", "counts"),
    [
        ("PyTorchJob", "pytorchReplicaSpecs", {"Master": 1, "Worker": 2}),
        ("TFJob", "tfReplicaSpecs", {"Chief": 1, "PS": 1, "Worker": 1}),
        ("XGBoostJob", "xgbReplicaSpecs", {"Master": 1, "Worker": 2}),
        ("JAXJob", "jaxReplicaSpecs", {"Worker": 3}),
        ("PaddleJob", "paddleReplicaSpecs", {"Master": 1, "Worker": 2}),
        ("MPIJob", "mpiReplicaSpecs", {"Launcher": 1, "Worker": 2}),
    ],
)
def test_kubeflow(site: Site, kind: str, field: str, counts: dict[str, int]) -> None:
    owner = operated(site, kind, {field: replica_specs(**counts)})
    site.create(*training_pods(owner, **counts))
    group = site.group_of(owner)
    assert (top_owner(group), group["spec"]["minMember"]) == (kind, 3)
    expect_whole_or_nothing(site, 3)


def test_an_elastic_pytorch_job_grows_pod_by_pod(site: Site) -> None:
    specs = replica_specs(Master=1, Worker=3)
    spec = {"pytorchReplicaSpecs": specs, "elasticPolicy": {"minReplicas": 2}}
    owner = operated(site, "PyTorchJob", spec)
    site.create(node("n", 3), *training_pods(owner, Worker=3))
    site.expect_tally(GangIncomplete=3)
    assert leaves(site.group_of(owner)) == {"master": 1, "worker": 1}
    site.create(*training_pods(owner, Master=1))
    site.expect_tally(bound=3, Unschedulable=1)
    site.expect({"master-0": "n"})


def test_an_mpi_launcher_that_waits_for_its_workers(site: Site) -> None:
    specs = replica_specs(Launcher=1, Worker=3)
    spec = {"mpiReplicaSpecs": specs, "launcherCreationPolicy": "WaitForWorkersReady"}
    owner = operated(site, "MPIJob", spec)
    worker, launcher = ({"training.kubeflow.org/job-role": r} for r in ("worker", "launcher"))
    site.create(*(child(owner, f"worker-{i}", worker) for i in range(3)))
    expect_whole_or_nothing(site, 3)
    assert site.group_of(owner)["spec"]["minMember"] == 3
    site.create(job("launcher", 1, 0, launcher, ownerReferences=owned_by(owner)))
    site.expect_tally(bound=4)
    eventually(lambda: site.group_of(owner)["spec"]["minMember"], 4)


RAY_CLUSTER = {
    "headGroupSpec": {"template": template()},
    "workerGroupSpecs": [
        {"groupName": "gpu", "replicas": 1, "numOfHosts": 2, "template": template()},
        {"groupName": "spare", "replicas": 0, "minReplicas": 0, "template": template()},
    ],
}


def ray_pod(cluster: Json, name: str, group: str) -> Json:
    node_type = "head" if group == "headgroup" else "worker"
    return child(cluster, name, {"ray.io/group": group, "ray.io/node-type": node_type})


@pytest.mark.parametrize(
    ("kind", "field"),
    [("RayCluster", ""), ("RayJob", "rayClusterSpec"), ("RayService", "rayClusterConfig")],
)
def test_ray(site: Site, kind: str, field: str) -> None:
    top = ray = operated(site, kind, {field: RAY_CLUSTER} if field else RAY_CLUSTER)
    if field:
        ray = operated(site, "RayCluster", RAY_CLUSTER, ownerReferences=owned_by(top))
    site.create(ray_pod(ray, "head", "headgroup"), *(ray_pod(ray, f"w{i}", "gpu") for i in (0, 1)))
    group = site.group_of(top)
    assert (top_owner(group), leaves(group)) == (kind, {"headgroup": 1, "gpu": 2})
    expect_whole_or_nothing(site, 3)
    if kind == "RayJob":
        site.create(job("submitter", 1, 0, ownerReferences=owned_by(top)))
        site.expect_tally(bound=4)
        eventually(lambda: site.queue_status("team")["runningPods"], 4)


def test_a_ray_group_that_scales_up_from_zero(site: Site) -> None:
    """Ray's autoscaler raises `replicas`, and the operator then makes the pods."""
    ray = operated(site, "RayCluster", RAY_CLUSTER)
    site.create(node("n"), ray_pod(ray, "head", "headgroup"))
    site.create(*(ray_pod(ray, f"w{i}", "gpu") for i in (0, 1)))
    site.expect_tally(bound=3)
    busy, spare = RAY_CLUSTER["workerGroupSpecs"]
    patch = {"spec": {"workerGroupSpecs": [busy, spare | {"replicas": 1}]}}
    site.api.patch("rayclusters", ray["metadata"]["name"], patch)
    site.create(ray_pod(ray, "extra", "spare"))
    site.expect_tally(bound=4)


def job_set(site: Site, **spec: object) -> Json:
    jobs = [
        {"name": "driver", "replicas": 1, "template": {"spec": job("", 1)["spec"]}},
        {"name": "workers", "replicas": 2, "template": {"spec": job("", 2)["spec"]}},
    ]
    return operated(site, "JobSet", {"replicatedJobs": jobs, **spec})


def replicated_job(owner: Json, name: str, index: int, pods: int) -> Json:
    labels = {
        "jobset.sigs.k8s.io/replicatedjob-name": name,
        "jobset.sigs.k8s.io/job-index": str(index),
    }
    return job(f"{name}-{index}", pods, 1, labels, labels=labels, ownerReferences=owned_by(owner))


def test_a_job_set(site: Site) -> None:
    owner = job_set(site)
    site.create(replicated_job(owner, "driver", 0, 1))
    site.create(*(replicated_job(owner, "workers", i, 2) for i in (0, 1)))
    group = site.group_of(owner)
    assert group["spec"]["minSubGroup"] == 2
    assert leaves(group) == {"driver-replica-0": 1, "workers-replica-0": 2, "workers-replica-1": 2}
    expect_whole_or_nothing(site, 5)


def test_a_job_set_that_starts_in_order(site: Site) -> None:
    owner = job_set(site, startupPolicy={"startupPolicyOrder": "InOrder"})
    site.create(node("a", 4), replicated_job(owner, "driver", 0, 1))
    site.expect_tally(bound=1)
    site.create(*(replicated_job(owner, "workers", i, 2) for i in (0, 1)))
    site.expect_tally(bound=1, Unschedulable=4)
    site.create(node("b", 1))
    site.expect_tally(bound=5)


@pytest.mark.parametrize("policy", ["LeaderCreated", "LeaderReady"])
def test_a_leader_worker_set(site: Site, policy: str) -> None:
    group_index, worker_index = (
        f"leaderworkerset.sigs.k8s.io/{k}-index" for k in ("group", "worker")
    )
    replica = {"size": 3, "workerTemplate": template()}
    spec = {"replicas": 2, "startupPolicy": policy, "leaderWorkerTemplate": replica}
    owner = operated(site, "LeaderWorkerSet", spec)

    def stateful_set(parent: Json, name: str, pods: int, group: int, worker: int) -> None:
        """The labels that the operator's webhook gives to each pod are in the template."""
        labels = {group_index: str(group), worker_index: str(worker)}
        site.create(replicated("StatefulSet", name, pods, labels, ownerReferences=owned_by(parent)))

    site.create(node("a", 5))
    for group in (0, 1):
        stateful_set(owner, f"leader{group}", 1, group, 0)
        site.expect({f"leader{group}-0": "a" if policy == "LeaderReady" else "GangIncomplete"})
        stateful_set(site.api.get("pods", f"leader{group}-0"), f"workers{group}", 2, group, 1)
        site.expect({"workers0-0": "a", "workers0-1": "a"})

    started = 4 if policy == "LeaderReady" else 3
    site.expect_tally(bound=started, Unschedulable=6 - started)
    for group in (0, 1):
        eventually(
            lambda g=group: leaves(site.group_of(owner, f"-group-{g}")), {"leader": 1, "workers": 2}
        )
    site.create(node("b", 1))
    site.expect_tally(bound=6)
    site.expect_gpus(team=6)


def test_a_hand_written_group(site: Site) -> None:
    stored = site.create(pod_group("g", 3, "team"))
    site.create(*members("g", 3))
    expect_whole_or_nothing(site, 3)
    assert [each["spec"] for each in site.api.list("podgroups")] == [stored["spec"]]


def test_a_hand_written_group_may_follow_its_pods(site: Site) -> None:
    first, second, third = members("g", 3)
    site.create(node("n"), first, second)
    site.expect_tally(PodGroupDoesNotExist=2)
    stored = site.create(pod_group("g", 3, "team"))
    site.expect_tally(GangIncomplete=2)
    site.expect_message("g-0", "needs 3 pods", "has 2")
    eventually(lambda: ("Normal", "NotReady") in site.events(stored), True)
    site.create(third)
    site.expect_tally(bound=3)


def test_editing_the_group_moves_work_and_relabelling_does_not(site: Site) -> None:
    site.create(node("n"), queue("shut", limit=0), queue("other"))
    stored = site.create(job("j", 2, labels={QUEUE_LABEL: "shut"}))
    site.expect_tally(OverLimit=2)
    name = site.group_of(stored)["metadata"]["name"]

    site.api.patch("jobs", "j", {"metadata": {"labels": {**TEAM, "seen": "yes"}}})
    eventually(lambda: site.group_of(stored)["metadata"]["labels"]["seen"], "yes")
    assert site.group_of(stored)["spec"]["queue"] == "shut"
    site.expect_tally(OverLimit=2)

    site.api.patch("podgroups", name, {"spec": {"queue": "other"}})
    site.expect_tally(bound=2)
    site.expect_gpus(other=2, team=0, shut=0)
    site.api.patch("podgroups", name, {"spec": {"queue": "team"}})
    site.expect_gpus(other=0, team=2)


def test_a_deleted_generated_group_comes_back(site: Site) -> None:
    stored = site.create(node("n"), job("j", 2, labels=TEAM))
    site.expect_tally(bound=2)
    first = site.group_of(stored)
    site.api.delete("podgroups", first["metadata"]["name"])
    second = site.group_of(stored)
    assert second["metadata"]["uid"] != first["metadata"]["uid"]
    assert second["spec"] == first["spec"]
    eventually(lambda: site.group_of(stored)["status"]["resourcesStatus"]["allocated"][GPU], "2")
    site.expect_gpus(team=2)


def test_a_generated_group_always_shows_the_minimum_in_force(site: Site) -> None:
    stored = site.create(job("j", 2, annotations={MIN_MEMBER: "2"}))
    name = site.group_of(stored)["metadata"]["name"]
    for _ in range(2):
        site.api.patch("podgroups", name, {"spec": {"minMember": 1}})
        eventually(lambda: site.group_of(stored)["spec"]["minMember"], 2)


def test_pods_that_outlive_their_job_stay_charged(site: Site) -> None:
    site.create(node("n"), job("j", 2, labels=TEAM))
    site.expect_gpus(team=2)
    site.cluster.kubelet.pause()
    site.api.delete("jobs", "j")
    eventually(lambda: site.queue_status("team")["runningPods"], 0)
    site.restart()
    site.settle()
    site.expect_gpus(team=2)
    site.cluster.kubelet.resume()
    site.expect_gpus(team=0)


def test_a_generated_group_is_not_taken_for_an_applied_object(site: Site) -> None:
    site.cluster.apply(yaml.safe_dump(job("j", 1)))
    annotations = site.group_of(site.api.get("jobs", "j"))["metadata"]["annotations"]
    assert "kubectl.kubernetes.io/last-applied-configuration" not in annotations


def test_the_longest_pod_name(site: Site) -> None:
    stored = site.create(node("n"), pod("p" * 253))
    eventually(lambda: site.events(stored), [("Normal", "Scheduled")])
    eventually(lambda: len(site.api.list("podgroups")), 1)
