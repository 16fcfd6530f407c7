"""`allot reserve-gpu`, the command of a reservation pod, with a stand-in for NVML."""

import ctypes.util
import subprocess

import pytest

from e2e.site import eventually
from testbed import ROOT, Process, allot_binary, pod, wait_for
from testbed.device_plugin import RESERVATIONS, stand_in_env
from testbed.process import child_env

UUID = "GPU-8f6c1a52-7d0e-4b3a-9c11-0a2b3c4d5e6f"
REPORT = "run.ai/reserve_for_gpu_index"


def fail(kubeconfig, **env):
    argv = [allot_binary(), "reserve-gpu", "--kubeconfig", kubeconfig]
    done = subprocess.run(
        argv, env=child_env() | env, capture_output=True, text=True, timeout=60, check=False
    )
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({}, "NVML cannot start: Driver Not Loaded"),
        ({"NVIDIA_VISIBLE_DEVICES": ""}, "no GPU is visible"),
        ({"NVIDIA_VISIBLE_DEVICES": "GPU-a,GPU-b"}, "2 GPUs are visible"),
    ],
)
def test_it_needs_exactly_one_device(allot, monkeypatch, env, words):
    monkeypatch.delenv("NVIDIA_VISIBLE_DEVICES", raising=False)
    status, said = fail("/dev/null", POD_NAME="holder", **stand_in_env(), **env)
    assert status == 1
    assert words in said


@pytest.mark.skipif(bool(ctypes.util.find_library("nvidia-ml")), reason="this machine has NVML")
def test_it_says_that_the_library_is_missing(allot):
    status, said = fail("/dev/null", POD_NAME="holder")
    assert status == 1
    assert "cannot load NVML: libnvidia-ml.so.1" in said


def test_it_must_know_its_pod(allot):
    status, said = fail("/dev/null", POD_NAME="")
    assert status == 2
    assert "POD_NAME" in said


def test_it_reports_with_the_rights_of_its_manifest_and_idles_until_sigterm(idle_site):
    cluster, api = idle_site.cluster, idle_site.api
    cluster.apply(ROOT / "deploy/gpu-sharing.yaml")
    path = f"/api/v1/namespaces/{RESERVATIONS}/serviceaccounts/{RESERVATIONS}/token"
    token = api.request("POST", path, {"spec": {}})["status"]["token"]
    kubeconfig = cluster.write_kubeconfig("holder", {"token": token})
    uid = api.create(pod("holder", namespace=RESERVATIONS))["metadata"]["uid"]
    api.create(pod("holder"))
    env = stand_in_env() | {"NVIDIA_VISIBLE_DEVICES": UUID, "POD_NAME": "holder"}

    status, said = fail(kubeconfig, **env, POD_NAMESPACE="default")
    assert status == 1
    assert f"cannot report {UUID} on pod default/holder" in said
    assert "forbidden" in said

    def holder_is_refused_as_another():
        return "metadata.uid" in fail(kubeconfig, **env, POD_UID="another")[1]

    wait_for(holder_is_refused_as_another, "the role to take effect")

    argv = [allot_binary(), "reserve-gpu", "--kubeconfig", kubeconfig]
    process = Process(argv, cluster.dir / "holder.log", env | {"POD_UID": uid})
    try:
        process.wait_until(lambda: f"holding {UUID}" in process.log())
        eventually(
            lambda: api.get("pods", "holder", RESERVATIONS)["metadata"]["annotations"][REPORT], UUID
        )
        process.check()
        assert process.terminate() == 0
    finally:
        process.kill()
