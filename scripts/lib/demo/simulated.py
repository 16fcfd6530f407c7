"""Plays the story in `allot simulate`."""

import json
import subprocess
from collections import Counter

from testbed import GPU, ROOT, Json, ProcessError, allot_binary
from testbed.table import format_table

from .story import MANIFESTS, TEAMS, Eviction, Scene, Wait


def play(act: int) -> Scene:
    # Late in the act's minute, when deleted pods have had their grace period.
    argv = [str(allot_binary()), "simulate", "--until", f"{act * 60 + 50}s", "-o", "json"]
    argv += ["-f", str(ROOT / "deploy/defaults.yaml"), "-f", str(MANIFESTS)]
    done = subprocess.run(argv, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise ProcessError(f"allot simulate ended with status {done.returncode}")
    result = json.loads(done.stdout)
    queues = {queue["name"]: queue for queue in result["queues"]}
    waiting = Counter(
        Wait(pod["workload"], pod["reason"], pod["message"])
        for pod in result["pods"]
        if pod["phase"] == "Pending"
    )
    gpus = {team: int(queues[team]["allocated"].get(GPU, 0)) for team in TEAMS}
    evictions = [
        Eviction(event["pod"], f"{event['reason'].lower()} for {event['by']}")
        for event in result["events"]
        if event["type"] == "evict" and event["time"] >= act * 60
    ]
    table = _table([queues[team] for team in TEAMS], result["pods"])
    return Scene(table, gpus, waiting, evictions)


def _table(queues: list[Json], pods: list[Json]) -> str:
    phases = Counter((pod["queue"], pod["phase"]) for pod in pods)
    rows = [["NAME", "PARENT", "REQUESTED", "FAIR SHARE", "ALLOCATED", "RUNNING", "WAITING"]]
    for queue in queues:
        amounts = [f"{queue[key].get(GPU, 0):g}" for key in ("requested", "fairShare", "allocated")]
        counts = [str(phases[queue["name"], phase]) for phase in ("Running", "Pending")]
        rows.append([queue["name"], queue["parent"], *amounts, *counts])
    return format_table(rows)
