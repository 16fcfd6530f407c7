"""Kueue's pod set annotations, the flavors that they allow, and what the status says."""

import json

import pytest
from kueue import (
    K,
    cluster_queue,
    flavors_of,
    gated_pod,
    group,
    pods_of,
    queue_labels,
    workloads,
)
from manifests import GPU, node, settings, thing
from simulator import simulate
from topologies import (
    HOST,
    Kueue,
    by_rank,
    host,
    lost,
    racks,
    racks_of,
    squatter,
    with_template_notes,
)

SLICES = "slice-required-topology"
NESTED = "slice-required-topology-constraints"


def nested(*pairs):
    return {NESTED: json.dumps([{"topology": level, "size": size} for level, size in pairs])}


def assignment(result, name="work"):
    return workloads(result)[name]["podSets"][0]["topologyAssignment"]


def test_the_assignment_names_hosts_alone_where_they_are_the_last_level():
    result = simulate(racks(a1=2), Kueue.setup(), Kueue.work(3, "rack", gpus=4))
    columns = [{"individual": {"roots": ["a1-0", "a1-1"]}}]
    assert assignment(result) == {
        "levels": [HOST],
        "slices": [
            {"domainCount": 2, "valuesPerLevel": columns, "podCounts": {"individual": [2, 1]}}
        ],
    }


def test_the_assignment_names_every_level_otherwise():
    result = simulate(racks(a1=2, a2=2), Kueue.setup(["zone", "rack"]), Kueue.work(4, "zone"))
    columns = [{"universal": "a"}, {"individual": {"roots": ["1", "2"]}}]
    assert assignment(result) == {
        "levels": ["zone", "rack"],
        "slices": [{"domainCount": 2, "valuesPerLevel": columns, "podCounts": {"universal": 2}}],
    }


def test_a_workload_of_v1beta1_has_a_list_of_domains():
    pod_set = {"count": 2, "template": pods_of(8), "topologyRequest": {"required": "rack"}}
    work = thing(K + "v1beta1", "Workload", "work", {"queueName": "q", "podSets": [pod_set]})
    result = simulate(racks(a1=1, b2=2), Kueue.setup(["zone", "rack"]), work)
    assert assignment(result)["domains"] == [{"values": ["b", "2"], "count": 2}]


def test_the_assignment_follows_a_replaced_node():
    cluster = [lost("a1-0", 50), host("a1-1"), host("a1-2", at=5)]
    (only,) = assignment(simulate(cluster, Kueue.setup(), Kueue.work(2, "rack")))["slices"]
    assert only["valuesPerLevel"] == [{"individual": {"roots": ["a1-1", "a1-2"]}}]


@pytest.mark.parametrize(("levels", "when"), [(["rack", HOST], 50), (["rack"], 110)])
def test_a_lost_node_that_cannot_be_replaced_evicts_the_workload(levels, when):
    cluster = [lost("a1-0", 50), host("a1-1"), host("a2-0")]
    result = simulate(cluster, Kueue.setup(levels), Kueue.work(2, "rack"), until=200)
    assert {(e["time"], e["reason"]) for e in result.events("evict")} == {(when, "NodeFailures")}
    assert Kueue.why(result)[0] == "TopologyPlacementFailed"


@pytest.mark.parametrize("kind", ["ResourceFlavor", "Topology"])
@pytest.mark.parametrize(
    "wish", [{"required": "rack"}, {"notes": {SLICES: "rack", "slice-size": "2"}}]
)
def test_a_required_level_outlives_what_defined_it(kind, wish):
    setup = Kueue.setup()
    (doomed,) = [each for each in setup[:2] if each["kind"] == kind]
    doomed["metadata"]["annotations"]["allot.scheduler/delete-at"] = "20"
    cluster = [lost("a1-0", 50), host("a1-1"), host("a2-0")]
    result = simulate(cluster, setup, Kueue.work(2, **wish), until=200)
    assert sorted(event["node"] for event in result.events("bind")) == ["a1-0", "a1-1"]
    assert {(e["time"], e["reason"]) for e in result.events("evict")} == {(110, "NodeFailures")}


