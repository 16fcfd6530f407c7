"""Plays the kubelet's device manager, and runs the command of GPU reservation pods."""

import contextlib
import os
import threading
from collections import defaultdict

from .api import STRATEGIC_PATCH, ApiError, Json
from .cluster import Cluster
from .objects import GPU
from .paths import ROOT, allot_binary
from .process import Process

RESERVATIONS = "kai-resource-reservation"
_ENDED = ("Succeeded", "Failed")


def stand_in_env() -> dict[str, str]:
    """Has allot load the stand-in for NVML."""
    folder = ROOT / os.environ.get("ALLOT_BUILD", "build-sanitize") / "tests/nvml"
    return {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")}


def _gpus(pod: Json) -> int:
    limits = [each.get("resources", {}).get("limits", {}) for each in pod["spec"]["containers"]]
    return sum(int(each.get(GPU, 0)) for each in limits)


class DevicePlugin:
    """For a `with` block. Gives each bound pod the first free GPUs, named GPU-<node>-<number>.

    A pod for which too few are free fails, and is listed in `rejected`. `given` has the GPUs of
    every other, by name.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.given: dict[str, list[str]] = {}
        self.rejected: list[str] = []
        self._cluster = cluster
        self._api = cluster.api
        self._held: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by node and pod UID
        self._processes: dict[str, Process] = {}
        self._kubeconfig = ""
        self._failure: BaseException | None = None

    def __enter__(self) -> "DevicePlugin":
        self._watch = self._api.watch("pods", timeout=600, fieldSelector="spec.nodeName!=")
        self._thread = threading.Thread(target=self._run, name="device plugin", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._watch.close()
        self._thread.join()
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            for change, pod in self._watch:
                self._sync(pod, change == "DELETED" or pod["status"]["phase"] in _ENDED)
        except (ApiError, RuntimeError) as error:
            self._failure = error
        except Exception:
            pass
        finally:
            for process in self._processes.values():
                process.kill()

    def _sync(self, pod: Json, over: bool) -> None:
        meta, node = pod["metadata"], pod["spec"]["nodeName"]
        held = self._held[node]
        if over:
            held.pop(meta["uid"], None)
            if process := self._processes.pop(meta["uid"], None):
                process.kill()
            return
        if meta["uid"] in held or not _gpus(pod):
            return
        count = int(self._api.get("nodes", node)["status"]["allocatable"].get(GPU, 0))
        taken = {device for devices in held.values() for device in devices}
        free = [name for i in range(count) if (name := f"GPU-{node}-{i}") not in taken]
        if len(free) < _gpus(pod):
            held[meta["uid"]] = []
            self.rejected.append(meta["name"])
            self._set_status(pod, {"phase": "Failed", "reason": f"OutOf{GPU}"})
            return
        self.given[meta["name"]] = held[meta["uid"]] = free[: _gpus(pod)]
        if pod["spec"]["containers"][0].get("command") == ["allot"]:
            self._start(pod, held[meta["uid"]])

    def _set_status(self, pod: Json, status: Json) -> None:
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        with contextlib.suppress(ApiError):
            self._api.patch("pods", name, {"status": status}, namespace, "status", STRATEGIC_PATCH)

    def _start(self, pod: Json, devices: list[str]) -> None:
        meta, container = pod["metadata"], pod["spec"]["containers"][0]
        env = stand_in_env() | {"NVIDIA_VISIBLE_DEVICES": ",".join(devices)}
        for each in container["env"]:
            field = each.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath", "")
            env[each["name"]] = meta[field.removeprefix("metadata.")] if field else each["value"]
        argv = [allot_binary(), *container["args"], "--kubeconfig", self._credentials(pod)]
        log = self._cluster.dir / f"{meta['name']}.log"
        self._processes[meta["uid"]] = Process(argv, log, env)

    def _credentials(self, pod: Json) -> str:
        """Those of the pod's service account, which all reservation pods share."""
        if not self._kubeconfig:
            account = pod["spec"]["serviceAccountName"]
            path = f"/api/v1/namespaces/{RESERVATIONS}/serviceaccounts/{account}/token"
            token = self._api.request("POST", path, {"spec": {}})["status"]["token"]
            self._kubeconfig = str(self._cluster.write_kubeconfig(account, {"token": token}))
        return self._kubeconfig
