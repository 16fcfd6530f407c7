"""list, describe, top and config, on one cluster that has work and queues of all three dialects."""

import contextlib
import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from e2e.kueue import KueueSite, queued_job, queues, resource
from e2e.manifests import job, manifest, replicated, with_metadata, with_spec
from e2e.site import eventually
from testbed import Cluster, Json, allot_binary, node, pod, queue
from testbed.device_plugin import DevicePlugin
from testbed.paths import ROOT
from testbed.process import child_env

HOME = "runai-sight"


class User:
    def __init__(self, site: KueueSite, kubeconfig: Path, home: Path) -> None:
        self.site, self.kubeconfig, self.home = site, kubeconfig, home

    def run(self, line: str) -> subprocess.CompletedProcess[str]:
        argv = [allot_binary(), "--kubeconfig", self.kubeconfig, *line.split()]
        env = child_env() | {"HOME": str(self.home), "XDG_CONFIG_HOME": ""}
        return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=60)

    def says(self, line: str) -> str:
        done = self.run(line)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def record(self, line: str) -> Json:
        return json.loads(self.says(f"{line} -o json"))

    def rows(self, line: str) -> dict[str, dict[str, str]]:
        """A table's cells, cut where its headings start, by the first of each row."""
        head, *rows = self.says(line).split("\n\n")[0].splitlines()
        starts = [each.start() for each in re.finditer(r"(^|(?<=  ))\S", head)]
        spans = list(zip(starts, [*starts[1:], None], strict=True))
        cut = [{head[a:b].strip(): row[a:b].strip() for a, b in spans} for row in rows]
        return {next(iter(each.values())): each for each in cut}

    def statuses(self, options: str = "") -> dict[str, str]:
        return {name: row["STATUS"] for name, row in self.rows(f"list {options}").items()}


STATUSES = {"big": "Pending", "half": "Running", "later": "Suspended", "train": "Running"}


@pytest.fixture(scope="module")
def admin(installed: Cluster, tmp_path_factory: pytest.TempPathFactory) -> Iterator[User]:
    site = KueueSite(installed)
    terms = {"deservedGpus": 2.5, "maxAllowedGpus": 4, "trainJobTimeLimitSecs": 7200}
    with contextlib.ExitStack() as stack:
        stack.callback(site.clear)
        stack.enter_context(DevicePlugin(installed))
        site.start(
            node("gpu-1", 8, labels={"run.ai/type": "a100"}),
            manifest("run.ai/v1", "Department", "lab", {"deservedGpus": 4}),
            manifest("run.ai/v1", "Project", "sight", {"department": "lab", **terms}),
            queue("speech", quota=1, limit=2),
            resource("ResourceFlavor", "any"),
            resource("Cohort", "campus"),
            *queues("team", {"any": 1}, cohortName="campus"),
        )
        eventually(lambda: site.api.get("projects", "sight")["status"]["namespace"], HOME)
        half = {"annotations": {"gpu-fraction": "0.5"}, "labels": {"priorityClassName": "build"}}
        site.create(
            job("train", 2, namespace=HOME, annotations={"user": "ada"}),
            job("big", 1, gpus=6, namespace=HOME),
            with_spec(job("later", 3, namespace=HOME), suspend=True),
            with_metadata(pod("half", 0, namespace=HOME), **half),
            replicated("Deployment", "serve", 1, {"kai.scheduler/queue": "speech"}),
            pod("foreign", 0, scheduler="someone-else"),
            queued_job("first"),
        )
        site.expect_running(first=1, train=2)
        site.create(queued_job("second"))
        user = User(site, installed.kubeconfig, tmp_path_factory.mktemp("home"))
        eventually(lambda: user.statuses("-p sight"), STATUSES)
        yield user
        site.scheduler.stop()


@pytest.fixture
def researcher(admin: User, tmp_path: Path) -> Iterator[User]:
    cluster = admin.site.cluster
    cluster.apply(ROOT / "deploy/researcher-role.yaml")
    rights = [
        ("RoleBinding", "allot-researcher", HOME),
        ("ClusterRoleBinding", "allot-queue-reader", ""),
    ]
    for kind, role, namespace in rights:
        cluster.api.create(
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": kind,
                "metadata": {"name": "looking", "namespace": namespace},
                "roleRef": {"kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "User", "name": "guest"}],
            }
        )
    yield User(
        admin.site, cluster.write_kubeconfig("guest", {"token": cluster.guest_token}), tmp_path
    )
    for kind, _, namespace in rights:
        cluster.api.delete(f"{kind.lower()}s", "looking", namespace)


def cells(row: dict[str, str], *headings: str) -> list[str]:
    return [row[each] for each in headings]


def test_jobs_of_every_dialect_are_listed(admin: User):
    rows = admin.rows("list -A")
    shown = ("TYPE", "PROJECT", "NODE", "GPUs Allocated (Requested)", "PODs Running (Pending)")
    assert {name: cells(row, *shown) for name, row in rows.items()} == {
        "train": ["Train", "sight", "gpu-1", "2 (2)", "2 (0)"],
        "big": ["Train", "sight", "-", "0 (6)", "0 (1)"],
        "later": ["Train", "sight", "-", "0 (3)", "0 (0)"],
        "half": ["Interactive", "sight", "gpu-1", "0.5 (0.5)", "1 (0)"],
        "serve": ["Inference", "speech", "gpu-1", "1 (1)", "1 (0)"],
        "first": ["Train", "team", "gpu-1", "1 (1)", "1 (0)"],
        "second": ["Train", "team", "-", "0 (1)", "0 (0)"],
    }
    assert rows["train"]["USER"] == "ada"
    assert admin.statuses("jobs -p speech") == {"serve": "Running"}
    assert admin.statuses("-p team") == {"first": "Running", "second": "Pending"}


