"""The kinds that need an operator, with minimal CRDs and a stand-in."""

from collections import Counter
from collections.abc import Iterator

import pytest

from e2e.kueue import (
    K,
    KueueSite,
    conditions,
    gpu_groups,
    pool,
    queued,
    queues,
    state,
    title,
    workload_name,
)
from e2e.manifests import manifest, template
from e2e.operators import KINDS, TRAINER, Operator, plural, root_of
from e2e.site import eventually
from testbed import Json, node

POD = {"template": {"spec": template()["spec"]}}
RAY = {
    "headGroupSpec": POD,
    "workerGroupSpecs": [{"groupName": "gpu", "replicas": 1, "numOfHosts": 2, **POD}],
}
REPLICAS = {
    "PyTorchJob": {"Master": 1, "Worker": 2},
    "TFJob": {"Chief": 1, "PS": 1, "Worker": 1},
    "XGBoostJob": {"Master": 1, "Worker": 1},
    "PaddleJob": {"Worker": 2},
    "JAXJob": {"Worker": 2},
    "MPIJob": {"Launcher": 1, "Worker": 2},
}
# The spec of each, and the pod sets that it calls for.
JOBS: dict[str, tuple[Json, dict[str, int]]] = {
    **{
        kind: (
            {
                KINDS[kind].replica_specs: {
                    role: {"replicas": n, **POD} for role, n in roles.items()
                }
            },
            {role.lower(): count for role, count in roles.items()},
        )
        for kind, roles in REPLICAS.items()
    },
    "JobSet": (
        {
            "replicatedJobs": [
                {"name": "driver", "template": {"spec": POD}},
                {"name": "workers", "replicas": 2, "template": {"spec": POD}},
            ]
        },
        {"driver": 1, "workers": 2},
    ),
    "RayCluster": (RAY, {"head": 1, "gpu": 2}),
    "RayService": ({"rayClusterConfig": RAY}, {"head": 1, "gpu": 2}),
    "RayJob": (
        {"rayClusterSpec": RAY, "shutdownAfterJobFinishes": True},
        {"head": 1, "gpu": 2, "submitter": 1},
    ),
}
ENDLESS = ("raycluster", "rayservice")


@pytest.fixture
def operator(kueue: KueueSite) -> Iterator[Operator]:
    operator = Operator(kueue)
    yield operator
    operator.clear()


def of_kind(kind: str, spec: Json, name: str = "") -> Json:
    return queued(manifest(KINDS[kind].api_version, kind, name or kind.lower(), spec))


def placed(site: KueueSite) -> Counter[tuple[str, str, str]]:
    """The pods, by job, pod set, and the node that they run on or else their phase."""
    return Counter(
        (
            root_of(each),
            each["metadata"]["labels"].get(f"{K}podset"),
            each["spec"]["nodeName"] if phase == "Running" else phase,
        )
        for each in site.api.list("pods")
        for phase in [each["status"]["phase"]]
    )


def test_jobs_are_admitted_evicted_restored_and_finished(
    kueue: KueueSite, operator: Operator
) -> None:
    def expect_all_on(flavor: str) -> None:
        wanted = {
            # It asks for no GPU, so it gets no flavor.
            (kind.lower(), role, "plain" if role == "submitter" else flavor): count
            for kind, (_, sets) in JOBS.items()
            for role, count in sets.items()
        }
        operator.expect(lambda: placed(kueue), wanted)

    def expect_all(wanted: str) -> None:
        operator.expect(kueue.states, {kind.lower(): wanted for kind in JOBS})

    kueue.start(
        *pool("a", 32),
        *pool("b", 32),
        node("plain", 0),
        *queues("team", {"a": 32, "b": 0}),
        resources={"excludeResourcePrefixes": ["cpu", "memory"]},
    )
    stored = kueue.api.create_all(of_kind(kind, spec) for kind, (spec, _) in JOBS.items())
    expect_all_on("a")
    expect_all("Admitted")
    workloads = kueue.workloads()
    for each in stored:
        workload = workloads[title(each)]
        sets = [(each["name"], each["count"]) for each in workload["spec"]["podSets"]]
        assert sets == [*JOBS[each["kind"]][1].items()]
        assert workload["metadata"]["name"] == workload_name(each)
    operator.expect(kueue.usage, {"a": 27, "b": 0})

    kueue.edit("clusterqueues", "team", stopPolicy="HoldAndDrain")
    expect_all("Suspended")
    assert not kueue.api.list("pods", fieldSelector="status.phase=Running")
    for each in stored:
        kueue.expect_restored(each)

    kueue.edit("clusterqueues", "team", stopPolicy="None", resourceGroups=gpu_groups(a=0, b=32))
    expect_all_on("b")
    for each in kueue.api.list("pods"):
        if root_of(each) not in ENDLESS:
            kueue.cluster.kubelet.finish(each["metadata"]["name"])
    ended = {kind.lower(): "Succeeded" for kind in JOBS} | dict.fromkeys(ENDLESS, "Admitted")
    operator.expect(kueue.states, ended)
    operator.expect(kueue.usage, {"a": 0, "b": 6})
    for name in ENDLESS:
        kueue.api.delete(plural(name), name)
    operator.expect(kueue.usage, {"a": 0, "b": 0})
    assert not kueue.api.list("podgroups")


def test_a_leader_worker_set_has_a_workload_for_each_replica(
    kueue: KueueSite, operator: Operator
) -> None:
    def expect(states: list[str], pods: dict[tuple[str | None, str], int]) -> None:
        operator.expect(
            lambda: (sorted(map(state, kueue.api.list("workloads"))), placed(kueue)),
            (states, {("lws", *key): count for key, count in pods.items()}),
        )

    kueue.start(*pool("a"), *pool("b"), *queues("team", {"a": 4, "b": 0}))
    serving = {"spec": template(restart="Always")["spec"]}
    group = {"size": 3, "leaderTemplate": serving, "workerTemplate": serving}
    kueue.create(of_kind("LeaderWorkerSet", {"replicas": 2, "leaderWorkerTemplate": group}, "lws"))
    gated = (None, "Pending")
    expect(["Admitted", "WaitingForQuota"], {("leader", "a"): 1, ("worker", "a"): 2, gated: 3})

    kueue.edit("clusterqueues", "team", stopPolicy="HoldAndDrain")
    expect(["Suspended"] * 2, {gated: 6})
    kueue.edit("clusterqueues", "team", stopPolicy="None", resourceGroups=gpu_groups(a=0, b=6))
    expect(["Admitted"] * 2, {("leader", "b"): 2, ("worker", "b"): 4})

    kueue.edit("leaderworkersets", "lws", replicas=1)
    operator.expect(lambda: placed(kueue), {("lws", "leader", "b"): 1, ("lws", "worker", "b"): 2})
    operator.expect(kueue.usage, {"a": 0, "b": 3})


@pytest.mark.usefixtures("operator")
def test_a_train_job_is_held_and_told_why(kueue: KueueSite) -> None:
    kueue.start(*pool("a"), *queues("team", {"a": 8}))
    spec = {"runtimeRef": {"name": "torch"}}
    assert kueue.create(queued(manifest(TRAINER, "TrainJob", "tune", spec)))["spec"]["suspend"]
    assert "suspend" not in kueue.create(manifest(TRAINER, "TrainJob", "free", spec))["spec"]
    eventually(
        lambda: [conditions(each) for each in kueue.api.list("trainjobs")],
        [{}, {"QuotaReserved": "False Unsupported"}],
    )
    kueue.expect_rest()
    for name in ("free", "tune"):
        kueue.api.delete("trainjobs", name)
