"""What `allot lint` understands and finds in files."""

import pytest
from kueue import cluster_queue, cohort, flavor, quota
from manifests import GPU, job, nodes, pod, queue, settings, shard
from runai import project
from simulator import as_json, lint, run

from testbed import ROOT


def test_each_amount_is_shown_as_understood():
    kai = queue("kai", 1.5, -1, resources={"cpu": {"quota": 2000}, "memory": {"limit": 1000}})
    guide = queue("guide", 2, weight=3, resources={"cpu": {"quota": 200, "limit": "500"}})
    status, understood, _ = lint(kai, guide)
    words = {name: [list(part.values()) for part in q.values()] for name, q in understood.items()}
    assert status == 0
    assert words["kai"] == [
        ["1.5 GPUs", "unlimited", "1"],
        ["2 cores", "unlimited", "1"],
        ["0 bytes", "1G (953.67Mi)", "1"],
    ]
    assert words["guide"] == [
        ["2 GPUs", "unlimited", "3"],
        ["200 cores", "500 cores", "1"],
        ["not tested", "unlimited", "3"],
    ]


BOTH = {"resourceQuota": {"gpu": {"quota": 1}}}


@pytest.mark.parametrize(
    ("objects", "severity", "name", "said"),
    [
        ([queue("q", parent="gone")], "error", "q", "parent 'gone' does not exist"),
        ([queue("q", weight=-1)], "error", "q", "expected a weight from 0"),
        ([queue("q", spec=BOTH)], "error", "q", "gpu is given in both"),
        ([queue("q", spec={"priority": "high"})], "error", "q", "spec.priority: expected a whole"),
        ([queue("q", spec={"parentQeue": "x"})], "warning", "q", "did you mean 'parentQueue'?"),
        ([queue("q", 8, 4)], "warning", "q", "gpu limit, 4 GPUs, is below its quota, 8 GPUs"),
        ([queue("top", 1), queue("q", 2, parent="top")], "warning", "top", "add up to 2 GPUs"),
        ([nodes(1), queue("q", 9)], "warning", "", "9 GPUs, but the usable nodes have 8"),
        ([queue("q", resources={"cpu": {"quota": 200}})], "warning", "q", "read as 0.2 cores"),
        ([queue("q")], "note", "q", "strictKai would change it"),
        ([settings("fairnessPolicy: FIFO")], "error", "kai-scheduler-config", "expected DRF"),
        ([settings("a: 1\n b: 2")], "error", "kai-scheduler-config", "config.yaml:2: "),
        ([settings("strictkai: true")], "warning", "kai-scheduler-config", "mean 'strictKai'?"),
        ([shard({"goMemLimit": "6Gi"})], "note", "default", "spec.goMemLimit is ignored"),
        ([queue("vision"), job("j", "vison", at="1h")], "warning", "j", "did you mean 'vision'?"),
        ([queue("q"), job("j", priority="build")], "warning", "j", "more than the quota"),
        ([queue("q"), job("j", priority="gold")], "warning", "j", "class 'gold' was not found"),
        ([queue("q"), job("j", pods=2, gang=3)], "warning", "j", "the gang is incomplete"),
        ([queue("q"), job("j", gang="two")], "error", "j", "expected a number of pods, got 'two'"),
        ([nodes(1), queue("q"), job("j", gpus=9)], "warning", "j", "the largest has 8"),
        ([queue("q"), pod("p", spec={"schedulerName": None})], "warning", "p", "no quota applies"),
    ],
)
def test_findings(objects, severity, name, said):
    status, _, findings = lint(objects)
    assert [found[:2] for found in findings if said in found[2]] == [(severity, name)], findings
    assert status == (severity == "error")


def test_work_that_only_has_to_wait_its_turn_is_no_finding():
    _, _, findings = lint(nodes(1), queue("q", limit=12), job("j", pods=20))
    assert [severity for severity, _, _ in findings] == ["note"]


def test_the_defaults_are_clean():
    status, out, _ = run("lint", "-f", ROOT / "deploy/defaults.yaml")
    assert status == 0
    assert out.endswith("2 queues, 0 errors, 0 warnings, 0 notes\n")


def rows_of_table(*objects):
    return [line.split() for line in run("lint", "-f", "-", stdin=as_json(objects))[1].splitlines()]


def test_the_table_shows_cohort_trees():
    rows = rows_of_table(flavor("any"), cohort("all", 2), cluster_queue("q", quota(4, 1), "all"))
    assert ["all", "Cohort", "any", GPU, "2", "-", "-"] in rows
    assert ["q", "ClusterQueue", "any", GPU, "4", "1", "all"] in rows


def test_the_table_tells_a_project_from_a_queue_of_its_name():
    rows = [row[:3] for row in rows_of_table(queue("vision", 1), project("vision", 2))]
    assert ["vision", "1", "GPU"] in rows
    assert ["vision", "(Project)", "2"] in rows
