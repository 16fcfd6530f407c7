"""Fractions on the real control plane. Reservation pods run allot, with a stand-in for NVML."""

import contextlib
from collections import Counter
from collections.abc import Iterator

import pytest

from e2e.manifests import job, manifest, owned_by, settings, with_metadata, with_spec
from e2e.site import PATIENCE, Site, eventually
from testbed import GPU, ROOT, ApiError, Json, Scheduler, node, pod, queue, wait_for
from testbed.device_plugin import RESERVATIONS, DevicePlugin

GROUP = "runai-gpu-group"
REPORT = "run.ai/reserve_for_gpu_index"
VISIBLE = "NVIDIA_VISIBLE_DEVICES"


@pytest.fixture
def plugin(idle_site: Site) -> Iterator[DevicePlugin]:
    with DevicePlugin(idle_site.cluster) as running:
        yield running
    assert not running.rejected


@pytest.fixture
def hooked(idle_site: Site) -> Site:
    """Its scheduler has a webhook, and is not started yet."""
    idle_site.scheduler = Scheduler(idle_site.cluster, webhook=True)
    return idle_site


def gpu_node(name: str, gpus: int) -> Json:
    return node(name, gpus, labels={"nvidia.com/gpu.memory": "40960"})


def sharer(name: str, fraction: str | None = "0.5", more: Json | None = None, **options) -> Json:
    asked = {"gpu-fraction": fraction} if fraction else {}
    return with_metadata(pod(name, 0, **options), annotations=asked | (more or {}))


def reservations(site: Site) -> dict[str, str]:
    """The device of each group. No group may have two pods."""
    pods = [each["metadata"] for each in site.api.list("pods", RESERVATIONS)]
    found = {each["labels"][GROUP]: each["annotations"].get(REPORT) for each in pods}
    assert len(found) == len(pods)
    return found


def groups_of(obj: Json) -> list[str]:
    return [value for key, value in obj["metadata"]["labels"].items() if key.startswith(GROUP)]


def environment(site: Site, obj: Json, container: Json) -> dict[str, str]:
    """As the kubelet would resolve it."""

    def data(name: str) -> Json:
        stored = site.api.get("configmaps", name)
        assert stored["metadata"]["ownerReferences"][0]["uid"] == obj["metadata"]["uid"]
        return stored.get("data", {})

    env = {}
    for source in container.get("envFrom", []):
        env |= data(source["configMapRef"]["name"])
    for each in container.get("env", []):
        key = each.get("valueFrom", {}).get("configMapKeyRef")
        env[each["name"]] = data(key["name"])[key["key"]] if key else each["value"]
    return env


def bound(site: Site, name: str) -> Json:
    def probe() -> Json | None:
        found = site.api.get("pods", name)
        return found if "nodeName" in found["spec"] else None

    return wait_for(probe, f"pod {name} to be bound", PATIENCE)


def test_kais_examples_get_their_device_in_the_right_container(hooked, plugin, shared):
    site = hooked
    site.create(gpu_node("node", 1))
    site.scheduler.start()
    for file, name, container, portion in [
        ("gpu-sharing", "gpu-sharing", "gpu-workload", "0.50"),
        ("gpu-memory", "gpu-sharing", "gpu-workload", "0.05"),
        ("gpu-sharing-init-container", "gpu-sharing-init-container", "gpu-init", "0.50"),
        ("gpu-sharing-non-default-container", "gpu-sharing-non-default", "gpu-workload", "0.50"),
    ]:
        site.cluster.apply(shared / f"upstream/kai/examples/gpu-sharing/{file}.yaml")
        obj = bound(site, name)
        containers = obj["spec"]["containers"] + obj["spec"].get("initContainers", [])
        told = {each["name"]: environment(site, obj, each) for each in containers}
        assert {name: env for name, env in told.items() if env} == {
            container: {VISIBLE: "GPU-node-0", "GPU_PORTION": portion, "RUNAI_NUM_OF_GPUS": portion}
        }
        assert reservations(site) == {obj["metadata"]["labels"][GROUP]: "GPU-node-0"}
        assert obj["metadata"]["annotations"]["received-resource-type"] == "Fraction"
        assert "runtimeClassName" not in obj["spec"]
        site.api.delete("pods", name, gracePeriodSeconds=0)
    eventually(lambda: reservations(site), {})


