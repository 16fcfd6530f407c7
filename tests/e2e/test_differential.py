"""allot and the real kube-scheduler agree on where a pod may run.

In each round every little cluster gets one pod, which allot answers first. It is then replaced by a
twin for kube-scheduler. If allot found a node, the twin asks for a resource that only that node has
(a selector would change how its spread is counted), and must be placed; it stays, and is part of
the next round's cluster. If allot found none, the twin is free, and must find none either.
"""

import json
import os
import subprocess
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from e2e.ablations import ABLATIONS
from e2e.manifests import owned_by
from e2e.random_clusters import NAMESPACES, PIN, ROUNDS, SIDE, LittleCluster
from e2e.site import condition
from testbed import ROOT, Api, Cluster, Json, Scheduler, allot_binary, queue, wait_for
from testbed.process import child_env
from testbed.storage import SELECTED_NODE

CLUSTERS_AT_ONCE = 200
PATIENCE = 180
PREPARING = "WaitingForVolumes"
DELETE_AT_ONCE = ["--delete-collection-workers=8"]
SETTING = [
    queue("default-queue"),
    *(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        for name, labels in NAMESPACES.items()
    ),
]


class Verdict(NamedTuple):
    placed: bool
    words: str  # The node, or why there is none.


class Case(NamedTuple):
    seed: int
    round: int
    objects: list[Json]  # The last is the pod.
    allot: Verdict
    kube: Verdict


def seeds() -> range:
    if replayed := os.environ.get("ALLOT_SEED"):
        return range(int(replayed), int(replayed) + 1)
    return range(int(os.environ.get("ALLOT_HISTORIES", CLUSTERS_AT_ONCE)))


def copy_for(side: str, obj: Json) -> Json:
    return json.loads(json.dumps(obj).replace(SIDE, side))


def store(api: Api, obj: Json) -> Json:
    """Create it, and do for it what no controller does here."""
    meta = dict(obj["metadata"])
    doomed = meta.pop("deletionTimestamp", None)
    stored = api.create(obj | {"metadata": meta})
    resource, namespace = f"{obj['apiVersion']}/{obj['kind']}", meta.get("namespace", "")
    if doomed:
        api.delete(resource, meta["name"], namespace)
    if obj["kind"] == "PersistentVolume" and "claimRef" not in obj["spec"]:
        api.patch(resource, meta["name"], {"status": {"phase": "Available"}}, "", "status")
    for volume in obj["spec"].get("volumes", []) if obj["kind"] == "Pod" else []:
        if template := volume.get("ephemeral", {}).get("volumeClaimTemplate"):
            name = f"{meta['name']}-{volume['name']}"
            owned = {"name": name, "namespace": namespace, "ownerReferences": owned_by(stored)}
            kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
            api.create(template | kind | {"metadata": owned})
    return stored


def store_all(api: Api, objects: list[Json]) -> None:
    with ThreadPoolExecutor(8) as pool:
        [*pool.map(lambda each: store(api, each), objects)]


def marked_claims(api: Api) -> list[str]:
    """Those for which a volume or a node was chosen, and that did not come that way."""
    volumes = api.list("persistentvolumes", labelSelector="grade")
    claims = api.list("persistentvolumeclaims", "red")
    return [each["spec"]["claimRef"]["name"] for each in volumes if "claimRef" in each["spec"]] + [
        each["metadata"]["name"]
        for each in claims
        if SELECTED_NODE in each["metadata"].get("annotations", {})
        and not each["metadata"]["name"].endswith("-1")
    ]


def verdict_on(pod: Json, marked: list[str]) -> Verdict | None:
    name, said = pod["metadata"]["name"], condition(pod, "PodScheduled")
    if "nodeName" in pod["spec"]:
        return Verdict(True, pod["spec"]["nodeName"])
    # Nothing binds claims here, so a pod that has its node waits for them for ever.
    if said.get("reason") == PREPARING:
        return Verdict(True, pod["status"]["nominatedNodeName"])
    if any(each.startswith(name) for each in marked):
        return Verdict(True, "the node that it was given")
    # An ephemeral claim comes a moment after its pod.
    early = f"{name}-own" in said.get("message", "")
    return Verdict(False, said["message"]) if said and not early else None


def ask(api: Api, pods: list[Json], last: bool) -> list[Verdict]:
    """Put them to their scheduler, and delete those that it cannot place."""
    batch = pods[0]["metadata"]["name"].split("-", 1)[1]
    found: dict[str, Verdict] = {}

    def all_answered() -> bool:
        marked = marked_claims(api) if last and batch.endswith("kube") else []
        for each in api.list("pods", labelSelector=f"batch={batch}"):
            if verdict := verdict_on(each, marked):
                found[each["metadata"]["name"]] = verdict
        assert len(found) == len(pods), {each["metadata"]["name"] for each in pods} - set(found)
        return True

    for each in pods:
        each["metadata"]["labels"]["batch"] = batch
    store_all(api, pods)
    wait_for(all_answered, f"the verdicts of {batch}", PATIENCE)
    fields = "" if batch.endswith("allot") else "spec.nodeName%3D"
    for namespace in NAMESPACES:
        query = f"labelSelector=batch%3D{batch}&fieldSelector={fields}"
        api.request(
            "DELETE", f"/api/v1/namespaces/{namespace}/pods?{query}", {"gracePeriodSeconds": 0}
        )
    return [found[each["metadata"]["name"]] for each in pods]


