"""The ledger and `allot usage` on a real control plane."""

import contextlib
import csv
import io
import json
import resource
import sqlite3
from pathlib import Path
from typing import Any

from e2e.kueue import KueueSite, pool, priority_class, queued_job, queues, seconds
from e2e.manifests import QUEUE_LABEL, job, manifest, replicated, template, with_metadata, with_spec
from e2e.site import Site, eventually
from testbed import ROOT, Json, Scheduler, node, pod, queue

A100 = {"nvidia.com/gpu.product": "A100"}
HOSTILE = "=cmd|' /C calc'!A0\x1b[2J'); DROP TABLE runs;--"


def rows(path: Path, sql: str) -> list[tuple[Any, ...]]:
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


def outcomes(path: Path) -> dict[str, str | None]:
    """Of the runs that have ended; None for the others."""
    return dict(rows(path, "SELECT pod, iif(end_ms IS NULL, NULL, outcome) FROM runs"))


def borrowed(path: Path, name: str) -> list[float]:
    sql = "SELECT borrowed_microgpus / 1e6 FROM spans JOIN runs ON runs.id = run WHERE pod = '%s'"
    return [each for (each,) in rows(path, sql % name + " ORDER BY spans.id")]


def keep(site: Site, path: Path) -> None:
    site.scheduler = Scheduler(site.cluster, "--ledger", str(path))
    site.scheduler.start()
    assert site.scheduler.get("/api/v1/usage")[0] == 200


def usage(site: Site, *args: str) -> str:
    done = site.allot("usage", "--server", site.scheduler.url, *args)
    assert done.returncode == 0, done.stderr
    return done.stdout


def api(site: Site, path: str) -> Json:
    status, body = site.scheduler.get(f"/api/v1/{path}")
    assert status == 200, body
    return json.loads(body)


def running(site: Site, count: int) -> None:
    eventually(lambda: len(site.api.list("pods", fieldSelector="status.phase=Running")), count)


def test_runs_are_recorded_added_up_and_replayed(idle_site: Site, tmp_path: Path) -> None:
    site, path = idle_site, tmp_path / "ledger.db"
    cluster = [node("n", 8, labels=A100), queue("a", quota=3), queue("b", quota=5)]
    site.create(*cluster)
    keep(site, path)
    site.create(with_metadata(pod("first", 2, "a"), annotations={"user": HOSTILE}))
    running(site, 1)
    # A Job would wait ten seconds before it replaced a pod.
    labels = {QUEUE_LABEL: "a", "user": "ada", "priorityClassName": "train"}
    train = replicated("ReplicaSet", "train", 1, {"app": "train"}, labels=labels)
    train["spec"]["template"] = template(4, {"app": "train"}, "Always")
    site.create(train)
    running(site, 2)
    (victim,) = set(site.fates()) - {"first"}
    eventually(lambda: borrowed(path, victim), [3])
    site.cluster.kubelet.finish("first")
    eventually(lambda: borrowed(path, victim), [3, 1])
    site.api.patch("queues", "a", {"spec": {"resources": {"gpu": {"quota": 2}}}})
    eventually(lambda: borrowed(path, victim), [3, 1, 2])

    site.create(pod("owner", 5, "b"))
    eventually(lambda: outcomes(path), {"first": "succeeded", victim: "reclaimed", "owner": None})
    (eviction,) = api(site, "evictions")["evictions"]
    expected = {"workload": "train", "queue": "a", "pods": 1, "gpus": 4, "by": "default/owner"}
    assert eviction | expected | {"cause": "Reclaimed"} == eviction
    site.cluster.kubelet.finish("owner", phase="Failed")
    eventually(lambda: len(outcomes(path)), 4)
    site.api.delete("replicasets", "train", propagationPolicy="Background")
    eventually(
        lambda: sorted(map(str, outcomes(path).values())),
        ["deleted", "failed", "reclaimed", "succeeded"],
    )

    report = json.loads(usage(site, "--by", "user,queue", "--by", "model", "-o", "json"))
    found = {(r["user"], r["queue"], r["queueKind"], r["model"]): r for r in report["rows"]}
    assert set(found) == {
        (user, name, "Queue", "A100") for user, name in ((HOSTILE, "a"), ("ada", "a"), ("", "b"))
    }
    ada = found["ada", "a", "Queue", "A100"]
    assert (ada["jobs"], ada["runs"], ada["evictions"], report["gaps"]) == (1, 2, 1, [])
    ((held_ms,),) = rows(path, "SELECT sum(end_ms - start_ms) FROM runs WHERE user = 'ada'")
    assert abs(ada["gpuHours"] - 4 * held_ms / 3.6e6) < 1e-6
    series = api(site, "usage/series?since=1h&points=1")["series"]
    assert abs(sum(each["gpus"][0] for each in series) - report["total"]["gpuHours"]) < 1e-5
    assert "\x1b" not in usage(site, "--by", "user")
    assert (
        usage(site, "-o", "csv") == site.allot("usage", "--ledger", str(path), "-o", "csv").stdout
    )

    columns = "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c"
    with contextlib.closing(sqlite3.connect(":memory:")) as documented:
        documented.executescript(
            (ROOT / "docs/usage.md").read_text().split("```sql")[1].split("```")[0]
        )
        assert documented.execute(columns).fetchall() == rows(path, columns)

    trace = usage(site, "-o", "trace")
    jobs = list(csv.DictReader(io.StringIO(trace)))
    assert sorted((j["name"], j["pods"], j["gpus"]) for j in jobs) == [
        ("first", "1", "2"),
        ("owner", "1", "5"),
        ("train", "1", "4"),
    ]
    assert [float(j["duration"]) for j in jobs if j["name"] == "train"] == [held_ms / 1000]
    (tmp_path / "past.csv").write_text(trace)
    files = ("-f", "-", "-f", str(tmp_path / "past.csv"))
    done = site.allot("simulate", *files, "-o", "json", stdin="\n".join(map(json.dumps, cluster)))
    assert done.returncode == 0, done.stderr
    assert [(p["jobs"], p["finished"]) for p in json.loads(done.stdout)["policies"]] == [(3, 3)]


