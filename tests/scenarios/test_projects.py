"""Projects and Departments: their amounts, their namespaces and their node types."""

import pytest
from manifests import job, node, nodes, pod, queue, template, thing
from runai import department, namespace, project, work
from simulator import lint, simulate

from testbed import ROOT


def allocated(result):
    """By kind and name."""
    return {(q["kind"], q["name"]): q["allocated"]["nvidia.com/gpu"] for q in result.raw["queues"]}


@pytest.mark.parametrize(
    ("first", "second", "gpus"),
    [
        pytest.param({"deserved": 3}, {"deserved": 1}, (12, 4), id="by deserved GPUs"),
        pytest.param({"deserved": 3}, {}, (13, 3), id="at least 1"),
        pytest.param(
            {"deserved": 3, "spec": {"overQuotaWeight": "Low"}},
            {"deserved": 1, "spec": {"overQuotaWeight": 3}},
            (6, 10),
            id="by weight",
        ),
        pytest.param({"deserved": 3, "most": 5}, {"deserved": 1}, (5, 11), id="up to the cap"),
    ],
)
def test_idle_gpus_are_divided(first, second, gpus):
    teams = [project("a", **first), project("b", **second)]
    result = simulate(nodes(2), teams, work("x", "a", 16), work("y", "b", 16))
    assert tuple(result.gpus().values()) == gpus


def test_a_fractional_quota_holds_build_work_to_it():
    half = {"gpus": 0, "annotations": {"gpu-fraction": "0.5"}, "namespace": "runai-a"}
    pods = [pod(f"p{i}", None, priority="build", **half) for i in range(4)]
    result = simulate(nodes(1), project("a", 1.5), pods)
    assert len(result.running()) == 3
    reason, message = result.why("p3")
    assert reason == "NonPreemptibleOverQuota"
    assert "quota of project 'a' (1.5 of 1.5 GPUs used" in message


def test_a_department_caps_its_projects():
    teams = [department("lab", 4, 6), project("a", 2, department="lab")]
    result = simulate(nodes(1), teams, work("x", "a", 8))
    assert result.gpus() == {"lab": 6, "a": 6}
    assert "limit of department 'lab'" in result.why("x")[1]


def test_the_default_department_is_optional_and_any_other_is_awaited():
    teams = [project("a"), project("b", department="default"), project("c", department="lab")]
    jobs = [work(name, name, 2) for name in "abc"]
    result = simulate(nodes(1), teams, jobs)
    assert result.running() == {"a": 2, "b": 2}
    assert result.why("c") == (
        "ParentDoesNotExist",
        "project 'c' cannot be used: its department 'lab' does not exist",
    )
    later = simulate(nodes(1), teams, jobs, department("default", at=5), department("lab", at=5))
    assert later.gpus() == {"default": 4, "a": 2, "b": 2, "lab": 2, "c": 2}
    gone = simulate(nodes(1), teams[:1], department("default", most=1, until=5), jobs[0])
    assert gone.times("bind") == [0, 5]


@pytest.mark.parametrize(
    ("labels", "where", "kind"),
    [
        ({"project": "x"}, "default", "Project"),
        ({"kai.scheduler/queue": "x"}, "default", "Queue"),
        ({"runai/queue": "x"}, "default", "Queue"),
        ({}, "runai-x", "Project"),
        ({}, "adopted", "Project"),
        ({}, "of-kai", "Queue"),
    ],
)
def test_kinds_may_share_a_name(labels, where, kind):
    places = [
        namespace("adopted", labels={"runai/queue": "x"}),
        namespace("of-kai", labels={"kai.scheduler/queue": "x"}),
    ]
    one = job("j", None, labels=labels, namespace=where)
    result = simulate(nodes(1), places, one, queue("x"), project("x"), department("x"))
    assert [key for key, gpus in allocated(result).items() if gpus] == [(kind, "x")]


def test_a_name_finds_the_other_kind_when_its_own_is_missing():
    jobs = [job("j", "p"), job("k", None, labels={"project": "q"})]
    result = simulate(nodes(1), jobs, project("p", at=5), queue("q"))
    assert allocated(result) == {("Project", "p"): 1, ("Queue", "q"): 1}


