"""The commands that change things, typed by a user who has only a researcher's rights."""

import base64
import json
import re
from collections import Counter

import pytest

from e2e.kueue import queues, resource
from e2e.manifests import manifest, with_metadata
from e2e.researcher import Researcher
from e2e.site import PATIENCE, Site, eventually
from testbed import ROOT, Json, LogPort, node, pod, queue

JOB = "allot.scheduler/job"


@pytest.fixture(scope="module", autouse=True)
def roles(installed):
    installed.apply(ROOT / "deploy/researcher-role.yaml")


@pytest.fixture
def user(site, tmp_path):
    return Researcher(site, tmp_path)


def open_projects(site: Site, **deserved: int) -> None:
    for name, gpus in deserved.items():
        site.create(manifest("run.ai/v1", "Project", name, {"deservedGpus": gpus}))
    await_namespaces(site, *deserved)


def await_namespaces(site: Site, *projects: str) -> None:
    for name in projects:
        eventually(lambda at=name: site.api.get("namespaces", f"runai-{at}")["kind"], "Namespace")


def open_namespace(site: Site, name: str) -> None:
    site.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})


def pods_of(site: Site, name: str) -> list[Json]:
    return site.api.list("pods", labelSelector=f"{JOB}={name}")


def expect_pods(site: Site, name: str, **phases: int) -> list[Json]:
    eventually(lambda: dict(Counter(p["status"]["phase"] for p in pods_of(site, name))), phases)
    return pods_of(site, name)


def belongings(site: Site, namespace: str) -> list[str]:
    kinds = ("jobs", "deployments", "pods", "services", "secrets", "persistentvolumeclaims")
    return [kind for kind in (*kinds, "ingresses") if site.api.list(kind, namespace)]


def test_a_researcher_s_day(site, user):
    def status(name: str) -> str:
        rows = [line.split() for line in user.types("allot list jobs").splitlines()]
        return next(row[1] for row in rows if row[0] == name)

    with LogPort(site.cluster.ca.server()) as logs:
        site.create(logs.serving(node("gpu-0", 4)))
        open_projects(site, day=2, night=2)
        user.join("runai-day")
        user.types("allot config project day")

        # A gang that borrows, and has no retry to spend.
        said = user.types("allot submit big -i work -g 2 --workers 2 --backoff-limit 0 --wait 20s")
        assert said == "job 'big' submitted to project 'day'\nit started on node gpu-0\n"
        first = expect_pods(site, "big", Running=2)
        assert user.name in user.types("allot list jobs")

        said = user.types("allot submit desk -i work -g 3 --interactive --wait 20s")
        assert "it is waiting (NonPreemptibleOverQuota): " in said
        why = said.partition("): ")[2].strip()
        assert why in " ".join(user.types("allot describe job desk").split())
        assert why in user.types("allot logs desk", status=1)
        assert user.types("allot delete job desk") == "job 'desk' deleted\n"

        # The owner of the borrowed GPUs comes, and goes.
        site.allot("submit", "owner", "-p", "night", "-i", "work", "-g", "2", "--wait", "0")
        expect_pods(site, "owner", Running=1)
        eventually(lambda: "Kubernetes pauses" in user.types("allot list jobs -o wide"), True)

        # Meanwhile, as the Job controller pauses before it replaces the pods.
        user.types("allot submit brief -i work -g 1 --time-limit 1s")
        eventually(lambda: status("brief"), "TimedOut")
        assert "it timed out" in user.types("allot resume brief", status=1)
        assert "it timed out" in user.types("allot resume --all")
        expect_pods(site, "brief")

        for line in ("list projects", "list departments", "list queues", "list nodes"):
            user.types(f"allot {line}")
        for line in ("describe project day", "describe project", "top node", "top queue"):
            user.types(f"allot {line}")

        expect_pods(site, "big", Pending=2)
        assert status("big") == "Pending"
        assert "list pods in namespace 'runai-night'" in user.types(
            "allot delete owner -p night", status=1
        )
        assert site.allot("delete", "--all", "-p", "night").stdout == "job 'owner' deleted\n"
        second = expect_pods(site, "big", Running=2)
        assert not {p["metadata"]["uid"] for p in first} & {p["metadata"]["uid"] for p in second}

        assert user.types("allot suspend big") == "job 'big' suspended\n"
        expect_pods(site, "big")
        assert status("big") == "Suspended"
        assert user.types("allot resume big") == "job 'big' resumed\n"
        master, worker = expect_pods(site, "big", Running=2)
        assert "failed" not in site.api.get("jobs", "big", "runai-day")["status"]

        logs.write(master, b"epoch 1\nepoch 2\n")
        logs.write(worker, b"rank 1\n")
        assert user.types("allot logs big --tail 1").startswith(
            "epoch 2\nallot: this is pod 'big-0"
        )
        assert user.types("allot logs big --pod 1") == "rank 1\n"
        assert "did you mean 'big'?" in user.types("allot logs bug", status=1)
        assert user.types("allot delete -A") == "job 'big' deleted\njob 'brief' deleted\n"
        eventually(lambda: belongings(site, "runai-day"), [])


