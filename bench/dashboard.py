"""What open dashboards cost the scheduler of a large cluster that keeps changing.

It prints the size of each answer and the time that making it took, and then the scheduler's use of
the CPU with no dashboard and with many, each asking every two seconds as the page does.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import time
from collections.abc import Iterator

from testbed import Cluster, Json, Scheduler, pod, queue, wait_for
from testbed.process import LOOPBACK, exit_on_signals

QUEUES = 50
REFRESH_SECONDS = 2
OVERVIEWS = ("cluster", "queues", "nodes", "waiting")


class Visitor:
    def __init__(self, scheduler: Scheduler) -> None:
        self._port = scheduler.port
        self._tags: dict[str, str] = {}

    def ask(self, path: str) -> tuple[bytes, str]:
        """The body, and its cost if it was made for this request."""
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self._port, 60)) as web:
            web.request("GET", f"/api/v1/{path}", None, {"If-None-Match": self._tags.get(path, "")})
            response = web.getresponse()
            self._tags[path] = response.getheader("ETag", "")
            return response.read(), response.getheader("Server-Timing", "").partition("=")[2]


def running(name: str, node: str, team: int) -> Json:
    made = pod(name, 2, f"team-{team % QUEUES}")
    made["spec"]["nodeName"] = node
    return made


def cpu_share(
    cluster: Cluster, scheduler: Scheduler, changes: Iterator[Json], visitors: int, seconds: int
) -> float:
    crowd = [Visitor(scheduler) for _ in range(visitors)]
    began, used = time.monotonic(), scheduler.process.cpu_seconds()
    for turn in range(1, seconds // REFRESH_SECONDS + 1):
        cluster.api.create(next(changes))
        for visitor, path in itertools.product(crowd, (*OVERVIEWS, "evictions?limit=50")):
            visitor.ask(path)
        time.sleep(max(0, began + turn * REFRESH_SECONDS - time.monotonic()))
    return (scheduler.process.cpu_seconds() - used) / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/dashboard", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="each has one running pod")
    parser.add_argument("--waiting", type=int, default=1000, help="pods")
    parser.add_argument("--dashboards", type=int, default=50)
    parser.add_argument("--seconds", type=int, default=20, help="of each measurement")
    args = parser.parse_args()
    exit_on_signals()

    with Cluster(controllers=False, kubelet=False) as cluster:
        cluster.install_allot()
        nodes = cluster.add_nodes(args.nodes)
        cluster.api.create_all(queue(f"team-{i}", quota=100) for i in range(QUEUES))
        cluster.api.create_all(running(f"run-{i}", node, i) for i, node in enumerate(nodes))
        cluster.api.create_all(pod(f"w-{i}", 8, f"team-{i % QUEUES}") for i in range(args.waiting))
        with Scheduler(cluster) as scheduler:
            for path in OVERVIEWS:
                body, cost = Visitor(scheduler).ask(path)
                total = json.loads(body).get("total", "")
                print(f"{path:8} {total:6} {len(body) / 1000:7.1f} kB {cost:>7} ms")

            def has_reported() -> bool:
                before = cluster.api.writes()
                time.sleep(1)
                return cluster.api.writes() == before

            wait_for(has_reported, "the scheduler's first reports", 600)
            changes = (running(f"new-{i}", nodes[i % len(nodes)], i) for i in itertools.count())
            for visitors in (0, args.dashboards):
                share = cpu_share(cluster, scheduler, changes, visitors, args.seconds)
                print(f"{visitors:4} dashboards: {share:.1%} of a core")


if __name__ == "__main__":
    main()
