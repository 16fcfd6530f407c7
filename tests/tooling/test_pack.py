"""The benchmark runs on a small cluster, and its audit and its verdict can go against allot."""

import pytest

import pack
import pack_fgd
import pack_trace
from pack_trace import Pod, Room

NODES = 20 * [Room(24000, 1024, (1000, 1000), "a"), Room(96000, 1024, (1000, 1000), "b")]
HALF, HUNGRY = Pod(2000, 1, 1, 500), Pod(20000, 1, 1, 1000)
PODS = 10 * [HALF, HUNGRY, Pod(4000, 1, 1, 1000), Pod(1000, 1, 1, 300, "b"), Pod(8000, 1, 0, 0)]


def bind(number, node=0, device=0, time=None):
    where = {"node": f"node-{node}", "devices": [device]}
    return {"type": "bind", "pod": f"pod-{number}", "time": time or number} | where


@pytest.mark.usefixtures("allot")
def test_every_packer_runs_and_ours_fills_more_than_binpack():
    ratios = {packer: pack.measure(NODES, PODS, packer, seed=1).at_end for packer in pack.PACKERS}
    assert 50 < ratios["binpack"] < ratios[pack.OURS] <= 100
    assert 50 < ratios[pack.FGD] <= 100


@pytest.mark.parametrize("copies", [1, 10])
def test_arrivals_ask_for_the_load(copies):
    arrivals = pack_trace.draw_arrivals(copies * PODS, NODES, seed=1)
    assert 104_000 <= sum(pod.demand for pod in arrivals) < 105_000


def test_fgd_leaves_the_room_that_the_mix_can_use():
    nodes = [Room(22000, 1024, (1000, 1000), "a"), Room(96000, 1024, (1000,), "b")]
    usual = Pod(11000, 1, 1, 1000)
    assert pack_fgd.place(nodes, [usual], [HUNGRY, usual, usual, usual]) == [*3 * [True], False]


@pytest.mark.parametrize(
    ("arrivals", "events", "complaint"),
    [
        ([HALF], [], "pod-0 was dropped, though it fits"),
        ([HALF], [bind(0, time=5)], "bind of pod-0 at 5 s"),
        ([HALF], [bind(0) | {"type": "evict"}], "evict of pod-0"),
        (3 * [HALF], [bind(0), bind(1), bind(2)], "pod-2 does not fit"),
        (3 * [HALF], [bind(i, device=i) for i in range(3)], "pod-2 does not fit"),
        (2 * [HUNGRY], [bind(0), bind(1)], "pod-1 does not fit"),
        ([HALF._replace(model="b")], [bind(0)], "pod-0 does not fit"),
    ],
)
def test_the_audit_finds_a_breach(arrivals, events, complaint):
    with pytest.raises(pack.BenchError, match=complaint):
        pack.audit(NODES, arrivals, events)


def test_a_loss_to_either_fgd_is_an_error(capsys):
    def runs(fgd, ours):
        return {pack.FGD: [pack.Ratios(0, fgd)], pack.OURS: [pack.Ratios(0, ours)]}

    pack.report({"default": runs(95.3, 95.4)})
    assert "95.40" in capsys.readouterr().out
    with pytest.raises(pack.BenchError, match=r"not the best on: default, cores$"):
        pack.report({"default": runs(95, 95.3), "cores": runs(90, 89), "memory": runs(80, 81)})
