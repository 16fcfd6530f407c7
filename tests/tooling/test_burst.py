"""The benchmark runs, and its verdicts can go against allot. No speed is measured here."""

import pytest

import burst
import spread_out
from testbed import node, pod


def runs(rates, cpu_ms=1):
    return {
        "allot": [burst.Result(rate, 1, 1, cpu_ms, 1, 1) for rate in rates],
        "kube-scheduler": [burst.Result(200, 1, 1, 10, 1, 1)] * 3,
    }


@pytest.mark.usefixtures("allot")
@pytest.mark.parametrize("contender", burst.CONTENDERS)
def test_each_contender_fills_a_small_cluster(contender):
    result = burst.measure(contender, burst.Size(pods=40, nodes=5, queues=4))
    assert 0 < result.first_bound_seconds < result.last_bound_seconds
    assert result.writes_per_pod >= 1
    assert result.peak_rss_mib > 1


def test_the_median_decides(capsys):
    burst.report(runs([10, 700, 710]), burst.Size(5000, 1000, 20), engine_ms=0.02)
    assert "allot / kube-scheduler: 3.50" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("found", "nodes", "engine_ms", "complaint"),
    [
        (runs([680, 690, 900]), 1000, None, r"speed .*: 3.45 \(at least 3.5\)$"),
        (runs([780] * 3), 5000, None, r"speed .*: 3.9 \(at least 4\)$"),
        (runs([900] * 3, cpu_ms=1.25), 1000, None, r"CPU / allot's: 8 \(at least 10\)$"),
        (runs([900] * 3), 1000, 0.025, r"the engine's: 400 \(at least 500\)$"),
    ],
)
def test_a_missed_mark_is_an_error(found, nodes, engine_ms, complaint):
    with pytest.raises(burst.BenchError, match=complaint):
        burst.report(found, burst.Size(5000, nodes, 20), engine_ms)


def test_an_overcommitted_node_is_an_error():
    pods = [pod(f"pod-{i}") for i in range(3)]
    for each in pods:
        each["spec"]["nodeName"] = "small"
    burst.check_placement(pods[:2], [node("small", gpus=2)])
    with pytest.raises(burst.BenchError, match="'small' has 2 GPUs but got 3 pods"):
        burst.check_placement(pods, [node("small", gpus=2)])


@pytest.mark.usefixtures("allot")
def test_allot_keeps_the_constraints():
    assert burst.measure("allot", burst.Size(60, 15, 4, constraints=True)).writes_per_pod >= 1


@pytest.mark.parametrize(
    ("homes", "complaint"), [([0, 1, 1], "'n1' got 2 pods"), ([0, 1, 5], r"\[0, 0, 0, 1, 2\]")]
)
def test_a_broken_constraint_is_an_error(homes, complaint):
    nodes = [node(f"n{i}", labels=spread_out.zone_labels(i)) for i in range(10)]
    pods = [spread_out.constrain(pod(f"pod-{i}"), 0) for i in range(3)]
    for each, home in zip(pods, homes, strict=True):
        each["spec"]["nodeName"] = f"n{home}"
    spread_out.check(pods[:2], nodes)
    with pytest.raises(burst.BenchError, match=complaint):
        spread_out.check(pods, nodes)