def twin_of(probe: Json, verdict: Verdict) -> Json:
    twin = copy_for("kube", probe)
    twin["spec"]["schedulerName"] = "default-scheduler"
    if verdict.placed:
        resources = twin["spec"]["containers"][0].setdefault("resources", {"limits": {}})
        resources["limits"][PIN + verdict.words.split("-n")[1]] = "1"
    return twin


def play(clusters: list[LittleCluster]) -> Iterator[Case]:
    objects = [each for cluster in clusters for each in cluster.objects]
    own = [each for each in objects if SIDE in each["metadata"]["name"]]
    common = [each for each in objects if SIDE not in each["metadata"]["name"]]
    with Cluster(controllers=False, kubelet=False, api_server_flags=DELETE_AT_ONCE) as plane:
        plane.install_crds(ROOT / "deploy/crds/queues.yaml")
        store_all(plane.api, SETTING)
        store_all(plane.api, common + [copy_for(s, o) for s in ("allot", "kube") for o in own])
        plane.start_kube_scheduler()
        with Scheduler(plane):
            for number in range(ROUNDS):
                probes, last = [each.probes[number] for each in clusters], number == ROUNDS - 1
                ours = ask(plane.api, [copy_for("allot", each) for each in probes], last)
                theirs = ask(plane.api, [*map(twin_of, probes, ours)], last)
                for cluster, probe, allot, kube in zip(clusters, probes, ours, theirs, strict=True):
                    yield Case(cluster.seed, number, [*cluster.objects, probe], allot, kube)
                    if allot.placed and kube.placed:
                        spec = probe["spec"] | {"nodeName": allot.words}
                        cluster.objects.append(probe | {"spec": spec})


@pytest.fixture(scope="module")
def cases(allot: object) -> list[Case]:
    wanted = seeds()
    batches = (wanted[i : i + CLUSTERS_AT_ONCE] for i in range(0, len(wanted), CLUSTERS_AT_ONCE))
    return [case for batch in batches for case in play([*map(LittleCluster, batch)])]


def simulate(clusters: list[list[Json]]) -> list[bool]:
    """Whether the last pod of each is placed."""
    objects = SETTING + [each for cluster in clusters for each in cluster]
    options = ["--kubeconfig", "/dev/null", "--until", "0s", "-f", "-", "-o", "json"]
    done = subprocess.run(
        [allot_binary(), "simulate", *options],
        input="\n".join(map(json.dumps, objects)),
        env=child_env(),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    pods = json.loads(done.stdout)["pods"]
    placed = {each["name"] for each in pods if each["node"] or each["reason"] == PREPARING}
    return [cluster[-1]["metadata"]["name"] in placed for cluster in clusters]


def describe(case: Case) -> str:
    replay = f"ALLOT_SEED={case.seed} scripts/test tests/e2e/test_differential.py"
    shown = "".join(f"\n{json.dumps(each)}" for each in case.objects) if len(seeds()) == 1 else ""
    return f"round {case.round} of `{replay}`: allot {case.allot}, kube {case.kube}{shown}"


def handfuls(cases: list[Case]) -> list[list[Case]]:
    """The cases of one handful are of different clusters, so they can be simulated together."""
    rounds = [[each for each in cases if each.round == number] for number in range(ROUNDS)]
    return [each[i : i + 50] for each in reversed(rounds) for i in range(0, len(each), 50)]


def test_they_never_disagree(cases: list[Case]) -> None:
    disputed = [each for each in cases if each.allot.placed != each.kube.placed]
    assert not disputed, "\n".join(map(describe, disputed))


def test_the_simulator_agrees_too(cases: list[Case]) -> None:
    for played in handfuls(cases):
        verdicts = simulate([each.objects for each in played])
        disputed = [
            c for c, placed in zip(played, verdicts, strict=True) if placed != c.kube.placed
        ]
        assert not disputed, "\n".join(map(describe, disputed))


@pytest.mark.skipif(len(seeds()) < CLUSTERS_AT_ONCE, reason="too few cases")
def test_both_verdicts_are_common(cases: list[Case]) -> None:
    verdicts = Counter(each.kube.placed for each in cases)
    print(f"{verdicts[True]} placed, {verdicts[False]} not")
    assert len(cases) >= 1000
    assert min(verdicts[True], verdicts[False]) >= 0.3 * len(cases)


def was_decisive(rule: str, cases: list[Case]) -> bool:
    for played in handfuls(cases):
        changed = []
        for case in played:
            objects = json.loads(json.dumps(case.objects))
            ABLATIONS[rule](objects)
            if objects != case.objects:
                changed.append((objects, case.kube.placed))
        if changed and simulate([each for each, _ in changed]) != [was for _, was in changed]:
            return True
    return False


@pytest.mark.skipif(len(seeds()) < CLUSTERS_AT_ONCE, reason="too few cases")
def test_every_rule_was_decisive(cases: list[Case]) -> None:
    """The simulator, which agrees on the cases as they were, says what they are without it."""
    first = cases[: CLUSTERS_AT_ONCE * ROUNDS]
    with ThreadPoolExecutor(2) as pool:
        decisive = [*pool.map(lambda rule: was_decisive(rule, first), ABLATIONS)]
    assert not [rule for rule, was in zip(ABLATIONS, decisive, strict=True) if not was]
