"""The frame of the command line, and what it prints of a scripted server's objects."""

import contextlib
import json
import os
import pty
import re
import shutil
import socket
import subprocess
import threading
import unicodedata
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from testbed import allot_binary, node, pod, queue
from testbed.process import child_env

CODES = "\x1b[2J\x9b31m\u202e\x07"
PAGE = 3


class Handler(BaseHTTPRequestHandler):
    """Serves `objects` by their plural, in pages. Every other kind is absent."""

    def do_GET(self):
        url = urlsplit(self.path)
        items = self.server.objects.get(url.path.rpartition("/")[2])
        start = int(parse_qs(url.query).get("continue", ["0"])[0])
        status, body = 404, {"message": "not found"}
        if isinstance(items, str):
            status, body = 500, {"message": items}
        elif items is not None:
            more = {"continue": str(start + PAGE)} if start + PAGE < len(items) else {}
            status, body = 200, {"metadata": more, "items": items[start : start + PAGE]}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Shell:
    def __init__(self, home, port, objects):
        self.home, self.objects = home, objects
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "current-context": "c",
        }
        (home / "kubeconfig").write_text(json.dumps(config))
        for name in ("allot", "runai", "kubectl-allot", "kubectl_complete-allot"):
            (home / name).symlink_to(allot_binary())
        self.env = child_env() | {
            "KUBECONFIG": str(home / "kubeconfig"),
            "HOME": str(home),
            "XDG_CONFIG_HOME": str(home / "config"),
            "PATH": f"{home}:{os.environ['PATH']}",
            "TERM": "xterm",
            "NO_COLOR": "",
        }

    def run(self, *argv, **options):
        options = {"capture_output": True, "text": True, "env": self.env} | options
        return subprocess.run(argv, timeout=60, check=False, **options)

    def says(self, line):
        done = self.run(*line.split())
        assert done.returncode == 0, done.stderr
        return done.stdout

    def on_terminal(self, line, **variables):
        ours, theirs = pty.openpty()
        self.run(*line.split(), stdout=theirs, capture_output=False, env=self.env | variables)
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
        os.close(ours)
        return shown.decode()


