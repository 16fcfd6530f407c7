"""Where a pod may go."""

from e2e.manifests import with_metadata, with_spec
from e2e.site import Site, eventually
from testbed import Json, node, pod

AWAY_FROM_WEB = {
    "requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
    ]
}


def foreign(name: str, gpus: int, **spec: object) -> Json:
    return with_spec(pod(name, gpus, scheduler="default-scheduler"), **spec)


def test_other_schedulers_pods_take_room_and_are_left_alone(site: Site) -> None:
    site.create(node("n"), foreign("theirs", 6, nodeName="n"), foreign("unplaced", 1))
    site.create(pod("ours", 4))
    site.expect_message("ours", "6 of 8 GPUs used")
    site.cluster.kubelet.finish("theirs")
    site.expect({"ours": "n", "unplaced": ""})
    site.group_of(site.api.get("pods", "ours"))
    assert len(site.api.list("podgroups")) == 1


def test_cordon(site: Site) -> None:
    site.create(with_spec(node("n") | {"spec": {}}, unschedulable=True), pod("p"))
    site.expect_message("p", "cordoned")
    site.cluster.kubectl("uncordon", "n")
    site.expect({"p": "n"})


def test_taint(site: Site) -> None:
    site.create(node("n") | {"spec": {"taints": [{"key": "reserved", "effect": "NoSchedule"}]}})
    site.create(pod("plain"), with_spec(pod("tolerant"), tolerations=[{"key": "reserved"}]))
    site.expect({"plain": "Unschedulable", "tolerant": "n"})
    site.expect_message("plain", "taint", "reserved")
    site.cluster.kubectl("taint", "node", "n", "reserved-")
    site.expect({"plain": "n"})


def test_selectors_and_node_affinity_follow_labels(site: Site) -> None:
    term = {"matchExpressions": [{"key": "gpu", "operator": "NotIn", "values": ["a100"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    site.create(node("a", labels={"gpu": "a100"}), node("b", labels={"gpu": "t4"}))
    site.create(with_spec(pod("affine"), affinity={"nodeAffinity": required}))
    site.create(with_spec(pod("picky"), nodeSelector={"gpu": "h100"}))
    site.expect({"affine": "b", "picky": "Unschedulable"})
    site.cluster.kubectl("label", "node", "a", "gpu=h100", "--overwrite")
    site.expect({"picky": "a"})


def test_gates(site: Site) -> None:
    site.create(node("n"), with_spec(pod("gated"), schedulingGates=[{"name": "hold"}]), pod("free"))
    site.expect({"gated": "SchedulingGated", "free": "n"})
    ungated = {"schedulingGates": None, "nodeSelector": {"zone": "b"}}
    site.api.patch("pods", "gated", {"spec": ungated})
    site.expect({"gated": "Unschedulable"})
    site.create(node("m", labels={"zone": "b"}))
    site.expect({"gated": "m"})


def test_host_ports(site: Site) -> None:
    def serving(name: str, protocol: str) -> Json:
        made = pod(name)
        port = {"containerPort": 80, "hostPort": 8080, "protocol": protocol}
        made["spec"]["containers"][0]["ports"] = [port]
        return made

    site.create(node("n"), serving("a", "TCP"), serving("b", "TCP"), serving("c", "UDP"))
    site.expect({"a": "n", "b": "Unschedulable", "c": "n"})
    site.expect_message("b", "host port")
    site.api.delete("pods", "a")
    site.expect({"b": "n"})


def test_init_containers_and_sidecars_count(site: Site) -> None:
    def init(name: str, cpu: str) -> Json:
        return {"name": name, "image": "work", "resources": {"requests": {"cpu": cpu}}}

    containers = [init("sidecar", "1") | {"restartPolicy": "Always"}, init("setup", "4")]
    site.create(node("small", cpu="4"))
    site.create(with_spec(pod("p", requests={"cpu": "2"}), initContainers=containers))
    site.expect_message("p", "needs 5 cores")
    site.create(node("large", cpu="5"))
    site.expect({"p": "large"})


def test_constraints_that_cannot_be_met_wait_and_say_so(site: Site) -> None:
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    specs: dict[str, Json] = {
        "affinity": {"affinity": {"podAffinity": AWAY_FROM_WEB}},
        "spread": {"topologySpreadConstraints": [spread]},
        "volume": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]},
        "claim": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]},
    }
    soft = spread | {"whenUnsatisfiable": "ScheduleAnyway"}
    site.create(node("n"), *(with_spec(pod(name), **spec) for name, spec in specs.items()))
    site.create(with_spec(pod("soft"), topologySpreadConstraints=[soft]))
    site.expect({"soft": "n"})
    for name in specs:
        site.expect_message(name, name)


def test_a_node_whose_kubelet_refuses_a_pod_is_avoided(site: Site) -> None:
    site.cluster.kubelet.pause()
    broken = site.create(node("a-broken", gpus=4))
    site.create(node("sound"), pod("refused"))
    site.expect({"refused": "a-broken"})
    status = {"phase": "Failed", "reason": "UnexpectedAdmissionError"}
    site.api.patch("pods", "refused", {"status": status}, subresource="status")
    site.create(pod("again", 4), pod("large", 8))
    site.cluster.kubelet.resume()
    site.expect({"again": "sound"})
    site.expect_message("large", "since its kubelet refused a pod")
    eventually(lambda: site.events(broken), [("Warning", "KubeletRefusedPod")])


def test_a_running_pods_anti_affinity_keeps_ours_out(site: Site) -> None:
    site.create(node("n"))
    site.create(foreign("loner", 1, nodeName="n", affinity={"podAntiAffinity": AWAY_FROM_WEB}))
    site.create(with_metadata(pod("web"), labels={"app": "web"}), pod("other"))
    site.expect({"web": "Unschedulable", "other": "n"})
    site.expect_message("web", "anti-affinity")
    site.api.delete("pods", "loner")
    site.expect({"web": "n"})


def test_a_node_that_comes_back_still_has_its_pods(site: Site) -> None:
    site.create(node("n"), pod("first", 6))
    site.expect({"first": "n"})
    site.api.delete("nodes", "n")
    site.create(pod("second", 4))
    site.expect_message("second", "no nodes")
    site.create(node("n"))
    site.expect_message("second", "6 of 8 GPUs used")


def test_a_node_that_becomes_ready_and_then_gets_its_gpus(site: Site) -> None:
    joining = node("n", gpus=0)
    joining["status"]["conditions"][0]["status"] = "False"
    site.create(joining, pod("cpu", 0), pod("gpu"))
    site.expect_message("cpu", "not ready")
    site.api.patch("nodes", "n", {"status": node("n", gpus=0)["status"]}, subresource="status")
    site.expect({"cpu": "n"})
    site.expect_message("gpu", "no node has any")
    site.api.patch("nodes", "n", {"status": node("n")["status"]}, subresource="status")
    site.expect({"gpu": "n"})
