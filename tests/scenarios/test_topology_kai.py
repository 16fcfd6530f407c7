"""Topology constraints on owners, templates, segments and subgroups."""

import pytest
from manifests import job, member, pod_group, queue, template
from simulator import lint, simulate
from test_gangs import jobset, kubeflow, leader_worker_set, owner, ray_cluster
from test_kinds import annotated, clique_set, lws, pytorch
from topologies import HOST, Kai, by_rank, host, kai_notes, racks, racks_of, topology

KAI = "kai.scheduler/v1alpha1"
RACK = {"topology": "net", "segment_topology_required_placement": "rack"}


def small_racks(**sizes):
    """Each is one node with so many GPUs."""
    return [host(f"{rack}-0", gpus) for rack, gpus in sizes.items()]


def rack_by_pod(result):
    return {name.removeprefix("work-"): node[:2] for name, node in result.placed().items()}


def constraint(required=None, preferred=None):
    levels = {"requiredTopologyLevel": required, "preferredTopologyLevel": preferred}
    return {"topologyConstraint": {"topology": "net"} | levels}


def test_a_preference_stays_within_the_requirement():
    def used(pods):
        work = Kai.work(pods, "zone", "rack")
        return set(racks_of(simulate(racks(a1=2, a2=2, b1=3), Kai.setup(), work, until=10)))

    assert [used(3), used(4), used(5)] == [{"b1"}, {"a1", "a2"}, set()]


@pytest.mark.parametrize(
    ("notes", "words"),
    [
        (kai_notes(), "neither a required nor a preferred level"),
        (kai_notes("rack", "zone"), "wider"),
        (kai_notes("rack", name="other"), "'other'"),
    ],
)
def test_a_constraint_that_means_nothing_holds_its_work(notes, words):
    result = simulate(racks(a1=1), Kai.setup(), job("work", annotations=notes))
    assert words in result.why("work")[1]


def test_a_level_without_a_topology_is_ignored_with_a_warning():
    work = job("work", pods=2, gpus=8, annotations=kai_notes("rack", name=None))
    result = simulate(racks(a1=1, b1=1), Kai.setup(), work)
    assert result.running() == {"work": 2}
    assert "the topology level 'rack' is ignored" in result.warnings


def test_a_jobs_template_may_carry_the_constraint():
    work = job("work", pods=2, gpus=8, gang=2)
    work["spec"]["template"]["metadata"] = {"annotations": kai_notes("rack")}
    assert simulate(racks(a1=1, b1=1), Kai.setup(), work, until=10).running() == {}


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("kueue.x-k8s.io/podset-required-topology", "needs the label kueue.x-k8s.io/queue-name"),
        ("kai.scheduler/segment-topology-required-placement", "write a PodGroup"),
    ],
)
def test_a_required_level_that_cannot_apply_is_not_ignored(key, words):
    work = job("work")
    work["spec"]["template"]["metadata"] = {"annotations": {key: "rack"}}
    assert words in simulate(racks(a1=1), Kai.setup(), work).why("work")[1]


def test_elastic_pods_stay_in_the_domain_that_has_room_for_them():
    work = job("work", pods=4, gpus=8, annotations=kai_notes("rack"))
    result = simulate(racks(a1=1, a2=4, b1=5), Kai.setup(), work)
    assert list(rack_by_pod(result).values()) == ["a2"] * 4
    assert len(simulate(racks(a1=3, b1=3), Kai.setup(), work, until=10).placed()) == 3


def test_pods_that_are_made_one_by_one_start_where_all_will_fit():
    spec = {"replicas": 3, "template": template(8)}
    work = owner("apps/v1", "StatefulSet", spec, annotations=kai_notes("rack"))
    assert racks_of(simulate(racks(a1=1, a2=3, b1=4), Kai.setup(), work)) == ["a2"] * 3


def test_a_leader_that_starts_alone_takes_the_roomiest_domain():
    work = leader_worker_set(1, startupPolicy="LeaderReady")
    work["metadata"]["annotations"] = kai_notes("rack")
    result = simulate(small_racks(a1=1, b1=3), Kai.setup(), work)
    assert (racks_of(result), result.events("evict")) == (["b1"] * 3, [])


def test_lint_only_warns_of_a_topology_that_may_be_in_the_cluster():
    status, _, findings = lint(queue("q"), Kai.work(1, "rack"))
    assert status == 0
    assert any("topology 'net', which does not exist" in said for _, _, said in findings)


