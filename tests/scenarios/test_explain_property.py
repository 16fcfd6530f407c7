"""Random waiting work of every dialect starts once the change that explain suggests is made.

ALLOT_HISTORIES says how many clusters to try, and ALLOT_SEED replays one.
"""

import os
import random

import pytest
from explaining import assert_works, explain
from kueue import cluster_queue, gated_pod, preempts, priorities, queued, quota
from manifests import job, node, pod, queue
from runai import department, project, work
from simulator import simulate

NOW = 100
SEED = os.environ.get("ALLOT_SEED")
SEEDS = [int(SEED)] if SEED else range(int(os.environ.get("ALLOT_HISTORIES", "9")))
TEAMS = ["red", "green", "blue"]
TAINT = {"taints": [{"key": "spot", "effect": "NoSchedule"}]}


def some_nodes(dice):
    return [
        node(
            f"n{i}",
            dice.choice([4, 8]),
            cpu=32,
            labels={"model": dice.choice(["a100", "h100"])},
            spec=dice.choice([None, None, None, TAINT, {"unschedulable": True}]) if i else None,
        )
        for i in range(dice.randint(1, 4))
    ]


def bounds(dice):
    deserved = dice.choice([0, 2, 4, 8])
    return deserved, dice.choice([None, None, deserved, deserved + 2])


def kai_queues(dice):
    teams = [queue(name, *bounds(dice), parent="lab") for name in TEAMS]
    return [queue("lab", *bounds(dice)), teams]


def runai_queues(dice):
    teams = [project(name, *bounds(dice), department="school") for name in TEAMS]
    return [department("school", *bounds(dice)), teams]


def kueue_queues(dice):
    def one(name):
        cohort = dice.choice(["campus", "campus", None])
        gpus = quota(dice.choice([0, 2, 4, 8]), dice.choice([None, 1]) if cohort else None)
        rights = preempts(dice.choice([None, "LowerPriority"]), dice.choice([None, "Any"]))
        return cluster_queue(name, gpus, cohort, **rights)

    return [priorities(10, 20), [one(name) for name in TEAMS]]


def some_work(dice, dialect, name, at):
    team = dice.choice([*TEAMS * 5, "gren", "nobody"])
    pods, gpus = dice.choice([1, 1, 2, 3]), dice.choice([1, 2, 4, 4, 8, 12])
    selector = dice.choice([None] * 5 + ["a100", "v100"])
    more = {"at": at, "spec": selector and {"nodeSelector": {"model": selector}}}
    if dialect == "kueue" and dice.random() < 0.15:
        return gated_pod(name, team, gpus, at=at)
    if dialect == "kueue":
        return queued(name, team, gpus, pods, priority=dice.choice([None, 10]), **more)
    more["priority"] = dice.choice([None, None, "build", "low"])
    more["asks"] = dice.choice([None] * 4 + [{"cpu": 20}, {"cpu": 40}])
    if dialect == "runai":
        return work(name, team, pods, gpus, gang=pods, **more)
    if dice.random() < 0.25:
        return pod(name, team, gpus, **more)
    return job(name, team, pods, gpus, gang=pods, **more)


QUEUES = {"kai": kai_queues, "runai": runai_queues, "kueue": kueue_queues}


def waiting_work(seed):
    """A cluster with work of one dialect or two, and one piece of the first that waits there."""
    dice = random.Random(seed)
    main = list(QUEUES)[seed % len(QUEUES)]
    dialects = [main, dice.choice([main, *QUEUES])]
    while True:
        works = [
            some_work(dice, dialects[i % 3 == 2], f"w{i}", i) for i in range(dice.randint(2, 9))
        ]
        objects = [some_nodes(dice), [QUEUES[d](dice) for d in dict.fromkeys(dialects)], works]
        result = simulate(objects, until=NOW + 200, check=False)
        started = {each["workload"] for each in result.events("bind")}
        waiting = [w for i, w in enumerate(works) if i % 3 != 2 and f"w{i}" not in started]
        if waiting:
            return objects, dice.choice(waiting)["metadata"]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_suggested_change_starts_the_work(seed):
    objects, asked = waiting_work(seed)
    options = ["--at", f"{NOW}s", "-n", asked["namespace"] or "default"]
    answer = explain(asked["name"], objects, options=options)
    assert answer["status"] == "Waiting"
    assert answer["cause"]["message"]
    assert answer["suggestions"], answer["cause"]
    for suggestion in answer["suggestions"]:
        assert_works(asked["name"], objects, suggestion, NOW)
