"""Who is evicted, for whom and when. Claimants arrive at 100 s unless a test says otherwise."""

import random

import pytest
from manifests import (
    classes,
    job,
    member,
    node,
    nodes,
    pod,
    pod_group,
    queue,
    settings,
    shard,
    thing,
)
from simulator import lint, simulate


def singles(name, queue, count, gpus=1, **more):
    return [job(f"{name}{i}", queue, gpus=gpus, **more) for i in range(count)]


def evicted(result):
    return [(event["workload"], event["time"]) for event in result.events("evict")]


def budget(selector, **spec):
    return thing(
        "policy/v1", "PodDisruptionBudget", "b", {"selector": {"matchLabels": selector}} | spec
    )


def labelled(work, **labels):
    work["spec"]["template"]["metadata"] = {"labels": labels}
    return work


def test_l1_the_victim_does_not_win_its_place_back():
    work = [job("a1", "a", gpus=4), job("b1", "b"), job("b2", "b", gpus=4, at=100)]
    result = simulate(nodes(1), queue("a", 3), queue("b", 5), work, until=800)
    (event,) = result.events("evict")
    assert (event["pod"], event["time"], event["reason"], event["by"]) == (
        "a1-0",
        100,
        "Reclaimed",
        "b2",
    )
    assert (result.times("bind"), result.gpus()) == ([0, 0, 130], {"a": 0, "b": 5})


def test_e1_enough_in_total_but_not_on_one_node():
    def on(name):
        here = {"nodeSelector": {"at": name}}
        return [
            job(f"{name}-firm", gpus=6, priority=100, spec=here),
            singles(name, "q", 2, spec=here),
        ]

    cluster = [node(name, labels={"at": name}) for name in "ab"]
    work = [job("big", gpus=4, priority=75, at=100), job("small", priority=60, at=200)]
    result = simulate(
        cluster, classes(60, 75, 100), queue("q", 16), on("a"), on("b"), work, until=900
    )
    assert [(event["by"], event["time"]) for event in result.events("evict")] == [("small", 200)]
    assert (result.times("bind", "small"), result.times("bind", "big")) == ([230], [])


def test_e2_elastic_work_shrinks_before_it_dies():
    work = [job("elastic", pods=8, gang=2)]
    work += [
        job(name, gpus=gpus, priority=75, at=at)
        for name, gpus, at in [("x", 3, 100), ("z", 4, 200)]
    ]
    result = simulate(nodes(1), classes(75), queue("q", 8), work, until=900)
    assert result.times("evict") == [100] * 3 + [200] * 5
    assert result.running() == {"x": 1, "z": 1}


def test_s2_a_protected_bystander_does_not_stop_a_reclaim():
    tree = [queue("dept", 4), queue("web", 4, parent="dept"), queue("batch", parent="dept")]
    lab = [queue("lab", 4, spec={"priority": 50}), singles("lab", "lab", 2, priority=10, at=1)]
    work = [singles("batch", "batch", 6), job("site", "web", gpus=3, at=100)]
    result = simulate(nodes(1), classes(10), tree, lab, work, until=800)
    assert evicted(result) == [("batch5", 100), ("batch4", 100), ("batch3", 100)]
    assert result.gpus() == {"dept": 6, "web": 3, "batch": 3, "lab": 2}


def test_the_twenty_gpu_story():
    teams = [queue("alpha", 8, 16), queue("beta", 8, 12), queue("gamma", 4, 32)]
    work = [singles("a", "alpha", 3, 4), job("b", "beta", gpus=4), job("g", "gamma", gpus=4)]
    result = simulate(nodes(5, 4), teams, work, singles("more", "beta", 2, 4, at=100))
    assert (evicted(result), result.gpus()) == ([("a2", 100)], {"alpha": 8, "beta": 8, "gamma": 4})


def test_reclaim_for_fair_share_across_a_deep_tree():
    def chain(name, weight):
        names = [f"{name}{depth}" for depth in range(5)]
        return [
            queue(n, weight=weight, parent=p) for n, p in zip(names, [None, *names], strict=False)
        ]

    work = [job("first", "a4", 8), job("second", "b4", 8, at=100)]
    result = simulate(nodes(1), chain("a", 1), chain("b", 3), work)
    assert (result.running(), result.times("evict")) == ({"first": 2, "second": 6}, [100] * 6)


