"""The chart, installed by the real Helm. Its pods run as processes; see testbed/runtime.py.

The tests are the steps of one cluster's life, and run in order."""

import json
from collections.abc import Iterator

import pytest

from e2e.kueue import QUEUE
from e2e.manifests import job, manifest, open_crd, replicated, with_metadata
from e2e.site import Site, eventually
from testbed import ROOT, ApiError, Cluster, Json, node, pod, queue, storage, wait_for
from testbed.helm import CHART, helm
from testbed.runtime import Container, Runtime

CONFIGURATIONS = ("mutatingwebhookconfigurations", "validatingwebhookconfigurations")
SHARDED = ("shardDeployments.enabled=true", "shardDeployments.replicas=1")
PODS = "/api/v1/namespaces/default/pods"
CLASSES = "priorityclasses"
POOL = "kai.scheduler/node-pool"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


class Platform(Site):
    """Has no scheduler but the chart's."""

    def __init__(self, cluster: Cluster, runtime: Runtime) -> None:
        self.cluster, self.api, self.runtime = cluster, cluster.api, runtime

    def helm(self, command: str, *values: str) -> str:
        args = [*command.split(), *(f"--set={each}" for each in values)]
        args = [CHART if each == "CHART" else each for each in args]
        return helm(*args, kubeconfig=self.cluster.kubeconfig)

    def rolled_out(self, namespace: str, workload: str = "deployment/allot") -> list[Container]:
        def done() -> bool:
            self.runtime.containers()
            stored = self.api.get(f"{kind}s", name, namespace)
            status, wanted = stored["status"], stored["spec"]["replicas"]
            counts = {status.get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")}
            assert counts == {wanted}, [each.process.log() for each in running()]
            assert status["observedGeneration"] == stored["metadata"]["generation"]
            return len(running()) == wanted

        def running() -> list[Container]:
            return self.runtime.containers(selector)

        kind, name = workload.split("/")
        selector = self.api.get(f"{kind}s", name, namespace)["spec"]["selector"]["matchLabels"]
        wait_for(done, f"{workload} to roll out", timeout=90)
        return running()

    def refusals(self, namespace: str) -> list[str]:
        return self.cluster.account.refusals(0, f"system:serviceaccount:{namespace}:allot")

    def admits(self, obj: Json) -> Json:
        path = "/apis/batch/v1/namespaces/default/jobs" if obj["kind"] == "Job" else PODS
        return self.api.request("POST", f"{path}?dryRun=All", obj)

    def holds_queued_jobs(self) -> bool:
        return self.admits(job("probe", 1, labels={QUEUE: "any"}))["spec"]["suspend"]

    def work(self) -> Json:
        """What an upgrade and an uninstall must leave exactly as it is."""
        pods = {
            each["metadata"]["uid"]: (each["spec"].get("nodeName"), each["status"]["phase"])
            for each in self.api.list("pods", "default")
            if "deletionTimestamp" not in each["metadata"]
        }
        queues = {each["metadata"]["uid"]: each["spec"] for each in self.api.list("queues")}
        classes = {each["metadata"]["uid"]: each["value"] for each in self.api.list(CLASSES)}
        return pods | queues | classes

    def shard_deployments(self) -> dict[str, Json]:
        found = self.api.list("deployments", labelSelector="kai.scheduler/shard")
        return {each["metadata"]["name"]: each for each in found}

    def run_in_pool(self, name: str) -> None:
        self.create(in_pool(pod(name, queue="pooled")))
        self.expect({name: "pooled"})
        eventually(lambda: self.api.get("pods", name)["status"]["phase"], "Running")

    def run(self, name: str, **options: str) -> None:
        self.create(pod(name, **options))
        eventually(lambda: self.api.get("pods", name)["status"]["phase"], "Running")


def shard(name: str, pool: str) -> Json:
    return manifest("kai.scheduler/v1", "SchedulingShard", name, {"partitionLabelValue": pool})


def in_pool(obj: Json) -> Json:
    return with_metadata(obj, labels=obj["metadata"].get("labels", {}) | {POOL: "gpu-nodes"})


@pytest.fixture(scope="module")
def platform(allot: object, cluster: Cluster) -> Iterator[Platform]:
    with Runtime(cluster) as runtime:
        cluster.api.create(runtime.logs.serving(node("gpus", 16)))
        yield Platform(cluster, runtime)


def test_default_values_install_on_a_bare_cluster(platform: Platform) -> None:
    assert not platform.api.list("customresourcedefinitions")
    notes = platform.helm("install allot CHART --namespace kai-system --create-namespace")
    assert "helm upgrade allot deploy/chart -n kai-system --reset-then-reuse-values" in notes
    replicas = platform.rolled_out("kai-system")
    assert len({each.pod["spec"]["nodeName"] for each in replicas}) == 2

    platform.run("first")
    platform.expect_gpus(**{"default-queue": 1})
    assert platform.api.get(CLASSES, "kai-high-priority")["value"] == 1000
    eventually(platform.holds_queued_jobs, True)
    wait_for(lambda: any("is in force" in each.process.log() for each in replicas), "the probe")
    assert not [each.process.log() for each in replicas if "warning" in each.process.log()]

    # The API server warns of every pod in the namespace that the standard would refuse.
    label = ("label", "namespace", "kai-system", *(f"{k}={v}" for k, v in RESTRICTED.items()))
    platform.cluster.kubectl(*label, "--warnings-as-errors")


def test_its_leases_and_its_other_requests_have_their_own_flows(platform: Platform) -> None:
    metrics = platform.cluster.kubectl("get", "--raw", "/metrics")
    for schema, level in (("allot-leases", "leader-election"), ("allot", "workload-high")):
        assert (
            f'dispatched_requests_total{{flow_schema="{schema}",priority_level="{level}"' in metrics
        )


@pytest.mark.parametrize(
    ("verb", "resource", "namespace"),
    [
        ("list", "secrets", "kai-system"),
        ("create", "secrets", "kai-system"),
        ("get", "configmaps", "default"),
        ("create", "pods", "kai-system"),
        ("create", "pods/exec", "default"),
        ("create", "apps:deployments", "kai-system"),
        ("patch", "nodes", ""),
        ("delete", "namespaces", ""),
        ("delete", "scheduling.run.ai:queues", ""),
        ("update", "coordination.k8s.io:leases", "kube-system"),
        ("create", "admissionregistration.k8s.io:mutatingwebhookconfigurations", ""),
        ("create", "rbac.authorization.k8s.io:rolebindings", "kai-resource-reservation"),
    ],
)
def test_what_its_account_may_not_do(platform, verb, resource, namespace) -> None:
    def allowed(verb: str, resource: str, namespace: str) -> bool:
        group, _, resource = resource.rpartition(":")
        plural, _, part = resource.partition("/")
        right = {"group": group, "resource": plural, "subresource": part, "namespace": namespace}
        user = "system:serviceaccount:kai-system:allot"
        return platform.cluster.account.allows(right | {"verb": verb}, user)

    assert allowed("create", "pods/binding", "default")
    assert not allowed(verb, resource, namespace)


def test_the_hooks_follow_the_cluster(platform: Platform) -> None:
    imposing = {"annotations": {"runai/enforce-scheduler-name": "true"}}
    platform.api.patch("namespaces", "default", {"metadata": imposing})
    stray = pod("stray", scheduler="default-scheduler")
    eventually(lambda: platform.admits(stray)["spec"]["schedulerName"], "runai-scheduler")


def test_an_upgrade_disturbs_nothing(platform: Platform) -> None:
    api = platform.api
    for kind in ("ServiceMonitor", "PrometheusRule"):
        platform.create(open_crd("monitoring.coreos.com/v1", kind))
    # One default is edited, and one replaced by an object that shows no sign of Helm.
    api.patch("queues", "default-queue", {"spec": {"resources": {"gpu": {"limit": 9}}}})
    api.delete("queues", "default-parent-queue")
    platform.create(queue("default-parent-queue", quota=5))
    platform.create(
        shard("gpu-shard", "gpu-nodes"),
        in_pool(platform.runtime.logs.serving(node("pooled"))),
        in_pool(queue("pooled")),
    )
    platform.run_in_pool("second")
    assert api.list("servicemonitors") == api.list("prometheusrules") == []
    before, old = platform.work(), platform.rolled_out("kai-system")

    values = ("image.tag=next", "settings.restrictProjects=true", *SHARDED)
    platform.helm("upgrade allot CHART --namespace kai-system", *values)

    answers = []

    def replaced() -> bool:
        try:
            answers.append(platform.holds_queued_jobs())
        except ApiError as error:
            answers.append(error)
        return not any(each.process.running() for each in old)

    wait_for(replaced, "the old pods to end", timeout=90)
    # A call that is under way when its replica ends is refused.
    assert False not in answers
    assert len(answers) - answers.count(True) <= len(old), answers
    new = platform.rolled_out("kai-system")
    assert {each.pod["spec"]["containers"][0]["image"] for each in new} == {"allot:next"}
    assert platform.work() == before
    platform.run("third")

    (monitor,) = api.list("servicemonitors", "kai-system")
    selector = ",".join(map("=".join, monitor["spec"]["selector"]["matchLabels"].items()))
    ports = [
        p["name"] for s in api.list("services", labelSelector=selector) for p in s["spec"]["ports"]
    ]
    assert ports.count(monitor["spec"]["endpoints"][0]["port"]) == 2  # the second: the shards'
    assert "AllotDown" in json.dumps(api.get("prometheusrules", "allot", "kai-system")["spec"])
    assert platform.refusals("kai-system") == []


def test_a_shard_has_the_deployment_that_the_guide_shows(platform: Platform) -> None:
    kubectl, name = platform.cluster.kubectl, "kai-scheduler-gpu-shard"
    eventually(lambda: [*platform.shard_deployments()], [name])
    (process,) = platform.rolled_out("kai-system", f"deployment/{name}")
    listed = kubectl(
        "get", "deployments", "-n", "kai-system", "-l", "kai.scheduler/shard=gpu-shard"
    )
    assert listed.splitlines()[1].split()[:2] == [name, "1/1"]
    logs = ("logs", "-n", "kai-system", f"deployment/{name}")
    eventually(lambda: "scheduling on 1 node" in kubectl(*logs), True)

    platform.run_in_pool("sharded")
    main = platform.rolled_out("kai-system")
    assert 'allot_leader{lease="allot-pool-gpu-nodes"} 1' in process.get("/metrics")[1]
    assert not [each for each in main if "allot-pool-gpu-nodes" in each.get("/metrics")[1]]
    own, model = (each.pod["spec"] for each in (process, main[0]))
    assert own["securityContext"] == model["securityContext"]
    for key in ("image", "securityContext", "resources"):
        assert own["containers"][0][key] == model["containers"][0][key]


def test_shard_deployments_follow_the_shards_and_their_model(platform: Platform) -> None:
    api, name = platform.api, "kai-scheduler-gpu-shard"

    def spec() -> Json:
        return api.get("deployments", name, "kai-system")["spec"]

    # An upgrade changes the model in the same way. With no replicas, no process need start.
    change = {"metadata": {"annotations": {"allot.scheduler/replicas": "0"}}}
    change |= {"template": {"spec": {"terminationGracePeriodSeconds": 17}}}
    api.patch("podtemplates", "allot-shard", change, "kai-system")
    eventually(lambda: spec()["template"]["spec"]["terminationGracePeriodSeconds"], 17)
    api.patch("deployments", name, {"spec": {"revisionHistoryLimit": 9}}, "kai-system")
    eventually(lambda: spec()["revisionHistoryLimit"], 3)
    api.delete("deployments", name, "kai-system")
    eventually(lambda: spec()["replicas"], 0)

    theirs = replicated(
        "Deployment", "kai-scheduler-kais", 0, {"app": "kai"}, namespace="kai-system"
    )
    stored = platform.create(theirs)
    odd = ["1.a-b", "x" * 63, "y" * 53 + "." + "y" * 199, "y" * 53 + "." + "y" * 198]
    platform.create(shard("kais", "kais"), shard("unpartitioned", ""))
    platform.create(*(shard(each, f"pool-{i}") for i, each in enumerate(odd)))

    def served() -> set[str]:
        templates = [each["spec"]["template"] for each in platform.shard_deployments().values()]
        return {each["spec"]["containers"][0]["args"][-1] for each in templates}

    eventually(served, {f"--shard={each}" for each in ("gpu-shard", *odd)})
    assert "kai-scheduler-1.a-b" in platform.shard_deployments()
    for each in (*odd, "kais", "unpartitioned"):
        api.delete("schedulingshards", each)
    eventually(served, {"--shard=gpu-shard"})
    assert api.get("deployments", "kai-scheduler-kais", "kai-system")["spec"] == stored["spec"]
    assert any(
        "another has made one" in each.process.log() for each in platform.runtime.containers()
    )
    api.delete("deployments", "kai-scheduler-kais", "kai-system")
    assert platform.refusals("kai-system") == []


def test_one_process_takes_the_shards_back(platform: Platform) -> None:
    before = platform.work()
    platform.helm("upgrade allot CHART --namespace kai-system --reset-values")
    eventually(platform.shard_deployments, {})
    platform.rolled_out("kai-system")
    assert platform.work() == before
    platform.run_in_pool("back")


def test_uninstalling_leaves_the_work_and_nothing_in_its_way(platform: Platform) -> None:
    api, before = platform.api, platform.work()
    platform.helm("uninstall allot --namespace kai-system")
    eventually(lambda: api.list("pods", "kai-system"), [], timeout=60)
    assert platform.runtime.containers() == []
    assert platform.work() == before
    assert api.get("namespaces", "kai-resource-reservation")["status"]["phase"] == "Active"

    kinds = "deployments,services,secrets,configmaps,serviceaccounts,roles,clusterroles,flowschemas"
    kinds += f",rolebindings,clusterrolebindings,poddisruptionbudgets,{','.join(CONFIGURATIONS)}"
    ours = "--selector=app.kubernetes.io/name=allot"
    assert platform.cluster.kubectl("get", kinds, "--all-namespaces", ours, "--output=name") == ""
    assert not platform.holds_queued_jobs()
    assert platform.admits(with_metadata(pod("half", 0), annotations={"gpu-fraction": "0.5"}))
    assert not [each for each in api.list("pods") if each["metadata"].get("finalizers")]


def test_the_guides_command_installs_it_again_elsewhere(platform: Platform) -> None:
    api, before = platform.api, platform.work()
    api.patch("namespaces", "default", {"metadata": {"annotations": None}})
    platform.create(*(storage.volume(f"disk-{i}", "block", "10Gi") for i in range(2)))
    platform.helm(
        "install kai-scheduler CHART --namespace kai-scheduler --create-namespace",
        "defaultSchedulerName=kai-scheduler",
        "scheduler.args.v=3",
        "scheduler.args.leader-elect=true",
        "ledger.persistence.enabled=true",
        "ledger.persistence.storageClass=block",
        *SHARDED,
    )
    replicas = platform.rolled_out("kai-scheduler", "statefulset/allot")
    assert platform.work() == before
    shard = api.get("schedulingshards", "default")
    assert shard["spec"]["args"] == {"v": "3", "leader-elect": "true"}
    admitted = pod("admitted", scheduler="default-scheduler")
    admitted["metadata"]["labels"] = {"kueue.x-k8s.io/podset": "main"}
    eventually(lambda: platform.admits(admitted)["spec"]["schedulerName"], "kai-scheduler")

    def runs(replica: Container) -> int:
        return json.loads(replica.get("/api/v1/usage")[1])["total"]["runs"]

    platform.run("brief", scheduler="kai-scheduler")
    all_runs = [len(api.list("pods", "default"))] * 2
    eventually(lambda: [runs(each) for each in replicas], all_runs)
    api.delete("pods", "brief")
    eventually(lambda: "brief" in platform.fates(), False)
    api.delete("pods", "allot-1", "kai-scheduler")
    wait_for(lambda: not all(each.process.running() for each in replicas), "a replica to end")
    replicas = platform.rolled_out("kai-scheduler", "statefulset/allot")
    assert [runs(each) for each in replicas] == all_runs
    assert platform.shard_deployments()
    assert platform.refusals("kai-scheduler") == []

    platform.helm("uninstall kai-scheduler --namespace kai-scheduler")
    eventually(lambda: api.list("pods", "kai-scheduler"), [], timeout=60)
    assert not platform.shard_deployments()
    assert len(api.list("persistentvolumeclaims", "kai-scheduler")) == 2


def test_the_plain_manifests(platform: Platform) -> None:
    files = [ROOT / "deploy" / name for name in ("defaults.yaml", "gpu-sharing.yaml", "allot.yaml")]
    # Its last holder lost its rights before it could release it.
    platform.api.request("DELETE", "/apis/coordination.k8s.io/v1/namespaces/kai-scheduler/leases")
    platform.cluster.kubectl("apply", *(f"--filename={each}" for each in files))
    platform.rolled_out("kai-scheduler")
    platform.run("last")
    eventually(platform.holds_queued_jobs, True)
    platform.cluster.apply(files[-1])
    assert platform.holds_queued_jobs()

    before = platform.work()
    platform.cluster.kubectl("delete", "--filename", files[-1])
    eventually(platform.holds_queued_jobs, False)
    assert platform.work() == before


@pytest.mark.parametrize(
    ("flags", "words"), [([], "needs --leader-elect"), (["--shard=a"], "with --shard")]
)
def test_wrong_flags(platform: Platform, flags: list[str], words: str) -> None:
    done = platform.allot("scheduler", "--listen=127.0.0.1:0", "--shard-deployments", *flags)
    assert done.returncode == 2
    assert words in done.stderr
