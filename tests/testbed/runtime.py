"""Plays the container runtime and kube-proxy for allot's own pods.

Each is a process with its pod's arguments, service account and volumes, and a loopback address of
its own. It is Ready once its readiness probe passes, and gets SIGTERM when it is deleted.
"""

import contextlib
import http.client
import random
import select
import socket
import socketserver
import threading
from collections.abc import Callable
from dataclasses import dataclass

from .api import Json
from .cluster import Cluster
from .log_port import LogPort
from .objects import node
from .paths import allot_binary
from .process import LOOPBACK, Process

NODES = ("system-0", "system-1")
_OURS = "app.kubernetes.io/name=allot"


@dataclass
class Container:
    pod: Json
    address: str
    process: Process
    ready: bool = False
    logged: int = 0

    def ports(self) -> dict[str, int]:
        declared = self.pod["spec"]["containers"][0]["ports"]
        return {each["name"]: int(each["containerPort"]) for each in declared}

    def port(self, name: str) -> int:
        return self.ports()[name]

    def get(self, path: str, port: str = "http") -> tuple[int, str]:
        web = http.client.HTTPConnection(self.address, self.port(port), timeout=10)
        with contextlib.closing(web):
            web.request("GET", path)
            response = web.getresponse()
            return response.status, response.read().decode()


class _Forwarder(socketserver.ThreadingTCPServer):
    """Passes each connection on to the address that `choose` gives, if any."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, address: tuple[str, int], choose: Callable[[], tuple[str, int] | None]):
        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                if target := choose():
                    with contextlib.suppress(OSError), socket.create_connection(target) as far:
                        _splice(self.request, far)

        assert address[0].startswith("127.")
        super().__init__(address, Handler)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


def _splice(near: socket.socket, far: socket.socket) -> None:
    while readable := select.select([near, far], [], [], 120)[0]:
        for source in readable:
            if not (data := source.recv(65536)):
                return
            (far if source is near else near).sendall(data)


class Runtime:
    """For a `with` block. Adds NODES, which have no GPUs, and starts kube-scheduler.

    Any other node that a pod may go to should be served by `logs`.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._api = cluster.api
        self._containers: dict[str, Container] = {}
        self._forwarders: dict[str, _Forwarder] = {}
        self._network = f"127.{random.randrange(100, 250)}.{random.randrange(250)}"
        self._started = 0
        self._done = threading.Event()
        self._failure: Exception | None = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Runtime":
        self.logs = self._cleanup.enter_context(LogPort(self._cluster.ca.server()))
        self._api.create_all(self.logs.serving(node(name, 0)) for name in NODES)
        self._cluster.kubelet.leaves = _is_ours
        self._cleanup.callback(self._cluster.start_kube_scheduler().kill)
        self._thread = threading.Thread(target=self._run, name="runtime", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        for forwarder in self._forwarders.values():
            forwarder.close()
        self._cleanup.close()
        self.containers()

    def containers(self, labels: Json | None = None) -> list[Container]:
        """Those that run and have the labels. Raises if one has ended unasked, or badly."""
        if self._failure:
            raise self._failure
        wanted = (labels or {}).items()
        running = [*self._containers.values()]
        return [each for each in running if wanted <= each.pod["metadata"]["labels"].items()]

    def _run(self) -> None:
        try:
            while not self._done.wait(0.1):
                self._route(self._api.list("services", labelSelector=_OURS))
                self._tend(self._api.list("pods", labelSelector=_OURS))
        except Exception as error:
            self._failure = error
        finally:
            for container in self._containers.values():
                container.process.kill()

    def _route(self, services: list[Json]) -> None:
        present = {
            each["metadata"]["uid"]: each
            for each in services
            if each["spec"]["clusterIP"] != "None"
        }
        for uid in self._forwarders.keys() - present.keys():
            self._forwarders.pop(uid).close()
        for uid in present.keys() - self._forwarders.keys():
            self._forwarders[uid] = self._forward(present[uid]["spec"])

    def _forward(self, service: Json) -> _Forwarder:
        (port,) = service["ports"]

        def choose() -> tuple[str, int] | None:
            ready = [
                each
                for each in self.containers(service["selector"])
                if each.ready and port["targetPort"] in each.ports()
            ]
            chosen = random.choice(ready) if ready else None
            return (chosen.address, chosen.port(port["targetPort"])) if chosen else None

        return _Forwarder((service["clusterIP"], port["port"]), choose)

    def _tend(self, pods: list[Json]) -> None:
        bound = {each["metadata"]["uid"]: each for each in pods if "nodeName" in each["spec"]}
        wanted = {uid for uid, each in bound.items() if "deletionTimestamp" not in each["metadata"]}
        for uid in self._containers.keys() - wanted:
            self._containers[uid].ready = False
            process = self._containers[uid].process
            if status := process.terminate():
                raise process.failure(f"ended with status {status} after SIGTERM")
            del self._containers[uid]
        for uid in wanted - self._containers.keys():
            self._containers[uid] = self._start(bound[uid])
        for uid, pod in bound.items():
            if uid not in wanted or self._probe(self._containers[uid], pod):
                self._cluster.kubelet.advance(pod)

    def _probe(self, container: Container, pod: Json) -> bool:
        container.pod = pod
        container.process.check()
        log = container.process.log()
        self.logs.write(pod, log[container.logged :].encode())
        container.logged = len(log)
        probe = pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]
        with contextlib.suppress(OSError):
            container.ready = (
                container.ready or container.get(probe["path"], probe["port"])[0] == 200
            )
        return container.ready

    def _start(self, pod: Json) -> Container:
        meta, spec = pod["metadata"], pod["spec"]
        (container,) = spec["containers"]
        assert container["command"] == ["allot"]
        self._started += 1
        address = f"{self._network}.{self._started}"
        home = self._cluster.dir / meta["uid"]
        home.mkdir()
        token = self._cluster.account.token(meta["namespace"], spec["serviceAccountName"])
        (home / "token").write_text(token)
        (home / "namespace").write_text(meta["namespace"])
        (home / "ca.crt").write_text(self._cluster.ca.cert.read_text())
        env = {
            "KUBERNETES_SERVICE_HOST": LOOPBACK,
            "KUBERNETES_SERVICE_PORT": str(self._cluster.port),
            "ALLOT_SERVICE_ACCOUNT_DIR": str(home),
        }
        args = [each.replace("=0.0.0.0:", f"={address}:") for each in container["args"]]
        listeners = [each for each in args if each.startswith(("--listen", "--webhook-listen"))]
        assert all(f"={address}:" in each for each in listeners), listeners
        for mount in container.get("volumeMounts", []):
            volume = next(each for each in spec["volumes"] if each["name"] == mount["name"])
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            folder = self._cluster.dir / f"claim-{claim}" if claim else home / volume["name"]
            folder.mkdir(exist_ok=True)
            args = [each.replace(f"={mount['mountPath']}/", f"={folder}/") for each in args]
        return Container(pod, address, Process([allot_binary(), *args], home / "log", env))


def _is_ours(pod: Json) -> bool:
    return bool(pod["metadata"].get("labels", {}).get("app.kubernetes.io/name") == "allot")