def test_projects_fractions_limits_and_cluster_queues(kueue: KueueSite, tmp_path: Path) -> None:
    path = tmp_path / "ledger.db"
    lab = manifest("run.ai/v1", "Project", "lab", {"deservedGpus": 0})
    preemption = {"withinClusterQueue": "LowerPriority"}
    team = queues("team", {"a": 1}, cohortName="all", preemption=preemption)
    kueue.scheduler = Scheduler(kueue.cluster, "--ledger", str(path), webhook=True)
    kueue.start(
        node("n"), lab, queue("own", quota=1), *pool("a"), priority_class("high", 10), *team
    )
    kueue.create(*queues("idle", {"a": 1}, cohortName="all"))
    kueue.create(queued_job("low", 2))
    kueue.expect_running(low=2)
    limit = {"allot.scheduler/time-limit": "1s"}
    kueue.create(job("brief", 1, labels={QUEUE_LABEL: "own"}, annotations=limit))
    part = with_metadata(pod("part", 0), labels={"project": "lab"})
    part = with_metadata(part, annotations={"gpu-fraction": "0.25"})
    kueue.create(with_spec(part, nodeName="n"))
    kueue.create(queued_job("high", 1, rank="high"))

    sql = """SELECT workload, queue, queue_kind, borrowed_microgpus / 1e6, outcome,
        claimant FROM runs JOIN spans ON runs.id = run WHERE spans.from_ms = start_ms
        GROUP BY runs.id ORDER BY 1, 4"""
    eventually(
        lambda: rows(path, sql),
        [
            ("brief", "own", "Queue", 0, "timed-out", None),
            ("high", "team", "ClusterQueue", 0, None, None),
            ("low", "team", "ClusterQueue", 0, "preempted", "default/high"),
            ("low", "team", "ClusterQueue", 1, "preempted", "default/high"),
            ("part", "lab", "Project", 0.25, None, None),
        ],
    )
    assert rows(path, "SELECT microgpus FROM runs WHERE pod = 'part'") == [(250000,)]
    evictions = api(kueue, "evictions?limit=5")["evictions"]
    assert sorted((each["workload"], each["pods"]) for each in evictions) == [
        ("brief", 1),
        ("low", 2),
    ]

    kueue.api.delete("jobs", "high", propagationPolicy="Background")
    eventually(lambda: rows(path, "SELECT count(*) FROM runs WHERE workload = 'low'"), [(4,)])
    jobs = api(kueue, "usage/trace?queue=team")["jobs"]
    assert sorted((each["name"], each["pods"]) for each in jobs) == [("high", 1), ("low", 2)]
    assert {row["queue"] for row in api(kueue, "usage")["rows"]} == {"team", "own", "lab"}


