"""Runs two replicas of allot on a busy cluster, behind a proxy that misbehaves.

In each round their leader is killed or frozen so many times, and the API server is killed once.
Then all comes to rest, and the leader is compared with a fresh start. At the end an auditor judges
the whole history. Exits with 1 on any fault.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from testbed import ROOT, Cluster, Json, Scheduler, wait_for
from testbed.process import exit_on_signals

from . import history
from .auditor import RESERVATIONS, Auditor
from .proxy import Proxy
from .users import UNREACHABLE, Users
from .work import PROJECTS, namespace_of, site

ELECTION = ("--leader-elect", "--leader-elect-lease-duration=3s")
FAULT_RATE = 0.25
PATIENCE = 180
QUIET_SECONDS = 2


@dataclass
class Outcome:
    faults: list[str] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    changes: list[history.Change] = field(default_factory=list)


def leads(replica: Scheduler) -> bool:
    replica.process.check()
    with contextlib.suppress(*UNREACHABLE):
        return 'allot_leader{lease="allot"} 1' in replica.get("/metrics")[1]
    return False


def view(replica: Scheduler) -> Json:
    """What it believes that each queue holds, asks for and is due; and each node holds."""
    answers = [replica.get(f"/api/v1/{name}") for name in ("queues", "nodes")]
    assert all(status == 200 for status, _ in answers), answers
    queues, nodes = (json.loads(body) for _, body in answers)
    seen = {queue["name"]: queue for queue in queues["queues"]}
    for node in nodes["nodes"]:
        held: Counter[str] = Counter()
        for queue, gpus, *_ in node["held"]:
            held["" if queue is None else nodes["queues"][queue]] += gpus
        seen[node["name"]] = dict(held)
    return seen


def differences(a: Json, b: Json) -> Json:
    return {key: (a.get(key), b.get(key)) for key in a | b if a.get(key) != b.get(key)}


class Storm:
    def __init__(self, cluster: Cluster, proxy: Proxy, users: Users, seed: int) -> None:
        self.cluster, self.proxy, self.users = cluster, proxy, users
        self.dice = random.Random(seed)
        self.outcome = Outcome()
        self.replicas = [
            Scheduler(cluster, *ELECTION, "--log-level=debug", kubeconfig=proxy.kubeconfig(scheme))
            for scheme in ("https", "http")
        ]

    def leader(self, among: list[Scheduler] | None = None) -> Scheduler:
        return wait_for(
            lambda: next(filter(leads, among or self.replicas), None), "a leader", PATIENCE
        )

    def other(self, replica: Scheduler) -> Scheduler:
        return self.replicas[replica is self.replicas[0]]

    def await_writes(self, replica: Scheduler, count: int) -> None:
        """So that a blow falls amid decisions, and not between two terms."""

        def decisions() -> int:
            log = replica.log()
            return log.count("debug: bind ") + log.count("debug: evict ")

        goal, deadline = decisions() + count, time.monotonic() + 3
        while decisions() < goal and time.monotonic() < deadline:
            time.sleep(0.01)

    def strike(self, kill: bool) -> None:
        leader = self.leader()
        self.await_writes(leader, self.dice.randint(1, 6))
        if kill:
            leader.process.check()
            leader.kill()
            leader.start(wait=False)
        else:
            os.kill(leader.process.pid, signal.SIGSTOP)
            # It wakes just before or just after it is replaced.
            if self.dice.random() < 0.3:
                time.sleep(self.dice.uniform(1, 3))
            else:
                self.await_writes(self.leader([self.other(leader)]), 1)
            os.kill(leader.process.pid, signal.SIGCONT)
        self.outcome.tally["leaders killed" if kill else "leaders frozen"] += 1

    def versions(self) -> Json:
        return {
            f"{kind} {each['metadata']['name']}": each["metadata"]["resourceVersion"]
            for kind, resource in history.RESOURCES.items()
            for each in self.cluster.api.list(resource)
        }

    def await_rest(self) -> Json:
        seen = [self.versions()]

        def at_rest() -> bool:
            time.sleep(QUIET_SECONDS)
            seen.append(self.versions())
            assert seen[-1] == seen[-2], differences(*seen[-2:])
            auditor = Auditor()
            for kind in ("Node", "Queue", "Department", "Project", "ClusterQueue", "Pod"):
                for each in self.cluster.api.list(history.RESOURCES[kind]):
                    auditor.see(0, kind, False, each)
            assert not auditor.half_started(), f"half-started: {auditor.half_started()}"
            assert all(each.get("/readyz")[0] == 200 for each in self.replicas), "one is not ready"
            return True

        wait_for(at_rest, "the cluster to come to rest", PATIENCE)
        return seen[-1]

    @contextlib.contextmanager
    def controllers_frozen(self) -> Iterator[None]:
        """Or a Job's pod, replaced after a long pause, would pass for a difference."""
        os.kill(self.cluster.controller_manager.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.cluster.controller_manager.pid, signal.SIGCONT)

    def compare_with_fresh_start(self) -> None:
        """It must believe what the leader believes, and once it leads find nothing to change."""
        leader = self.leader()
        fresh = self.other(leader)
        fresh.stop()
        fresh.start()

        def agree() -> bool:
            assert not (found := differences(view(leader), view(fresh))), found
            return True

        wait_for(agree, "the leader to agree with a fresh start", PATIENCE)
        before = self.await_rest()
        leader.stop()
        self.leader([fresh])
        leader.start()
        if changed := differences(before, self.await_rest()):
            self.outcome.faults.append(f"state: a fresh start changed {changed}")
        self.outcome.tally["fresh starts compared"] += 1

    def play_round(self, strikes: int, aftermath: float) -> None:
        self.proxy.rate = FAULT_RATE
        self.users.busy.set()
        for number in range(strikes):
            if number == strikes // 2:
                self.cluster.restart_api_server()
                self.outcome.tally["API server restarts"] += 1
            self.strike(kill=number % 2 == 0)
        # A kill wipes out whatever a leader has got wrong, so the last one is left to live.
        self.leader()
        time.sleep(aftermath)
        self.users.rest()
        self.proxy.rate = 0
        self.await_rest()

    def audit(self, since: str) -> None:
        outcome, auditor = self.outcome, Auditor()
        outcome.changes = history.read(self.cluster.api, since)
        for change in outcome.changes:
            auditor.see(*change)
        auditor.finish()
        outcome.faults += auditor.faults
        outcome.faults += [
            f"eviction: allot deleted {path}"
            for path in self.proxy.deletions
            if "/pods/" in path and RESERVATIONS not in path
        ]
        for name, queue in view(self.leader()).items():
            if queue.get("kind") in ("Queue", "Project") and name in auditor.quotas:  # noqa: SIM102
                if queue["used"] != auditor.used(name):
                    outcome.faults.append(f"state: {name} holds {auditor.used(name)}: {queue}")
        outcome.tally += auditor.tally + Counter({"changes audited": len(outcome.changes)})
        outcome.tally += Counter({f"proxy: {fault}": n for fault, n in self.proxy.tally.items()})