def test_subgroups_choose_within_their_parents_domain():
    """Zone a is tighter and has the room, but not in two racks of two."""
    tree = [{"name": name, "minMember": 2} | constraint("rack") for name in "xy"]
    group = pod_group("work", spec={"subGroups": tree} | constraint("zone"))
    pods = [member(f"{role}{i}", "work", 8, role) for role in "xy" for i in range(2)]
    found = rack_by_pod(simulate(racks(a1=3, a2=1, b1=2, b2=3), Kai.setup(), group, pods))
    assert found["x0"] == found["x1"]
    assert found["y0"] == found["y1"]
    assert set(found.values()) == {"b1", "b2"}


def test_a_subgroup_gives_up_the_only_domain_that_suits_its_sibling():
    tree = [{"name": "x", "minMember": 2}, {"name": "y", "minMember": 2}]
    group = pod_group("work", spec={"subGroups": [each | constraint("rack") for each in tree]})
    pods = [member(f"x{i}", "work", 8, "x") for i in range(2)]
    pods += [
        member(f"y{i}", "work", 8, "y", spec={"nodeSelector": {"zone": "a"}}) for i in range(2)
    ]
    found = rack_by_pod(simulate(racks(a1=2, b1=3), Kai.setup(), group, pods, until=10))
    assert found == {"x0": "b1", "x1": "b1", "y0": "a1", "y1": "a1"}


def test_only_as_many_subgroups_as_are_needed_must_find_a_domain():
    tree = [{"name": name, "minMember": 2} | constraint("rack") for name in "xyz"]
    group = pod_group("work", spec={"subGroups": tree, "minSubGroup": 2})
    pods = [member(f"{role}{i}", "work", 8, role) for role in "xyz" for i in range(2)]
    result = simulate(racks(a1=3, a2=1, b1=2), Kai.setup(), group, pods, until=10)
    assert sorted(rack_by_pod(result).values()) == ["a1", "a1", "b1", "b1"]


def test_pytorch_segments_each_take_a_rack_of_one_zone():
    work = pytorch(6, segment_size=2, segment_topology_required_placement="rack")
    work["metadata"]["annotations"] = kai_notes("zone")
    found = racks_of(simulate(small_racks(a1=3, a2=3, b1=3, b2=4), Kai.setup(), work))
    assert found[::2] == found[1::2]
    assert sorted(found) == ["b1"] * 2 + ["b2"] * 4


def test_an_owner_may_name_the_topology_for_segments_alone():
    work = pytorch(4, segment_size=2, segment_topology_required_placement="rack")
    work["metadata"]["annotations"] = kai_notes()
    found = racks_of(simulate(small_racks(a1=3, a2=1, b1=2), Kai.setup(), work))
    assert found in (["a1"] * 2 + ["b1"] * 2, ["b1"] * 2 + ["a1"] * 2)


@pytest.mark.parametrize(
    ("size", "kind", "segments"),
    [
        (6, "LeaderWorker", [[0, 1, 2], [3, 4, 5]]),
        (7, "LeaderWorker", [[0, 1, 2, 3], [4, 5, 6]]),
        (7, "LeaderExcluded", [[0], [1, 2, 3], [4, 5, 6]]),
    ],
)
def test_leader_worker_segments(size, kind, segments):
    work = lws(size, {"subGroupSize": 3, "subGroupPolicyType": kind}, segment_size=2, **RACK)
    cluster = small_racks(**{f"a{i}": len(pods) for i, pods in enumerate(segments)})
    found = racks_of(simulate(cluster, Kai.setup(), work))
    assert sorted([i for i in range(size) if found[i] == rack] for rack in set(found)) == segments


def test_each_job_of_a_job_set_takes_a_rack():
    work = jobset()
    work["spec"]["replicatedJobs"][1]["template"]["metadata"] = {"annotations": kai_notes("rack")}
    found = rack_by_pod(simulate(small_racks(a1=3, b1=2), Kai.setup(), work))
    assert found["workers-0-0"] == found["workers-0-1"] != found["workers-1-0"]
    assert found["workers-1-0"] == found["workers-1-1"]
    assert simulate(small_racks(a1=3, a2=1, b1=1), Kai.setup(), work, until=10).running() == {}


