"""/metrics, as Prometheus reads it, and the rules and the dashboard that are shipped for it."""

import json
import re
import shutil
import subprocess

from e2e.kueue import priority_class, queued_job, queues, resource
from e2e.manifests import manifest, with_spec
from e2e.site import Site, eventually
from testbed import ROOT, pod, queue
from testbed.paths import cache_dir

MONITORING = ROOT / "deploy/monitoring"
ODD = 'a "b"\\\n{c}'


def promtool(*words: object, stdin: str = "") -> None:
    program = shutil.which("promtool") or cache_dir() / "prometheus/usr/bin/promtool"
    done = subprocess.run(
        [program, *words], input=stdin, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stdout + done.stderr


def scrape(site: Site) -> str:
    status, text = site.scheduler.get("/metrics")
    assert status == 200
    return text


def values(site: Site, name: str, /, **labels: str) -> list[float]:
    lines = [line for line in scrape(site).splitlines() if re.match(rf"{name}[{{ ]", line)]
    wanted = [f"{key}={json.dumps(value)}" for key, value in labels.items()]
    return [float(line.split()[-1]) for line in lines if all(each in line for each in wanted)]


def grafana_queries() -> list[str]:
    panels = json.loads((MONITORING / "grafana.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def test_series_follow_the_cluster_and_go_with_their_objects(site):
    def expect(value: float, metric: str, /, **labels: str) -> None:
        eventually(lambda: values(site, metric, **labels), [value])

    site.cluster.add_nodes(1)
    site.create(with_spec(queue("lent", quota=2), displayName=ODD), queue("owner", quota=4))
    site.create(manifest("run.ai/v1", "Project", "owner", {"deservedGpus": 0.5}))
    site.create(resource("ResourceFlavor", "any"), priority_class("urgent", 9))
    rule = {"withinClusterQueue": "LowerPriority"}
    site.create(*queues("team", {"any": 2}, cohortName="all", preemption=rule))
    jobs = [queued_job("first", 2), queued_job("second", 2, rank="urgent")]
    for each in jobs:
        each["spec"]["template"]["spec"]["schedulerName"] = "allot"
    site.create(jobs[0], pod("borrower", 6, "lent"))
    site.expect_tally(bound=3)
    expect(6, "kai_queue_allocated_gpus", queue_name="lent", queue_display_name=ODD)
    expect(6, "kai_queue_fair_share_gpu", queue_name=ODD)
    expect(4, "kai_queue_deserved_gpus", queue_name="owner")
    expect(0.5, "allot_queue_quota", queue="owner", kind="Project", resource="gpu")
    expect(2, "kueue_cluster_queue_resource_usage", cohort="all", resource="nvidia.com/gpu")
    expect(2, "kueue_local_queue_resource_reservation", name="team", resource="nvidia.com/gpu")
    expect(8, "allot_gpus_allocated")

    site.cluster.kubelet.pause()
    site.create(pod("claimant", 4, "owner"), jobs[1])
    expect(1, "allot_evicted_pods_total", queue="lent", reason="Reclaimed")
    expect(1, "kai_pod_group_evicted_pods_total", action="reclaim")
    expect(1, "allot_queue_pods", queue="owner", kind="Queue", state="waiting")
    expect(1, "kueue_evicted_workloads_total", cluster_queue="team", reason="Preempted")
    expect(1, "kueue_preempted_workloads_total", reason="InClusterQueue")
    expect(2, "allot_evicted_pods_total", queue="team", reason="Preempted")
    busy = scrape(site)
    site.cluster.kubelet.resume()
    expect(1, "kueue_admitted_workloads_total", priority_class="urgent")
    expect(1, "kueue_local_queue_admission_wait_time_seconds_count", priority_class="urgent")
    expect(1, "kueue_pending_workloads", status="inadmissible")
    expect(1, "allot_pod_wait_seconds_bucket", queue="owner", le="+Inf")
    eventually(lambda: values(site, "allot_queue_longest_wait_seconds", queue="team") > [0], True)

    promtool("check", "metrics", stdin=busy)
    samples = [line.rpartition(" ")[0] for line in busy.splitlines() if line[0] != "#"]
    assert len(set(samples)) == len(samples)
    used = " ".join([*grafana_queries(), (MONITORING / "rules.yaml").read_text()])
    assert set(re.findall(r"\ballot_\w+", used)) <= {each.partition("{")[0] for each in samples}

    for plural, name in (("queues", "lent"), ("clusterqueues", "team"), ("localqueues", "team")):
        site.api.delete(plural, name)
    site.api.delete_all("podgroups")
    gone = r'="(lent|team)"|kai_pod_group_evicted'
    eventually(lambda: re.findall(gone, scrape(site)), [])


def test_the_rules_fire_and_the_dashboard_s_queries_parse(tmp_path):
    def series(name: str, value: int) -> dict[str, str]:
        return {"series": name, "values": f"{value}x60"}

    def amounts(name: str, held: int, asked: int) -> list[dict[str, str]]:
        labels = f'{{queue="{name}",kind="Queue",resource="gpu"}}'
        parts = {"allocated": held, "requested": asked, "quota": 8}
        return [series(f"allot_queue_{part}{labels}", value) for part, value in parts.items()]

    inputs = [*amounts("cheated", 2, 6), *amounts("greedy", 8, 20), *amounts("content", 3, 3)]
    inputs += [series('up{job="allot"}', 1), series("allot_ledger_working", 0)]
    for lease, leader in (("allot", 1), ("allot-pool-a", 0)):
        inputs += [series(f'allot_leader{{lease="{lease}",instance="0"}}', leader)]
        inputs += [series(f'allot_leader{{lease="{lease}",instance="1"}}', 0)]
    firing = [
        {"labels": '{alertname="AllotNoLeader"}', "value": 1},
        {"labels": '{alertname="AllotGuaranteeUnmet",queue="cheated"}', "value": 1},
        {"labels": '{alertname="AllotLedgerFails"}', "value": 1},
    ]
    probe = 'count by (alertname, queue) (ALERTS{alertstate="firing"})'
    case = {"expr": probe, "eval_time": "45m", "exp_samples": firing}
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [case]}
    (tmp_path / "test.json").write_text(
        json.dumps({"rule_files": [str(MONITORING / "rules.yaml")], "tests": [test]})
    )
    promtool("test", "rules", tmp_path / "test.json")

    rules = [{"record": f"panel_{i}", "expr": each} for i, each in enumerate(grafana_queries())]
    (tmp_path / "panels.json").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.json")