def test_a_mistyped_project_gets_a_suggestion():
    result = simulate(nodes(1), project("vision"), job("j", None, labels={"project": "vison"}))
    assert result.why("j")[1] == "project 'vison' does not exist; did you mean 'vision'?"


def test_a_label_goes_before_the_name_of_a_namespace():
    taken = namespace("runai-a", labels={"runai/queue": "b"})
    objects = [nodes(1), project("a"), project("b"), taken, work("j", "a")]
    assert simulate(objects).gpus() == {"a": 0, "b": 1}
    (finding,) = lint(objects)[2]
    assert finding[:2] == ("warning", "a")
    assert "namespace 'runai-a' is labelled for another queue" in finding[2]


@pytest.mark.parametrize(("name", "cause"), [("a.b", "has a dot"), ("x" * 58, "is longer than")])
def test_a_name_that_makes_no_namespace_is_reported(name, cause):
    assert cause in lint(project(name))[2][0][2]
    assert not lint(project(name), namespace("own", labels={"runai/queue": name}))[2]


def test_deleting_a_project_stops_no_running_work():
    late = work("late", "a", at=20)
    result = simulate(nodes(1), project("a", 2, until=10), work("j", "a", 2), late)
    assert result.running() == {"j": 2}
    assert result.why("late")[0] == "QueueDoesNotExist"
    assert result.raw["summary"]["gpusOutsideQueues"] == 2


def test_a_guarantee_holds_across_dialects():
    jobs = [job("hog", "q", 8), work("owner", "a", 4, at=10)]
    assert simulate(nodes(1), queue("q"), project("a", 4), jobs).gpus() == {"q": 4, "a": 4}


def test_the_example_lends_and_takes_back():
    example = [ROOT / "examples/runai.yaml"]
    assert simulate(files=example, until=30).gpus() == {"lab": 8, "vision": 8, "speech": 0}
    assert simulate(files=example).gpus() == {"lab": 8, "vision": 5, "speech": 3}


def typed(*types):
    return [node(name, labels={"run.ai/type": name}) for name in types] + [node("plain")]


@pytest.mark.parametrize(
    ("priority", "allowed"),
    [
        ("train", {"a100", "h100"}),
        ("build", {"t4"}),
        ("build-preemptible", {"t4"}),
        ("inference", {"a100", "h100", "t4", "plain"}),
    ],
)
def test_node_types_confine_work_by_its_class(priority, allowed):
    lists = {"nodeAffinityTrain": ["a100", "h100"], "nodeAffinityInteractive": ["t4"]}
    team = project("a", 32, spec=lists)
    result = simulate(typed("a100", "h100", "t4"), team, work("j", "a", 4, 8, priority=priority))
    assert set(result.placed().values()) == allowed


def test_a_mistyped_node_type_gets_the_list():
    wish = work("j", "a", spec={"nodeSelector": {"run.ai/type": "a10O"}})
    message = simulate(typed("t4", "a100"), project("a"), wish).why("j")[1]
    assert message.endswith("; no node is of type 'a10O', but there are a100, t4")


@pytest.mark.parametrize(("highest", "evictions"), [("build", 1), ("inference", 0)])
def test_a_low_class_of_deployment_escapes_no_limit_where_inference_is_barred(highest, evictions):
    rule = {"allot.scheduler/max-priority": highest}
    team = project("a", 8, spec={"trainJobTimeLimitSecs": 600}, annotations=rule)
    spec = {"replicas": 1, "template": template()}
    labels = {"priorityClassName": "low"}
    server = thing("apps/v1", "Deployment", "s", spec, labels=labels, namespace="runai-a")
    result = simulate(nodes(1), team, server)
    assert [event["reason"] for event in result.events("evict")] == ["TimedOut"] * evictions


