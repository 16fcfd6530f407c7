"""Roles and segments, and the kinds of other platforms."""

import pytest
from manifests import QUEUE, classes, job, nodes, pod, pod_group, queue, settings, template, thing
from simulator import lint, simulate
from test_gangs import jobset, kubeflow, leader_worker_set, owner

KAI = "kai.scheduler/"


def annotated(holder, **annotations):
    """Annotates the template. Keys are KAI's, with underscores for dashes."""
    notes = {KAI + key.replace("_", "-"): str(value) for key, value in annotations.items()}
    holder.setdefault("metadata", {}).setdefault("annotations", {}).update(notes)


def pytorch(workers, least=None, **annotations):
    more = {"elasticPolicy": {"minReplicas": least}} if least else {}
    work = kubeflow("PyTorchJob", "pytorchReplicaSpecs", more, Worker=workers)
    annotated(work["spec"]["pytorchReplicaSpecs"]["Worker"]["template"], **annotations)
    return work


def lws(size, policy=None, **annotations):
    work = leader_worker_set(1)
    spec = work["spec"]["leaderWorkerTemplate"]
    spec |= {"size": size, "subGroupPolicy": policy}
    annotated(spec["workerTemplate"], **annotations)
    return work


def running_on(work, *gpus):
    return [len(simulate(nodes(1, n), queue("q", 64), work, until=10).placed()) for n in gpus]


def test_a_segment_that_the_minimum_reaches_into_starts_whole():
    assert running_on(pytorch(10, least=5, segment_size=4), 7, 8, 9, 16) == [0, 8, 9, 10]


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (pytorch(4, segment_size="two"), "segment-size: expected a number of pods above 0"),
        (pytorch(4, segment_size=0), "got '0'"),
        (
            pytorch(4, segment_topology_required_placement="rack"),
            "needs kai.scheduler/segment-size",
        ),
        (lws(4, {"subGroupSize": 5}), "expected from 2 to its size of 4, got 5"),
        (lws(4, segment_size=1), "expected from 2 to its size of 4, got 1"),
    ],
)
def test_a_bad_segment_size_holds_only_its_own_work(work, words):
    result = simulate(nodes(1), queue("q"), work, job("fine"))
    assert result.running() == {"fine": 1}
    assert result.why("work")[0] == "InvalidWorkload"
    assert words in result.why("work")[1]


def child_of(parent, name, labels=None, **more):
    made = pod(name, None, labels=labels, **more)
    return belongs(made, parent)


def belongs(child, parent):
    reference = {key: parent[key] for key in ("apiVersion", "kind")}
    reference |= {"name": parent["metadata"]["name"], "uid": "u", "controller": True}
    child["metadata"]["ownerReferences"] = [reference]
    return child


@pytest.mark.parametrize(
    ("workers", "reason"), [(20000, "GangIncomplete"), (20001, "InvalidWorkload")]
)
def test_there_may_be_ten_thousand_segments(workers, reason):
    work = pytorch(workers, segment_size=2)
    result = simulate(nodes(1), queue("q"), work, child_of(work, "work-worker-0"), check=False)
    assert result.why("work")[0] == reason


def test_pods_that_run_stay_when_their_role_is_cut_into_segments():
    work = pytorch(4, segment_size=2)
    pods = [child_of(work, f"work-worker-{i}", spec={"nodeName": "n0"}) for i in range(4)]
    result = simulate(nodes(1), queue("q"), work, pods, until=600)
    assert (result.running(), result.events("evict")) == ({"work": 4}, [])


def test_a_pod_without_an_index_says_so():
    work = pytorch(2, segment_size=1)
    result = simulate(nodes(1), queue("q"), work, child_of(work, "nameless"))
    assert "has no index label" in result.why("work")[1]


def test_subgroups_that_cannot_mean_what_they_say_are_remarked_on():
    tree = [{"name": "a", "minMember": 2}, {"name": "b", "parent": "a", "minMember": 1}]
    _, _, findings = lint(queue("q"), pod_group("g", spec={"minSubGroup": 2, "subGroups": tree}))
    said = " ".join(message for _, name, message in findings if name == "g")
    assert "minSubGroup is 2, but it has only 1" in said
    assert "subgroup 'a': minMember is ignored" in said


def knative(least):
    notes = {"annotations": {"autoscaling.knative.dev/min-scale": str(least)}}
    return owner(
        "serving.knative.dev/v1", "Service", {"template": template() | {"metadata": notes}}
    )


def clique_set(replicas=1, group=None, **more):
    def clique(name, count, least):
        spec = {"replicas": count, "minAvailable": least, "podSpec": template()["spec"]}
        return {"name": name, "spec": spec}

    body = {"cliques": [clique("router", 2, 1), clique("shard", 2, 2)]} | more
    if group:
        body["podCliqueScalingGroups"] = [{"name": "model", "cliqueNames": ["shard"]} | group]
    return owner("grove.io/v1alpha1", "PodCliqueSet", {"replicas": replicas, "template": body})


NOTEBOOK = owner("kubeflow.org/v1beta1", "Notebook", {"template": template()})


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        (NOTEBOOK, [1, 1]),
        (knative(3), [0, 0, 3, 3]),
        (owner("run.ai/v1", "RunaiJob", {"parallelism": 2, "template": template()}), [1, 2, 2]),
        (clique_set(), [0, 0, 3, 4]),
        (clique_set(group={"replicas": 2}), [0, 2, 3, 4, 5, 6]),
    ],
)
def test_kinds_whose_pods_follow_from_their_manifest(work, expected):
    assert running_on(work, *range(1, len(expected) + 1)) == expected


