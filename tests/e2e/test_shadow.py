"""--shadow, with the rights to read that the chart gives it, beside Kubernetes' own scheduler."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from e2e.manifests import shard, with_metadata, with_spec
from e2e.site import Site, eventually
from manual import json_block
from testbed import Cluster, Json, Scheduler, node, pod, queue
from testbed.helm import CHART, helm


class Shadowed(Site):
    """Has no scheduler of its own, whose account would replace the shadow's."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.api = cluster, cluster.api


@pytest.fixture
def shadowed(allot: Path) -> Iterator[Site]:
    """Has the chart's release for a shadow, whose pod nothing makes."""
    with Cluster(controllers=False) as cluster:
        cluster.install_allot()
        release = ("allot", CHART, "--namespace=shade", "--create-namespace", "--skip-crds")
        helm("install", *release, "--set=shadow=true", kubeconfig=cluster.kubeconfig)
        yield Shadowed(cluster)


def theirs(name: str, gpus: int, home: str, on: str = "", **spec: object) -> Json:
    made = pod(name, gpus, home, scheduler="default-scheduler", requests={"cpu": "20"})
    return with_spec(made, nodeSelector={"kubernetes.io/hostname": on} if on else {}, **spec)


def test_it_writes_nothing_and_reports_each_kind_of_difference(shadowed: Site) -> None:
    site, cluster = shadowed, shadowed.cluster
    site.create(node("m"), node("n"), queue("a"), queue("b", quota=8), queue("capped", limit=1))
    incumbent = cluster.start_kube_scheduler()
    site.create(theirs("before", 0, "a", "m"))
    site.expect({"before": "m"})
    access = cluster.write_kubeconfig("shadow", {"token": cluster.account.token("shade")})
    flags = ("--shadow", "--shadow-grace=3s", "--scheduler-names=default-scheduler")
    with Scheduler(cluster, *flags, "--system-namespace=shade", kubeconfig=access) as shadow:

        def report(query: str = "") -> Json:
            status, body = shadow.get(f"/api/v1/shadow{query}")
            assert status == 200, body
            return json.loads(body)

        def found() -> dict[tuple[str, str], Json]:
            return {(each["would"], each["name"]): each for each in report()["differences"]}

        # Kubernetes spreads, knows no queue's limit or guarantee, and preempts across queues.
        for name, gpus, home, on, lands_on in [
            ("agreed", 2, "a", "m", "m"),
            ("spread", 2, "a", "", "n"),
            ("over", 2, "capped", "n", "n"),
        ]:
            site.create(theirs(name, gpus, home, on))
            site.expect({name: lands_on})
        site.create(theirs("urgent", 8, "capped", "n", priorityClassName="inference"))
        site.expect({"urgent": "n"})
        site.create(theirs("owner", 8, "b", "m"))
        site.expect({"owner": "Unschedulable"})
        incumbent.kill()
        site.create(theirs("overlooked", 0, "a", "n"))

        expected = {
            ("placed-elsewhere", "spread"): {"node": "m", "actualNode": "n", "queue": "a"},
            ("kept-waiting", "over"): {"reason": "OverLimit", "actualNode": "n"},
            ("kept-waiting", "urgent"): {"reason": "OverLimit"},
            ("not-evicted", "spread"): {"actualNode": "n"},
            ("not-evicted", "over"): {"actualNode": "n"},
            ("evicted", "agreed"): {"reason": "Reclaimed", "node": "m"},
            ("started-earlier", "overlooked"): {"node": "n", "kind": "Pod"},
        }
        eventually(lambda: set(found()), set(expected))
        for key, difference in found().items():
            assert difference | expected[key] == difference
        site.api.bind("overlooked", "n")
        eventually(lambda: found()["started-earlier", "overlooked"]["earlierBySeconds"] >= 3, True)

        shown = json_block("kai-migration")
        assert (set(shown), set(shown["would"])) == (set(report()), set(report()["would"]))
        assert set(shown["differences"][0]) <= set(found()["started-earlier", "overlooked"])
        assert report()["agreed"] == {"start": 1, "eviction": 0}
        assert [each["name"] for each in report("?would=kept-waiting&limit=1")["differences"]] == [
            "urgent"
        ]
        assert [shadow.get(f"/api/v1/shadow?{bad}")[0] for bad in ("would=x", "limit=-1")] == [
            400
        ] * 2
        metrics = shadow.get("/metrics")[1]
        assert 'allot_shadow_differences_total{would="kept-waiting"} 2' in metrics
        assert 'allot_shadow_agreements_total{on="start"} 1' in metrics
        assert "kai_queue" not in metrics
        assert "would have placed Pod default/spread on node m, not on n" in shadow.log()
        assert "would have evicted Pod default/agreed on node m: reclaimed for" in shadow.log()
        assert "warning" not in shadow.log()

    # The API server audits every request of a service account, also one that it refuses.
    requests = [json.loads(line) for line in (cluster.dir / "audit.log").read_text().splitlines()]
    assert {each["verb"] for each in requests} == {"list", "watch"}
    assert 403 not in {each["responseStatus"]["code"] for each in requests}
    assert site.api.list("podgroups") == []


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--shadow --leader-elect", "cannot go with --leader-elect"),
        (
            "--shadow --webhook-listen 127.0.0.1:1 --webhook-url https://127.0.0.1:1",
            "cannot go with --webhook-listen",
        ),
        ("--shadow-grace 1s", "--shadow-grace needs --shadow"),
    ],
)
def test_flags_that_would_write_are_refused(
    allot: Path, tmp_path: Path, flags: str, complaint: str
) -> None:
    argv = [allot, "scheduler", "--kubeconfig", tmp_path / "none", *flags.split()]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=20)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_pools_move_over_one_by_one_and_back(idle_site: Site) -> None:
    site, pools = idle_site, ("a", "b", "c")
    for name in pools:
        label = {"kai.scheduler/node-pool": name}
        site.create(with_metadata(shard(partitionLabelValue=name), name=name))
        site.create(node(name, labels=label), with_metadata(queue(name), labels=label))

    def round_of(prefix: str, *served: str) -> None:
        for name in pools:
            made = pod(f"{prefix}-{name}", 1, name, scheduler="kai-scheduler")
            made["metadata"]["labels"]["kai.scheduler/node-pool"] = name
            site.create(made)
        with Scheduler(site.cluster, *(f"--shard={name}" for name in served)):
            site.expect({f"{prefix}-{name}": name for name in served})
            site.settle()
        for name in set(pools) - set(served):
            assert site.fates()[f"{prefix}-{name}"] == ""
            site.api.bind(f"{prefix}-{name}", name)

    round_of("on", "a", "b")
    round_of("back", "b")
    assert site.fates() == {f"{prefix}-{name}": name for prefix in ("on", "back") for name in pools}
