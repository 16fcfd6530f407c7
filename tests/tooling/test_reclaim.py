"""The benchmark runs, and its verdicts can go against allot. No speed is measured here."""

import pytest

import reclaim


@pytest.mark.usefixtures("allot")
@pytest.mark.parametrize("case", reclaim.cases(6), ids=lambda case: case.name)
def test_each_outcome_is_checked(case):
    reclaim.measure(6, case, repeats=1)
    with pytest.raises(reclaim.BenchError, match=f"{case.evicted} pods were evicted"):
        reclaim.measure(6, case._replace(evicted=case.evicted + 1), repeats=1)


def test_a_dear_case_is_an_error(capsys):
    reclaim.report({"cheap": reclaim.Cost(1, 5)})
    assert "5.00" in capsys.readouterr().out
    with pytest.raises(reclaim.BenchError, match=r"5 times the filling: dear$"):
        reclaim.report({"cheap": reclaim.Cost(1, 1), "dear": reclaim.Cost(1, 5.1)})
