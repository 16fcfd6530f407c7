"""What `allot submit --dry-run` prints, with no cluster, as the simulator runs it."""

import json
import os
import shlex
import signal
import subprocess

import pytest
from manifests import node, nodes
from runai import project
from simulator import run, simulate


def submitted(line, at=0):
    status, out, err = run(*shlex.split(f"--dry-run -o json {line}"))
    assert status == 0, err
    objects = json.loads(out)["items"]
    for each in objects:
        each["metadata"].setdefault("annotations", {})["allot.scheduler/submit-at"] = f"{at}s"
    return objects


def container(line):
    return submitted(line)[0]["spec"]["template"]["spec"]["containers"][0]


def test_a_gang_with_no_retries_returns_whole_after_a_preemption():
    gang = submitted("submit gang -p a -i x -g 4 --workers 2 --backoff-limit 0")
    owner = submitted("submit owner -p b -i x -g 4", at=10)
    owner[0]["metadata"]["annotations"]["allot.scheduler/run-time"] = "100s"

    result = simulate(nodes(1), project("a", 4), project("b", 4), gang, owner)

    assert result.times("evict", "gang") == [10, 10]
    assert result.times("bind", "gang") == [0, 0, 140, 140]


def test_parts_of_a_gpu_fill_it_exactly():
    work = [submitted(f"submit m{i} -p a -i x --gpu-memory 8Gi") for i in range(3)]
    work.append(submitted("submit-jupyter half -p a -g 0.5"))
    small = node("n", 1, labels={"nvidia.com/gpu.memory": "32768"})

    assert set(simulate(small, project("a", 1), work).running()) == {"half", "m0", "m1"}


@pytest.mark.parametrize(
    ("words", "command", "arguments"),
    [
        ("--command 'python train.py'", ["python", "train.py"], None),
        ("--command -- python train.py", ["python", "train.py"], None),
        (
            "-- python train.py -p 1 --help ''",
            None,
            ["python", "train.py", "-p", "1", "--help", ""],
        ),
        ("--command python --args -u --args train.py", ["python"], ["-u", "train.py"]),
        ("--command python -- train.py", ["python"], ["train.py"]),
        ("--command=true -- python train.py", ["python", "train.py"], None),
        ("--command=false -- python -it", None, ["python", "-it"]),
    ],
)
def test_the_ways_to_give_a_command(words, command, arguments):
    made = container(f"submit j -i x {words}")
    assert (made.get("command"), made.get("args")) == (command, arguments)


def test_the_name_may_follow_the_switch():
    (job,) = submitted("submit -i x --command mine -- python")
    assert job["metadata"]["name"] == "mine"
    assert job["spec"]["template"]["spec"]["containers"][0]["command"] == ["python"]


def test_a_notebook_that_is_told_to_stop_does_not_pass_for_finished(tmp_path):
    jupyter = tmp_path / "jupyter"
    jupyter.write_text(
        "#!/bin/sh\ntrap 'echo saved; exit 0' TERM\necho \"$@\"\n"
        "for i in $(seq 200); do sleep 0.05; done\n"
    )
    jupyter.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    with subprocess.Popen(container("submit --jupyter")["args"], env=env, stdout=-1) as shell:
        assert b"--port=8888" in shell.stdout.readline()
        shell.send_signal(signal.SIGTERM)
        assert shell.stdout.read() == b"saved\n"
    assert shell.returncode == 143


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("submit j", "--image is needed"),
        ("submit j -i x -g 1.5", "--gpu: expected a whole number"),
        ("submit j -i x python train.py", "goes after --"),
        ("submit j --name k -i x", "named both"),
        ("logs j --tail many", "--tail: expected a number of lines"),
        ("delete", "needs the names of jobs, or else --all"),
        ("delete j --all", "needs the names of jobs, or else --all"),
    ],
)
def test_wrong_usage_is_refused_before_any_cluster_is_asked(line, words):
    status, out, err = run(*line.split())
    assert (status, out) == (2, "")
    assert words in err


@pytest.mark.parametrize(
    ("words", "said"),
    [("-i ubuntu -it -- bash", "give --attach"), ("-i a --image b", "both 'a' and 'b'")],
)
def test_a_second_image_is_refused(words, said):
    status, out, err = run("submit", "j", "--dry-run", *words.split())
    assert (status, out, said in err) == (2, "", True), err
