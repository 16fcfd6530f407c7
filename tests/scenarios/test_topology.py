"""What holds for topology in both dialects."""

from itertools import groupby

import pytest
from manifests import node
from simulator import simulate
from topologies import Kai, Kueue, by_rank, host, lost, racks, racks_of, squatter


@pytest.fixture(params=[Kai, Kueue])
def dialect(request):
    return request.param


@pytest.mark.parametrize(("pods", "rack"), [(1, "b1"), (2, "b1"), (3, "a2"), (4, "a1")])
def test_the_tightest_domain_that_fits_is_taken(dialect, pods, rack):
    result = simulate(racks(a1=4, a2=3, b1=2), dialect.setup(), dialect.work(pods, "rack"))
    assert racks_of(result) == [rack] * pods


def test_tightness_goes_by_what_is_free(dialect):
    busy = [squatter("a1-0"), squatter("a1-3")]
    result = simulate(racks(a1=4, a2=3), busy, dialect.setup(), dialect.work(2, "rack"))
    assert by_rank(result) == ["a1-1", "a1-2"]


def test_racks_of_one_name_in_two_zones_are_two_racks(dialect):
    result = simulate(racks(a1=2, b1=2), dialect.setup(), dialect.work(3, "rack"), until=10)
    reason, message = dialect.why(result)
    assert (result.running(), reason) == ({}, dialect.NO_ROOM)
    assert ("rack" in message, result.warnings) == (True, "")


def test_work_starts_when_a_domain_has_room(dialect):
    cluster = [racks(a1=2, b1=2), squatter("a1-0", run=50), squatter("b1-0")]
    result = simulate(cluster, dialect.setup(), dialect.work(2, "rack"))
    assert (result.times("bind"), racks_of(result)) == ([50, 50], ["a1", "a1"])


@pytest.mark.parametrize("wish", [{"required": "zone"}, {"preferred": "zone"}])
def test_a_node_that_lacks_a_levels_label_is_not_used(dialect, wish):
    unracked = node("loose", labels={"zone": "a", "pool": "main"})
    result = simulate(racks(a1=1), unracked, dialect.setup(), dialect.work(2, **wish), until=10)
    assert result.running() == {}


@pytest.mark.parametrize(
    ("pods", "used"), [(3, {"b1"}), (4, {"a1", "a2"}), (7, {"a1", "a2", "b1"})]
)
def test_a_preference_falls_back_one_level_at_a_time(dialect, pods, used):
    work = dialect.work(pods, preferred="rack")
    assert set(racks_of(simulate(racks(a1=2, a2=2, b1=3), dialect.setup(), work))) == used


def test_within_a_domain_as_few_racks_as_possible_are_used(dialect):
    result = simulate(racks(a1=1, a2=2, a3=3, a4=5), dialect.setup(), dialect.work(7, "zone"))
    assert sorted(racks_of(result)) == ["a2"] * 2 + ["a4"] * 5


def test_neighbouring_ranks_share_nodes_and_racks(dialect):
    result = simulate(racks(a1=3, a2=3), dialect.setup(), dialect.work(12, "zone", gpus=4))
    assert [len(list(run)) for _, run in groupby(by_rank(result))] == [2] * 6
    assert [len(list(run)) for _, run in groupby(racks_of(result))] == [6, 6]


def test_a_level_may_be_a_single_node(dialect):
    cluster = [host("a1-0", 3), host("a1-1", 8), host("a1-2", 4)]
    work = dialect.work(4, "kubernetes.io/hostname", gpus=1)
    assert by_rank(simulate(cluster, dialect.setup(), work)) == ["a1-2"] * 4


def test_node_selectors_and_taints_count_in_a_domains_room(dialect):
    taint = {"taints": [{"key": "broken", "effect": "NoSchedule"}]}
    cluster = [racks(a1=1, b1=3), host("a1-1", spec=taint)]
    assert racks_of(simulate(cluster, dialect.setup(), dialect.work(2, "rack"))) == ["b1"] * 2


def scattered(dialect, **more):
    """Small work on all of rack a1, and on one node of each other rack."""
    hosts = ["a1-0", "a1-1", "a1-2", "a2-1", "b1-0", "b1-2"]
    pinned = {name: {"nodeSelector": {"kubernetes.io/hostname": name}} for name in hosts}
    return [dialect.work(1, name=f"on-{n}", spec=spec, **more) for n, spec in pinned.items()]


