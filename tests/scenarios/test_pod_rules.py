"""Affinity, anti-affinity and spread between pods, and the preferences that only rank nodes."""

from collections import Counter

import pytest
from manifests import classes, job, member, node, pod, pod_group, queue, shard, thing
from simulator import simulate

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
WEB = {"app": "web"}


def zoned(*gpus_by_zone):
    """Nodes a0, a1, ... in zone a, and so on, with those numbers of GPUs."""
    return [
        node(f"{zone}{i}", gpus, labels={"zone": zone, "host": f"{zone}{i}"})
        for zone, sizes in zip("abcd", gpus_by_zone, strict=False)
        for i, gpus in enumerate(sizes)
    ]


def term(key, labels=WEB, **more):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}} | more


def toward(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def away(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def spread(key="zone", **more):
    rule = term(key, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | more
    return {"topologySpreadConstraints": [rule]}


def leaning(kind, weight, *terms):
    listed = [{"weight": weight, "podAffinityTerm": each} for each in terms]
    return {"affinity": {kind: {PREFERRED: listed}}}


def running_on(name, where, labels=WEB, spec=None, **more):
    spec = {"nodeName": where, "schedulerName": "other"} | (spec or {})
    return pod(name, None, 0, spec=spec, labels=labels, **more)


def web_job(name="web", **more):
    made = job(name, **more)
    made["spec"]["template"]["metadata"] = {"labels": dict(WEB)}
    return made


def place(cluster, *work):
    return simulate(cluster, queue("q"), work)


def zones(result):
    return Counter(where[0] for where in result.placed().values())


def test_affinity_waits_for_its_company_and_then_joins_it():
    follower = pod("p", spec=toward(term("zone")))
    cluster = zoned([1], [8, 8])
    assert (
        "3 are not near the pods that its affinity asks for" in place(cluster, follower).why("p")[1]
    )
    result = place(cluster, follower, running_on("web", "b1", at=50))
    assert (result.placed()["p"][0], result.times("bind", "p")) == ("b", [50])


def test_one_pod_must_pass_all_affinity_terms():
    both = toward(term("zone"), term("zone", {"tier": "front"}))
    apart = [running_on("web", "a0"), running_on("front", "a0", {"tier": "front"})]
    whole = running_on("whole", "b0", WEB | {"tier": "front"})
    assert place(zoned([1], [8]), apart, whole, pod("p", spec=both)).placed()["p"] == "b0"


def test_a_gang_that_must_lie_together_starts_in_the_zone_that_holds_it():
    gang = web_job(pods=6, gang=6, spec=toward(term("zone")))
    assert zones(place(zoned([1, 1], [2, 2], [4, 4]), gang)) == {"c": 6}


def test_a_role_may_need_another_that_was_created_later():
    follower = member("follower", "g", spec=toward(term("host")), gpus=3)
    leader = member("leader", "g")
    leader["metadata"]["labels"] = WEB
    result = place(zoned([1, 3, 4]), pod_group("g", spec={"minMember": 2}), follower, leader)
    assert result.placed() == {"follower": "a2", "leader": "a2"}


def test_anti_affinity_holds_within_one_decision():
    result = place(zoned([8, 8], [8]), web_job(pods=4, spec=away(term("host"))))
    assert sorted(result.placed().values()) == ["a0", "a1", "b0"]
    assert "3 are near a pod that its anti-affinity avoids" in result.why("web")[1]


def test_anti_affinity_binds_a_later_pod_of_the_same_instant():
    result = place(zoned([8], [8]), pod("shy", spec=away(term("zone"))), pod("web", labels=WEB))
    assert result.placed() == {"shy": "a0", "web": "b0"}


def test_a_change_of_labels_lets_a_pod_in():
    loud = [running_on("other", "a0"), running_on("other", "a0", {"app": "db"}, at=70)]
    assert place(zoned([8]), loud, pod("p", spec=away(term("zone")))).times("bind", "p") == [70]


def test_a_change_of_a_namespaces_labels_lets_a_pod_in():
    spaces = [
        thing("v1", "Namespace", "team", labels={"kind": kind}, at=at)
        for kind, at in (("loud", 0), ("quiet", 70))
    ]
    shy = pod("p", spec=away(term("zone", namespaceSelector={"matchLabels": {"kind": "loud"}})))
    result = place(zoned([8]), spaces, running_on("web", "a0", namespace="team"), shy)
    assert result.times("bind", "p") == [70]


def test_match_label_keys_keep_only_one_revision_apart():
    spec = away(term("host", matchLabelKeys=["revision"]))
    pods = [pod(f"{r}{i}", spec=spec, labels=WEB | {"revision": r}) for r in "xy" for i in (0, 1)]
    assert sorted(place(zoned([8]), pods).placed()) == ["x0", "y0"]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, {"a": 1, "b": 2, "c": 2}),
        ({"maxSkew": 3}, {"a": 1, "b": 4, "c": 4}),
        ({"minDomains": 4}, {"a": 1, "b": 1, "c": 1}),
    ],
)
def test_spread_is_held_back_by_the_emptiest_zone(more, expected):
    result = place(zoned([1], [8], [8]), web_job(pods=12, spec=spread(**more)))
    assert zones(result) == expected
    assert "2 would break its topology spread constraint" in result.why("web")[1]