@pytest.fixture
def shell(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects = {"pods": []}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield Shell(tmp_path, server.server_port, server.objects)
        server.shutdown()


def stored(name, status=None, where=None, **metadata):
    made = pod(name)
    made["metadata"] |= {"uid": name, **metadata}
    made["spec"] |= {"nodeName": where} if where else {}
    return made | {"status": status or {}}


def holds(kind, truth="True", **more):
    return {"conditions": [{"type": kind, "status": truth, **more}]}


def test_jobs_are_listed_by_their_class(shell):
    classes = ("train", "build", "build-preemptible", "inference")
    shell.objects["pods"] = [stored(name) for name in classes]
    for each in shell.objects["pods"]:
        each["spec"]["priorityClassName"] = each["metadata"]["name"]

    def listed(line):
        return {each["name"] for each in json.loads(shell.says(f"{line} -o json"))["items"]}

    assert listed("runai training list") == listed("allot list --type training") == {"train"}
    assert listed("runai workspace list") == {"build", "build-preemptible"}
    assert listed("runai inference list") == {"inference"}
    assert listed("runai workload list") == set(classes)


def test_each_state_has_its_word(shell):
    leaving = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    pulling = {"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]}
    shell.objects["pods"] = [
        stored("Pending"),
        stored("ContainerCreating", where="n"),
        stored("ImagePullBackOff", pulling, "n"),
        stored("Running", {"phase": "Running"}, "n"),
        stored("Terminating", {"phase": "Running"}, "n", **leaving),
        stored("Preempted", holds("DisruptionTarget"), "n", **leaving),
        stored("Succeeded", {"phase": "Succeeded"}, "n"),
        stored("Failed", {"phase": "Failed"}, "n"),
        stored("TimedOut", annotations={"pod-group-name": "group"}),
    ]
    over = {"allot.scheduler/timed-out": '{"version":1,"limitMs":1000}'}
    shell.objects["podgroups"] = [
        {"metadata": {"name": "group", "namespace": "default", "annotations": over}}
    ]
    items = json.loads(shell.says("allot list -o json"))["items"]
    assert len(items) == 9 > PAGE
    assert [each["status"] for each in items] == [each["name"] for each in items]


def test_a_cron_job_outlives_a_run_that_timed_out(shell):
    labels = {"kai.scheduler/queue": "q"}
    meta = {"name": "nightly", "namespace": "default", "uid": "1", "labels": labels}
    over = {"allot.scheduler/timed-out": '{"version":1,"limitMs":1000}'}
    shell.objects["cronjobs"] = [{"metadata": meta, "spec": {"schedule": "0 0 * * *"}}]
    shell.objects["podgroups"] = [
        {"metadata": meta | {"annotations": over, "ownerReferences": [{"uid": "1"}]}}
    ]
    assert re.search("Pending.*it waits for its next run", shell.says("allot list -o wide"))


def test_queues_are_shown_as_understood_and_despite_a_cycle(shell):
    strict = {"status": {"understood": {"gpu": {"limit": "0 GPUs"}}}}
    shell.objects["queues"] = [queue("a", "b", quota=1), queue("b", "a", quota=1) | strict]
    items = json.loads(shell.says("allot list queues -o json"))["items"]
    assert [(each["name"], each["gpu"].get("limit")) for each in items] == [("a", None), ("b", 0)]


def test_describe_names_the_claimant(shell):
    note = "reclaimed for lab/urgent of project 'lab', which is within its quota"
    shell.objects["pods"] = [stored("victim")]
    shell.objects["events"] = [
        {"involvedObject": {"uid": "victim"}, "reason": "Preempted", "message": note},
        {"involvedObject": {"uid": "other"}, "reason": "Preempted", "message": "not this one"},
    ]
    assert re.search(f"Last preemption: +{note}\n", shell.says("allot describe job victim"))


def test_nothing_from_the_cluster_steers_the_terminal(shell):
    waiting = holds("PodScheduled", "False", reason=CODES, message=CODES)
    shell.objects["pods"] = [stored("a", waiting, annotations={"user": CODES}), stored(f"b{CODES}")]
    shell.objects["events"] = [{"involvedObject": {"uid": "a"}, "message": CODES}]
    shell.objects["nodes"] = [node(CODES)]
    shell.objects["queues"] = [{"metadata": {"name": "q"}, "status": {"ignored": [CODES]}}]
    shell.objects["departments"] = CODES
    lines = ["list -o wide", "list -o json", "list -o yaml", "describe job a", "top node -d"]
    for line in [*lines, "list departments", "describe queue q"]:
        done = shell.run("allot", *line.split())
        said = done.stdout + done.stderr
        assert "202e" in said.lower(), line
        assert not {c for c in said if unicodedata.category(c) in ("Cc", "Cf")} - {"\n"}, line
        shell.objects["departments"] = [] if line == "list departments" else CODES
    assert json.loads(shell.says("allot describe a -o json"))["user"] == CODES
    assert shell.says("allot __complete logs b") == ":4\n"


def test_yaml_quotes_what_would_not_read_back_as_a_string(shell):
    words = ["yes", "1e3", "0755", "null", "a: b", "2026-01-01", "x\ny", " "]
    shell.objects["pods"] = [
        stored(f"p{i}", annotations={"user": word}) for i, word in enumerate(words)
    ]
    said = shell.says("allot list -o yaml")
    spelled = re.findall(r"^  user: (.*)$", said, re.MULTILINE)
    assert spelled[:4] == ['"yes"', '"1e3"', '"0755"', '"null"']
    assert spelled[4:8] == ["'a: b'", '"2026-01-01"', '"x\\ny"', "' '"]
    assert "  podsPending: 1\n" in said


def test_columns_line_up_after_wide_and_combining_characters(shell):
    users = {"a": "研究者", "b": "Zoe\u0308", "c": "plain"}
    shell.objects["pods"] = [stored(name, annotations={"user": u}) for name, u in users.items()]

    def width(text):
        wide = sum(unicodedata.east_asian_width(c) == "W" for c in text)
        return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)

    head, *rows = shell.says("allot list").splitlines()
    assert [width(row[: row.index("0 (1)")]) for row in rows] == [head.index("GPUs")] * 3


def test_colour_is_for_terminals_that_want_it(shell):
    shell.objects["pods"] = [stored("a")]
    coloured = shell.on_terminal("allot list")
    assert "\x1b[33mPending\x1b[0m" in coloured
    assert re.sub(r"\x1b\[\d+m|\r", "", coloured) == shell.says("allot list")
    assert "\x1b" not in shell.on_terminal("allot list", NO_COLOR="1")


def test_a_watch_prints_each_change_and_ends_with_its_reader(shell):
    shell.objects["pods"] = [stored("a")]
    argv = ["allot", "list", "--watch"]
    with subprocess.Popen(argv, env=shell.env, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert "Pending" in [watch.stdout.readline() for _ in range(2)][-1]
            shell.objects["pods"] = [stored("a", {"phase": "Running"}, "n")]
            assert "Running" in [watch.stdout.readline() for _ in range(3)][-1].split()
            watch.stdout.close()
            assert watch.wait(30) == 0
        finally:
            watch.kill()


def test_a_server_that_is_not_there_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        done = Shell(tmp_path, port, {}).run("allot", "list")
    assert done.returncode == 1
    assert f"no answer from the cluster at http://127.0.0.1:{port}" in done.stderr


def test_a_defaults_file_of_another_version_is_left_alone(shell):
    shell.objects["q"] = []  # so that a project of that name is found
    path = shell.home / "config/allot/defaults.json"
    path.parent.mkdir(parents=True)
    path.write_text('{"version": 2}')
    for line in ("list", "config project q"):
        done = shell.run("allot", *line.split())
        assert (done.returncode, f"{path}: expected version 1" in done.stderr) == (1, True)
    assert path.read_text() == '{"version": 2}'


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("allot -o json -A list", 0, '"items": []'),
        ("allot list -Aojson --watch=false", 0, '"items": []'),
        ("allot -n list list", 0, "NAME"),
        ("allot -f missing.yaml simulate", 1, "cannot read missing.yaml"),
        ("allot list --watch=maybe", 2, "takes no value but true or false"),
        ("allot list -o --watch", 2, "--output needs a value"),
        ("allot list -o xml", 2, "expected table, wide, json or yaml"),
        ("allot list porjects", 2, "did you mean 'projects'?"),
        ("allot list nodes --type training", 2, "--type is for jobs, not nodes"),
        ("allot descibe job a", 2, "did you mean 'describe'?"),
        ("allot describe job", 2, "describe job needs a name"),
        ("allot top", 2, "top needs one of node or queue"),
        ("allot lint -p a", 2, "lint does not take --project"),
        ("runai version", 0, "allot 0."),
        ("runai list --help", 0, "  runai list jobs -p vision"),
        ("runai lisst", 2, "hint: see 'runai --help'"),
        ("runai training list", 0, "STATUS"),
        ("runai -n a training standard describe b", 1, "runai: there is no job 'b'"),
        ("runai delete job b", 1, "there is no job 'b'"),
        ("runai project list", 0, "DESERVED GPUs"),
        ("runai project set a", 1, "there is no project or queue 'a'"),
        ("runai workspace submit a -i x --dry-run", 0, "priorityClassName: build"),
        ("kubectl-allot top --help", 0, "  kubectl allot top node -d"),
        ("kubectl_complete-allot list no", 0, "nodes\n:4\n"),
    ],
)
def test_what_a_line_is_taken_for(shell, line, status, said):
    done = shell.run(*line.split())
    assert done.returncode == status, done.stderr
    assert said in (done.stderr if status else done.stdout)


