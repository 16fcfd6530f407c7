"""Time limits: what counts, the warning, how each kind of owner ends, and that none is escaped."""

import pytest
from kueue import K, cluster_queue, priorities, queued
from manifests import job, member, nodes, pod, pod_group, queue, settings, shard, template, thing
from runai import department, project
from simulator import as_json, run, simulate

LIMIT = "allot.scheduler/time-limit"
IN_PROJECT = {"project": "p"}
BUILD = IN_PROJECT | {"priorityClassName": "build"}
AT_ONCE = shard({"actions": {"reserve": {"after": "0s"}}})


def limits(train=None, interactive=None):
    return {"trainJobTimeLimitSecs": train, "interactiveJobTimeLimitSecs": interactive}


def lab(train=600, interactive=300, **more):
    return project("p", 8, spec=limits(train, interactive), **more)


def work(name="j", limit=None, labels=None, **more):
    annotations = {LIMIT: limit} if limit else {}
    return job(name, None, labels=IN_PROJECT | (labels or {}), annotations=annotations, **more)


def play(*objects, until=None):
    return simulate(nodes(1), objects, until=until)


def stops(result, workload=None):
    return [e["time"] for e in result.events("evict", workload) if e["reason"] == "TimedOut"]


def notices(result):
    return [(n["time"], n["kind"], n["reason"]) for n in result.raw["notices"]]


@pytest.mark.parametrize(
    ("priority", "ends"),
    [
        *((name, [600]) for name in (None, "train", "very-low", "medium", "very-high")),
        *((name, [300]) for name in ("build", "build-preemptible", "interactive-preemptible")),
        ("inference", []),
    ],
)
def test_each_class_has_its_limit(priority, ends):
    assert stops(play(lab(), work(priority=priority))) == ends


@pytest.mark.parametrize(
    ("priority", "borrows"),
    [("interactive-preemptible", True), ("medium-high", True), ("build", False), ("high", False)],
)
def test_only_preemptible_classes_borrow(priority, borrows):
    by_label = work("a", gpus=2, priority=priority)
    by_spec = work("b", gpus=2, spec={"priorityClassName": priority})
    result = play(project("p", 1), by_label, by_spec)
    assert result.running() == ({"a": 1, "b": 1} if borrows else {})


def test_the_newer_classes_rank_in_their_order():
    names = ["very-low", "low", "train", "medium-low", "interactive-preemptible", "medium"]
    names += ["medium-high", "build", "high", "very-high"]
    result = play(project("p", 8), [work(name, gpus=8, priority=name, run=1) for name in names])
    assert [event["workload"] for event in result.events("bind")] == names[::-1]


@pytest.mark.parametrize(
    ("own", "of_project", "of_department", "ends"),
    [("100s", 600, 900, 100), ("2h", 600, 900, 600), ("2h", 900, 500, 500), (None, None, 500, 500)],
)
def test_the_least_limit_counts(own, of_project, of_department, ends):
    above = department("d", 8, spec=limits(of_department))
    assert stops(play(above, lab(of_project, department="d"), work(limit=own))) == [ends]


def test_time_adds_up_across_a_preemption_and_the_queue_does_not_count():
    first = work("first", gpus=8, priority="build", run=50)
    urgent = work("urgent", gpus=8, priority="build", at=250, run=100)
    result = play(lab(), first, work(gpus=8), urgent)
    assert (result.times("bind", "j"), stops(result)) == ([50, 380], [780])
    assert notices(result) == [(720, "Job", "TimeLimitNear"), (780, "Job", "TimedOut")]
    assert [notice["message"] for notice in result.raw["notices"]] == [
        "it will be stopped in 1m, by its Project's time limit of 10m; save your work",
        "it has used up its Project's time limit of 10m, and is stopped",
    ]
    assert result.where("Pending") == []


def test_pods_side_by_side_count_once_and_pods_in_turn_add_up():
    result = play(lab(), work(pods=2, run=250, job={"completions": 10}))
    assert (result.times("bind"), stops(result)) == ([0, 0, 250, 250, 500, 500], [600, 600])


def test_work_that_finishes_at_its_limit_has_not_timed_out():
    assert [reason for *_, reason in notices(play(lab(), work(run=600)))] == ["TimeLimitNear"]


def test_the_table_shows_the_notices():
    _, out, _ = run("simulate", "-f", "-", stdin=as_json([nodes(1), lab(), work()]))
    assert "TimeLimitNear  it will be stopped in 1m" in out