def test_spread_goes_on_once_a_full_zone_has_gone():
    cluster = [node("a0", 0, labels={"zone": "a"}, until=90), node("b0", labels={"zone": "b"})]
    assert place(cluster, web_job(pods=3, spec=spread())).times("bind") == [0, 90, 90]


def test_preemption_takes_the_pod_that_is_in_the_way_and_no_other():
    low = [pod("web", labels=WEB, priority=10), pod("db", priority=10)]
    urgent = pod("urgent", spec=away(term("host")), priority=90, at=10)
    result = place(zoned([8]), classes(10, 90), low, urgent)
    assert result.running() == {"db": 1, "urgent": 1}


def test_nobody_is_evicted_where_a_rule_would_still_bar_the_claimant():
    low = pod("low", gpus=8, priority=10, spec={"nodeSelector": {"host": "a0"}})
    urgent = pod("urgent", gpus=8, spec=away(term("zone")), priority=90, at=10)
    result = place(zoned([8, 0]), classes(10, 90), running_on("web", "a1"), low, urgent)
    assert not result.events("evict")


def test_the_company_that_a_claimant_needs_is_not_its_victim():
    low = [pod("db", gpus=4, priority=10), pod("web", gpus=4, labels=WEB, priority=10)]
    urgent = pod("urgent", gpus=4, spec=toward(term("host")), priority=90, at=10)
    result = place(zoned([8]), classes(10, 90), low, urgent)
    assert result.running() == {"web": 1, "urgent": 1}


def preferring(*weighted):
    terms = [
        {
            "weight": weight,
            "preference": {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]},
        }
        for weight, key, value in weighted
    ]
    return {"affinity": {"nodeAffinity": {PREFERRED: terms}}}


@pytest.mark.parametrize("padding", [0, 40])
def test_preferred_nodes_fill_by_weight_and_then_any_will_do(padding):
    cluster = zoned([1], [1, 1], [1]) + [node(f"z{i}", 2) for i in range(padding)]
    spec = preferring((50, "zone", "c"), (30, "zone", "b"), (30, "host", "b1"))
    binds = place(cluster, job("work", pods=4, spec=spec)).events("bind")
    assert [event["node"] for event in binds] == ["b1", "c0", "b0", "a0"]


