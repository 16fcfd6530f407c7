"""How fast a backlog of suspended Jobs is released: by allot with its webhook on, and by a loop
that only creates each Workload, writes its status and unsuspends the Job, which shows the API
server's ceiling.

Each run gets a new control plane with the same nodes (8 GPUs each), ClusterQueues and Jobs (1 GPU
each), all created before the contender starts. There is no Job controller, so no pod is made. The
exit status is 1 if a Job is released without an admitted Workload, or if allot stays below 70% of
the ceiling or needs more than 7 writes a job, events included.
"""

import contextlib
import hashlib
import math
import statistics
import time
from collections import Counter
from typing import NamedTuple

import contest
import figures
from contest import GPUS_PER_NODE, REQUESTS, Write
from figures import BenchError
from testbed import GPU, Cluster, Json, Process, free_port, pod
from testbed.process import LOOPBACK
from testbed.table import format_table

CONTENDERS = ("allot", "admit-loop")
REQUIRED_RATIO = 0.7
ALLOWED_WRITES = 7
GROUP = "kueue.x-k8s.io"
FLAVOR = "default-flavor"


class Size(NamedTuple):
    jobs: int
    nodes: int
    queues: int


class Result(NamedTuple):
    jobs_per_second: float
    first_released_seconds: float
    last_released_seconds: float
    cpu_ms_per_job: float
    writes_per_job: float
    peak_rss_mib: float


def kueue(kind: str, name: str, **spec: object) -> Json:
    return {
        "apiVersion": f"{GROUP}/v1beta2",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }


def cluster_queue(name: str, jobs: int) -> Json:
    quotas = {"cpu": 4 * jobs, "memory": f"{32 * jobs}Gi", GPU: jobs}
    resources = [{"name": key, "nominalQuota": amount} for key, amount in quotas.items()]
    group = {"coveredResources": [*quotas], "flavors": [{"name": FLAVOR, "resources": resources}]}
    return kueue("ClusterQueue", name, namespaceSelector={}, resourceGroups=[group])


def suspended_job(name: str, queue: str) -> Json:
    spec = pod("", scheduler="default-scheduler", requests=REQUESTS)["spec"]
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": {f"{GROUP}/queue-name": queue}},
        "spec": {"suspend": True, "template": {"spec": spec}},
    }


def release(job: Json) -> list[Write]:
    """The three writes that admit a stored Job, with all that a real admission puts in them."""
    job_name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    queue = job["metadata"]["labels"][f"{GROUP}/queue-name"]
    digest = hashlib.sha1(f"Job\nbatch\n{job_name}\n{uid}".encode()).hexdigest()
    name = f"job-{job_name}-{digest[:5]}"

    pod_set = {"name": "main", "count": 1, "template": job["spec"]["template"]}
    workload = kueue("Workload", name, queueName=queue, priority=0, active=True, podSets=[pod_set])
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job_name, "uid": uid}
    workload["metadata"] |= {
        "labels": {f"{GROUP}/job-uid": uid},
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
    }

    usage = REQUESTS | {GPU: "1"}
    flavors = dict.fromkeys(usage, FLAVOR)
    assignment = {"name": "main", "count": 1, "flavors": flavors, "resourceUsage": usage}
    when = {"lastTransitionTime": job["metadata"]["creationTimestamp"], "observedGeneration": 1}
    status = {
        "admission": {"clusterQueue": queue, "podSetAssignments": [assignment]},
        "conditions": [
            {"type": kind, "status": "True", "reason": kind, "message": message, **when}
            for kind, message in [
                ("QuotaReserved", f"quota is reserved in ClusterQueue {queue}"),
                ("Admitted", "the workload is admitted"),
            ]
        ],
    }

    labels = {"podset": "main", "local-queue-name": queue, "cluster-queue-name": queue}
    marks = {
        "labels": {f"{GROUP}/{key}": value for key, value in labels.items()},
        "annotations": {f"{GROUP}/workload": name},
    }
    start = {"suspend": False, "template": {"metadata": marks}}

    workloads = f"/apis/{GROUP}/v1beta2/namespaces/default/workloads"
    return [
        Write("POST", workloads, workload),
        Write("PATCH", f"{workloads}/{name}/status", {"status": status}),
        Write("PATCH", f"/apis/batch/v1/namespaces/default/jobs/{job_name}", {"spec": start}),
    ]


def populate(cluster: Cluster, size: Size) -> None:
    cluster.install_allot()
    teams = [f"team-{i}" for i in range(size.queues)]
    cluster.api.create_all(
        [
            kueue("ResourceFlavor", FLAVOR),
            *(cluster_queue(team, math.ceil(size.jobs / size.queues)) for team in teams),
            *(kueue("LocalQueue", team, clusterQueue=team) for team in teams),
        ]
    )
    cluster.add_nodes(size.nodes, GPUS_PER_NODE)
    jobs = cluster.api.create_all(
        suspended_job(f"train-{i}", teams[i % size.queues]) for i in range(size.jobs)
    )
    contest.plan_loop(cluster, map(release, jobs))


