"""Volumes decide where a pod may run, and when it may be bound."""

import random

import pytest
from kueue import admitted, cluster_queue, queued, waits
from manifests import job, meta, node, pod, pod_spec, queue, thing
from simulator import run, simulate
from topologies import HOST, Kueue, by_rank, racks

from testbed.storage import (
    DRIVER,
    SELECTED_NODE,
    attachment,
    bound_pair,
    capacity,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    local_volume,
    mounting,
    storage_class,
    volume,
)

ZONE = "topology.kubernetes.io/zone"
QUEUE = queue("q", 99)
LOCAL = storage_class("local", None)
SCRATCH = {"volumes": [ephemeral("scratch", claim("", "local"))]}


def host(name, zone=None, gpus=8):
    return node(
        name, gpus, labels={"kubernetes.io/hostname": name} | ({ZONE: zone} if zone else {})
    )


HOSTS = [QUEUE, host("n0", "a"), host("n1", "b"), host("n2", "b")]


def using(*claims):
    return {"volumes": [mounting(name) for name in claims]}


def timed(obj, annotations=None, **times):
    more = obj["metadata"].get("annotations", {}) | (annotations or {})
    return obj | {
        "metadata": obj["metadata"] | {"annotations": meta("", None, more, **times)["annotations"]}
    }


def slow(made, seconds):
    return timed(made, {"allot.scheduler/provision-time": str(seconds)})


@pytest.mark.parametrize(
    ("terms", "home"),
    [
        ({"reach": {ZONE: ["b"]}}, "n1"),
        ({"labels": {ZONE: "c__b"}}, "n1"),
        ({"labels": {"failure-domain.beta.kubernetes.io/zone": "b"}}, "n1"),
        ({}, "n0"),
    ],
)
def test_a_bound_claim_confines_its_pod(terms, home):
    result = simulate(HOSTS, bound_pair("data", **terms), pod("p", spec=using("data")))
    assert result.placed() == {"p": home}


def test_a_volume_out_of_reach_is_named_as_the_cause():
    data = bound_pair("data", reach={ZONE: ["c"]})
    reason, message = simulate(HOSTS, data, pod("p", spec=using("data"))).why("p")
    assert (reason, message) == (
        "Unschedulable",
        "fits no node: of 3 nodes, 3 cannot reach its volumes",
    )


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([], "does not exist"),
        ([claim("data", "")], "is not bound, and has no storage class"),
        ([claim("data", "fast")], "its storage class 'fast' does not exist"),
        ([claim("data", "now"), storage_class("now", None, waits=False)], "is not yet bound"),
        ([bound_pair("data")[1]], "is bound to volume 'data', which does not exist"),
        ([bound_pair("data")[1] | {"status": {"phase": "Lost"}}], "has lost its volume"),
        ([claim("data", "local", "lots"), LOCAL], "is invalid: spec.resources.requests.storage"),
    ],
)
def test_a_claim_that_cannot_be_used_says_why(objects, words):
    reason, message = simulate(HOSTS, objects, pod("p", spec=using("data"))).why("p")
    assert reason == "VolumeNotReady"
    assert message.startswith("its volume claim 'data' ")
    assert words in message


def test_too_many_volumes_are_refused():
    result = simulate(HOSTS, pod("p", spec=using(*map(str, range(1001)))))
    assert result.why("p")[1] == "it has more than the limit of 1000 claims and disks"


def test_an_ephemeral_volume_takes_no_claim_of_another():
    result = simulate(HOSTS, LOCAL, bound_pair("p-scratch"), pod("p", spec=SCRATCH))
    assert result.why("p")[1] == "its volume claim 'p-scratch' was not made for this pod"


def test_a_pod_starts_when_its_claim_can_be_bound():
    late = [timed(claim("data", "now"), at=10), timed(volume("v", "now"), at=20)]
    result = simulate(HOSTS, storage_class("now", None, False), late, pod("p", spec=using("data")))
    assert result.times("bind") == [20]