@pytest.mark.parametrize("padding", [0, 40])
def test_a_soft_taint_makes_a_node_the_last_choice_unless_it_is_tolerated(padding):
    soft = {"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]}
    cluster = [node("a", 2, spec=soft), node("b", 3)] + [node(f"z{i}", 0) for i in range(padding)]
    tolerant = pod("tolerant", spec={"tolerations": [{"key": "spot", "operator": "Exists"}]})
    binds = place(cluster, tolerant, job("work", pods=4)).events("bind")
    assert [event["node"] for event in binds] == ["a", "b", "b", "b", "a"]


def test_preferred_pod_affinity_works_both_ways():
    cluster = zoned([1], [8])
    near = pod("p", spec=leaning("podAffinity", 10, term("zone")))
    assert place(cluster, running_on("web", "b0"), near).placed()["p"] == "b0"
    shy = running_on("shy", "a0", None, leaning("podAntiAffinity", 10, term("zone")))
    assert place(cluster, shy, pod("p", labels=WEB)).placed()["p"] == "b0"


@pytest.mark.parametrize(
    "spec",
    [leaning("podAntiAffinity", 10, term("zone")), spread(whenUnsatisfiable="ScheduleAnyway")],
)
def test_soft_rules_spread_as_far_as_there_is_room(spec):
    assert zones(place(zoned([1], [8], [8]), web_job(pods=7, spec=spec))) == {
        "a": 1,
        "b": 3,
        "c": 3,
    }


def test_a_gang_of_unlike_pods_is_not_lost_to_its_first_choice():
    sizes = {"a": 2, "b": 2, "c": 3, "d": 3, "e": 3, "f": 3}
    gang = [member(name, "g", gpus) for name, gpus in sizes.items()]
    result = place(zoned([8, 8]), pod_group("g", spec={"minMember": 6}), gang)
    assert sorted(Counter(result.placed().values()).values()) == [3, 3]


def shares(name, fraction, pods, queue="q", labels=None, **more):
    made = job(name, queue, pods, 0, **more)
    notes = {"annotations": {"gpu-fraction": fraction}, "labels": labels or {}}
    made["spec"]["template"]["metadata"] = notes
    return made


def test_no_claim_takes_a_pod_that_its_quota_would_bring_straight_back():
    cluster = [zoned([2, 2]), pod("theirs", None, spec={"nodeName": "a0", "schedulerName": "x"})]
    work = [
        shares("wide", "0.5", 4, "a", WEB, gang=4),
        shares("shy", "0.2", 2, "b", WEB, spec=away(term("host"))),
        shares("large", "0.7", 2, "b", gang=2),
    ]
    noise = [pod(f"cpu{t}", "c", 0, at=t, run=5) for t in range(100, 1000, 100)]
    result = simulate(cluster, [queue(name, 1) for name in "abc"], work, noise, until=1200)
    assert result.running() == {"theirs": 1, "shy": 2, "large": 2}
    assert not result.events("evict")


@pytest.mark.parametrize("strategy", ["binpack", "spread", "fragmentation-aware"])
@pytest.mark.parametrize(
    ("gpus", "slots", "fractions", "devices"),
    [
        (2, 110, ["0.4", "0.4", "0.3", "0.3", "0.3", "0.3"], "1"),
        (3, 110, ["0.5"] * 3, "2"),
        (4, 5, ["0.25"] * 4, "1"),
    ],
)
def test_a_gang_of_fractions_finds_the_devices_that_hold_it(
    strategy, gpus, slots, fractions, devices
):
    gang = [member(f"p{i}", "g", 0) for i in range(len(fractions))]
    for each, fraction in zip(gang, fractions, strict=True):
        each["metadata"]["annotations"] |= {
            "gpu-fraction": fraction,
            "gpu-fraction-num-devices": devices,
        }
    cluster = [
        node("n", gpus, offers={"pods": slots}),
        shard({"placementStrategy": {"gpu": strategy}}),
    ]
    assert len(place(cluster, pod_group("g", spec={"minMember": len(gang)}), gang).placed()) == len(
        gang
    )


@pytest.mark.parametrize(
    ("needed", "sizes", "started"),
    [(2, (4, 3, 1), "bc"), (2, (3, 3, 1), "ac"), (1, (5, 6, 4), "c"), (2, (2, 2, 1), "ab")],
)
def test_other_subgroups_start_where_the_first_do_not_fit(needed, sizes, started):
    roles = [{"name": name, "minMember": 1} for name in "abc"]
    gang = [member(name, "g", gpus, name) for name, gpus in zip("abc", sizes, strict=True)]
    result = place(
        zoned([4]), pod_group("g", spec={"minSubGroup": needed, "subGroups": roles}), gang
    )
    assert "".join(sorted(result.placed())) == started


@pytest.mark.parametrize("kind", ["nvidia.com/mig-3g.20gb", "amd.com/gpu"])
def test_a_pod_is_told_which_kind_of_gpu_is_lacking(kind):
    cluster = [node("plain"), node("other", 0, offers={kind: 1})]
    result = place(cluster, job("work", pods=2, gpus=0, asks={kind: 1}))
    assert result.why("work")[1] == f"needs 1 {kind}, but no {kind} is free (1 of 1 used)"
