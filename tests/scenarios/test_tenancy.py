"""Tenants stay in their lanes, in every dialect, and what runs outside them is reported."""

import pytest
from kueue import cluster_queue, cohort, flavor, local_queue, priorities, queued, waits
from manifests import classes, job, member, nodes, pod, pod_group, queue, settings
from runai import department, namespace, project, work
from simulator import as_json, flatten, lint, run, simulate

NAMESPACES = "allot.scheduler/namespaces"
HIGHEST = "allot.scheduler/max-priority"
IMPOSE = {"runai/enforce-scheduler-name": "true"}
ELSEWHERE = {"schedulerName": "default-scheduler"}


def annotated(obj, annotations, at=None):
    timing = {"allot.scheduler/submit-at": str(at)} if at else {}
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations | timing}}


def divided(rule, on):
    """A tree whose leaf is `t`, with the rule on one of its objects."""
    trees = [
        [queue("top", 8), queue("t", 8, parent="top")],
        [department("top", 8), project("t", 8, department="top")],
    ]
    tree = trees[on // 2]
    tree[on % 2] = annotated(tree[on % 2], rule)
    return tree, f"{tree[on % 2]['kind']} '{tree[on % 2]['metadata']['name']}'"


@pytest.mark.parametrize("on", range(4))
def test_a_queue_takes_work_only_from_its_namespaces(on):
    tree, culprit = divided({NAMESPACES: "vision, lab-*"}, on)
    places = ["vision", "lab-1", "vision-2", "lab"]
    result = simulate(nodes(1), tree, [job(name, "t", namespace=name) for name in places])
    assert set(result.running()) == {"vision", "lab-1"}
    assert result.why("lab") == (
        "NamespaceNotAllowed",
        f"{culprit} takes no work from namespace 'lab'; it is restricted to 'vision, lab-*'",
    )
    assert result.amounts("requested")["t"] == 2


@pytest.mark.parametrize("on", range(4))
@pytest.mark.parametrize("highest", ["100", "build"])
def test_a_queue_takes_work_only_up_to_a_priority(on, highest):
    tree, culprit = divided({HIGHEST: highest}, on)
    jobs = [job(name, "t", priority=name) for name in ("train", "build", "inference")]
    result = simulate(nodes(1), tree, jobs)
    assert set(result.running()) == {"train", "build"}
    assert result.why("inference") == (
        "PriorityNotAllowed",
        f"its priority, 125, is above the 100 that {culprit} allows",
    )


@pytest.mark.parametrize("on", ["Cohort", "ClusterQueue", "LocalQueue"])
@pytest.mark.parametrize(
    ("rule", "reason"),
    [({NAMESPACES: "other"}, "NamespaceNotAllowed"), ({HIGHEST: "p5"}, "PriorityNotAllowed")],
)
def test_kueue_s_queues_are_restricted_alike(on, rule, reason):
    objects = list(flatten([cohort("all"), cluster_queue("t", 8, "all")]))
    ruled = [annotated(each, rule) if each["kind"] == on else each for each in objects]
    lifted = [annotated(each, {}, at=30) for each in objects if each["kind"] == on]
    rest = [nodes(1), flavor("default"), priorities(5, 9), queued("j", "t", priority=9)]
    said, message = waits(simulate(rest, ruled), "j")
    assert said == reason
    assert f"{on} '" in message
    assert simulate(rest, ruled, lifted).times("bind") == [30]


def test_a_hand_written_pod_group_is_no_way_around():
    only = queue("q", 8, annotations={NAMESPACES: "other"})
    result = simulate(nodes(1), only, pod_group("g", spec={"minMember": 1}), member("m", "g"))
    assert result.why("g")[0] == "NamespaceNotAllowed"


def test_a_new_restriction_evicts_nothing_and_lifting_it_starts_work():
    edits = [queue("q"), queue("q", annotations={NAMESPACES: ""}, at=10), queue("q", at=30)]
    result = simulate(nodes(1), edits, job("early"), job("late", at=20))
    assert result.times("bind") == [0, 30]
    assert not result.events("evict")


@pytest.mark.parametrize(("rule", "running"), [({HIGHEST: "train"}, "owner"), ({}, "safe")])
def test_running_work_counts_as_having_at_most_the_highest_priority(rule, running):
    lowered = [queue("q", 8), queue("q", 0, annotations=rule, at=10), queue("other", 8)]
    jobs = [job("safe", pods=8, priority="build"), job("owner", "other", 8, at=20)]
    assert simulate(nodes(1), lowered, jobs).running() == {running: 8}


@pytest.mark.parametrize(
    "label", [{"priorityClassName": "build"}, {"kai.scheduler/preemptibility": "non-preemptible"}]
)
def test_a_new_label_does_not_make_borrowed_gpus_safe(label):
    jobs = [work("hog", "a", 8), work("hog", "a", 8, labels=label, at=10)]
    result = simulate(nodes(1), project("a"), project("b", 8), jobs, work("owner", "b", 8, at=20))
    assert result.running() == {"owner": 8}
    assert result.why("hog")[0] == "NonPreemptibleOverQuota"


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({NAMESPACES: "a;b"}, "got 'a;b'"),
        ({NAMESPACES: '["a"]'}, "expected namespaces such as"),
        ({NAMESPACES: "*-a"}, "got '*-a'"),
        ({HIGHEST: ""}, "expected a number or the name"),
        ({HIGHEST: "Very High"}, "got 'Very High'"),
    ],
)
def test_a_malformed_restriction_closes_the_queue(rule, words):
    reason, message = simulate(nodes(1), queue("q", annotations=rule), job("j")).why("j")
    assert (reason, words in message) == ("InvalidQueue", True), message
    status, _, findings = lint(annotated(local_queue("t"), rule))
    assert status == 1
    assert any(words in finding[2] for finding in findings)