def test_the_smallest_volume_that_suits_is_taken():
    disks = [local_volume(f"v{size}", "local", "n1", f"{size}Gi") for size in (9, 5, 1)]
    claims = [claim("a", "local", "2Gi"), claim("b", "local", "6Gi"), claim("c", "local", "2Gi")]
    result = simulate(HOSTS, LOCAL, disks, claims, [pod(n, spec=using(n)) for n in "abc"])
    assert result.placed() == {"a": "n1", "b": "n1"}
    assert "3 have no free volume for its claims" in result.why("c")[1]


def test_two_claims_of_one_pod_need_two_volumes():
    disks = [local_volume(f"v{i}", "local", f"n{min(i, 1)}") for i in range(3)]
    claims = [claim("a", "local"), claim("b", "local")]
    assert simulate(HOSTS, LOCAL, disks, claims, pod("p", spec=using("a", "b"))).placed() == {
        "p": "n1"
    }


def test_a_gang_goes_where_its_local_volumes_are_or_waits_whole():
    disks = [local_volume("v0", "local", "n0"), local_volume("v1", "local", "n1")]
    late = timed(local_volume("v2", "local", "n2"), at=30)
    given = [HOSTS, LOCAL, disks, late, job("j", pods=3, gang=3, spec=SCRATCH)]
    assert "only 2 fit" in simulate(given, until=20).why("j")[1]
    result = simulate(given)
    assert result.times("bind") == [30] * 3
    assert sorted(result.placed().values()) == ["n0", "n1", "n2"]


def test_pods_that_share_a_claim_follow_its_volume():
    disks = [local_volume(f"v{i}", "local", f"n{i}") for i in range(3)]
    gang = job("j", pods=3, gang=3, gpus=2, spec=using("data"))
    others = [pod(f"p{i}", spec=SCRATCH, at=1) for i in range(3)]
    result = simulate(HOSTS, LOCAL, disks, claim("data", "local"), gang, others)
    assert {each["node"] for each in result.where("Running", "j")} == {"n0"}
    assert sorted(result.placed().get(f"p{i}", "") for i in range(3)) == ["", "n1", "n2"]


def test_provisioning_keeps_to_the_allowed_topologies_and_later_pods_to_the_volume():
    zonal = storage_class("zonal", allowed={ZONE: ["b"]})
    pods = [pod(f"p{i}", gpus=8, spec=using("data"), at=i) for i in range(3)]
    result = simulate(HOSTS, zonal, claim("data", "zonal"), pods)
    assert result.placed() == {"p0": "n1", "p1": "n2"}
    assert "1 cannot reach its volumes" in result.why("p2")[1]


def test_the_default_class_applies():
    usual = timed(
        storage_class("usual", allowed={ZONE: ["b"]}),
        {"storageclass.kubernetes.io/is-default-class": "true"},
    )
    result = simulate(HOSTS, usual, claim("data", None), pod("p", spec=using("data")))
    assert result.placed() == {"p": "n1"}


def test_provisioning_needs_capacity_where_the_driver_reports_it():
    room = [
        capacity("a", "lvm", {ZONE: "a"}, "9Gi", "1Gi"),
        capacity("b", "lvm", {ZONE: "b"}, "1Gi"),
    ]
    grown = timed(capacity("b", "lvm", {ZONE: "b"}, "4Gi"), at=60)
    given = [
        HOSTS,
        storage_class("lvm"),
        room,
        grown,
        claim("data", "lvm", "4Gi"),
        pod("p", spec=using("data")),
    ]
    assert simulate(given).times("bind") == [0]
    result = simulate(given, csi_driver())
    assert (result.times("bind"), result.placed()) == ([60], {"p": "n1"})


def test_a_claim_that_has_selected_a_node_keeps_it():
    chosen = timed(claim("data", "slow"), {SELECTED_NODE: "n2"})
    result = simulate(HOSTS, slow(storage_class("slow"), 9), chosen, pod("p", spec=using("data")))
    assert (result.times("bind"), result.placed()) == ([9], {"p": "n2"})