def test_each_slice_lies_in_one_rack():
    work = Kueue.work(6, "zone", notes={SLICES: "rack", "slice-size": "2"})
    found = racks_of(simulate(racks(a1=3, a2=3, b1=3, b2=4), Kueue.setup(), work))
    assert found[::2] == found[1::2]
    assert sorted(found) == ["b1"] * 2 + ["b2"] * 4


def test_slices_nest():
    work = Kueue.work(8, gpus=4, notes=nested(("rack", 4), (HOST, 2)))
    cluster = [host("a1-0", 12), host("a1-1", 4), racks(a2=2, b1=2)]
    result = simulate(cluster, Kueue.setup(), work)
    assert by_rank(result)[::2] == by_rank(result)[1::2]
    assert racks_of(result) in (["a2"] * 4 + ["b1"] * 4, ["b1"] * 4 + ["a2"] * 4)


def test_a_lost_node_is_replaced_within_its_slice():
    work = Kueue.work(4, notes={SLICES: "rack", "slice-size": "2"})
    cluster = [racks(a1=2, a2=1), lost("a2-1", 50), host("a1-2", at=5), host("a2-2", at=5)]
    result = simulate(cluster, Kueue.setup(), work)
    assert (sorted(by_rank(result)), result.events("evict")) == (
        ["a1-0", "a1-1", "a2-0", "a2-2"],
        [],
    )


def test_a_job_sets_slices_are_its_jobs():
    spec = {"parallelism": 2, "template": pods_of(8)}
    with_template_notes(spec, {f"{K}podset-{SLICES}": "rack"})
    jobs = {"replicatedJobs": [{"name": "w", "replicas": 3, "template": {"spec": spec}}]}
    work = thing("jobset.x-k8s.io/v1alpha2", "JobSet", "work", jobs, labels=queue_labels("q"))
    placed = simulate(racks(a1=3, a2=3, b1=3), Kueue.setup(), work).placed()
    assert all(placed[f"work-w-{i}-0"][:2] == placed[f"work-w-{i}-1"][:2] for i in range(3))


def test_a_leader_shares_the_domain_of_its_workers():
    notes = {K + "podset-required-topology": "rack", K + "podset-group-name": "g"}
    each = pods_of(8) | {"metadata": {"annotations": notes}}
    spec = {"leaderWorkerTemplate": {"size": 3, "leaderTemplate": each, "workerTemplate": each}}
    kind = ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")
    work = thing(*kind, "work", spec, labels=queue_labels("q"))
    assert racks_of(simulate(racks(a1=1, a2=2, b1=4), Kueue.setup(), work)) == ["b1"] * 3


def test_the_pods_of_a_group_are_laid_out_by_their_index():
    notes = {K + "podset-required-topology": "rack"}
    pods = [gated_pod(f"p{i}", "q", 4, "g", 4, notes) for i in (2, 0, 3, 1)]
    for each in pods:
        each["metadata"]["labels"][K + "pod-group-pod-index"] = each["metadata"]["name"][1]
    placed = simulate(racks(a1=1, b1=2), Kueue.setup(), pods).placed()
    assert placed == {"p0": "b1-0", "p1": "b1-0", "p2": "b1-1", "p3": "b1-1"}


@pytest.mark.parametrize("notes", [{"unconstrained-topology": "true"}, {}])
def test_unconstrained_work_fills_the_least_free_nodes_first(notes):
    cluster = [racks(a1=2, b1=1), squatter("a1-1", 7), squatter("b1-0", 6)]
    result = simulate(cluster, Kueue.setup(), Kueue.work(3, gpus=1, notes=notes))
    assert sorted(by_rank(result)) == ["a1-1", "b1-0", "b1-0"]
    assert assignment(result)["levels"] == [HOST]