def test_an_unknown_highest_class_holds_work_until_it_exists():
    objects = [nodes(1), queue("q", annotations={HIGHEST: "p60"}), job("j")]
    assert "class 'p60', which does not exist" in simulate(objects).why("j")[1]
    assert simulate(objects, annotated(classes(60)[0], {}, at=5)).times("bind") == [5]


def test_the_setting_keeps_projects_to_their_own_namespaces():
    teams = [
        department("lab"),
        project("a", department="lab"),
        project("b"),
        project("open", annotations={NAMESPACES: "runai-b"}),
        namespace("adopted", labels={"runai/queue": "a"}),
    ]
    jobs = [
        work("own", "a"),
        job("second-home", None, namespace="adopted"),
        work("poacher", "b", labels={"project": "a"}),
        work("by-queue-label", "b", labels={"kai.scheduler/queue": "a"}),
        work("by-department", "b", labels={"project": "lab"}),
        work("invited", "b", labels={"project": "open"}),
    ]
    assert len(simulate(nodes(1), teams, jobs).running()) == 6
    result = simulate(nodes(1), teams, jobs, settings("restrictProjects: true"))
    assert set(result.running()) == {"own", "second-home", "invited"}
    assert result.why("poacher") == (
        "NamespaceNotAllowed",
        "Project 'a' takes work only from its own namespaces, and 'runai-b' is not one of them",
    )
    lifted = simulate(nodes(1), teams, jobs, settings("restrictProjects: true", until=9))
    assert lifted.times("bind") == [0, 0, 0, 9, 9, 9]


def test_a_namespace_that_is_adopted_later_lets_its_work_start():
    homes = [namespace("lab"), namespace("lab", labels={"runai/queue": "a"}, at=7)]
    one = job("j", None, labels={"project": "a"}, namespace="lab")
    result = simulate(nodes(1), settings("restrictProjects: true"), project("a"), homes, one)
    assert result.times("bind") == [7]


def test_a_namespace_imposes_the_scheduler():
    homes = [namespace("runai-a", annotations=IMPOSE), namespace("runai-b")]
    jobs = [work(name, name, spec=ELSEWHERE) for name in "ab"]
    result = simulate(nodes(1), homes, project("a"), project("b"), jobs)
    assert result.gpus() == {"a": 1, "b": 0}
    assert result.why("b")[0] == "OtherScheduler"


def test_gpus_outside_any_queue_are_reported():
    bound = ELSEWHERE | {"nodeName": "n0"}
    objects = [nodes(1), queue("q"), job("in", pods=2)]
    objects += [pod("out", None, 3, spec=bound), pod("cpu-only", None, 0, spec=bound)]
    objects += [pod("ended", None, 1, spec=bound, run=5)]
    assert simulate(objects).raw["summary"]["gpusOutsideQueues"] == 3
    table = run("simulate", "-f", "-", stdin=as_json(objects))[1]
    assert "In use outside any queue: 3 GPUs." in table
    assert [finding for finding in lint(objects[:-1])[2] if finding[0] == "warning"] == [
        (
            "warning",
            "out",
            "it holds 3 GPUs outside any queue, since its scheduler is 'default-scheduler'",
        )
    ]