def test_the_node_is_held_while_the_volume_is_made():
    given = [QUEUE, host("n0"), slow(storage_class("slow"), 40), claim("data", "slow")]
    given += [pod("p", gpus=8, spec=using("data")), pod("next", at=1)]
    words = "it has node n0, and waits for volume claim 'data' to be bound"
    assert simulate(given, until=30).why("p") == ("WaitingForVolumes", words)
    result = simulate(given)
    assert (result.times("bind"), result.placed()) == ([40], {"p": "n0"})


def test_the_node_is_let_go_if_that_takes_too_long():
    given = [QUEUE, host("n0"), slow(storage_class("slow"), 900), claim("data", "slow")]
    given += [
        pod("p", gpus=8, spec=using("data"), priority="build"),
        pod("next", priority="build", at=1, run=500),
    ]
    words = "its volume claim 'data' was not bound within 10 minutes"
    assert simulate(given, until=600).why("p") == ("VolumeBindingFailed", words)
    result = simulate(given)
    assert (result.times("bind", "next"), result.times("bind", "p")) == ([600], [1100])


def grouped(name, minimum, specs):
    annotations = {"pod-group-name": name}
    body = {"queue": "q", "minMember": minimum}
    pods = [pod(f"{name}{i}", None, spec=s, annotations=annotations) for i, s in enumerate(specs)]
    return [thing("scheduling.run.ai/v2alpha2", "PodGroup", name, body), *pods]


@pytest.mark.parametrize(("minimum", "times"), [(3, [40] * 3), (2, [40] * 3), (1, [0, 0, 40])])
def test_no_pod_of_a_gang_is_bound_before_all_its_volumes_are(minimum, times):
    given = [HOSTS, slow(storage_class("slow"), 40), claim("data", "slow")]
    given += grouped("g", minimum, [{}, using("data"), {}])
    assert simulate(given).times("bind") == times
    assert simulate(given, until=9).pods["g0"]["reason"] == (
        "WaitingForGang" if minimum > 1 else ""
    )


def test_a_gang_is_placed_again_if_its_shared_volume_turns_out_to_be_zonal():
    nodes = [host("n0", "a"), host("n1", "b"), host("n2", "a")]
    gang = job("j", pods=2, gang=2, gpus=8, spec=using("data"))
    result = simulate(QUEUE, nodes, storage_class("zonal"), claim("data", "zonal"), gang)
    assert sorted(result.placed().values()) == ["n0", "n2"]


def keyed(key, *names):
    drivers = [{"name": DRIVER, "nodeID": "x", "topologyKeys": [key] if key else []}]
    return [csi_node(name, {}) | {"spec": {"drivers": drivers}} for name in names]


def racked(name, rack):
    return node(name, labels={"rack": rack, ZONE: "a"})


RACKS = [QUEUE, racked("n0", "1"), racked("n1", "2"), racked("n2", "2")]
SHARERS = job("j", pods=2, gang=2, gpus=8, spec=using("data"))


@pytest.mark.parametrize(
    "cluster",
    [
        [HOSTS, storage_class("c")],
        [RACKS, storage_class("c", allowed={"rack": ["1", "2"]})],
        [RACKS, storage_class("c"), keyed("rack", "n0", "n1", "n2")],
        [QUEUE, host("n0", "a"), host("n1"), host("n2"), storage_class("c")],
        [HOSTS, storage_class("c", None), [volume(z, "c", reach={ZONE: [z]}) for z in "ab"]],
    ],
)
def test_a_gang_that_shares_an_unbound_claim_goes_where_all_will_reach_it(cluster):
    result = simulate(cluster, claim("data", "c"), SHARERS)
    assert sorted(result.placed().values()) == ["n1", "n2"]
    assert result.times("bind") == [0, 0]


@pytest.mark.parametrize("seconds", [0, 100])
def test_a_workload_that_is_placed_by_topology_keeps_to_one_zone_for_its_claim(seconds):
    cluster = [
        racks(a1=1, b1=2),
        Kueue.setup(["pool", HOST]),
        slow(storage_class("c", allowed={"zone": ["a", "b"]}), seconds),
    ]
    result = simulate(cluster, claim("data", "c"), Kueue.work(2, "pool", spec=using("data")))
    assert (sorted(by_rank(result)), result.events("evict")) == (["b1-0", "b1-1"], [])