def test_ray_groups_and_their_replicas():
    def placed(cluster, **annotations):
        spec = ray_cluster(replicas=2, numOfHosts=2)
        annotated(spec["workerGroupSpecs"][0]["template"], **annotations)
        work = owner("ray.io/v1", "RayCluster", spec)
        return len(simulate(cluster, Kai.setup(), work, until=10).placed())

    whole = {"topology": "net", "topology_required_placement": "rack"}
    assert [placed(small_racks(a1=n, b1=5 - n), **whole) for n in (3, 4)] == [0, 5]
    assert placed(small_racks(a1=3, b1=2), segment_size=2, **RACK) == 5
    assert placed(small_racks(a1=3, a2=1, b1=1), segment_size=2, **RACK) == 0


@pytest.mark.parametrize("late", [{}, {"launcherCreationPolicy": "WaitForWorkersReady"}])
def test_the_workers_of_an_mpi_job_may_have_a_level_of_their_own(late):
    work = kubeflow("MPIJob", "mpiReplicaSpecs", late, Launcher=1, Worker=2)
    work["spec"]["mpiReplicaSpecs"]["Worker"]["template"] = template() | {
        "metadata": {"annotations": kai_notes("rack")}
    }
    found = rack_by_pod(simulate(small_racks(a1=1, b1=2), Kai.setup(), work))
    assert found == {"launcher-0": "a1", "worker-0": "b1", "worker-1": "b1"}


def test_groves_pack_constraints():
    def placed(cluster):
        work = clique_set(group={"topologyConstraint": {"packDomain": "rack"}})
        work["metadata"]["annotations"] = {"grove.io/topology-name": "net"}
        return len(simulate(cluster, Kai.setup(), work, until=10).placed())

    assert [placed(small_racks(a1=1, a2=1, b1=1)), placed(small_racks(a1=1, b1=2))] == [0, 3]


def test_an_alias_names_a_level_and_can_be_edited():
    levels = [{"nodeLabel": "rack", "alias": "row"}, HOST]
    objects = [racks(a1=1, a2=2), Kai.setup(["rack", HOST]), topology(KAI, levels, at=20)]
    result = simulate(objects, Kai.work(2, "row"))
    assert (by_rank(result), result.times("bind")) == (["a2-0", "a2-1"], [20, 20])


@pytest.mark.parametrize(
    ("levels", "words"),
    [
        ([], "expected from 1 to 16 levels"),
        ([f"l{i}" for i in range(17)], "expected from 1 to 16 levels"),
        (["rack", "rack"], "a nodeLabel of its own"),
        ([HOST, "rack"], "may only be the last"),
        (["zone", {"nodeLabel": "rack", "alias": "zone"}], "alias 'zone' is already"),
        ([{"nodeLabel": label, "alias": "x"} for label in "ab"], "alias 'x' is already"),
    ],
)
def test_lint_refuses_a_bad_topology(levels, words):
    status, _, findings = lint(queue("q"), topology(KAI, levels))
    assert status == 1
    assert [name for level, name, said in findings if level == "error" and words in said] == ["net"]


def test_optional_subgroups_that_must_lie_together_fill_one_at_a_time():
    wish = {"topologyConstraint": {"topology": "net", "requiredTopologyLevel": "rack"}}
    roles = [{"name": name, "minMember": 0} | wish for name in "xyz"]
    pods = [member(f"{role}{i}", "g", 8, role) for role in "xyz" for i in range(2)]
    result = simulate(
        racks(a1=2, a2=2), Kai.setup(), pod_group("g", spec={"subGroups": roles}), pods
    )
    assert sorted(result.placed()) == ["x0", "x1", "y0", "y1"]


def test_subgroups_that_take_each_others_room_are_tried_in_other_orders():
    wishes = {"a": (1, HOST), "b": (1, "rack"), "c": (2, "rack")}
    roles = [
        {
            "name": name,
            "minMember": size,
            "topologyConstraint": {"topology": "net", "requiredTopologyLevel": level},
        }
        for name, (size, level) in wishes.items()
    ]
    asked = [("a", 2, 4), ("b", 3, 1), ("c", 1, 1), ("c", 1, 2)]
    pods = [
        member(f"p{i}", "g", gpus, role, asks={"cpu": cpu})
        for i, (role, gpus, cpu) in enumerate(asked)
    ]
    cluster = [host("b1-0", 4, cpu=8), host("a1-0", 3, cpu=4)]
    result = simulate(cluster, Kai.setup(), pod_group("g", spec={"subGroups": roles}), pods)
    assert result.placed() == {"p0": "b1-0", "p1": "a1-0", "p2": "b1-0", "p3": "b1-0"}
