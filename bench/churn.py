"""Does the scheduler's memory grow with the pods that it has seen?

A small, overfull cluster is given mixed work without end: gangs, fractions, Kueue's jobs and
Projects, with reclaim and preemption. Names, labels and constraints never repeat, and nodes and
queues come and go. Resident memory after all the pods must be within 10% of that after a tenth of
them. The API server is a light stand-in.
"""

import argparse
import asyncio
import copy
import json
import random
import sys
import tempfile
import urllib.request
from collections import deque
from pathlib import Path

from faults.auditor import RESERVATIONS
from faults.users import DEVICE
from faults.work import PROJECTS, namespace_of, random_work, site
from figures import BenchError
from light_api import Key, LightApi, key_of, merged, now
from testbed import Json, Process, allot_binary, free_port, node, queue
from testbed.process import LOOPBACK, exit_on_signals

MOST_GROWTH = 1.10
POPULATION = 110
PATIENCE = 60


class Churn:
    """Plays the users, the Job controller and the reservation pods."""

    def __init__(self, api: LightApi) -> None:
        self.api = api
        self.started = self.made = 0
        self._dice = random.Random(1)
        self._alive: deque[list[Key]] = deque()
        self._passing: list[Key] = []
        self._due: dict[Key, None] = {}
        api.observe = lambda key: self._due.setdefault(key)
        for name in ("default", "kai-scheduler", RESERVATIONS, *map(namespace_of, PROJECTS)):
            api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        for each in site(scale=12):
            api.create(each)

    def bound(self) -> int:
        return self.api.tally["POST pods/binding 200"]

    def step(self) -> None:
        """Replaces the oldest work."""
        self.made += 1
        if len(self._alive) >= POPULATION:
            for key in self._alive.popleft():
                self.api.delete(key)
        objects = random_work(f"w{self.made}", self._dice).objects()
        for each in objects:
            self._make_unique(each["spec"].get("template", each))
            self.api.create(each)
        self._alive.append([*map(key_of, objects)])
        if self.made % 50 == 0:
            for key in self._passing:
                self.api.delete(key)
            passing = [node(f"node-w{self.made}", 0, cpu="0"), queue(f"queue-w{self.made}")]
            self._passing = [key_of(self.api.create(each)) for each in passing]

    def react(self) -> None:
        due, self._due = self._due, {}
        for key in due:
            if not (obj := self.api.objects.get(key)):
                continue
            if key[0] == "jobs":
                self._run_job(obj)
            elif key[:2] == ("pods", RESERVATIONS) and obj["status"]["phase"] == "Pending":
                notes = {"annotations": {DEVICE: f"GPU-{obj['metadata']['uid']}"}}
                self.api.store(merged(obj, {"metadata": notes, "status": {"phase": "Running"}}))

    def _make_unique(self, pod: Json) -> None:
        if "containers" in pod["spec"]:
            pod["spec"]["tolerations"] = [{"key": f"taint-{self.made}", "operator": "Exists"}]
            pod["spec"]["containers"][0]["resources"]["requests"]["memory"] = f"{self.made}Ki"
            pod["metadata"]["labels"][f"label-{self.made}"] = str(self.made)

    def _run_job(self, job: Json) -> None:
        """It does not replace evicted pods."""
        meta, spec, active = job["metadata"], job["spec"], job.get("status", {}).get("active", 0)
        if spec["suspend"] and active:
            for key in self.api.owned_by(job):
                if key[0] == "pods":
                    self.api.delete(key)
            self.api.store(job | {"status": {}})
        elif not spec["suspend"] and not active:
            owner = {"apiVersion": "batch/v1", "kind": "Job", "controller": True}
            owner |= {"name": meta["name"], "uid": meta["uid"]}
            for _ in range(spec["parallelism"]):
                self.started += 1
                own = {"name": f"{meta['name']}-{self.started}", "namespace": meta["namespace"]}
                pod = {"apiVersion": "v1", "kind": "Pod", **copy.deepcopy(spec["template"])}
                self.api.create(merged(pod, {"metadata": own | {"ownerReferences": [owner]}}))
            self.api.store(job | {"status": {"active": spec["parallelism"], "startTime": now()}})


def resident_mib(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def look(port: int) -> None:
    """As Prometheus and an open dashboard would."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for path in ("metrics", "api/v1/queues", "api/v1/nodes", "api/v1/waiting", "api/v1/usage"):
        with opener.open(f"http://{LOOPBACK}:{port}/{path}", timeout=PATIENCE) as answer:
            answer.read()


async def churn_until(churn: Churn, process: Process, pods: int) -> None:
    """Ten pieces of work have about 19 pods. Goes on when most are bound, or after a pause."""
    clock = asyncio.get_running_loop().time
    progress_at = clock()
    while churn.bound() < pods:
        process.check()
        if clock() - progress_at > PATIENCE:
            raise BenchError(f"nothing was bound for {PATIENCE} s; see:\n{process.log()[-2000:]}")
        before = churn.bound()
        for _ in range(10):
            churn.step()
        for _ in range(15):
            churn.react()
            await asyncio.sleep(0.002)
            if churn.bound() >= before + 12:
                break
        progress_at = clock() if churn.bound() > before else progress_at


async def measure(pods: int, ledger: bool, folder: Path) -> list[float]:
    """Resident MiB after each tenth of the pods."""
    api = LightApi()
    churn, api_port, port = Churn(api), free_port(), free_port()
    config = {
        "current-context": "light",
        "contexts": [{"name": "light", "context": {"cluster": "light"}}],
        "clusters": [{"name": "light", "cluster": {"server": f"http://{LOOPBACK}:{api_port}"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    flags = [f"--kubeconfig={folder / 'kubeconfig'}", f"--listen={LOOPBACK}:{port}"]
    flags += [f"--ledger={folder / 'ledger'}"] if ledger else []
    server = await asyncio.start_server(api.serve, LOOPBACK, api_port)
    process = Process([allot_binary(), "scheduler", *flags], folder / "log")
    sizes = []
    try:
        while not api.is_watched():
            process.check()
            await asyncio.sleep(0.05)
        print("pods bound  resident MiB")
        for tenth in range(1, 11):
            await churn_until(churn, process, pods * tenth // 10)
            await asyncio.to_thread(look, port)
            sizes.append(resident_mib(process))
            print(f"{churn.bound():10}  {sizes[-1]:12.1f}", flush=True)
        if status := await asyncio.to_thread(process.terminate):
            raise process.failure(f"ended with status {status}")
    finally:
        process.kill()
        server.close()
        await asyncio.sleep(0.1)
    print(
        f"{churn.made} pieces of work, {api.tally['POST pods/eviction 200']} evictions, "
        f"{api.tally['POST pods/ 201']} GPUs shared, {api.tally['POST workloads/ 201']} Workloads"
    )
    return sizes


def report(sizes: list[float]) -> None:
    print(f"at the end, {sizes[-1] / sizes[0]:.3f} times the memory after the first tenth")
    if sizes[-1] > MOST_GROWTH * sizes[0]:
        raise BenchError(f"memory grew by more than {MOST_GROWTH - 1:.0%}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/churn", description=__doc__)
    parser.add_argument("--pods", type=int, default=100_000, help="to be bound (100000)")
    parser.add_argument("--ledger", action="store_true", help="keep usage records in a file")
    given = parser.parse_args()
    exit_on_signals()
    try:
        with tempfile.TemporaryDirectory(prefix="allot-churn-") as folder:
            report(asyncio.run(measure(given.pods, given.ledger, Path(folder))))
    except BenchError as error:
        print(f"churn: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