def test_the_webhook_refuses_bad_requests_and_wires_good_ones(hooked):
    site = hooked
    site.scheduler.start()

    def dry_run(obj: Json) -> Json:
        return site.api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", obj)

    whole = with_metadata(pod("a"), annotations={"gpu-fraction": "0.5"})
    for obj, words in [
        (sharer("a", "1.5"), "annotation gpu-fraction: expected"),
        (sharer("a", None, {"gpu-fraction-num-devices": "2"}), "needs gpu-fraction or gpu-memory"),
        (whole, "for whole GPUs too"),
    ]:
        with pytest.raises(ApiError, match=words):
            dry_run(obj)
    assert "env" not in dry_run(sharer("a", "x", scheduler="other"))["spec"]["containers"][0]

    unnamed = with_metadata(sharer(""), name=None, generateName="a-")
    assert len({dry_run(unnamed)["spec"]["volumes"][0]["name"] for _ in range(3)}) == 3

    site.create(with_spec(sharer("placed"), nodeName="node"))
    with pytest.raises(ApiError, match="cannot change once the pod has a node"):
        site.api.patch("pods", "placed", {"metadata": {"annotations": {"gpu-fraction": "0.1"}}})

    runtime = manifest("node.k8s.io/v1", "RuntimeClass", "nvidia", {}) | {"handler": "nvidia"}
    site.create(runtime)
    try:
        eventually(lambda: dry_run(sharer("a"))["spec"]["runtimeClassName"], "nvidia")
        assert "runtimeClassName" not in dry_run(pod("a"))["spec"]
    finally:
        site.api.delete("runtimeclasses", "nvidia")

    site.create(settings("gpuSharing: {enabled: false}"))

    def refusal() -> str:
        try:
            return dry_run(sharer("a")) and ""
        except ApiError as error:
            return str(error)

    wait_for(lambda: "GPU sharing is turned off" in refusal(), "the setting", PATIENCE)


def test_a_burst_and_a_crash_leave_one_reservation_for_each_gpu(hooked, plugin):
    site = hooked
    site.create(gpu_node("a", 3), gpu_node("b", 3), queue("team", quota=6))
    site.scheduler.start()
    burst = job("burst", 24, 0, labels={"kai.scheduler/queue": "team"})
    burst["spec"]["template"]["metadata"]["annotations"] = {"gpu-fraction": "0.25"}
    site.create(burst)

    def pods() -> list[Json]:
        return site.api.list("pods", "default")

    wait_for(lambda: len(pods()) == 24 and reservations(site), "a reservation", PATIENCE)
    site.scheduler.kill()
    site.scheduler.start()
    eventually(lambda: sum("nodeName" in each["spec"] for each in pods()), 24, 2 * PATIENCE)

    held = reservations(site)
    given = Counter()
    for each in pods():
        device = environment(site, each, each["spec"]["containers"][0])[VISIBLE]
        assert [held[group] for group in groups_of(each)] == [device]
        given[device] += 1
    assert given == {f"GPU-{name}-{i}": 4 for name in "ab" for i in range(3)}
    assert len(held) == 6

    site.api.delete("jobs", "burst")
    site.create(pod("whole", 3, "team"))
    bound(site, "whole")
    eventually(lambda: reservations(site), {})


def test_kais_pods_are_adopted_and_a_lost_gpu_is_won_back(idle_site, plugin):
    site = idle_site
    site.cluster.apply(ROOT / "deploy/gpu-sharing.yaml")
    site.create(gpu_node("node", 3), queue("team", quota=3))
    for group, device in [("idle", "GPU-node-0"), ("used", "GPU-node-1")]:
        holder = pod(f"gpu-reservation-{group}", namespace=RESERVATIONS, scheduler="")
        holder = with_metadata(holder, labels={GROUP: group}, annotations={REPORT: device})
        site.create(with_spec(holder, nodeName="node"))
    old = sharer("old", "0.6", queue="team", scheduler="kai-scheduler")
    old["metadata"]["labels"][GROUP] = "used"
    site.create(with_spec(old, nodeName="node"))
    site.scheduler.start()
    eventually(lambda: reservations(site), {"used": "GPU-node-1"})

    # This scheduler has no webhook.
    new = site.create(sharer("new", None, {"gpu-memory": "2000"}, queue="team"))
    assert groups_of(bound(site, "new")) == ["used"]
    eventually(lambda: ("Warning", "GpuNotInjected") in site.events(new), True)
    eventually(lambda: site.queue_status("team")["allocated"][GPU], "648829u")

    def group_status(part: str) -> Json:
        return site.group_of(new)["status"]["resourcesStatus"][part]

    eventually(lambda: group_status("allocated")[GPU], "48829u")
    assert group_status("requested")["run.ai/gpu.memory"] == "2000"

    site.api.delete("pods", "gpu-reservation-used", RESERVATIONS, gracePeriodSeconds=0)
    site.create(pod("whole", 2, "team"))
    bound(site, "whole")
    eventually(lambda: plugin.given["whole"], ["GPU-node-0", "GPU-node-2"])
    assert reservations(site) == {"used": "GPU-node-1"}
    eventually(lambda: ("Warning", "GpuReservationLost") in site.events(new), True)
    assert "deletionTimestamp" not in site.api.get("pods", "old")["metadata"]