@pytest.mark.parametrize("seconds", [0, 100])
def test_a_workload_is_admitted_to_a_zone_that_holds_all_users_of_its_claim(seconds):
    cluster = [HOSTS[1:], cluster_queue("cq", 99), slow(storage_class("c"), seconds)]
    work = queued("j", "cq", 8, 2, spec=using("data"))
    result = simulate(cluster, claim("data", "c"), work, queued("other", "cq", 8, at=1))
    assert result.placed() == {"j-0": "n1", "j-1": "n2", "other-0": "n0"}


def test_the_one_node_that_holds_all_users_of_a_local_volume_is_found_among_many():
    sizes = {f"n{i}": 8 for i in range(400)} | {"big": 16}
    hosts = [[host(n, gpus=gpus), local_volume(n, "local", n)] for n, gpus in sizes.items()]
    result = simulate(QUEUE, hosts, LOCAL, claim("data", "local"), SHARERS, check=False)
    assert result.placed() == {"j-0": "big", "j-1": "big"}


def test_a_driver_without_topology_keeps_no_gang_together():
    cluster = [HOSTS[:3], storage_class("c"), keyed(None, "n0", "n1")]
    assert simulate(cluster, claim("data", "c"), SHARERS).running() == {"j": 2}


def test_sharing_an_unbound_claim_goes_with_an_affinity_to_other_pods():
    term = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": ZONE}
    near = {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    db = pod("db", gpus=0, spec={"nodeSelector": {ZONE: "b"}}, labels={"app": "db"})
    gang = job("j", pods=2, gang=2, gpus=8, spec=using("data") | near, at=1)
    assert simulate(HOSTS, storage_class("c"), claim("data", "c"), db, gang).running()["j"] == 2


@pytest.mark.parametrize("provisioned", [True, False])
@pytest.mark.parametrize(("last_zone", "victims"), [("b", ["on-n1", "on-n2"]), ("c", [])])
def test_evictions_for_a_shared_claim_clear_one_zone_or_nothing(provisioned, last_zone, victims):
    cluster = [HOSTS[:3], host("n2", last_zone), queue("low"), claim("data", "c")]
    disks = [storage_class("c", None), [volume(z, "c", reach={ZONE: [z]}) for z in "abc"]]
    low = [
        pod(f"on-{name}", "low", 8, spec={"nodeSelector": {"kubernetes.io/hostname": name}})
        for name in ("n0", "n1", "n2")
    ]
    supply = storage_class("c") if provisioned else disks
    result = simulate(cluster, supply, low, timed(SHARERS, at=10), until=1000)
    assert sorted(event["workload"] for event in result.events("evict")) == victims
    assert result.running().get("j", 0) == len(victims)


def test_only_one_pod_at_a_time_has_a_claim_for_one_pod():
    data = bound_pair("data", mode="ReadWriteOncePod")
    pods = [pod("a", spec=using("data"), until=10), pod("b", spec=using("data"))]
    assert (
        "3 are barred by another pod's use of its volume"
        in simulate(HOSTS, data, pods, until=5).why("b")[1]
    )
    assert simulate(HOSTS, data, pods).times("bind") == [0, 40]


@pytest.mark.parametrize(
    ("kind", "source", "read_only", "apart"),
    [
        ("iscsi", {"iqn": "x"}, (True, True), False),
        ("iscsi", {"iqn": "x"}, (True, False), True),
        ("rbd", {"monitors": ["m"], "image": "x"}, (False, True), True),
        ("gcePersistentDisk", {"pdName": "x"}, (False, False), True),
        ("awsElasticBlockStore", {"volumeID": "x"}, (True, True), True),
    ],
)
def test_inline_disks_conflict_on_a_node(kind, source, read_only, apart):
    specs = [{"volumes": [{kind: source | {"readOnly": each}}]} for each in read_only]
    assert len(set(simulate(HOSTS, grouped("g", 2, specs)).placed().values())) == 1 + apart


LIMITED = [QUEUE, host("n0"), csi_node("n0", {DRIVER: 2}), [bound_pair(name) for name in "abc"]]


def test_a_volume_counts_once_against_the_attach_limit():
    foreign = pod("other", spec=using("a") | {"schedulerName": "other", "nodeName": "n0"})
    pods = [pod(f"p{i}", spec=using(*claims)) for i, claims in enumerate(["ab", "c", "b"])]
    result = simulate(LIMITED, foreign, pods)
    assert set(result.placed()) == {"other", "p0", "p2"}
    assert "1 can attach no more volumes" in result.why("p1")[1]


def test_a_gang_counts_its_own_attachments():
    limits = [csi_node(f"n{i}", {DRIVER: 2}) for i in range(3)]
    gang = job("j", pods=5, gang=5, spec=SCRATCH)
    placed = simulate(HOSTS, limits, storage_class("local"), gang).placed()
    assert sorted(placed.values()) == ["n0", "n0", "n1", "n1", "n2"]


def test_an_attachment_counts_until_it_has_gone():
    left = [timed(attachment("a", "n0"), until=20), attachment("b", "n0")]
    running = pod("old", spec=using("b") | {"nodeName": "n0"})
    assert simulate(LIMITED, left, running, pod("p", spec=using("c"))).times("bind", "p") == [20]


def test_preemption_frees_an_attachment_and_takes_no_more():
    low = [pod("plain"), pod("a", spec=using("a")), pod("b", spec=using("b"), priority="build")]
    lingering = timed(attachment("a", "n0"), at=1, until=45)
    result = simulate(
        LIMITED, lingering, low, pod("p", spec=using("c"), priority="inference", at=5)
    )
    assert [event["pod"] for event in result.events("evict")] == ["a"]
    assert result.times("bind", "p") == [45]


def test_a_volume_is_kept_for_a_pod_that_waits_for_its_victims():
    disk = volume("only", "local")
    low = [pod(f"low{i}", gpus=8) for i in range(2)]
    high = pod("high", gpus=8, spec=SCRATCH, priority="inference", at=5)
    small = pod("small", gpus=0, spec=SCRATCH, at=10)
    result = simulate(QUEUE, host("n0"), host("n1"), LOCAL, disk, low, high, small)
    assert result.times("bind", "high") == [35]
    assert "small" not in result.placed()


def test_a_queued_job_is_admitted_only_where_its_bound_claim_has_room():
    data = bound_pair("data", reach={ZONE: ["a"]})
    first = queued("first", "cq", 8, spec=using("data"), run=100)
    given = [HOSTS, cluster_queue("cq", 24), data, first, queued("j", "cq", 8, spec=using("data"))]
    assert "2 cannot reach its volumes" in waits(simulate(given, until=50), "j")[1]
    result = simulate(given)
    assert admitted(result) == [("first", 0), ("j", 100)]
    assert result.placed() == {"j-0": "n0"}


def test_admission_keeps_free_volumes_for_the_pods_that_are_to_come():
    disks = [local_volume(f"v{i}", "local", f"n{i}") for i in range(3)]
    late = timed(local_volume("v3", "local", "n0"), at=60)
    jobs = [queued(name, "cq", pods=2, spec=SCRATCH) for name in "ab"]
    result = simulate(HOSTS, cluster_queue("cq", 24), LOCAL, disks, late, jobs)
    assert admitted(result) == [("a", 0), ("b", 60)]
    assert result.running() == {"a": 2, "b": 2}


def test_a_queued_job_with_a_missing_claim_is_admitted_on_quota_and_bound_by_allot():
    work = queued("j", "cq", 8, pods=3, spec=using("data"))
    zonal = storage_class("zonal", allowed={ZONE: ["b"]})
    cluster = [HOSTS, cluster_queue("cq", 24), zonal, work]
    assert admitted(simulate(cluster, claim("data", "zonal"))) == []
    result = simulate(cluster, timed(claim("data", "zonal"), at=1))
    assert admitted(result) == [("j", 0)]
    assert sorted(result.placed().values()) == ["n1", "n2"]


def test_consolidation_moves_no_pod_away_from_its_volume():
    def fragments(spec):
        pinned = [job(f"j{i}", gpus=4, spec=spec(i)) for i in range(2)]
        filler = pod("filler", gpus=4, spec={"nodeName": "n0"}, until=1)
        disks = [bound_pair(f"d{i}", reach={"kubernetes.io/hostname": [f"n{i}"]}) for i in range(2)]
        return simulate(HOSTS[:3], filler, disks, pinned, pod("whole", gpus=8, at=60))

    assert "whole" in fragments(lambda i: {}).placed()
    assert not fragments(lambda i: using(f"d{i}")).events("evict")


def stateful_set(replicas, **metadata):
    templates = [claim("data", "local")]
    spec = {
        "replicas": replicas,
        "template": {"spec": pod_spec()},
        "volumeClaimTemplates": templates,
    }
    return thing(
        "apps/v1", "StatefulSet", "db", spec, labels={"kai.scheduler/queue": "q"}, **metadata
    )


def test_a_stateful_set_finds_its_volumes_again():
    disks = [local_volume(f"v{i}", "local", f"n{i}") for i in (1, 2)]
    sets = [stateful_set(2), stateful_set(0, at=10), stateful_set(3, at=100)]
    result = simulate(HOSTS, LOCAL, disks, sets)
    assert [event["node"] for event in result.events("bind")] == ["n1", "n2"] * 2
    assert "no free volume" in result.why("db")[1]


def test_a_stateful_set_runs_without_claims_where_no_storage_is_described():
    result = simulate(HOSTS, stateful_set(2))
    assert result.running() == {"db": 2}
    assert "volumeClaimTemplates are left out" in result.warnings


def test_a_bad_provision_time_is_refused():
    text = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: s, annotations: "
    status, _, err = run(
        "simulate", "-f", "-", stdin=text + "{allot.scheduler/provision-time: x}}}"
    )
    assert status == 1
    assert "allot.scheduler/provision-time" in err


@pytest.mark.parametrize("seed", [*range(10), 17, 34])
def test_random_histories_never_give_out_more_than_there_is(seed):
    """The checker runs after every step, through gangs, evictions and slow provisioning."""
    rng = random.Random(seed)
    homes = [f"n{rng.randrange(3)}" for _ in range(6)]
    disks = [
        timed(local_volume(f"v{i}", "local", n), at=rng.randrange(90)) for i, n in enumerate(homes)
    ]
    limits = [csi_node(f"n{i}", {DRIVER: 4}) for i in range(3)]
    shared = [claim("many", "made", mode="ReadWriteMany"), claim("zonal", "made")]
    shared += bound_pair("one", mode="ReadWriteOncePod")
    made = {"volumes": [ephemeral("own", claim("", "made"))]}
    work = []
    for i in range(14):
        spec = rng.choice([SCRATCH, SCRATCH, made, using("many"), using("zonal"), using("one"), {}])
        size, priority = rng.randint(1, 3), rng.choice(["train", "build-preemptible", "inference"])
        name = f"{'local' if spec is SCRATCH else 'job'}{i}"
        times = {"at": rng.randrange(200), "run": rng.randint(20, 300)}
        work.append(
            job(name, "q", size, rng.choice([1, 4]), size, spec=spec, priority=priority, **times)
        )
    result = simulate(HOSTS, LOCAL, slow(storage_class("made"), 25), disks, limits, shared, work)
    taken = [event["node"] for event in result.events("bind") if event["pod"].startswith("local")]
    assert all(taken.count(name) <= homes.count(name) for name in taken)
    assert result.events("finish")


def test_a_queued_jobs_claim_without_a_class_has_the_newest_default():
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    classes = [
        timed(storage_class(name, allowed={ZONE: [zone]}), default)
        for name, zone in [("old", "b"), ("new", "a")]
    ]
    own = {"volumes": [ephemeral("own", claim("", None))]}
    jobs = [queued(name, "cq", 8, spec=own) for name in ("first", "second")]
    result = simulate(HOSTS, cluster_queue("cq", 24), classes, jobs)
    assert (admitted(result), [*result.placed().values()]) == ([("first", 0)], ["n0"])