def test_a_crash_counts_nothing_twice(idle_site: Site, tmp_path: Path) -> None:
    site, path = idle_site, tmp_path / "ledger.db"
    keep(site, path)
    site.create(node("n"), *(pod(name) for name in ("goes-on", "ends", "vanishes", "done")))
    running(site, 4)
    site.cluster.kubelet.finish("done")
    before = {"goes-on": None, "ends": None, "vanishes": None, "done": "succeeded"}
    eventually(lambda: outcomes(path), before)
    starts = rows(path, "SELECT id, pod, start_ms FROM runs")
    site.scheduler.kill()

    ((seen_ms,),) = rows(path, "SELECT seen_ms FROM sessions")
    site.api.delete("pods", "vanishes", gracePeriodSeconds=0)
    site.cluster.kubelet.finish("ends", phase="Failed")
    (container,) = site.api.get("pods", "ends")["status"]["containerStatuses"]
    finished_ms = seconds(container["state"]["terminated"]["finishedAt"]) * 1000
    site.scheduler.start()
    eventually(lambda: outcomes(path), before | {"ends": "failed", "vanishes": "unknown"})
    assert rows(path, "SELECT id, pod, start_ms FROM runs") == starts
    assert rows(path, "SELECT pod, end_ms FROM runs WHERE end_estimated") == [("vanishes", seen_ms)]
    assert rows(path, "SELECT count(*) FROM spans") == [(4,)]
    ((start_ms, end_ms),) = rows(path, "SELECT start_ms, end_ms FROM runs WHERE pod = 'ends'")
    assert end_ms == max(start_ms, finished_ms)
    assert "did not stop cleanly" in site.allot("usage", "--server", site.scheduler.url).stderr


def test_a_full_disk_is_reported_and_stops_nothing(idle_site: Site, tmp_path: Path) -> None:
    site, path = idle_site, tmp_path / "ledger.db"
    keep(site, path)
    site.create(node("n"), pod("before"))
    eventually(lambda: outcomes(path), {"before": None})
    pid = site.scheduler.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (Path(f"{path}-wal").stat().st_size, limits[1]))

    site.create(pod("during"))
    running(site, 2)
    site.api.delete("pods", "during")
    site.create(pod("later"))
    eventually(site.fates, {"before": "n", "later": "n"})
    report = api(site, "usage")
    assert not report["ledger"]["healthy"]
    assert report["total"]["runs"] == 1
    said = site.allot("usage", "--server", site.scheduler.url)
    assert said.returncode == 0
    assert "there is a gap" in said.stderr
    assert site.scheduler.log().count("cannot write the ledger") == 1
    assert "\nallot_ledger_working 0\n" in site.scheduler.get("/metrics")[1]

    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    eventually(lambda: outcomes(path), {"before": None, "during": "deleted", "later": None})
    report = api(site, "usage")
    assert (report["ledger"]["healthy"], report["gaps"]) == (True, [])
    eventually(lambda: "can be written again" in site.scheduler.log(), True)
    assert "\nallot_ledger_working 1\n" in site.scheduler.get("/metrics")[1]


def test_a_file_that_is_no_ledger_is_left_alone(idle_site: Site, tmp_path: Path) -> None:
    site, path = idle_site, tmp_path / "notes.txt"
    path.write_text("notes\n" * 200)
    site.scheduler = Scheduler(site.cluster, "--ledger", str(path))
    site.scheduler.start()
    site.create(node("n"), pod("p"))
    site.expect({"p": "n"})
    said = site.allot("usage", "--server", site.scheduler.url)
    assert said.returncode == 1
    assert all(part in said.stderr for part in ("gap", "left untouched"))
    assert path.read_text() == "notes\n" * 200
    assert "no Service 'allot' in namespace 'kai-scheduler'" in site.allot("usage").stderr

    later = tmp_path / "later.db"
    with contextlib.closing(sqlite3.connect(later)) as db:
        db.executescript("PRAGMA application_id = 0x616c6f74; PRAGMA user_version = 2")
    content = later.read_bytes()
    later.replace(path)
    assert "schema version 2" in site.scheduler.get("/api/v1/usage")[1]
    assert path.read_bytes() == content

    path.unlink()
    eventually(lambda: site.scheduler.get("/api/v1/usage")[0], 200)
    eventually(lambda: outcomes(path), {"p": None})