def test_beside_kai_its_reservations_are_left_alone(idle_site, plugin):
    site = idle_site
    site.scheduler = Scheduler(site.cluster, "--scheduler-names", "allot")
    site.cluster.apply(ROOT / "deploy/gpu-sharing.yaml")
    holder = pod("gpu-reservation-kai", namespace=RESERVATIONS, scheduler="")
    holder = with_metadata(holder, labels={GROUP: "kai"}, annotations={REPORT: "GPU-node-0"})
    site.create(gpu_node("node", 3), with_spec(holder, nodeName="node"))
    site.scheduler.start()
    site.create(sharer("wide", "0.75", {"gpu-fraction-num-devices": "2"}))
    wide = bound(site, "wide")
    held = reservations(site)
    assert sorted(held[group] for group in groups_of(wide)) == ["GPU-node-1", "GPU-node-2"]
    assert all(f"{GROUP}/{group}" in wide["metadata"]["labels"] for group in groups_of(wide))
    eventually(lambda: site.queue_status("default-queue")["allocated"][GPU], "1500m")
    site.create(sharer("next"))
    site.expect({"next": "Unschedulable"})
    assert "kai" in reservations(site)


def test_without_the_chart_it_makes_what_reservations_need(hooked, plugin):
    site, made = hooked, ("serviceaccounts", "roles", "rolebindings")
    for resource in made:
        site.api.delete(resource, RESERVATIONS, RESERVATIONS)
    # Its controller would take seconds to find the namespace empty.
    site.api.delete("namespaces", RESERVATIONS)
    emptied = {"metadata": {"name": RESERVATIONS}, "spec": {"finalizers": []}}
    site.api.request("PUT", f"/api/v1/namespaces/{RESERVATIONS}/finalize", emptied)
    try:
        with site.cluster.account.also_allowed("create", "pods", *made), site.scheduler:
            site.create(gpu_node("node", 1), sharer("first"))
            group = bound(site, "first")["metadata"]["labels"][GROUP]
            assert reservations(site) == {group: "GPU-node-0"}
        site.cluster.kubectl("diff", "--server-side", "-f", ROOT / "deploy/gpu-sharing.yaml")
    finally:
        site.cluster.account.install()


def test_the_documented_rights_are_needed_and_enough(idle_site, plugin):
    site, rbac = idle_site, "rbac.authorization.k8s.io"

    def grant(name: str, *rules: tuple[str, str, str], namespace: str = "") -> None:
        kind = "Role" if namespace else "ClusterRole"
        metadata = {"name": name, "namespace": namespace}
        role = {"apiVersion": f"{rbac}/v1", "kind": kind, "metadata": metadata}
        keys = ("apiGroups", "resources", "verbs")
        listed = [
            dict(zip(keys, (each.split(",") for each in rule), strict=True)) for rule in rules
        ]
        binding = {"kind": f"{kind}Binding", "subjects": [{"kind": "User", "name": "guest"}]}
        reference = {"roleRef": {"apiGroup": rbac, "kind": kind, "name": name}}
        site.create(role | {"rules": listed}, role | binding | reference)

    site.cluster.apply(ROOT / "deploy/gpu-sharing.yaml")
    grant(
        "before-sharing",
        ("*", "*", "list,watch"),
        (",events.k8s.io", "pods/binding,pods/status,events", "create,patch"),
        ("scheduling.run.ai", "*", "*"),
    )
    config = site.cluster.write_kubeconfig("guest", {"token": site.cluster.guest_token})
    site.scheduler = Scheduler(site.cluster, kubeconfig=config)
    # As KAI's webhook left it, with a ConfigMap from an attempt that failed.
    wired = sharer("wired", more={"runai/shared-gpu-configmap": "kai"})
    key = {"configMapKeyRef": {"name": "kai-0", "key": VISIBLE}}
    wired["spec"]["containers"][0]["env"] = [{"name": VISIBLE, "valueFrom": key}]
    owner = owned_by(site.create(gpu_node("node", 2), pod("plain"), wired))
    stale = {"name": "kai-0", "ownerReferences": owner}
    site.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": stale, "data": {VISIBLE: "x"}}
    )
    try:
        site.scheduler.start()
        site.expect({"plain": "node"})
        site.expect_message("wired", "its reservation pod cannot be created", "forbidden")
        grant("sharing", ("", "pods", "patch"), ("", "configmaps", "create,patch"))
        grant("sharing", ("", "pods", "create,get,delete"), namespace=RESERVATIONS)
        obj = bound(site, "wired")
        assert environment(site, obj, obj["spec"]["containers"][0]) == {VISIBLE: "GPU-node-1"}
        site.api.delete("pods", "wired")
        eventually(lambda: reservations(site), {})
    finally:
        for name in ("before-sharing", "sharing"):
            with contextlib.suppress(ApiError):
                site.api.delete("clusterrolebindings", name)
