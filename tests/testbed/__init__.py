"""A real Kubernetes control plane on loopback, for the tests, the demo and the benchmarks.

    with Cluster() as cluster:
        cluster.add_nodes(8, gpus=8)
        cluster.install_allot()
        with Scheduler(cluster):
            cluster.apply(ROOT / "examples/demo/0-queues.yaml")
            cluster.api.create(pod("train", gpus=2))
            wait_for(lambda: cluster.api.get("pods", "train")["spec"].get("nodeName"), "a node")
            cluster.kubelet.finish("train")
            print(cluster.kubectl("get", "queues"))

Nodes are only objects, and no container runs. The package needs only the standard library.
"""

from .api import Api, ApiError, Json
from .cluster import Cluster
from .log_port import LogPort
from .objects import GPU, node, pod, queue
from .paths import ROOT, allot_binary
from .process import Process, ProcessError, free_port
from .scheduler import Scheduler
from .wait import wait_for

__all__ = [
    "GPU",
    "ROOT",
    "Api",
    "ApiError",
    "Cluster",
    "Json",
    "LogPort",
    "Process",
    "ProcessError",
    "Scheduler",
    "allot_binary",
    "free_port",
    "node",
    "pod",
    "queue",
    "wait_for",
]