def with_flavors(*groups):
    return [racks(a1=2), node("plain"), Kueue.setup(), cluster_queue("mixed", groups=list(groups))]


@pytest.mark.parametrize("order", [("tas", "any"), ("any", "tas")])
def test_work_takes_a_flavor_with_a_topology_only_if_it_asks(order):
    cluster = with_flavors(group(**dict.fromkeys(order, 64)))
    asking = Kueue.work(1, "rack", queue="mixed", gpus=1)
    result = simulate(cluster, asking, Kueue.work(1, name="plain", queue="mixed", gpus=1))
    assert [flavors_of(result, name) for name in ("work", "plain")] == [
        [{GPU: "tas"}],
        [{GPU: "any"}],
    ]


def test_a_group_of_resources_without_topology_is_no_obstacle():
    cluster = with_flavors(group(any={"cpu": 64}), group(tas=64))
    work = Kueue.work(2, "rack", queue="mixed", asks={"cpu": 1})
    assert racks_of(simulate(cluster, work)) == ["a1", "a1"]


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (Kueue.work(1, "rack", queue="mixed"), "flavor 'any' has no topologyName"),
        (Kueue.work(1, preferred="rack", queue="mixed"), "flavor 'any' has no topologyName"),
        (Kueue.work(2, "rack", notes=nested(("zone", 1))), "wider than what holds them"),
        (Kueue.work(1, "rack", gpus=0), "asks for no resource of a flavor that has a topology"),
    ],
)
def test_no_flavor_suits(work, words):
    reason, message = Kueue.why(simulate(with_flavors(group(any=64)), work))
    assert reason == "NoMatchingFlavor"
    assert words in message


@pytest.mark.parametrize(
    ("notes", "words"),
    [
        ({"required-topology": "rack", "preferred-topology": "rack"}, "only one of"),
        ({"unconstrained-topology": "yes"}, "expected true or false, got 'yes'"),
        ({SLICES: "rack"}, "go together"),
        ({"slice-size": "2"}, "go together"),
        ({SLICES: "rack", "slice-size": "0"}, "expected a whole number above 0"),
        ({SLICES: "rack", "slice-size": "5"}, "a slice of 5 pods is larger than its 4"),
        ({NESTED: "rack"}, "expected a JSON list"),
        (nested(("zone", 4), ("rack", 3)), "3 does not divide the 4"),
        (nested(*[("rack", 1)] * 4), "at most 3 entries"),
        (nested(("rack", 2)) | {SLICES: "rack", "slice-size": "2"}, "give only one"),
        ({"group-name": "g"}, "needs a required or a preferred level"),
    ],
)
def test_malformed_annotations(notes, words):
    result = simulate(racks(a1=4), Kueue.setup(), Kueue.work(4, notes=notes))
    assert words in Kueue.why(result)[1]


def test_a_required_level_is_refused_for_pods_of_another_scheduler():
    other = {"schedulerName": "other"}
    work = [Kueue.work(1, "rack", spec=other), Kueue.work(1, None, "rack", "soft", spec=other)]
    result = simulate(racks(a1=4), Kueue.setup(), work, until=10)
    assert Kueue.why(result)[0] == "Misconfigured"
    assert "only pods that allot binds" in Kueue.why(result)[1]
    assert workloads(result)["soft"]["phase"] == "Admitted"


def test_a_required_level_needs_nodes_even_where_quota_alone_would_do():
    def phase(**wish):
        objects = [racks(a1=1, a2=1), Kueue.setup(), settings("autoscaling: true")]
        return workloads(simulate(objects, Kueue.work(3, **wish), until=10))["work"]["phase"]

    assert [phase(required="rack"), phase(preferred="rack")] == ["Pending", "Admitted"]


def test_an_invalid_topology_stops_its_queues():
    objects = [racks(a1=1), Kueue.setup([HOST, "rack"]), Kueue.work(1, "rack")]
    assert "Topology 'net' of its flavor 'tas' is invalid" in Kueue.why(simulate(objects))[1]
