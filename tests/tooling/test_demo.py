"""scripts/demo tells one story, on a control plane and in the simulator, and leaves nothing."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from testbed import ROOT, control_plane, wait_for

GPUS_AFTER_EACH_ACT = [
    "vision 64, idle 0",
    "vision 56, speech 8, idle 0",
    "vision 16, speech 32, language 16, idle 0",
    "vision 16, speech 24, idle 24",
    "vision 16, speech 24, ranking 8, notebooks 4, idle 12",
    "vision 16, language 32, ranking 8, notebooks 4, idle 4",
]
PODS_WAITING_AFTER_EACH_ACT = [
    {},
    {"vision-sweep": 2},
    {"speech-sweep": 4, "language-sweep": 8},
    {"language-pretrain": 8},
    {"language-pretrain": 8, "ranking-refresh": 2, "notebooks": 2},
    {"ranking-refresh": 2, "notebooks": 2},
]


@pytest.fixture
def start_demo(allot, tmp_path):
    """Its temporary files go into tmp_path."""
    started = []

    def start(*flags, **env):
        env = os.environ | {"ALLOT": str(allot), "TMPDIR": str(tmp_path), **env}
        argv = ["setpriv", "--pdeathsig", "TERM", ROOT / "scripts/demo", *flags]
        started.append(subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for demo in started:
        demo.terminate()
        demo.wait(60)


def output_of(demo):
    output = demo.communicate(timeout=240)[0]
    print(output)
    assert demo.returncode == 0
    return output


def assert_story(output):
    assert re.findall(r"^  GPUs: (.*)", output, re.M) == GPUS_AFTER_EACH_ACT
    acts = output.split("\nAct ")[1:]
    waiting = []
    for act in acts:
        waiting.append({})
        for job, count in re.findall(r"^  (\S+): (\d+) pods? waits? \(\w+\)\n +\S", act, re.M):
            waiting[-1][job] = waiting[-1].get(job, 0) + int(count)
    assert waiting == PODS_WAITING_AFTER_EACH_ACT

    evictions = re.findall(r"^  (\S+) was evicted\n +(.*)", acts[1], re.M)
    assert len(evictions) == len(dict(evictions)) == 2
    for pod, why in evictions:
        assert pod.startswith("vision-sweep-")
        assert re.match(r"reclaimed for (default/)?speech-train\b", why)
    assert not re.search(r"^  vision-train-\S+ was evicted", output, re.M)


def leftovers(folder):
    """Files in it, and the command lines that name it."""
    found = [str(path) for path in folder.iterdir()]
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            command = path.read_text(errors="replace")
        except OSError:
            continue
        if f"{folder}/" in command:
            found.append(command)
    return found


def test_in_the_simulator(start_demo):
    assert_story(output_of(start_demo("--simulate")))


def test_without_a_control_plane_it_says_so_and_simulates(start_demo, tmp_path):
    output = output_of(start_demo(ALLOT_CONTROL_PLANE=str(tmp_path)))
    assert output.startswith("No control plane can be had")
    assert_story(output)


def test_on_a_control_plane(start_demo, tmp_path):
    output = output_of(start_demo())
    assert "$ kubectl get queues" in output
    assert "speech-train of queue 'speech', which is within its quota" in output
    assert_story(output)
    assert leftovers(tmp_path) == []


def test_keep_leaves_it_up_until_it_is_told_to_stop(start_demo, tmp_path):
    output = output_of(start_demo("--keep"))
    pid = int(re.search(r"kill (\d+)$", output)[1])
    try:
        kubeconfig = re.search(r"export KUBECONFIG=(\S+)", output)[1]
        flags = [f"--kubeconfig={kubeconfig}", f"--cache-dir={Path(kubeconfig).parent}/kubectl"]
        kubectl = [control_plane.ensure() / "kubectl", *flags]
        assert "language-pretrain" in subprocess.check_output([*kubectl, "get", "jobs"], text=True)
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_for(lambda: not leftovers(tmp_path), "the demo to clean up")


@pytest.mark.parametrize("flags", [[], ["--keep"]])
def test_ctrl_c_cleans_up(start_demo, tmp_path, flags):
    demo = start_demo(*flags)
    assert any(line.startswith("Act 1") for line in demo.stdout)
    assert leftovers(tmp_path)
    demo.send_signal(signal.SIGINT)
    assert demo.wait(60) == 130
    wait_for(lambda: not leftovers(tmp_path), "the last kubectl to die", timeout=5)
