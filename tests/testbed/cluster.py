"""etcd, the API server and the controllers as plain processes in a temporary folder."""

import contextlib
import json
import secrets
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import control_plane
from .account import ChartAccount
from .api import Api, Json
from .kubelet import Kubelet
from .objects import node
from .paths import ROOT
from .pki import Authority
from .process import DIE_WITH_PARENT, LOOPBACK, Process, ProcessError, child_env, free_port
from .wait import wait_for

# Without the node lifecycle controller, which would mark our nodes as lost.
_CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,garbagecollector,job,"
    "ephemeral-volume,persistentvolume-binder,pv-protection,pvc-protection,"
    "namespace,replicaset,replicationcontroller,statefulset,ttl-after-finished"
)
# A claim that is seen before its volume waits for the next pass, 15 s later by default.
_PROMPT_BINDER = "--pvclaimbinder-sync-period=500ms"
_NO_RATE_LIMIT = ["--kube-api-qps=100000", "--kube-api-burst=100000"]


class Cluster:
    """Runs for the length of a `with` block. Logs lie in `dir` meanwhile.

    `kubeconfig`, `token` and `api` are an administrator's. `guest_token` is the user "guest",
    who has no rights until a test grants some. `ca` signs both server and client certificates.
    `account` is the chart's, under which a Scheduler runs.
    """

    def __init__(
        self,
        controllers: bool = True,
        kubelet: bool = True,
        api_server_flags: Sequence[str] = (),
        binaries: Path | None = None,
    ) -> None:
        self.binaries = binaries or control_plane.ensure()
        self._with_controllers = controllers
        self._with_kubelet = kubelet
        self._api_server_flags = api_server_flags
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Cluster":
        try:
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def kubectl(self, *args: str | Path, stdin: str = "") -> str:
        """Return what it prints, or raise ProcessError with its complaint."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.dir / 'kubectl'}"]
        done = subprocess.run(
            [*DIE_WITH_PARENT, self.binaries / "kubectl", *flags, *args],
            input=stdin,
            env=child_env() | {"KUBERC": "off"},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        if done.returncode:
            raise ProcessError(f"kubectl {' '.join(map(str, args))}: {done.stderr.strip()}")
        return done.stdout

    def apply(self, manifests: Path | str) -> None:
        """`kubectl apply` a file or folder, given as a Path, or YAML text."""
        if isinstance(manifests, Path):
            self.kubectl("apply", "-f", manifests)
        else:
            self.kubectl("apply", "-f", "-", stdin=manifests)

    def install_crds(self, path: Path) -> None:
        self.kubectl("apply", "--server-side", "-f", path)
        self.kubectl("wait", "--for=condition=Established", "--timeout=60s", "-f", path)

    def install_allot(self) -> None:
        """What an administrator applies before starting the scheduler."""
        self.install_crds(ROOT / "deploy/crds")
        self.apply(ROOT / "deploy/defaults.yaml")

    def add_nodes(self, count: int, gpus: int = 8, prefix: str = "node") -> list[str]:
        """Create node-0, node-1, ..., padded so that they sort, and return their names."""
        names = [f"{prefix}-{i:0{len(str(count - 1))}}" for i in range(count)]
        self.api.create_all(node(name, gpus) for name in names)
        return names

    def write_kubeconfig(self, name: str, user: Json) -> Path:
        """A kubeconfig for this cluster, where `user` is such as {"token": ...}."""
        server = {"server": self.url, "certificate-authority": str(self.ca.cert)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "testbed", "cluster": server}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": name}}],
            "current-context": "testbed",
        }
        path = self.dir / f"{name}.kubeconfig"
        path.write_text(json.dumps(config, indent=2))
        return path

    def start_kube_scheduler(self) -> Process:
        """Start Kubernetes' own scheduler, with its rate limit lifted."""
        return self._spawn_client("kube-scheduler", "--profiling=false")

    def start_api_server(self) -> None:
        self._api_server = self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.77.0.0/24",
            f"--tls-cert-file={self._serving.cert}",
            f"--tls-private-key-file={self._serving.key}",
            f"--client-ca-file={self.ca.cert}",
            f"--token-auth-file={self.dir / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self._serving.cert}",
            f"--service-account-signing-key-file={self._serving.key}",
            "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
            # With etcd 3.4, a streamed list of a quiet resource times out.
            "--feature-gates=WatchList=false",
            *self.account.audit_flags(),
            *self._api_server_flags,
        )
        self._api_server.wait_until(lambda: self.api.answers("/readyz"))

    def stop_api_server(self) -> None:
        """Kill it, as a crash would. The objects stay in etcd."""
        self._api_server.kill()
        self.api.close()

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def _start(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="allot-cluster-")
        self.dir = Path(self._cleanup.enter_context(folder))
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self._start_etcd()

        self.ca = Authority(self.dir / "pki")
        self._serving = self.ca.server()
        self.token, self.guest_token = secrets.token_hex(16), secrets.token_hex(16)
        (self.dir / "tokens.csv").write_text(
            f"{self.token},admin,admin,system:masters\n{self.guest_token},guest,guest\n"
        )
        self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})
        self.api = Api(self.port, self.ca.cert, self.token)
        self._cleanup.callback(self.api.close)
        self.account = ChartAccount(self)
        self.start_api_server()
        wait_for(lambda: self.api.answers("/api/v1/namespaces/default"), "the default namespace")

        if self._with_controllers:
            self.controller_manager = self._spawn_client(
                "kube-controller-manager", f"--controllers={_CONTROLLERS}", _PROMPT_BINDER
            )
        self.kubelet = Kubelet(self.api)
        self._cleanup.callback(self.kubelet.pause)
        if self._with_kubelet:
            self.kubelet.resume()

    def _start_etcd(self) -> None:
        self._etcd_url, peer_url = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        self._spawn(
            "etcd",
            f"--data-dir={self.dir / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
        )

    def _spawn_client(self, program: str, *flags: str) -> Process:
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", *_NO_RATE_LIMIT]
        return self._spawn(
            program, *common, f"--bind-address={LOOPBACK}", "--secure-port=0", *flags
        )

    def _spawn(self, program: str, *flags: str) -> Process:
        # etcd 3.4 refuses to run on Arm unless it is told to.
        env = {"ETCD_UNSUPPORTED_ARCH": "arm64"} if program == "etcd" else {}
        process = Process([self.binaries / program, *flags], self.dir / f"{program}.log", env)
        # Their state is thrown away, and a graceful API server waits for its watches to end.
        self._cleanup.callback(process.kill)
        return process