COMPLETIONS = {
    "su": "submit submit-jupyter suspend",
    "describe ": "job project department queue",
    "list --wa": "--watch",
    "list -o y": "yaml",
    "list --output=w": "wide",
    "-p v": "vision",
    "logs -f tr": "train-1 train-2",
    "describe job ": "other train-1 train-2",
}

# What each shell sets before it calls the function, and how it takes the answer.
DRIVERS = {
    "bash": """source <(runai completion bash)
        for COMP_LINE; do
            COMP_POINT=${#COMP_LINE}
            $(complete -p runai | cut -d' ' -f3)
            echo "${COMPREPLY[*]}"
        done""",
    "zsh": """compdef() { completer=$1 }; compset() {}; compadd() { shift; echo "$*" }
        source <(runai completion zsh)
        for line; do words=("${(@s: :)line}"); CURRENT=$#words; $completer; done""",
}


@pytest.mark.parametrize("name", DRIVERS)
def test_a_shell_completes_commands_options_and_names(shell, name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    shell.objects["pods"] = [stored("train-1"), stored("train-2"), stored("other")]
    shell.objects["projects"] = [{"metadata": {"name": "vision"}}]
    done = shell.run(name, "-c", DRIVERS[name], name, *(f"runai {each}" for each in COMPLETIONS))
    assert (done.stdout.splitlines(), done.stderr) == ([*COMPLETIONS.values()], "")


def test_the_man_page_has_every_command_and_option(shell):
    page = shell.says("allot man")
    plain = page.replace("\\-", "-")
    commands = re.findall(r"^  ([a-z-]+)  ", shell.says("allot --help"), re.MULTILINE)
    assert {"submit", "list", "scheduler"} < set(commands)
    for command in commands:
        section = plain.split(f".SS\nallot {command}\n")[1].split("\n.S")[0]
        own = shell.says(f"allot {command} --help").split("Options of every")[0]
        for option in re.findall(r"^  (?:-\w,|   ) (--[a-z-]+)", own, re.MULTILINE):
            assert option in section, command
    if shutil.which("groff"):
        assert shell.run("groff", "-man", "-Tutf8", "-ww", "-z", input=page).stderr == ""
