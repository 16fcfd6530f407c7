"""A short storm. scripts/storm is the long one."""

import pytest

from faults import storm
from faults.auditor import Auditor


@pytest.mark.usefixtures("allot")
def test_a_short_storm_does_no_harm():
    outcome = storm.run(seed=1, rounds=1, strikes=2, pace=6)
    assert outcome.faults == []
    assert outcome.tally["pods started"] >= 10
    assert sum(n for what, n in outcome.tally.items() if what.startswith("proxy: done")) >= 10

    # The same history on smaller nodes does not pass.
    auditor = Auditor()
    for seconds, kind, gone, obj in outcome.changes:
        if kind == "Node":
            obj["status"]["allocatable"]["nvidia.com/gpu"] = "1"
        auditor.see(seconds, kind, gone, obj)
    assert any(fault.startswith("node:") for fault in auditor.faults)
