"""Fairness over time."""

from itertools import pairwise

import pytest
from manifests import job, nodes, queue, settings, shard
from simulator import simulate

from testbed import ROOT

HOUR = 3600
DAILY = settings("timeBasedFairshare: {enabled: true, windowDuration: 24h}")


def hours(result):
    return {name: queue["gpuHours"] for name, queue in result.queues.items()}


def usage(k=None, **params):
    return shard(
        {"kValue": k, "usageDBConfig": {"clientType": "prometheus", "usageParams": params}}
    )


@pytest.mark.parametrize("first", ["heavy", "light"])
def test_whole_cluster_jobs_take_turns_by_weight(first):
    queues = [queue("heavy", weight=3), queue("light", weight=1)]
    second = "light" if first == "heavy" else "heavy"
    work = [
        job(f"{name}{i}", name, 2, 8, gang=2, run=HOUR, at=at)
        for name, at in [(first, 0), (second, 1)]
        for i in range(72)
    ]
    result = simulate(nodes(2), DAILY, queues, work, until=72 * HOUR, check=False)
    used = hours(result)
    assert used["heavy"] / sum(used.values()) == pytest.approx(0.75, abs=0.02)
    assert (len(result.events("finish")), result.events("evict")) == (2 * 72, [])


def test_jobs_that_never_end_take_turns_no_shorter_than_the_minimum():
    queues = [queue("heavy", weight=3), queue("light", weight=1)]
    work = [job("h", "heavy", gpus=8), job("l", "light", gpus=8)]
    result = simulate(nodes(1), DAILY, queues, work, until=240 * HOUR, check=False)
    used, times = hours(result), [0, *result.times("evict")]
    assert used["heavy"] / sum(used.values()) == pytest.approx(0.75, abs=0.05)
    assert min(b - a for a, b in pairwise(times)) >= 4 * HOUR


def test_without_history_nobody_takes_turns():
    work = [job("h", "heavy", gpus=8), job("l", "light", gpus=8)]
    assert (
        simulate(nodes(1), queue("heavy"), queue("light"), work, until=48 * HOUR).events("evict")
        == []
    )


def shares_after(policy, a_hours, b_hours, idle_hours=0):
    """The fair shares of 16 GPUs just after a, then b, and then nobody held them all."""
    end = (a_hours + b_hours + idle_hours) * HOUR
    past = [
        job("a1", "a", 16, run=a_hours * HOUR),
        job("b1", "b", 16, run=b_hours * HOUR, at=a_hours * HOUR),
    ]
    hungry = [job(f"{name}2", name, 16, at=end) for name in "ab"]
    shares = simulate(
        nodes(2), policy, queue("a"), queue("b"), past, hungry, until=end, check=False
    ).amounts("fairShare")
    return shares["a"], shares["b"]


@pytest.mark.parametrize(
    ("k", "expected"), [(1, (5, 11)), (0.5, (7, 9)), (0, (8, 8)), (-1, (8, 8)), (5, (0, 16))]
)
def test_k_sets_how_strongly_the_past_counts(k, expected):
    assert shares_after(usage(k), 6, 2, 2) == expected


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, (8, 8)),
        ({"halfLifePeriod": "2h"}, (11, 5)),
        ({"windowSize": "2h"}, (16, 0)),
        (
            {
                "windowType": "tumbling",
                "windowSize": "3h",
                "tumblingWindowStartTime": "2023-12-31T23:00:00Z",
            },
            (16, 0),
        ),
        (
            {
                "windowType": "tumbling",
                "windowSize": "4h",
                "tumblingWindowStartTime": "2025-01-01T00:00:00Z",
            },
            (8, 8),
        ),
        ({"windowType": "cron", "cronString": "0 1 * * *"}, (11, 5)),
    ],
)
def test_windows_and_half_life(params, expected):
    assert shares_after(usage(**params), 2, 2) == expected


def test_unused_quota_is_credit_in_the_guide(shared):
    files = [ROOT / "deploy/defaults.yaml", shared / "guides/kai-queues.yaml"]
    work = [
        job("train", "training", 40),
        job("serve", "inference", 24),
        job("burst", "research-burst", 24, at="84h"),
    ]

    def burst(at_hours):
        return simulate(nodes(8), work, files=files, until=at_hours * HOUR, check=False).gpus()[
            "research-burst"
        ]

    assert (burst(84.1), burst(111.9)) == (16, 16)
    assert burst(112.3) in (9, 10, 11)


def test_credit_is_spent_and_never_beats_a_guarantee():
    saver = queue(
        "saver", 2, spec={"timeBasedFairshare": {"enabled": True, "windowDuration": "100h"}}
    )
    objects = [
        nodes(2),
        saver,
        queue("busy", 6, weight=3),
        job("b", "busy", 16),
        job("s", "saver", 16, at="20h"),
    ]
    held = [
        simulate(objects, until=h * HOUR, check=False).gpus()["saver"] for h in (20.1, 24.9, 25.3)
    ]
    assert held == [10, 10, 4]


def test_a_run_with_history_still_ends_by_itself():
    result = simulate(
        nodes(1), DAILY, queue("a"), queue("b"), job("x", "a", gpus=8), job("z", "b", gpus=8)
    )
    assert result.raw["time"] == 0


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        (usage(windowType="weekly"), "expected sliding, tumbling or cron, got 'weekly'"),
        (usage(windowType="tumbling"), "tumblingWindowStartTime: expected a time"),
        (usage(windowType="cron", cronString="daily"), "cronString: expected a cron schedule"),
        (usage(windowSize="0s"), "windowSize: expected at least 1m"),
        (settings("evictions: {maxPerMinute: -1}"), "maxPerMinute: expected 0 (no cap)"),
    ],
)
def test_bad_settings_are_reported(policy, said):
    assert said in simulate(policy).warnings


def test_use_in_more_spells_than_are_kept_apart_counts_in_full():
    spells, spell = 300, 600
    end = 3 * spells * spell
    past = [job(f"a{i}", "a", gpus=8, run=spell, at=2 * spell * i) for i in range(spells)]
    past.append(job("b", "b", gpus=8, run=spells * spell, at=2 * spells * spell))
    hungry = [job(f"{name}-now", name, 8, at=end) for name in "ab"]
    cluster = [nodes(1), usage(5), queue("a"), queue("b"), past, hungry]
    assert simulate(cluster, until=end, check=False).amounts("fairShare") == {"a": 4, "b": 4}
