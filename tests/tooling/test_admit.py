"""The benchmark runs, and its verdicts can go against allot. No speed is measured here."""

import pytest

import admit


def runs(allot, loop, writes=7):
    return {
        name: [admit.Result(rate, 1, 1, 1, writes, 1) for rate in rates]
        for name, rates in zip(admit.CONTENDERS, (allot, loop), strict=True)
    }


@pytest.mark.usefixtures("allot")
@pytest.mark.parametrize("contender", admit.CONTENDERS)
def test_each_contender_releases_a_small_backlog(contender):
    result = admit.measure(contender, admit.Size(jobs=40, nodes=5, queues=3))
    assert 0 < result.first_released_seconds < result.last_released_seconds
    assert result.writes_per_job >= 3
    assert result.peak_rss_mib > 1


def test_the_median_of_the_turns_decides(capsys):
    admit.report(runs([10, 70, 180], [100, 100, 200]))
    assert "allot / admit-loop: 0.70 (0.10-0.90)" in capsys.readouterr().out
    with pytest.raises(admit.BenchError, match="below 70% of the ceiling"):
        admit.report(runs([69, 100, 130], [100, 100, 200]))


def test_too_many_writes_are_an_error():
    with pytest.raises(admit.BenchError, match="more than 7 writes a job"):
        admit.report(runs([100], [100], writes=7.01))


def test_a_release_needs_an_admitted_workload():
    job = admit.suspended_job("train", "team")
    job["metadata"] |= {"uid": "1", "creationTimestamp": "2030-01-01T00:00:00Z"}
    workload, status, start = (write.body for write in admit.release(job))
    admit.check_admission([job | start], [workload | status])
    with pytest.raises(admit.BenchError, match="'train' was released with 0 admitted"):
        admit.check_admission([job | start], [workload])
    with pytest.raises(admit.BenchError, match="'train' was suspended again"):
        admit.check_admission([job], [workload | status])