def test_describe_says_why_and_for_how_long(admin: User):
    eventually(
        lambda: "(2.5 of 4 GPUs" in admin.record("describe job big -p sight")["message"], True
    )
    eventually(lambda: "ClusterQueue 'team'" in admin.record("describe second")["message"], True)
    eventually(lambda: admin.record("describe job train -p sight")["timeLimit"], "2h")
    said = admin.says("describe job train -p sight")
    assert re.search(r"Time run: +\d+[sm].*\nTime limit: +2h\nLimit set by: +its project", said)
    assert len(re.findall(r"train-\w+ +Running +\w+ +gpu-1", said)) == 2
    assert "assigned to node gpu-1" in said

    said = admin.says("describe project sight")
    assert re.search(r"Deserved GPUs: +2.5\nMax GPUs: +4\n", said)
    assert re.search(r"Jobs:\n.*\nbig +Pending", said)
    assert [each["name"] for each in admin.record("describe queue lab")["children"]] == ["sight"]


def test_queues_and_nodes(admin: User):
    def gpus() -> list[tuple[object, ...]]:
        return [
            (each["depth"], each["kind"], each["name"], *map(each["gpu"].get, keys))
            for each in admin.record("top queue lab sight speech campus team")["items"]
        ]

    keys = ("quota", "limit", "allocated")
    eventually(
        gpus,
        [
            (0, "Department", "lab", 4, None, 2.5),
            (1, "Project", "sight", 2.5, 4, 2.5),
            (0, "Queue", "speech", 1, 2, 1),
            (0, "Cohort", "campus", 0, None, 1),
            (1, "ClusterQueue", "team", 1, None, 1),
            (2, "LocalQueue", "team", None, None, 1),
        ],
    )
    row = admin.rows("list projects")["sight"]
    assert cells(row, "DEPARTMENT", "DESERVED GPUs", "TRAIN LIMIT") == ["lab", "2.5", "2h"]
    assert list(admin.rows("list departments")) == ["lab"]
    row = admin.rows("list nodes")["gpu-1"]
    assert cells(row, "TYPE", "GPUs", "FREE GPUs", "MEMORY") == ["a100", "8", "3.5", "768Gi"]
    assert cells(admin.rows("top node")["gpu-1"], "GPU ALLOCATED", "GPU%") == ["4.5", "56%"]
    assert re.search(rf"{HOME} +half +0.5\n", admin.says("top node gpu-1 -d"))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("list -p sihgt", "there is no project or queue 'sihgt'; did you mean 'sight'?"),
        ("describe job trian -p sight", "no job 'trian' in project 'sight'; did you mean 'train'?"),
        ("describe queue speach", "did you mean 'speech'?"),
        ("top node gpu1", "did you mean 'gpu-1'?"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(admin: User, line: str, said: str):
    done = admin.run(line)
    assert (done.returncode, done.stdout) == (1, "")
    assert said in done.stderr


def test_a_researcher_sees_their_own_project_and_is_told_what_else_takes(researcher: User):
    kubeconfig = researcher.kubeconfig.read_bytes()
    eventually(lambda: researcher.run("config project sight").returncode, 0)
    assert researcher.kubeconfig.read_bytes() == kubeconfig
    assert researcher.says("config project") == "sight\n"
    assert researcher.statuses() == STATUSES
    for line in ("describe job big", "describe project sight", "list queues", "top queue"):
        done = researcher.run(line)
        assert (line, done.returncode, done.stderr) == (line, 0, "")

    assert "right to list pods in all namespaces" in researcher.run("top node").stderr
    assert cells(researcher.rows("list nodes")["gpu-1"], "GPUs", "FREE GPUs") == ["8", "-"]
    refused = researcher.run("list -n default")
    assert refused.returncode == 1
    assert "right to list pods in namespace 'default'" in refused.stderr
    assert "deploy/researcher-role.yaml" in refused.stderr

    researcher.says("config project --unset")
    assert "there is no default project" in researcher.run("config project").stderr


def test_kubectl_runs_and_completes_it_as_a_plugin(admin: User, tmp_path: Path):
    for name in ("kubectl-allot", "kubectl_complete-allot"):
        (tmp_path / name).symlink_to(allot_binary())
    env = child_env() | {
        "PATH": str(tmp_path),
        "HOME": str(tmp_path),
        "XDG_CONFIG_HOME": "",
        "KUBECONFIG": str(admin.kubeconfig),
    }

    def kubectl(line: str) -> str:
        argv = [admin.site.cluster.binaries / "kubectl", *line.split()]
        return subprocess.check_output(argv, env=env, text=True, timeout=60)

    assert re.search(r"\nlater +Suspended", kubectl(f"allot list jobs -n {HOME}"))
    assert kubectl(f"__complete allot logs -n {HOME} tr").split() == ["train", ":4"]


def test_the_course_of_a_job_under_kueue(admin: User):
    site = admin.site
    site.set_active("second", False)
    eventually(lambda: admin.statuses("-p team")["second"], "Suspended")
    site.finish("first")
    site.set_active("second", True)
    eventually(lambda: admin.statuses("-p team"), {"first": "Succeeded", "second": "Running"})
