"""Capacity that is reserved for work which has waited, backfill, and time limits."""

import pytest
from manifests import classes, job, member, nodes, pod, pod_group, queue, shard
from simulator import simulate

AT_ONCE = shard({"actions": {"reserve": {"after": "0s"}}})


def limited(name, seconds, **more):
    annotations = {"allot.scheduler/time-limit": f"{seconds}s"}
    return job(name, annotations=annotations, **({"run": seconds} | more))


def small_jobs_and_a_big_one(*more):
    running = [limited(f"first{i}", 60 * i, priority=110) for i in range(1, 9)]
    stream = [limited(f"long{at}", 600, priority=110, at=at) for at in range(30, 451, 30)]
    big = job("big", pods=2, gpus=4, gang=2, priority=120, at="1ms")
    short = limited("short", 120, priority=110, at=135)
    return [nodes(2, 4), classes(110, 120), queue("q", 8), running, big, stream, short, more]


def test_s1_small_jobs_do_not_keep_passing_a_big_one():
    result = simulate(small_jobs_and_a_big_one(AT_ONCE), until=1100)
    later = [(event["workload"], event["time"]) for event in result.events("bind")[8:]]
    assert (later, result.events("evict")) == ([("short", 135), ("big", 480), ("big", 480)], [])


def test_the_reasons_give_the_expected_start():
    result = simulate(small_jobs_and_a_big_one(AT_ONCE), until=130)
    assert result.why("big")[1].endswith("reserved for it, and it is expected to start by 480 s")
    assert result.why("long30")[0] == "Reserved"
    assert "work with a time limit that ends by 480 s may use it" in result.why("long30")[1]


def test_by_default_capacity_is_reserved_after_five_minutes():
    result = simulate(small_jobs_and_a_big_one(), until=2000)
    starts = [
        event["time"] for event in result.events("bind") if event["workload"].startswith("long")
    ]
    assert (max(starts), result.times("bind", "big")) == (240, [840, 840])


def test_reserving_can_be_turned_off():
    off = shard({"actions": {"reserve": {"enabled": False}}})
    assert simulate(small_jobs_and_a_big_one(off), until=1000).times("bind", "big") == []


def test_reserved_room_is_lent_to_work_that_can_be_evicted():
    work = [job("first", gpus=4, run=1000), job("big", gpus=8, at=1), job("loan", gpus=4, at=400)]
    result = simulate(nodes(1), queue("q", 8), work, until=3000)
    assert [(e["workload"], e["time"], e["reason"]) for e in result.events("evict")] == [
        ("loan", 1000, "Recalled")
    ]
    assert (result.times("bind", "loan"), result.times("bind", "big")) == ([400], [1030])


def test_quota_is_reserved_too():
    stream = [limited(f"small{at}", 100, priority="build", at=at) for at in range(0, 900, 50)]
    big = job("big", gpus=4, priority="build", at=1)
    result = simulate(nodes(4), AT_ONCE, queue("q", 4), stream, big)
    assert result.times("bind", "big") == [100]


@pytest.mark.parametrize(
    "hopeless",
    [job("big", gpus=9), job("big", gpus=8, spec={"nodeSelector": {"no": "where"}})],
    ids=["too-large", "no-node"],
)
def test_work_that_no_capacity_would_help_holds_nothing(hopeless):
    result = simulate(
        nodes(2), AT_ONCE, queue("q", 16), hopeless, job("x", pods=16, priority="build", at=10)
    )
    assert result.running() == {"x": 16}


def test_a_borrower_reserves_nothing_against_a_guarantee():
    work = [
        job("first", "a", gpus=4, run=1000),
        job("big", "a", gpus=8),
        job("owner", "b", priority="build", at=400),
    ]
    assert simulate(nodes(1), queue("a"), queue("b", 1), work).times("bind", "owner") == [400]


@pytest.mark.parametrize(
    "declared",
    [{"spec": {"activeDeadlineSeconds": 50}}, {"job": {"activeDeadlineSeconds": 50}}],
    ids=["pod", "job"],
)
def test_an_active_deadline_is_a_time_limit(declared):
    work = [
        limited("first", 200, gpus=4, priority="build"),
        job("big", gpus=8, priority="build", at=1),
    ]
    work += [
        job("x", priority="build", run=20, at=10, **declared),
        job("z", priority="build", at=10),
    ]
    result = simulate(nodes(1), AT_ONCE, queue("q", 8), work)
    assert [result.times("bind", name) for name in ("x", "z", "big")] == [[10], [], [200]]


def test_a_time_limit_is_enforced_and_the_work_does_not_come_back():
    result = simulate(
        nodes(1), queue("q", 8), limited("liar", 60, pods=2, run=None, priority="build")
    )
    assert [(event["time"], event["reason"]) for event in result.events("evict")] == [
        (60, "TimedOut")
    ] * 2
    assert (result.pods, result.times("bind")) == ({}, [0, 0])


@pytest.mark.parametrize(("grace", "lent_at"), [(10, [400]), (900, [])])
def test_backfill_leaves_time_to_stop(grace, lent_at):
    slow = {"terminationGracePeriodSeconds": grace}
    work = [limited("first", 1000, gpus=4), job("big", gpus=8, priority="build", at=1)]
    work[0]["metadata"]["labels"]["priorityClassName"] = "build"
    small = limited("small", 590, gpus=4, priority="build", at=400, run=None, spec=slow)
    result = simulate(nodes(1), queue("q", 8), work, small, until=1500)
    assert (result.times("bind", "small"), result.times("bind", "big")) == (lent_at, [1000])


def test_no_pod_starts_after_the_time_limit():
    group = pod_group("g", spec={"minMember": 1}, annotations={"allot.scheduler/time-limit": "60s"})
    work = [member("early", "g", run=60), member("late", "g", at=200)]
    result = simulate(nodes(1), queue("q", 8), group, work)
    assert (result.times("bind"), result.times("evict")) == ([0], [])
    assert result.why("g") == ("TimedOut", "its workload has used up its time limit of 60s")


def test_deadlines_are_played():
    work = [
        pod("p", spec={"activeDeadlineSeconds": 40}),
        job("j", job={"activeDeadlineSeconds": 70}),
    ]
    result = simulate(nodes(1), queue("q"), work)
    assert ({name: pod["phase"] for name, pod in result.pods.items()}, result.raw["time"]) == (
        {"p": "Failed"},
        100,
    )


def test_a_malformed_time_limit_is_not_taken_for_none():
    work = job("j", annotations={"allot.scheduler/time-limit": "an hour"})
    assert "expected a duration" in simulate(nodes(1), queue("q"), work).why("j")[1]
