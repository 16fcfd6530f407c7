"""The benchmark runs, and its verdict can go against allot. No memory is judged here."""

import asyncio

import pytest

import churn


@pytest.mark.usefixtures("allot")
def test_it_churns_mixed_work(tmp_path, capsys):
    assert len(asyncio.run(churn.measure(200, False, tmp_path))) == 10
    summary = capsys.readouterr().out.splitlines()[-1]
    assert " 0 GPUs shared" not in summary
    assert " 0 Workloads" not in summary


def test_growth_is_an_error():
    churn.report([100, 150, 109])
    with pytest.raises(churn.BenchError, match="grew by more than 10%"):
        churn.report([100, 100, 111])
