"""The simulator fails each write in turn. ALLOT_HISTORIES=N adds more faults, and N random days."""

import json
import os
import random
import subprocess
from collections import Counter

import pytest

from faults.auditor import Auditor
from faults.work import Work, random_work, site
from testbed import ROOT

HISTORIES = int(os.environ.get("ALLOT_HISTORIES", 0))
FAULTS = ["500-again", "answer-lost", "crash"]
FAULTS += ["409", "429", "500", "lost", "done-but-500"] if HISTORIES else []

# When it comes, and for how many seconds it runs.
DAY = [
    (0, 90, Work("borrowing-gang", "red", pods=2, gpus=2)),
    (0, 90, Work("borrowing-job", "east", pods=1, gpus=3)),
    (0, 90, Work("halves", "vision", pods=2, gpus=0.5)),
    (0, 90, Work("bare", "vision", gpus=2, owned=False)),
    (0, 30, Work("quarter", "speech", gpus=0.25, owned=False)),
    (20, 60, Work("reclaiming-job", "west", pods=2, gpus=1)),
    (40, 60, Work("reclaiming-gang", "blue", pods=2, gpus=1, priority="build", owned=False)),
    (60, 20, Work("preempting", "vision", gpus=4, priority="build-preemptible")),
]


def random_day(seed):
    dice = random.Random(seed)
    return [(6 * i, dice.randint(20, 90), random_work(f"w{i}", dice)) for i in range(14)]


def manifests(day):
    yield from site(scale=1)
    for start, length, work in day:
        times = {"allot.scheduler/submit-at": str(start), "allot.scheduler/run-time": str(length)}
        for each in work.objects():
            each["metadata"]["annotations"] = each["metadata"].get("annotations", {}) | times
            yield each


def histories(day, fault, folder):
    """Each run's last words, and what happened in it."""
    (folder / "day.json").write_text("\n".join(map(json.dumps, manifests(day))))
    program = ROOT / os.environ.get("ALLOT_BUILD", "build-sanitize") / "tests/faults/fail-writes"
    with subprocess.Popen([program, folder / "day.json", fault], stdout=subprocess.PIPE) as child:
        history = []
        for line in map(json.loads, child.stdout):
            if isinstance(line, dict):
                yield line, history
                history = []
            else:
                history.append(line)
    assert child.returncode == 0


def audit(history):
    auditor = Auditor()
    for seconds, *change in history:
        auditor.advance(seconds)
        if len(change) == 1:
            auditor.see_eviction(*change)
        else:
            auditor.see(seconds, *change)
    auditor.finish()
    return auditor


def check(day, fault, folder):
    """Returns what the auditor saw in the run without a fault."""
    tallies, never = [], None
    for end, history in histories(day, fault, folder):
        auditor = audit(history)
        assert (auditor.faults, end["error"], end["afterRestart"]) == ([], "", 0), end
        assert bool(end["fault"]) == bool(end["write"])
        # All work ends, or waits for what it waits for without a fault.
        left = {pod.work for pod in auditor.pods.values() if pod.holds_node or pod.waits}
        never = left if never is None else never
        assert left <= never, end
        tallies.append(auditor.tally)
    print(f"{len(tallies) - 1} writes failed")
    return tallies[0]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_mixed_day(fault, tmp_path):
    seen = check(DAY, fault, tmp_path)
    wanted = ("gangs started", "fractions started", "evictions for other work", "Workloads evicted")
    assert Counter(wanted) <= seen


if HISTORIES:

    @pytest.mark.parametrize("seed", range(HISTORIES))
    @pytest.mark.parametrize("fault", FAULTS)
    def test_a_random_day(seed, fault, tmp_path):
        check(random_day(seed), fault, tmp_path)