def test_suspending_and_resuming_wins_nothing():
    edits = [(100, True), (1000, False), (2000, False)]
    result = play(lab(), work(), [work(at=at, job={"suspend": to}) for at, to in edits])
    assert (result.times("bind"), stops(result), result.pods) == ([0, 1000], [1500], {})


def test_resuming_timed_out_work_starts_nothing():
    result = play(lab(), work(), work(at=700, job={"suspend": False}))
    assert (result.times("bind"), result.pods) == ([0], {})


@pytest.mark.parametrize(
    "edit",
    [{"priorityClassName": "inference"}, {"priorityClassName": "train"}, {"project": "free"}],
)
def test_relabelling_wins_nothing(edit):
    result = play(lab(), project("free", 8), work(labels=BUILD), work(labels=BUILD | edit, at=100))
    assert stops(result) == [300]


def test_a_pod_that_is_edited_out_of_its_group_keeps_its_time():
    group = [pod_group("g", "p", {"minMember": 1, "priorityClassName": "build"})]
    gone = member("first", "g", until=100)
    stays = member("second", "g", at=200)
    moved = member("second", "other", at=250)
    other = pod_group("other", "p", {"minMember": 1, "priorityClassName": "inference"})
    result = play(lab(), group, other, gone, stays, moved)
    assert stops(result) == [400]


def test_editing_the_annotation_to_and_fro_wins_no_more_than_one_notice():
    edits = [work(limit=f"{599 - at % 20}s", at=at) for at in range(550, 900, 10)]
    assert stops(play(lab(), work(), edits)) == [600]


def replicated(kind, labels=BUILD, spec=None, **more):
    body = {"replicas": 2, "template": template()} | (spec or {})
    return thing("apps/v1", kind, "w", body, labels=labels, **more)


NOTEBOOK = thing("kubeflow.org/v1", "Notebook", "w", {"template": template()}, labels=IN_PROJECT)
ROLES = {"pytorchReplicaSpecs": {"Worker": {"replicas": 2, "template": template()}}}


@pytest.mark.parametrize(
    "owner",
    [
        *(replicated(kind) for kind in ("Deployment", "StatefulSet", "ReplicaSet")),
        NOTEBOOK,
        thing("kubeflow.org/v1", "PyTorchJob", "w", ROLES, labels=BUILD),
        thing("run.ai/v1", "RunaiJob", "w", {"template": template()}, labels=BUILD),
        pod("w", None, labels=BUILD),
    ],
    ids=lambda owner: owner["kind"],
)
def test_each_kind_is_warned_and_then_makes_no_more_pods(owner):
    result, kind = play(lab(), owner), owner["kind"]
    assert (set(stops(result)), result.pods) == ({300}, {})
    assert notices(result) == [(240, kind, "TimeLimitNear"), (300, kind, "TimedOut")]


def test_a_notebook_of_another_class_is_interactive_and_a_deployment_is_not():
    ranked = IN_PROJECT | {"priorityClassName": "low"}
    notebook = NOTEBOOK | {"metadata": NOTEBOOK["metadata"] | {"labels": ranked, "name": "n"}}
    result = play(lab(), notebook, replicated("Deployment", ranked))
    assert (stops(result), result.running()) == ([300], {"w": 2})


def test_new_pods_of_a_deployment_do_not_get_new_time():
    edits = [(100, 0), (500, 1), (2000, 1)]
    scaled = [replicated("Deployment", spec={"replicas": to}, at=at) for at, to in edits]
    result = play(lab(), replicated("Deployment"), scaled)
    assert (result.times("bind"), stops(result), result.running()) == ([0, 0, 500], [700], {})


def test_a_stateful_set_that_would_lose_its_volumes_is_not_scaled_down():
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    result = play(lab(), replicated("StatefulSet", spec=policy))
    assert stops(result) == [300, 300]
    assert result.why("w") == (
        "TimedOut",
        "its workload has used up its Project's time limit of 5m",
    )


def test_a_cron_job_loses_one_run_and_goes_on():
    spec = {"schedule": "0 * * * *", "concurrencyPolicy": "Forbid"}
    spec["jobTemplate"] = {"spec": {"template": template()}}
    result = play(lab(), thing("batch/v1", "CronJob", "c", spec, labels=IN_PROJECT), until=8000)
    assert (result.times("bind"), stops(result), result.pods) == ([3600, 7200], [4200, 7800], {})


