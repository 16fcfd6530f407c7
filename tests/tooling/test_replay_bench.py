"""The replay benchmark runs, and notices accounts that do not add up."""

import pytest

import replay


@pytest.mark.usefixtures("allot")
def test_it_prints_a_row_for_each_policy_and_checks_the_accounts(tmp_path, capsys):
    header = "job_id,submission_time,duration,num_gpu\n"
    (tmp_path / "a.csv").write_text(header + "x,0,7200,16\n")
    (tmp_path / "b.csv").write_text(header + "y,3600,14400,8\n")
    replay.compare(tmp_path, "2x8", ["fifo", "allot"], None)
    *_, fifo, allot = capsys.readouterr().out.splitlines()
    assert fifo.endswith("| 0 | 0 | 0 |")
    assert allot.endswith("| 1 | 16 | 0 |")
    result = replay.replay(tmp_path, "2x8", "allot", None)
    with pytest.raises(replay.BenchError, match="useful GPU-hours differ"):
        replay.check([result, result | {"lostGpuHours": 0}])