def run(seed: int, rounds: int, strikes: int, pace: float, keep: Path | None = None) -> Outcome:
    """Work lives for about `pace` seconds, and so long the last leader of a round is left alone."""
    flags = [history.KEEP]
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(Cluster(api_server_flags=flags))
        if keep:
            logs = shutil.ignore_patterns("etcd", "kubectl", "pki", "*.csv", "*.kubeconfig")
            stack.callback(shutil.copytree, cluster.dir, keep, ignore=logs, dirs_exist_ok=True)
        since = cluster.api.snapshot("nodes")[1]
        cluster.install_allot()
        cluster.apply(ROOT / "deploy/gpu-sharing.yaml")
        cluster.api.create_all(site(scale=2))
        proxy = stack.enter_context(Proxy(cluster, seed))
        users = stack.enter_context(Users(cluster.api, seed, population=24, lifetime=pace))
        storm = Storm(cluster, proxy, users, seed)
        for replica in storm.replicas:
            stack.callback(lambda each=replica: each.kill())  # type: ignore[misc]
            replica.start()
        for project in PROJECTS:
            path = f"/api/v1/namespaces/{namespace_of(project)}"
            wait_for(lambda path=path: cluster.api.answers(path), path)  # type: ignore[misc]

        for number in range(1, rounds + 1):
            flags += [history.GIVE] * (number == rounds)
            storm.play_round(strikes, pace)
            with storm.controllers_frozen():
                storm.compare_with_fresh_start()
                if number == rounds:
                    storm.audit(since)
            print(f"round {number} of {rounds}: {len(storm.outcome.faults)} faults", flush=True)
        if keep:
            lines = (json.dumps(change) + "\n" for change in storm.outcome.changes)
            (cluster.dir / "history.jsonl").write_text("".join(lines))
        for replica in storm.replicas:
            replica.stop()
        return storm.outcome


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/storm", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--strikes", type=int, default=22, help="at the leader, in each round")
    parser.add_argument("--keep", type=Path, help="a folder for the logs and the history")
    given = parser.parse_args()
    exit_on_signals()
    outcome = run(given.seed, given.rounds, given.strikes, pace=15, keep=given.keep)
    for what, count in sorted(outcome.tally.items()):
        print(f"{count:8}  {what}")
    print(*outcome.faults or ["no faults"], sep="\n")
    return int(bool(outcome.faults))


if __name__ == "__main__":
    sys.exit(main())