def test_raising_the_annotation_resumes_the_owner_for_the_rest():
    sets = [
        replicated("StatefulSet", annotations={LIMIT: limit}, at=at)
        for at, limit in ((0, "60s"), (500, "100s"))
    ]
    result = play(project("p", 8), work(limit="60s"), work(limit="100s", at=500), sets)
    assert (result.times("bind", "j"), stops(result, "j")) == ([0, 500], [60, 550])
    assert result.times("bind", "w") == [0, 0, 500, 500]


def test_a_longer_limit_of_the_project_waits_for_a_resume():
    result = play(lab(), work(), lab(1000, at=700), work(at=900, job={"suspend": False}))
    assert (result.times("bind"), stops(result)) == ([0, 900], [600, 1300])


@pytest.mark.parametrize("before", [None, 86400])
def test_a_new_or_lowered_limit_gives_its_whole_notice(before):
    result = play(lab(before), work(), lab(3600, at=5000))
    assert notices(result) == [(5000, "Job", "TimeLimitNear"), (5360, "Job", "TimedOut")]


def test_a_limit_that_is_lifted_in_time_stops_nothing():
    result = play(lab(), work(), lab(None, at=590))
    assert (stops(result), result.running()) == ([], {"j": 1})


@pytest.mark.parametrize(("of_project", "ends"), [(None, []), (600, [600])])
def test_a_budget_holds_back_only_the_annotation(of_project, ends):
    budget = thing("policy/v1", "PodDisruptionBudget", "b", {"maxUnavailable": 0, "selector": {}})
    assert stops(play(lab(of_project), budget, work(limit="100s"))) == ends


def test_the_administrators_pause_holds_back_every_limit():
    paused = [settings("evictions: {paused: true}"), settings("{}", at=900)]
    assert stops(play(lab(), paused, work())) == [900]


@pytest.mark.parametrize(("suspended_at", "free_at"), [(None, 900), (10, 600)])
def test_a_long_grace_period_is_cut_short(suspended_at, free_at):
    slow = {"gpus": 8, "spec": {"terminationGracePeriodSeconds": 99999}}
    edit = [work(at=suspended_at, job={"suspend": True}, **slow)] if suspended_at else []
    result = play(lab(), work(**slow), edit, work("next", at=1, run=1))
    assert result.times("bind", "next") == [free_at]


def test_backfill_and_the_expected_start_use_what_is_left():
    """`used` has 100 s left of its 300, and `fresh` all of them. The room is needed at 1180."""

    def used(**more):
        return work("used", labels=BUILD, **more)

    past = [used(), used(at=200, job={"suspend": True}), used(at=1000, job={"suspend": False})]
    first = work("first", labels=BUILD, gpus=4, at=880)
    big = work("big", priority="high", gpus=8, at=890)
    fresh = work("fresh", labels=BUILD, at=1000)
    result = play(AT_ONCE, lab(), past, first, big, fresh, until=1001)
    assert result.running() == {"first": 1, "used": 1}
    assert result.why("big")[1].endswith("expected to start by 1180 s")


def in_kueue(limit, **more):
    return queued("j", "q", annotations={LIMIT: limit}, **more)


def test_kueue_warns_ends_and_takes_a_raise():
    team = cluster_queue("q", 1, preemption={"withinClusterQueue": "LowerPriority"})
    urgent = queued("urgent", "q", priority=5, at=60, run=110)
    result = play(team, priorities(5), in_kueue("200s"), urgent, in_kueue("300s", at=1000))
    assert (result.times("admit", "j"), stops(result)) == ([0, 200, 1000], [340, 1100])
    assert [time for time, *_ in notices(result)] == [280, 340, 1040, 1100]


def test_kueue_ends_at_the_shorter_of_its_two_limits():
    label = {K + "max-exec-time-seconds": "100"}
    ends = [play(cluster_queue("q", 1), in_kueue(own, labels=label)) for own in ("50s", "500s")]
    assert [result.times("evict") for result in ends] == [[50], [100]]


def test_kueue_names_a_malformed_limit():
    result = play(cluster_queue("q", 1), in_kueue("soon"))
    assert "expected a duration" in result.raw["workloads"][0]["message"]


def test_a_reservation_knows_when_kueues_work_ends():
    others = [AT_ONCE, queue("k", 8), job("big", "k", gpus=8, priority="build", at=1)]
    result = play(cluster_queue("q", 4), in_kueue("200s", gpus=4), others, until=10)
    assert result.why("big")[1].endswith("expected to start by 200 s")