def test_every_command_of_the_guide_runs_as_written(site, user, shared):
    guide = (shared / "guides/runai-quotas.txt").read_text()
    lines = re.findall(r"^runai (?:.*\\\n)*.*", guide, re.MULTILINE)
    storage = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = storage | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/models"}}
    claim = storage | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": "models"}

    site.create(node("other", 16), node("typed", 4, labels={"run.ai/type": "gpu-worker"}))
    site.cluster.apply(shared / "guides/runai-quotas.yaml")
    await_namespaces(site, "team-alpha", "team-gamma")
    user.join("runai-team-alpha", "runai-team-gamma")
    site.create(manifest("v1", "PersistentVolume", "models", volume))
    site.create(
        manifest("v1", "PersistentVolumeClaim", "model-data", claim, namespace="runai-team-alpha")
    )
    try:
        eventually(lambda: site.api.get("persistentvolumes", "models")["status"]["phase"], "Bound")
        training, notebook, _, listed, described = map(user.types, lines)
        (trainer,) = expect_pods(site, "training-job", Running=1)
        expect_pods(site, "notebook-1", Running=1)
        expect_pods(site, "batch-job", Running=1)
    finally:
        site.api.delete("persistentvolumeclaims", "model-data", "runai-team-alpha")
        site.api.delete("persistentvolumes", "models")

    assert "it started on node typed" in training
    assert trainer["spec"]["containers"][0]["command"] == ["python", "train.py"]
    assert "runai port-forward notebook-1 -p team-alpha 8888:8888" in notebook
    assert re.search(r"notebook-1 .* Interactive ", listed)
    assert "batch-job" not in listed
    assert "research" in described


def test_a_job_s_objects_come_and_go_together_with_the_namespace_s_rights_alone(site, user):
    def stored(plural: str) -> Json:
        (only,) = site.api.list(plural, "runai-desk")
        return only

    site.cluster.add_nodes(1)
    open_projects(site, desk=1)
    user.join("runai-desk", reads_queues=False)
    line = "allot submit-jupyter nb -p desk -g 1 -e KEY=hush -s ingress --pvc :1Gi:/work --wait 0"
    manifests = user.types(f"{line} --dry-run")
    assert "ingress" in site.cluster.kubectl("create", "--dry-run=server", "-f-", stdin=manifests)
    assert belongings(site, "runai-desk") == []

    # A rehearsal finds the first refusal, so there is no Job to delete. It misses the second.
    deletions = site.api.writes()["jobs 200"]
    said = user.types("allot submit web -p desk -i work --pvc no..class:1Gi:/a", status=1)
    assert "cannot create persistentvolumeclaims" in said
    assert (belongings(site, "runai-desk"), site.api.writes()["jobs 200"]) == ([], deletions)
    said = user.types("allot submit web -p desk -i work -s nodeport --port 1:80", status=1)
    assert "cannot create services" in said
    assert site.api.writes()["jobs 200"] == deletions + 1
    eventually(lambda: belongings(site, "runai-desk"), [])

    token = user.types(line).rpartition("http://localhost:8888/runai-desk/nb/?token=")[2].strip()
    assert len(token) == 48
    assert base64.b64decode(stored("secrets")["data"]["token"]).decode() == token
    assert token not in json.dumps(stored("jobs"))
    assert stored("jobs")["metadata"]["annotations"] == {
        "user": user.name,
        "runai-cli-command": line.replace("hush", "..."),
    }
    assert "there is a job 'nb' already" in user.types(line, status=1)
    assert "nb" in user.types("allot list jobs -p desk")
    assert "get projects.run.ai" in user.types("allot logs nb -p other", status=1)
    assert "create jobs.batch in namespace 'default'" in user.types("allot submit -i x", status=1)

    user.types("allot delete nb -p desk")
    eventually(lambda: belongings(site, "runai-desk"), [])


def test_queues_and_local_queues_need_no_webhook(site, user):
    open_namespace(site, "mixed")
    user.join("mixed")
    site.cluster.add_nodes(1)
    cluster_queue, local_queue = queues("team", {"any": 3})
    site.create(queue("lab", quota=4), resource("ResourceFlavor", "any"), cluster_queue)
    site.create(with_metadata(local_queue, namespace="mixed"), pod("bare", 0, "lab", "mixed"))

    def allot(line: str, status: int = 0) -> str:
        return user.types(f"allot -n mixed {line}", status)

    running = {"pair": 2, "served": 1, "server": 2}
    for line in (
        "pair -p team -g 1 --workers 2 --time-limit 1h",
        "served -p team -g 1 --inference",
        "server -p lab -g 1 --inference --replicas 2",
    ):
        assert "it started on node node-0" in allot(f"submit -i work --wait 20s {line}")
    assert "waiting (WaitingForQuota)" in allot("submit late -i work -p team -g 1 --wait 20s")
    site.expect_gpus(lab=2)
    workloads = site.api.list("workloads", "mixed")
    assert {w["spec"].get("maximumExecutionTimeSeconds") for w in workloads} == {None, 3600}

    said = allot("suspend late bare pair served server", status=1)
    assert said.count("suspended\n") == 4
    assert "cannot suspend job 'bare': this Pod cannot be stopped and started again" in said
    for name in (*running, "late"):
        expect_pods(site, name)
    assert "suspended already" in allot("suspend server")
    allot("resume pair served server")
    for name, count in running.items():
        expect_pods(site, name, Running=count)
    assert "failed" not in site.api.get("jobs", "pair", "mixed")["status"]

    site.scheduler.stop()
    said = allot("submit unseen -i work -p team --wait 300ms")
    assert "no scheduler has looked at it" in said
    site.scheduler.start()
    allot("delete --all")
    eventually(lambda: belongings(site, "mixed"), [])


