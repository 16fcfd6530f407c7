"""Runs allot on manifests, and asks questions of the result."""

import hashlib
import json
import os
import subprocess
from collections import Counter
from pathlib import Path

from manifests import GPU

from testbed import allot_binary


def run(*arguments, stdin=""):
    data = stdin if isinstance(stdin, bytes) else stdin.encode()
    if folder := os.environ.get("ALLOT_KEEP_INPUTS"):  # As seeds, for scripts/fuzz.
        Path(folder, hashlib.sha1(data).hexdigest()).write_bytes(data)
    command = [allot_binary(), "--kubeconfig", "/dev/null", *map(str, arguments)]
    done = subprocess.run(command, input=data, capture_output=True, timeout=120, check=False)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def flatten(objects):
    for item in objects:
        if isinstance(item, dict):
            yield item
        else:
            yield from flatten(item)


def as_json(objects):
    return "\n".join(json.dumps(item) for item in flatten(objects))


class Result:
    def __init__(self, output, warnings):
        self.raw = json.loads(output)
        self.warnings = warnings
        self.pods = {pod["name"]: pod for pod in self.raw["pods"]}
        self.queues = {queue["name"]: queue for queue in self.raw["queues"]}

    def where(self, phase, workload=None):
        pods = [pod for pod in self.pods.values() if pod["phase"] == phase]
        return [pod for pod in pods if workload in (None, pod["workload"])]

    def running(self):
        """The number of running pods of each workload that has any."""
        return dict(Counter(pod["workload"] for pod in self.where("Running")))

    def placed(self):
        return {pod["name"]: pod["node"] for pod in self.where("Running")}

    def amounts(self, key, resource=GPU):
        return {name: queue[key][resource] for name, queue in self.queues.items()}

    def gpus(self):
        return self.amounts("allocated")

    def why(self, workload):
        """The one reason and message that the workload's waiting pods have."""
        (only,) = {(pod["reason"], pod["message"]) for pod in self.where("Pending", workload)}
        return only

    def events(self, kind, workload=None):
        events = [event for event in self.raw["events"] if event["type"] == kind]
        return [event for event in events if workload in (None, event["workload"])]

    def times(self, kind, workload=None):
        return [event["time"] for event in self.events(kind, workload)]


def simulate(*objects, until=None, files=(), check=True):
    """With `check`, the from-scratch checker runs after every step."""
    options = [word for path in files for word in ("-f", path)]
    options += ["--until", f"{until}s"] if until is not None else []
    options += ["--check"] if check else []
    status, out, err = run("simulate", *options, "-f", "-", "-o", "json", stdin=as_json(objects))
    assert status == 0, err
    return Result(out, err)


def lint(*objects):
    """The exit status, the understood amounts by queue, and (severity, name, message) findings."""
    status, out, err = run("lint", "-f", "-", "-o", "json", stdin=as_json(objects))
    assert not err
    report = json.loads(out)
    understood = {queue["name"]: queue.get("understood") for queue in report["queues"]}
    findings = [(item["severity"], item["name"], item["message"]) for item in report["findings"]]
    return status, understood, findings