def test_reclaim_makes_room_under_a_parents_limit():
    tree = [queue("dept", 4, 4), queue("a", 2, parent="dept"), queue("b", 2, parent="dept")]
    result = simulate(nodes(2), tree, job("first", "a", 4), job("second", "b", gpus=2, at=100))
    assert (result.running(), result.times("bind", "second")) == ({"first": 2, "second": 1}, [130])


@pytest.mark.parametrize(("borrower_can_serve", "victim"), [(True, "borrower"), (False, "within")])
def test_a_leaf_within_its_guarantee_is_the_last_resort(borrower_can_serve, victim):
    tree = [
        queue("dept", 4),
        queue("x", 4, parent="dept"),
        queue("z", parent="dept"),
        queue("lab", 4),
    ]
    cluster = [node("a", 4), node("b", 4, labels={} if borrower_can_serve else {"old": "yes"})]
    terms = [{"matchExpressions": [{"key": "old", "operator": "DoesNotExist"}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    picky = job("picky", "lab", gpus=4, at=100, spec={"affinity": {"nodeAffinity": required}})
    work = [job("within", "x", gpus=4, priority=10), job("borrower", "z", gpus=4), picky]
    assert evicted(simulate(cluster, classes(10), tree, work))[0] == (victim, 100)


def test_non_preemptible_work_is_never_a_victim():
    queues = [queue("a", 8), queue("a", 0, at=50), queue("b", 8)]
    result = simulate(
        nodes(1), queues, job("firm", "a", 8, priority="build"), job("owner", "b", at=100)
    )
    assert (evicted(result), result.running()) == ([], {"firm": 8})


def test_a_tie_evicts_nothing():
    work = [
        job("first", "a", gpus=8),
        job("second", "b", gpus=8, at=100),
        job("third", "a", at=100),
    ]
    assert evicted(simulate(nodes(1), queue("a"), queue("b"), work, until=2000)) == []


def test_a_gang_goes_whole():
    result = simulate(
        nodes(2), queue("a"), queue("b", 1), job("gang", "a", 4, 4, gang=4), job("x", "b", at=100)
    )
    assert (evicted(result), result.running()) == ([("gang", 100)] * 4, {"x": 1})


def test_a_cpu_hog_gives_way_to_guaranteed_gpus():
    hog = job("hog", "a", 8, 0, asks={"cpu": 8})
    work = job("training", "b", gpus=4, asks={"cpu": 40}, at=100)
    result = simulate(nodes(1), queue("a", 4), queue("b", 4), hog, work, until=900)
    assert (result.running(), result.times("evict")) == ({"hog": 3, "training": 1}, [100] * 5)


def test_room_on_its_way_is_counted():
    work = [
        job("leaving", "a", gpus=4, until=90),
        job("staying", "a", gpus=4),
        job("x", "b", gpus=4, at=100),
    ]
    result = simulate(nodes(1), queue("a"), queue("b", 8), work)
    assert (evicted(result), result.times("bind", "x")) == ([], [120])


def test_held_room_is_not_given_to_others():
    slow = job("slow", "a", gpus=4, spec={"terminationGracePeriodSeconds": 100})
    work = [slow, job("x", "b", gpus=8, at=100), job("quick", "b", priority=75, at=110)]
    during = simulate(nodes(1), classes(75), queue("a"), queue("b", 9), work, until=150)
    assert (during.running(), during.why("x")[0]) == ({}, "WaitingForRoom")
    assert "8 held for other work" in during.why("quick")[1]


def test_the_fewest_gpus_then_the_lowest_priority_then_the_least_work_is_lost():
    def victim(*work):
        claimant = job("x", gpus=2, priority=90, at=100)
        return evicted(simulate(nodes(1, 6), classes(10, 90), queue("q"), work, claimant))

    assert victim(pod("large", gpus=4, priority=10), pod("small", gpus=2)) == [("small", 100)]
    # An owned one would come back and preempt the large one too.
    assert victim(job("large", gpus=4, priority=10), job("small", gpus=2)) == [("large", 100)]
    assert victim(job("low", gpus=2, priority=10), singles("j", "q", 2, 2, at=5)) == [("low", 100)]
    assert victim(job("new", gpus=2, at=9), singles("j", "q", 2, 2, at=5)) == [("new", 100)]


def test_a_budget_is_checked_for_the_whole_gang():
    def run(allowed):
        gang = labelled(job("gang", "a", 4, 2, gang=4), app="g")
        work = [gang, budget({"app": "g"}, maxUnavailable=allowed), job("x", "b", at=100)]
        return simulate(nodes(1), queue("a"), queue("b", 1), work).times("evict")

    assert (run(3), run("100%")) == ([], [100] * 4)


def test_a_budget_turns_the_choice_to_other_victims():
    work = [job("plain", "a", 4), labelled(job("guarded", "a", 4, at=5), app="g")]
    claimant = job("x", "b", gpus=5, at=100)
    result = simulate(
        nodes(1), queue("a"), queue("b", 8), work, budget({"app": "g"}, minAvailable=3), claimant
    )
    assert result.running() == {"guarded": 3, "x": 1}


@pytest.mark.parametrize(
    ("claimant", "victim", "at"), [("x2", "x1", 30), ("z", "x1", 600), ("x1", "z", 120)]
)
def test_the_minimum_runtime_is_found_where_the_paths_part(claimant, victim, at):
    def leaf(name, parent, runtime=None):
        return queue(name, parent=parent, spec={"reclaimMinRuntime": runtime})

    tree = [leaf("root", None, "10m"), leaf("x", "root"), leaf("z", "root", "2m")]
    tree += [leaf("x1", "x", "30s"), leaf("x2", "x")]
    work = [job("first", victim, gpus=8), job("second", claimant, at=1)]
    assert simulate(nodes(1), tree, work).times("evict") == [at]


def test_protected_elastic_work_still_shrinks():
    policy = shard({"minRuntime": {"preemptMinRuntime": "5m"}})
    work = [
        job("elastic", pods=8, gang=2),
        job("x", gpus=6, priority=75, at=100),
        job("z", priority=75, at=200),
    ]
    assert (
        simulate(nodes(1), policy, classes(75), queue("q"), work).times("evict")
        == [100] * 6 + [300] * 2
    )


def test_a_preemption_delay_restrains_the_claimant():
    patient = job("x", priority=75, at=100, annotations={"kai.scheduler/preemption-delay": "2m"})
    objects = [nodes(1), classes(75), queue("q"), job("first", gpus=8), patient]
    assert "evict nothing before 220 s" in simulate(objects, until=150).why("x")[1]
    assert simulate(objects).times("evict") == [220]


def test_a_cap_spreads_evictions_over_minutes():
    work = [job("first", "a", 8), job("x", "b", gpus=5, at=100)]
    result = simulate(
        nodes(1), settings("evictions: {maxPerMinute: 2}"), queue("a"), queue("b", 8), work
    )
    assert (result.times("evict"), result.times("bind", "x")) == ([100, 100, 160, 160, 220], [250])


@pytest.mark.parametrize(
    ("policy", "reclaims", "preempts"),
    [
        (settings("preemption: {enabled: true}"), True, True),
        (settings("preemption: {enabled: false, crossQueue: true}"), False, False),
        (settings("preemption: {withinQueue: false}"), True, False),
        (settings("preemption: {crossQueue: false}"), False, True),
        (settings("evictions: {paused: true}"), False, False),
        (settings("minRuntime: {reclaimMinRuntime: 1h}"), False, True),
        (shard({"actions": {"reclaim": {"enabled": False}}}), False, True),
        (shard({"actions": {"preempt": {"enabled": False}}}), True, False),
    ],
)
def test_switches(policy, reclaims, preempts):
    work = [
        singles("first", "a", 8),
        job("owner", "b", at=100),
        job("urgent", "a", priority=75, at=200),
    ]
    running = simulate(
        nodes(1), policy, classes(75), queue("a"), queue("b", 1), work, until=290
    ).running()
    assert ("owner" in running, "urgent" in running) == (reclaims, preempts)


def test_settings_are_read_live_and_the_shard_wins():
    policy = [
        settings("evictions: {paused: true}"),
        settings("preemption: {enabled: false}", at=200),
    ]
    policy += [shard({"actions": {"reclaim": {"enabled": True}}}, at=250)]
    work = [job("first", "a", 8), job("owner", "b", at=100)]
    assert simulate(nodes(1), policy, queue("a"), queue("b", 1), work).times("evict") == [250]


@pytest.mark.parametrize(("priority", "victim"), [(200, "borrower"), (301, "own")])
def test_action_priorities_choose_between_reclaim_and_preemption(priority, victim):
    work = [
        job("own", "b", gpus=4),
        job("borrower", "a", gpus=4),
        job("x", "b", gpus=4, priority=75, at=100),
    ]
    policy = shard({"actions": {"preempt": {"priority": priority}}})
    assert (
        evicted(simulate(nodes(1), policy, classes(75), queue("a"), queue("b", 8), work))[0][0]
        == victim
    )


def test_allocate_can_be_turned_off():
    policy = [shard({"actions": {"allocate": {"enabled": False}}}), shard({}, at=50)]
    assert simulate(nodes(1), policy, queue("q"), job("j"), until=10).why("j")[0] == "AllocationOff"
    assert simulate(nodes(1), policy, queue("q"), job("j")).times("bind") == [50]


def fragmented(make=job, **more):
    """Each of two nodes ends up half used, and then a job needs a whole one."""
    fillers = [
        [job(f"filler{i}", gpus=4, run=10), make(f"half{i}", gpus=4, **more)] for i in range(2)
    ]
    return [nodes(2), queue("q"), fillers, job("whole", gpus=8, at=100)]


def test_consolidation_moves_one_pod_to_free_a_node():
    result = simulate(fragmented())
    (event,) = result.events("evict")
    assert (event["reason"], event["by"], event["time"]) == ("Consolidated", "whole", 100)
    assert result.running() == {"half0": 1, "half1": 1, "whole": 1}


@pytest.mark.parametrize(
    "objects",
    [
        fragmented(pod),
        fragmented(job={"backoffLimit": 0}),
        fragmented(asks={"cpu": 40}),
        [fragmented(), settings("consolidation: {enabled: false}")],
    ],
    ids=["bare", "no-retries", "no-place", "off"],
)
def test_consolidation_moves_only_pods_that_come_back(objects):
    assert evicted(simulate(objects)) == []


def test_consolidation_keeps_its_interval():
    fillers = [[job(f"filler{i}", gpus=4, run=10), job(f"half{i}", gpus=4)] for i in range(4)]
    work = [fillers, singles("whole", "q", 2, 8, at=100)]
    result = simulate(nodes(4), settings("consolidation: {interval: 5m}"), queue("q"), work)
    assert (result.times("evict"), len(result.running())) == ([100, 400], 6)


def gang_that_loses_a_member(*more):
    quick = {"terminationGracePeriodSeconds": 0}
    members = [
        member("stays", "g", 8),
        member("lost", "g", 8, spec=quick, until=100),
        member("new", "g", 8, at=100),
    ]
    cordon = node("n1", spec={"unschedulable": True}, at=100)
    return [nodes(2), queue("q", 16), pod_group("g", spec={"minMember": 2}), members, cordon, more]


def test_g1_a_gang_is_mended_first():
    result = simulate(
        job("other", gpus=8, at=1), gang_that_loses_a_member(node("n1", at=120)), until=800
    )
    assert (result.placed(), result.times("bind"), evicted(result)) == (
        {"stays": "n0", "new": "n1"},
        [0, 0, 120],
        [],
    )


def test_g1_or_else_released_after_its_grace():
    result = simulate(gang_that_loses_a_member(job("other", gpus=8, at=1)), until=800)
    assert [(e["pod"], e["time"], e["reason"]) for e in result.events("evict")] == [
        ("stays", 160, "BrokenGang")
    ]
    assert (result.placed(), result.times("bind", "other")) == ({"other-0": "n0"}, [190])


@pytest.mark.parametrize(("grace", "times"), [("5s", [105]), ("-1s", [])])
def test_a_gang_has_its_own_grace(grace, times):
    group = pod_group("g", spec={"minMember": 2, "stalenessGracePeriod": grace})
    assert simulate(gang_that_loses_a_member(group)).times("evict") == times


def test_a_broken_gang_goes_before_another_queues_new_work():
    rival = [queue("q"), queue("r"), job("other", "r", gpus=8, at=110), node("n1", at=120)]
    policy = shard({"actions": {"reclaim": {"enabled": False}}})
    assert simulate(gang_that_loses_a_member(rival), policy).placed() == {
        "stays": "n0",
        "new": "n1",
    }


def test_g2_members_that_succeeded_count():
    members = [member(f"p{i}", "g", run=100 + 300 * i) for i in range(4)]
    result = simulate(nodes(1, 4), queue("q", 4), pod_group("g", spec={"minMember": 4}), members)
    assert (evicted(result), result.times("finish")) == ([], [100, 400, 700, 1000])


CAP = "evictions: {maxPerMinute: 1}"


@pytest.mark.parametrize(
    ("news", "started"),
    [
        (queue("b", 0, limit=0, at=110), []),
        ([queue("b", 0, at=110), queue("a", 8, at=110)], []),
        (settings(CAP + "\npreemption: {enabled: false}", at=110), []),
        (node("new", at=110), [110]),
    ],
    ids=["limit", "quota", "switch", "node"],
)
def test_a_capped_claim_ends_with_its_right_or_its_need(news, started):
    work = [job("first", "a", 8), job("x", "b", gpus=8, at=100)]
    result = simulate(nodes(1), queue("a"), queue("b", 16), settings(CAP), work, news)
    assert (result.times("evict"), result.times("bind", "x")) == ([100], started)


def test_a_cap_never_splits_a_gang_but_delays_what_follows():
    work = [job("gang", "a", 3, gang=3), job("single", "a", gpus=5)]
    work += [job("x", "b", gpus=3, at=100), job("z", "b", gpus=5, at=140)]
    result = simulate(nodes(1), settings(CAP), queue("a"), queue("b", 8), work)
    assert (result.times("evict"), result.times("bind", "x")) == ([100, 100, 100, 280], [130])


def test_a_busy_cluster_seldom_evicts_a_pod_as_it_starts():
    """Not never, because a pod's start may itself give other work the right to evict it."""
    runs = []
    for seed in range(40):
        dice, work = random.Random(seed), []
        for i in range(14):
            pods, gpus = dice.randint(1, 3), dice.choice([1, 1, 2, 4])
            more = {"gang": dice.choice([1, pods]), "priority": dice.choice([None, None, 75])}
            # Pods never end or leave at a moment when new work arrives.
            run = dice.randint(1, 25) * 100 + 0.01
            work.append(job(f"w{i}", dice.choice("ab"), pods, gpus, at=i * 61, run=run, **more))
        result = simulate(nodes(1 + seed % 2), classes(75), queue("a", 4), queue("b", 4), work)
        bound = {event["pod"]: event["time"] for event in result.events("bind")}
        runs += [event["time"] - bound[event["pod"]] for event in result.events("evict")]
    assert len(runs) > 100
    assert sum(run < 0.005 for run in runs) / len(runs) < 0.03


@pytest.mark.parametrize("key", ["preemption-delay", "staleness-grace-period"])
def test_lint_names_a_malformed_duration(key):
    _, _, findings = lint(queue("q"), job("j", annotations={f"kai.scheduler/{key}": "soon"}))
    (warning,) = [message for _, name, message in findings if name == "j"]
    assert key in warning
    assert "got 'soon'" in warning


def test_lint_names_a_negative_duration_unless_it_means_never():
    never = pod_group("g", spec={"stalenessGracePeriod": "-1s"})
    _, _, findings = lint(queue("q", spec={"preemptMinRuntime": "-5m"}), never)
    assert [each for each in findings if "negative" in each[2]] == [
        ("warning", "q", "spec.preemptMinRuntime is negative, and counts as 0")
    ]


@pytest.mark.parametrize(("quota", "starts"), [(8, True), (7, False)])
def test_work_preempts_its_way_down_to_its_quota_and_reclaims_the_rest(quota, starts):
    result = simulate(
        nodes(1),
        classes(75),
        queue("a", quota),
        queue("b"),
        job("own", "a", gpus=4),
        job("borrower", "b", gpus=4),
        job("urgent", "a", gpus=8, priority=75, at=10),
    )
    evicted = {event["workload"]: event["reason"] for event in result.events("evict")}
    assert evicted == ({"own": "Preempted", "borrower": "Reclaimed"} if starts else {})
    assert result.times("bind", "urgent") == ([40] if starts else [])


def test_lint_says_that_a_negative_k_counts_as_zero():
    assert ("warning", "default", "spec.kValue is negative, and counts as 0") in lint(
        shard({"kValue": -1})
    )[2]