def test_logs_and_the_hand_over_to_kubectl(site, user):
    output = b"\x1b[31mred\x1b[0m \x1b]0;title\x07 \xc2\x9b \xff\x00 caf\xc3\xa9\n"
    open_namespace(site, "watched")
    user.join("watched")

    with LogPort(site.cluster.ca.server()) as logs:
        user.types("allot submit talk -n watched -i work -t --port 6006 --wait 0")
        with user.start("allot logs talk -n watched -f") as follower:
            assert b"waiting for job 'talk' to start" in follower.stderr.readline()
            site.create(logs.serving(node("gpu-0")))
            (talker,) = expect_pods(site, "talk", Running=1)
            logs.write(talker, output)
            assert follower.stdout.readline() == output
            logs.write(talker, b"done", last=True)
            assert follower.communicate(timeout=PATIENCE) == (b"done", b"")
        assert follower.returncode == 0

        seen = user.sees_on_terminal("allot logs talk -n watched --since 1m --timestamps")
        assert seen.decode() == "red \\x1b]0;title\\x07 \\x9b \\xff\\x00 café\r\ndone"
        assert logs.requests[-1][1] == {"sinceSeconds": "60", "timestamps": "true"}
        user.types("allot logs talk -n watched --since-time 2026-01-31T10:00:00+01:00")
        assert logs.requests[-1][1] == {"sinceTime": "2026-01-31T09:00:00Z"}

    name = talker["metadata"]["name"]
    for line, verb, rest in (
        (
            "exec talk -it -- ls '-l a'",
            "exec",
            ["--container", "main", "-i", "-t", "--", "ls", "-l a"],
        ),
        ("attach talk", "attach", ["--container", "main", "-i", "-t"]),
        ("port-forward talk", "port-forward", ["6006"]),
        ("port-forward talk 1234:80", "port-forward", ["1234:80"]),
    ):
        given = user.handed_to_kubectl(f"allot -n watched --kubeconfig {user.kubeconfig} {line}")
        where = ["--context", "testbed", "--namespace", "watched"]
        assert given == ["--kubeconfig", str(user.kubeconfig), *where, verb, name, *rest]
    assert "attach" in user.handed_to_kubectl("allot submit sh -n watched -i work --attach")
    (user.home / "kubectl").unlink()
    assert "needs kubectl" in user.types(f"PATH={user.home} allot exec talk -n watched", status=1)


def test_the_role_gives_no_more_than_the_commands_need(idle_site, tmp_path):
    user = Researcher(idle_site, tmp_path)
    open_namespace(idle_site, "own")
    user.join("own")
    for part in ("exec", "attach", "portforward"):
        assert user.may("create", "", f"pods/{part}", "own")
    for group, plural, namespace in (
        ("run.ai", "projects", ""),
        ("run.ai", "departments", ""),
        ("scheduling.run.ai", "queues", ""),
        ("scheduling.run.ai", "podgroups", "own"),
        ("kueue.x-k8s.io", "clusterqueues", ""),
        ("kueue.x-k8s.io", "localqueues", "own"),
        ("kueue.x-k8s.io", "workloads/status", "own"),
        ("", "namespaces", "own"),
        ("", "pods", "own"),
        ("", "pods/binding", "own"),
        ("", "nodes", ""),
    ):
        for verb in ("create", "update", "patch"):
            assert not user.may(verb, group, plural, namespace), (verb, plural)
    for plural, namespace in (("secrets", "own"), ("pods", "default"), ("pods/log", "default")):
        assert not user.may("get", "", plural, namespace)
        assert not user.may("list", "", plural, namespace)


def test_slips_are_named_to_a_user_who_has_only_the_namespaced_role(site, user):
    site.cluster.add_nodes(1)
    site.create(queue("plain", quota=1))
    open_namespace(site, "unlabelled")
    user.join("unlabelled", reads_queues=False)
    assert "'config project NAME'" in user.types("allot list jobs", status=1)

    line = "allot submit desk -p plain -n unlabelled -i work -g 1 --interactive --wait 20s"
    assert "did you mean 'build'?" in user.types(f"{line} --priority biuld", status=1)
    said = user.types(f"{line} --priority low")
    assert "it started on node" in said
    assert "is training work, not interactive" in said
    absent = site.allot("submit", "j", "-p", "plain", "-i", "work", "--priority", "urgent")
    assert (absent.returncode, "there is no class 'urgent'" in absent.stderr) == (1, True)