def test_reclaim_frees_the_domain_that_costs_least(dialect):
    setup = dialect.setup(q=72, other=0)
    work = dialect.work(3, "rack", at=10)
    result = simulate(racks(a1=3, a2=3, b1=3), setup, scattered(dialect, queue="other"), work)
    assert racks_of(result) == ["a2"] * 3
    assert [event["workload"] for event in result.events("evict")] == ["on-a2-1"]


def test_reclaim_spends_what_is_borrowed_on_the_one_domain_that_it_can_free(dialect):
    setup = dialect.setup(q=32, other=40)
    work = dialect.work(3, "rack", at=10)
    result = simulate(racks(a1=3, a2=3, b1=3), setup, scattered(dialect, queue="other"), work)
    assert [event["workload"] for event in result.events("evict")] == ["on-a2-1"]


def test_preemption_frees_a_whole_domain(dialect):
    cluster = [racks(a1=3, a2=3, b1=3), squatter("a2-0")]
    work = dialect.work(3, "rack", priority=2, at=10)
    result = simulate(cluster, dialect.setup(), scattered(dialect, priority=1), work)
    assert racks_of(result) == ["b1"] * 3
    assert {event["workload"] for event in result.events("evict")} == {"on-b1-0", "on-b1-2"}


def test_nobody_is_evicted_if_no_domain_can_be_freed(dialect):
    work = dialect.work(4, "rack", priority=2, at=10)
    low = scattered(dialect, priority=1)
    result = simulate(racks(a1=3, a2=3, b1=3), dialect.setup(), low, work, until=100)
    assert (result.events("evict"), by_rank(result)) == ([], [])


def test_nobody_is_evicted_for_a_preference(dialect):
    work = dialect.work(3, preferred="rack", priority=2, at=10)
    low = scattered(dialect, priority=1)
    result = simulate(racks(a1=3, a2=3, b1=3), dialect.setup(), low, work)
    assert (result.events("evict"), len(by_rank(result))) == ([], 3)


@pytest.mark.parametrize("wish", [{"required": "rack"}, {"preferred": "rack"}])
def test_a_lost_node_is_replaced_within_the_domain(dialect, wish):
    late = [host("a0-0", at=5), host("a1-3", at=5), host("b1-0", at=5)]
    cluster = [host("a1-0"), lost("a1-1", 100), host("a1-2"), late]
    result = simulate(cluster, dialect.setup(), dialect.work(3, **wish), until=900)
    assert by_rank(result) == ["a1-0", "a1-3", "a1-2"]
    assert result.events("evict") == []


def test_a_gang_that_cannot_be_mended_moves_whole(dialect):
    cluster = [host("a1-0"), lost("a1-1", 100), racks(b1=3)]
    result = simulate(cluster, dialect.setup(), dialect.work(2, "rack"), until=900)
    assert racks_of(result) == ["b1", "b1"]
    assert [event["node"] for event in result.events("evict")] == ["a1-0"]
    assert (
        min(e["time"] for e in result.events("bind") if e["node"] > "b") >= result.times("evict")[0]
    )


def test_a_topology_that_comes_late_wakes_its_work(dialect):
    setup = dialect.setup()
    setup[0]["metadata"]["annotations"]["allot.scheduler/submit-at"] = "20"
    objects = [racks(a1=2), setup, dialect.work(2, "rack")]
    assert "'net'" in dialect.why(simulate(objects, until=10))[1]
    assert simulate(objects).times("bind") == [20, 20]


def test_relabelling_a_node_wakes_work(dialect):
    cluster = [racks(a1=1, a2=1), host("a2-0", labels={"rack": "1"}, at=20)]
    assert simulate(cluster, dialect.setup(), dialect.work(2, "rack")).times("bind") == [20, 20]


def test_an_unknown_level_is_named(dialect):
    result = simulate(racks(a1=2), dialect.setup(), dialect.work(1, "row"))
    assert result.running() == {}
    assert "'row'" in dialect.why(result)[1]


def test_each_dialect_has_its_own_topologies():
    objects = [racks(a1=1, a2=1), Kai.setup(["zone"], other=8), Kueue.setup(["rack"])]
    work = [Kai.work(1, "zone", name="kai", queue="other"), Kueue.work(1, "rack", name="kueue")]
    assert simulate(objects, work).running() == {"kai": 1, "kueue": 1}
