"""Upstream's examples, on allot's CRDs and on upstream's own."""

from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from e2e.kueue import KueueSite, conditions, priority_class, queued_job, queues, resource, state
from e2e.operators import Operator, install_operators, plural
from e2e.site import Site, condition, eventually
from testbed import Cluster, Json, node

LABELS = {
    "node-type": "on-demand",
    "cloud.provider.com/node-group": "tas-group",
    "cloud.provider.com/topology-block": "b",
    "cloud.provider.com/topology-rack": "r",
    "kubernetes.io/hostname": "n",
}
# allot has no CRDs for the settings of the features that it lacks.
ABSENT_KINDS = ("MultiKueueConfig", "MultiKueueCluster", "ProvisioningRequestConfig")
FRAGMENT = "admin/minimal-cq.yaml"


def workloads_of(obj: Json, workloads: list[Json]) -> list[Json]:
    def is_its(owner: Json) -> bool:
        # A Deployment's belong to its pods, which are named after it.
        if obj["kind"] == "Deployment":
            return owner["name"].startswith(obj["metadata"]["name"])
        return owner["uid"] == obj["metadata"]["uid"]

    return [each for each in workloads if any(map(is_its, each["metadata"]["ownerReferences"]))]


class Examples:
    def __init__(self, site: KueueSite, folder: Path) -> None:
        self._site, self._folder = site, folder
        # Only this kind needs pods to be admitted.
        self.operator = Operator(site, "LeaderWorkerSet")
        self.unused = {str(path.relative_to(folder)) for path in folder.rglob("*.yaml")}

    def create(self, *patterns: str) -> list[Json]:
        """Those of the files that have not been used yet."""
        names = sorted(n for n in self.unused if any(map(Path(n).match, patterns)))
        assert names
        self.unused -= set(names)
        documents = [d for n in names for d in yaml.safe_load_all((self._folder / n).read_text())]
        text = yaml.safe_dump_all(d for d in documents if d and d["kind"] not in ABSENT_KINDS)
        said = self._site.cluster.kubectl("create", "-f", "-", "-o", "yaml", stdin=text)
        return [*yaml.safe_load_all(said)]

    def delete(self, objects: list[Json]) -> None:
        for each in objects:
            name = (
                "topologies.kueue.x-k8s.io" if each["kind"] == "Topology" else plural(each["kind"])
            )
            self._site.api.delete(name, each["metadata"]["name"])

    def run(self, *patterns: str) -> None:
        """They do not all fit at once, so each is deleted as soon as it is admitted."""
        left = [self._first_run(e) if e["kind"] == "CronJob" else e for e in self.create(*patterns)]

        def step() -> list[str]:
            """The names of those that are left, or none if there has been progress."""
            workloads = self._site.api.list("workloads")
            done = [e for e in left if {*map(state, workloads_of(e, workloads))} == {"Admitted"}]
            self.delete(done)
            left[:] = [each for each in left if each not in done]
            return [] if done else [each["metadata"]["name"] for each in left]

        while left:
            self.operator.expect(step, [])

    def expect_refused(self, pattern: str, words: str) -> None:
        (created,) = self.create(pattern)

        def says_so() -> set[bool]:
            found = workloads_of(created, self._site.api.list("workloads"))
            return {words in condition(each, "QuotaReserved").get("message", "") for each in found}

        self.operator.expect(says_so, {True})
        self.delete([created])

    def _first_run(self, cron_job: Json) -> Json:
        name = cron_job["metadata"]["name"]
        self._site.cluster.kubectl("create", "job", name, f"--from=cronjob/{name}")
        # What its schedule has begun meanwhile goes with it.
        self._site.api.patch("jobs", name, {"metadata": {"ownerReferences": None}})
        self.delete([cron_job])
        return self._site.api.get("jobs", name)


@pytest.fixture(scope="module")
def upstream(shared: Path, allot: object) -> Iterator[Cluster]:
    with Cluster() as cluster:
        install_operators(Site(cluster))
        cluster.install_crds(shared / "upstream/kueue/crds")
        yield cluster


@pytest.fixture
def on_upstream(upstream: Cluster) -> Iterator[KueueSite]:
    site = KueueSite(upstream)
    yield site
    site.scheduler.stop()


def run_examples(site: KueueSite, folder: Path) -> None:
    def expect_inactive(words: str) -> None:
        def said(name: str) -> set[bool]:
            found = site.api.list(name)
            return {words in condition(each, "Active").get("message", "") for each in found}

        eventually(lambda: said("admissionchecks") | said("clusterqueues"), {True})

    examples = Examples(site, folder)
    credits = {"input": "cpu", "strategy": "Retain", "outputs": {"cpu_credits": 1}}
    site.start(node("n", 16, labels=LABELS), resources={"transformations": [credits]})
    setup = examples.create("admin/shared-quota-setup.yaml")
    examples.run("admin/shared-quota-sample-job.yaml")
    examples.delete(setup)
    site.configure()

    for flavor in ("empty", "taints", "tolerations"):
        examples.delete(examples.create(f"admin/resource-flavor-{flavor}.yaml"))

    setup = examples.create("admin/single-clusterqueue-setup.yaml", "tas/sample-gpu-queues.yaml")
    examples.expect_refused("jobs/*-tas-*", "flavor 'default-flavor' has no topologyName")
    examples.run("serving-workloads/*-tas.yaml")
    examples.run("jobs/*", "pods-kueue/*", "serving-workloads/*", "tas/*-job-*")
    examples.delete(setup)

    setup = examples.create("admission-fs/*-setup.yaml", "tas/sample-queues.yaml")
    examples.run("admission-fs/*")
    eventually(
        lambda: {conditions(each)["Active"] for each in site.api.list("clusterqueues")},
        {"True Ready"},
    )
    examples.delete(setup)

    setup = examples.create("multikueue/*")
    expect_inactive("MultiKueue")
    examples.delete(setup)

    examples.create("provisioning/*-setup.yaml")
    expect_inactive("ProvisioningRequest")
    examples.expect_refused("provisioning/*", "ProvisioningRequest")
    assert examples.unused == {FRAGMENT}


def test_on_allots_crds(kueue: KueueSite, shared: Path) -> None:
    run_examples(kueue, shared / "upstream/kueue/examples")


def test_on_upstreams_crds(on_upstream: KueueSite, shared: Path) -> None:
    site = on_upstream
    run_examples(site, shared / "upstream/kueue/examples")

    # Their schema has rules for each step of an eviction, and drops some of the status.
    team = queues("team", {"any": 1}, preemption={"withinClusterQueue": "LowerPriority"})
    site.create(resource("ResourceFlavor", "any"), priority_class("high", 10), *team)
    low = site.create(queued_job("low"))
    site.expect_running(low=1)
    site.create(queued_job("high", rank="high"))
    site.expect_running(high=1, low=0)
    site.expect_restored(low)
    site.expect_states(high="Admitted", low="WaitingForQuota")
    eventually(site.counts, [1, 1, 1])
    refused = {key for key in site.settle() if key.endswith((" 400", " 422"))}
    assert not {key for key in refused if not key.startswith("jobs")}
