"""The test cluster does what the other tests count on."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from testbed import GPU, ROOT, Api, ApiError, ProcessError, Scheduler, pod, wait_for

JOB = """
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  template:
    spec:
      schedulerName: nobody
      restartPolicy: Never
      containers: [{name: main, image: work}]
"""


@pytest.fixture(scope="module")
def nodes(cluster):
    return cluster.add_nodes(2, gpus=4)


def phase(cluster, name):
    return cluster.api.get("pods", name)["status"]["phase"]


def exists(cluster, name):
    return bool(cluster.api.list("pods", fieldSelector=f"metadata.name={name}"))


def start_job(cluster, name, node):
    cluster.apply(JOB % name)
    pods = wait_for(lambda: cluster.api.list("pods", labelSelector=f"job-name={name}"), "a pod")
    pod_name = pods[0]["metadata"]["name"]
    cluster.api.bind(pod_name, node)
    wait_for(lambda: phase(cluster, pod_name) == "Running", "the pod to start")
    return pod_name


def test_nodes_keep_their_status_and_get_no_taint(cluster, nodes):
    node = cluster.api.get("nodes", "node-1")
    assert nodes == ["node-0", "node-1"]
    assert node["status"]["allocatable"][GPU] == "4"
    assert "taints" not in node["spec"]


def test_a_finished_pod_completes_its_job(cluster, nodes):
    cluster.kubelet.finish(start_job(cluster, "short", nodes[0]))
    cluster.kubectl("wait", "--for=condition=Complete", "job/short")


def test_deleting_a_job_removes_its_running_pod(cluster, nodes):
    name = start_job(cluster, "long", nodes[0])
    cluster.api.delete("jobs", "long")
    wait_for(lambda: not exists(cluster, name), "the pod to go")


def test_a_paused_kubelet_does_nothing_and_then_catches_up(cluster, nodes):
    cluster.kubelet.pause()
    cluster.api.create_all([pod("stays"), pod("goes")])
    cluster.api.bind("stays", nodes[0])
    cluster.api.bind("goes", nodes[0])
    cluster.api.delete("pods", "goes")
    time.sleep(0.5)
    assert (phase(cluster, "stays"), phase(cluster, "goes")) == ("Pending", "Pending")

    cluster.kubelet.resume()
    wait_for(lambda: phase(cluster, "stays") == "Running", "the pod to start")
    wait_for(lambda: not exists(cluster, "goes"), "the pod to go")


def test_a_watch_follows_on_from_a_snapshot(cluster):
    _, version = cluster.api.snapshot("configmaps", "default")
    cluster.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}})
    cluster.api.patch("configmaps", "c", {"data": {"a": "b"}})
    cluster.api.delete("configmaps", "c")
    watch = cluster.api.watch("configmaps", "default", timeout=1, resourceVersion=version)
    assert [change for change, _ in watch] == ["ADDED", "MODIFIED", "DELETED"]


def test_the_guest_is_known_but_has_no_rights(cluster):
    with pytest.raises(ApiError, match="guest") as refusal:
        Api(cluster.port, cluster.ca.cert, cluster.guest_token).list("pods")
    assert refusal.value.status == 403


def test_a_client_certificate_names_its_user(cluster):
    cert, key = cluster.ca.client("ada", ["vision"])
    user = {"client-certificate": str(cert), "client-key": str(key)}
    who = cluster.kubectl("auth", "whoami", "--kubeconfig", cluster.write_kubeconfig("ada", user))
    assert "ada" in who
    assert "vision" in who


def test_kube_scheduler_binds_its_pods(cluster, nodes):
    scheduler = cluster.start_kube_scheduler()
    cluster.api.create(pod("plain", scheduler="default-scheduler"))
    wait_for(lambda: phase(cluster, "plain") == "Running", "the pod to start")
    scheduler.kill()


def test_objects_and_the_kubelet_survive_a_restart_of_the_api_server(cluster, nodes):
    cluster.api.create(pod("patient"))
    cluster.restart_api_server()
    cluster.api.bind("patient", nodes[1])
    wait_for(lambda: phase(cluster, "patient") == "Running", "the pod to start")


def test_a_scheduler_that_exits_badly_fails_with_its_log(cluster, tmp_path, monkeypatch):
    leaky = tmp_path / "leaky"
    leaky.write_text("#!/bin/sh\ntrap 'echo leak; exit 23' TERM\necho up\nsleep 5 & wait\n")
    leaky.chmod(0o755)
    monkeypatch.setenv("ALLOT", str(leaky))
    scheduler = Scheduler(cluster)
    scheduler.start(wait=False)
    wait_for(scheduler.log, "it to start")
    with pytest.raises(ProcessError, match=r"status 23 after SIGTERM(.|\n)*leak"):
        scheduler.stop()


def test_a_scheduler_that_lacks_a_right_fails(allot, cluster):
    scheduler = Scheduler(cluster, "--system-namespace", "default")
    scheduler.start(wait=False)
    wait_for(lambda: "forbidden" in scheduler.log(), "a refusal")
    with pytest.raises(ProcessError, match="lacks the rights to list configmaps in default"):
        scheduler.stop()


def test_a_child_dies_with_its_parent(tmp_path):
    parent = """if True:
        import os, pathlib, testbed
        child = testbed.Process(["sh", "-c", "echo up; exec sleep 60"], pathlib.Path("log"))
        testbed.wait_for(child.log, "it to start")
        print(child.pid, flush=True)
        os.kill(os.getpid(), 9)
    """
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    pid = int(
        subprocess.run(
            [sys.executable, "-c", parent], cwd=tmp_path, env=env, stdout=subprocess.PIPE
        ).stdout
    )

    def dead():
        try:
            return Path(f"/proc/{pid}/cmdline").read_text() == ""
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_for(dead, "the child to die", timeout=5)


def test_a_timeout_tells_what_it_last_saw():
    def probe():
        raise AssertionError("3 of 4 pods")

    with pytest.raises(TimeoutError, match="the gang; last saw 3 of 4 pods"):
        wait_for(probe, "the gang", timeout=0.05)