def test_a_department_narrows_the_node_types_and_the_message_lists_both():
    teams = [
        department("lab", spec={"nodeAffinityTrain": ["h100", "t4"]}),
        project("a", department="lab", spec={"nodeAffinityTrain": ["a100", "h100"]}),
    ]
    result = simulate(typed("a100", "h100", "t4"), teams, work("j", "a", 2, 8))
    assert list(result.placed().values()) == ["h100"]
    assert result.why("j")[1].endswith(
        "3 are not of a node type that its project allows; "
        "project 'a' keeps training work to node types a100, h100; "
        "department 'lab' keeps training work to node types h100, t4"
    )


def test_a_selector_chooses_only_within_the_list_and_an_edit_applies_at_once():
    wish = work("j", "a", spec={"nodeSelector": {"run.ai/type": "t4"}})
    before = project("a", spec={"nodeAffinityTrain": ["a100"]})
    after = project("a", spec={"nodeAffinityTrain": ["a100", "t4"]}, at=30)
    assert simulate(typed("a100", "t4"), before, after, wish).times("bind") == [30]
    assert "node type a100" in lint(typed("a100", "t4"), before, wish)[2][0][2]


@pytest.mark.parametrize(
    ("spec", "severity", "words"),
    [
        ({"deservedGpus": "many"}, "error", "spec.deservedGpus: "),
        ({"maxAllowedGpus": -2}, "error", "spec.maxAllowedGpus: expected 0 or more"),
        ({"overQuotaWeight": "Huge"}, "error", "None, Low, Medium and High"),
        ({"trainJobTimeLimitSecs": -5}, "error", "expected 0 (no limit)"),
        ({"trainJobTimeLimitSecs": 2**62}, "error", "at most 36500 days"),
        ({"interactiveJobTimeLimitSecs": "8h"}, "error", "expected a whole number"),
        ({"nodeAffinityTrain": "a100"}, "error", "expected a list"),
        ({"nodeAffinityTrain": [{}]}, "error", "expected the names of node types"),
        ({"deservedGPUs": 4}, "warning", "did you mean 'deservedGpus'?"),
        ({"deservedGpus": 4, "maxAllowedGpus": 2}, "warning", "is below its quota"),
        ({"nodeAffinityType": "Train"}, "note", "names no node type"),
        ({"interactiveJobMaxIdleDurationSecs": 60}, "note", "does not measure"),
    ],
)
def test_lint_names_what_is_wrong_or_ignored(spec, severity, words):
    status, _, findings = lint(project("a", spec=spec))
    assert [(each[0], words in each[2]) for each in findings] == [(severity, True)], findings
    assert status == (severity == "error")


def story(shared, *arrivals):
    cluster = [node("n0"), node("n1"), node("n2", 4)]
    start = [work("alpha", "team-alpha", 12), work("beta", "team-beta", 4)]
    guide = shared / "guides/runai-quotas.yaml"
    return simulate(
        cluster, start, work("gamma", "team-gamma", 4), arrivals, files=[guide], until=3600
    )


def test_the_guide_s_story_ends_with_each_team_at_its_quota(shared):
    assert story(shared).running() == {"alpha": 12, "beta": 4, "gamma": 4}
    result = story(shared, work("more", "team-beta", 8, at=60))
    assert result.running() == {"alpha": 8, "beta": 4, "more": 4, "gamma": 4}
    assert [event["workload"] for event in result.events("evict")] == ["alpha"] * 4


@pytest.mark.parametrize("shape", [{"pods": 1, "gpus": 8}, {"pods": 8, "gang": 8}])
def test_the_story_s_job_evicts_nothing_if_it_needs_all_eight_at_once(shared, shape):
    result = story(shared, work("big", "team-beta", at=60, **shape))
    assert result.running() == {"alpha": 12, "beta": 4, "gamma": 4}
    assert not result.events("evict")


def test_the_story_s_job_starts_once_its_team_s_other_work_has_ended(shared):
    ended = work("beta", "team-beta", 4, at=1, until=120)
    result = story(shared, ended, work("big", "team-beta", 8, gang=8, at=60))
    assert result.running() == {"alpha": 8, "big": 8, "gamma": 4}
    assert result.times("bind", "big") == [150] * 8