def spot_request():
    request = owner("egx.nvidia.io/v1", "SPOTRequest", {})
    return [request, child_of(request, "p")]


@pytest.mark.parametrize(
    "work", [NOTEBOOK, knative(1), spot_request(), clique_set(priorityClassName="inference")]
)
def test_kinds_that_are_not_preemptible(work):
    assert simulate(nodes(1), queue("q"), work).why("work")[0] == "NonPreemptibleOverQuota"


def test_the_settings_give_a_kind_another_default():
    def running(entry, **labels):
        work = NOTEBOOK | {"metadata": NOTEBOOK["metadata"] | {"labels": {QUEUE: "q"} | labels}}
        config = settings(f"workloadDefaults: [{{typeName: Notebook, {entry}}}]")
        return simulate(nodes(1), queue("q"), classes(7), config, work).running()

    assert running("priorityName: p7") == {"work": 1}
    assert running("group: kubeflow.org, preemptibility: preemptible") == {"work": 1}
    assert running("group: kubeflow.or, priorityName: p7") == {}
    assert running("priorityName: p7", priorityClassName="build") == {}


def test_knatives_gangs_can_be_turned_off_while_pods_wait():
    result = simulate(nodes(1, 2), queue("q", 8), knative(3), settings("knativeGangs: false", at=9))
    assert result.times("bind") == [9, 9]


def test_each_revision_is_a_gang_of_its_own():
    service = knative(9)
    objects = [service]
    for name, least in (("old", "1"), ("new", "3")):
        notes = {"autoscaling.knative.dev/min-scale": least}
        revision = belongs(
            thing("serving.knative.dev/v1", "Revision", name, annotations=notes), service
        )
        deployment = thing("apps/v1", "Deployment", name, {"replicas": 2, "template": template()})
        revision["spec"] = template()["spec"]
        objects += [revision, belongs(deployment, revision)]
    result = simulate(nodes(1), queue("q", 8), objects)
    assert set(result.placed()) == {"old-0", "old-1"}
    assert result.pods["new-0"]["podGroup"].startswith("pg-new-")
    assert result.pods["new-0"]["reason"] == "GangIncomplete"


@pytest.mark.parametrize(("count", "placed"), [(2, 2), ("3", 0)])
def test_an_aml_job_needs_its_node_count(count, placed):
    spec = {"job": {"options": {"envs": {"AZUREML_NODE_COUNT": count}}}}
    work = owner("amlarc.azureml.com/v1alpha1", "AmlJob", spec)
    result = simulate(nodes(1), queue("q"), work, child_of(work, "a"), child_of(work, "b"))
    assert len(result.placed()) == placed


def test_a_spark_driver_and_its_executors_share_a_group():
    labels = {"spark-app-name": "pi", "spark-app-selector": "spark-1f"}
    driver = pod("driver", labels=labels)
    result = simulate(nodes(1), queue("q"), driver, child_of(driver, "executor", labels))
    assert {(p["podGroup"], p["queue"], p["phase"]) for p in result.pods.values()} == {
        ("spark-1f", "q", "Running")
    }


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [
        ("argoproj.io/v1alpha1", "Workflow"),
        ("nvidia.com/v1alpha1", "DynamoGraphDeployment"),
        ("run.ai/v2alpha1", "TrainingWorkload"),
    ],
)
def test_what_a_wrapper_owns_inherits_what_it_lacks(api_version, kind):
    wrapper = owner(api_version, kind, {}, annotations={KAI + "batch-min-member": "9"})
    steps = [child_of(wrapper, "a"), child_of(wrapper, "b", {QUEUE: "other"})]
    gang = belongs(job("gang", None, pods=9), wrapper)
    result = simulate(nodes(1), queue("q"), queue("other"), wrapper, steps, gang)
    assert set(result.placed()) == {"a", "b"}
    assert [result.pods[name]["queue"] for name in ("a", "b", "gang-0")] == ["q", "other", "q"]
    assert len({each["podGroup"] for each in result.pods.values()}) == 3


def test_a_train_job_has_the_gang_of_its_job_set():
    wrapper = owner("trainer.kubeflow.org/v1alpha1", "TrainJob", {})
    inner = belongs(jobset(), wrapper)
    inner["metadata"]["labels"] = {}
    assert running_on([wrapper, inner], 4, 5) == [0, 5]


def test_an_owner_whose_pods_are_unknown_is_skipped_with_a_warning():
    service = thing("v1", "Service", "web")
    result = simulate(nodes(1), owner("argoproj.io/v1alpha1", "Workflow", {}), service)
    assert result.warnings.count("it is skipped") == 1


def test_work_that_was_bound_in_another_group_stays_in_its_queue():
    wrapper = owner("argoproj.io/v1alpha1", "Workflow", {})
    notes = {"pod-group-name": "pg-work-u", "allot.scheduler/queue": "moved"}
    step = child_of(wrapper, "a", spec={"nodeName": "n0"}, annotations=notes)
    assert simulate(nodes(1), queue("q"), queue("moved"), wrapper, step).gpus()["moved"] == 1
