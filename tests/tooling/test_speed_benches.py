"""The benchmarks of latency, start, rest, growth and the engine run, and their verdicts can go
against allot. No speed is measured here."""

import json
import subprocess

import pytest

import burst
import engine
import growth
import idle
import lone
import start
from figures import BenchError
from testbed import Cluster, allot_binary

pytestmark = pytest.mark.usefixtures("allot")
SMALL = burst.Size(pods=2, nodes=2, queues=2)


def test_a_lone_pod_is_timed_and_a_start_binds_one():
    with Cluster(controllers=False, kubelet=False) as cluster:
        start.populate(cluster, SMALL, "allot")
        assert lone.time_pods(cluster, "create-and-bind", SMALL) > 0
        assert start.measure(cluster, "allot").peak_rss_mib > 1
        assert start.time_lists(cluster) > 0
        assert all(each["spec"].get("nodeName") for each in cluster.api.list("pods"))


def test_a_full_cluster_gets_no_writes():
    assert [spell.writes for spell in idle.measure(SMALL, spells=1, seconds=0.2)] == [0]


@pytest.mark.parametrize("case", growth.CASES)
def test_each_case_of_growth_runs_its_pods(case, tmp_path):
    path = growth.write_input(tmp_path, case, 20)
    assert growth.simulate(path).peak_rss_mib > 1
    result = subprocess.check_output([allot_binary(), "simulate", "-f", path, "-o", "json"])
    phases = {each["phase"] for each in json.loads(result)["pods"]}
    assert phases & {"Running", "Succeeded"}
    assert case != "backlog" or "Pending" in phases


def test_the_engine_places_every_pod():
    assert engine.measure(nodes=10, pods=100, queues=2).peak_rss_mib > 1
    with pytest.raises(BenchError, match="up to 20 pods"):
        engine.measure(nodes=10, pods=201, queues=2)


def start_report(seconds, mib):
    runs = {"allot": [start.Result(seconds, mib, 1)], "kube-scheduler": [start.Result(2, 800, 1)]}
    start.report("start", runs)


def growth_report(seconds, mib):
    growth.report({"wide": [growth.Cost(1, 1), growth.Cost(seconds, mib)]})


@pytest.mark.parametrize(
    ("report", "met", "missed", "complaint"),
    [
        (lambda ms: lone.report({"allot": [ms], "kube-scheduler": [10]}), 7, 7.1, "0.71"),
        (lambda seconds: start_report(seconds, 1), 2, 2.1, "time"),
        (lambda mib: start_report(1, mib), 100, 101, "memory"),
        (lambda percent: idle.report([idle.Spell(percent, 0)]), 0.5, 0.6, "percent"),
        (lambda writes: idle.report([idle.Spell(0, writes)]), 0, 1, "writes"),
        (lambda seconds: growth_report(seconds, 1), 15, 15.1, "wide, time"),
        (lambda mib: growth_report(1, mib), 11, 11.1, "wide, memory"),
    ],
)
def test_a_missed_mark_is_an_error(report, met, missed, complaint):
    report(met)
    with pytest.raises(BenchError, match=complaint):
        report(missed)


def test_figures_are_kept_for_the_plots(tmp_path, monkeypatch):
    monkeypatch.setenv("ALLOT_FIGURES", str(tmp_path))
    start_report(1, 50)
    kept = json.loads((tmp_path / "start.json").read_text())
    assert kept["Peak MiB"] == {"allot": 50, "kube-scheduler": 800}