def running(cluster: Cluster, contender: str) -> contextlib.AbstractContextManager[Process]:
    if contender != "allot":
        return contest.running_loop(cluster)
    address = f"{LOOPBACK}:{free_port()}"
    flags = ("--webhook-listen", address, "--webhook-url", f"https://{address}")
    return contest.running_allot(cluster, *flags)


def is_released(job: Json) -> bool:
    return not job["spec"].get("suspend")


def check_admission(jobs: list[Json], workloads: list[Json]) -> None:
    admitted = Counter(
        owner["uid"]
        for each in workloads
        for owner in each["metadata"].get("ownerReferences", [])
        for condition in each.get("status", {}).get("conditions", [])
        if (condition["type"], condition["status"]) == ("Admitted", "True")
    )
    for job in jobs:
        name, count = job["metadata"]["name"], admitted[job["metadata"]["uid"]]
        if not is_released(job):
            raise BenchError(f"job '{name}' was suspended again")
        if count != 1:
            raise BenchError(f"job '{name}' was released with {count} admitted Workloads")


def measure(contender: str, size: Size) -> Result:
    with Cluster(controllers=False, kubelet=False) as cluster:
        populate(cluster, size)
        since, before = contest.revision(cluster), cluster.api.writes()
        started = time.monotonic()
        with running(cluster, contender) as process:
            # From the first release, it would pay to make every Workload before releasing any Job.
            [began] = contest.arrival_times(cluster, process, f"workloads.{GROUP}", since, 1)
            times = contest.arrival_times(cluster, process, "jobs", since, size.jobs, is_released)
            contest.wait_until_idle(cluster, process)
            writes = cluster.api.writes() - before
            del writes["leases 200"]  # The API server's own.
            result = Result(
                jobs_per_second=size.jobs / (times[-1] - began),
                first_released_seconds=times[0] - started,
                last_released_seconds=times[-1] - started,
                cpu_ms_per_job=process.cpu_seconds() * 1000 / size.jobs,
                writes_per_job=writes.total() / size.jobs,
                peak_rss_mib=process.peak_rss_bytes() / 2**20,
            )
        check_admission(cluster.api.list("jobs"), cluster.api.list(f"workloads.{GROUP}"))
    print(f"{contender}'s writes:", ", ".join(f"{n} {key}" for key, n in writes.most_common()))
    return result


def report(runs: dict[str, list[Result]]) -> None:
    """Print the medians, and raise if allot is too slow or writes too much."""
    rows = [["", "JOBS/S", "RANGE", "FIRST", "LAST", "CPU/JOB", "WRITES/JOB", "PEAK RSS"]]
    medians = {}
    for name, results in runs.items():
        median = medians[name] = Result(*map(statistics.median, zip(*results, strict=True)))
        rows.append(
            [
                name,
                f"{median.jobs_per_second:.0f}",
                f"{min(results).jobs_per_second:.0f}-{max(results).jobs_per_second:.0f}",
                f"{median.first_released_seconds:.2f} s",
                f"{median.last_released_seconds:.2f} s",
                f"{median.cpu_ms_per_job:.2f} ms",
                f"{median.writes_per_job:.2f}",
                f"{median.peak_rss_mib:.0f} MiB",
            ]
        )
    print(f"\n{format_table(rows)}\n")
    print("Medians. The rate is from the first Workload to the last release. FIRST and LAST are")
    print("releases, timed from process start. Refused writes count too.")
    titles = {"jobs_per_second": "Jobs released a second", "writes_per_job": "Writes a job"}
    figures.keep("admit", figures.panels(medians, titles))
    if len(runs) == len(CONTENDERS):
        turns = zip(runs["allot"], runs["admit-loop"], strict=True)
        ratios = [ours.jobs_per_second / loop.jobs_per_second for ours, loop in turns]
        ratio = statistics.median(ratios)
        print(f"allot / admit-loop: {ratio:.2f} ({min(ratios):.2f}-{max(ratios):.2f})")
        if ratio < REQUIRED_RATIO:
            raise BenchError(f"allot is below {REQUIRED_RATIO:.0%} of the ceiling")
    if "allot" in medians and medians["allot"].writes_per_job > ALLOWED_WRITES:
        raise BenchError(f"allot needs more than {ALLOWED_WRITES} writes a job")


def main() -> None:
    arguments = contest.parse_arguments("bench/admit", __doc__, CONTENDERS, "jobs", 2000, 250)
    size = Size(arguments.jobs, arguments.nodes, arguments.queues)
    runs = contest.take_turns(
        arguments, "jobs", lambda name: measure(name, size), "{0.jobs_per_second:.0f} jobs/s"
    )
    report(runs)


if __name__ == "__main__":
    contest.run("admit", main)
