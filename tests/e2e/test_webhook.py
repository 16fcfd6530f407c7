"""The webhook, as the real API server calls it."""

import base64
import http.client
import json
import re
import shlex
import socket
import ssl
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest

from e2e.manifests import job, manifest, replicated, with_metadata, with_spec
from e2e.site import PATIENCE, Site, eventually
from testbed import ApiError, Cluster, Json, Scheduler, free_port, pod, wait_for
from testbed.process import LOOPBACK

QUEUE = "kueue.x-k8s.io/queue-name"
QUEUED = {QUEUE: "team"}
CONFIGURATIONS = ("mutatingwebhookconfigurations", "validatingwebhookconfigurations")
SECRET = ("secrets", "allot-webhook", "kai-scheduler")
COLLECTIONS = {
    "Pod": "/api/v1/namespaces/{}/pods",
    "Job": "/apis/batch/v1/namespaces/{}/jobs",
    "Deployment": "/apis/apps/v1/namespaces/{}/deployments",
}


@pytest.fixture
def hooked(idle_site: Site) -> Site:
    """Its scheduler has a webhook and no Secret, and is not started yet."""
    idle_site.api.request("DELETE", "/api/v1/namespaces/kai-scheduler/secrets")
    idle_site.scheduler = Scheduler(idle_site.cluster, webhook=True)
    return idle_site


@pytest.fixture
def may_create(hooked: Site) -> Iterator[None]:
    """What the chart makes for it."""
    with hooked.cluster.account.also_allowed("create", "secrets", *CONFIGURATIONS):
        yield


def kueue(kind: str, name: str, **spec: object) -> Json:
    return manifest("kueue.x-k8s.io/v1beta2", kind, name, spec)


def plain_pod(**metadata: object) -> Json:
    return with_metadata(with_spec(pod("a"), schedulerName=None), **{"labels": {}, **metadata})


def plain_job(**metadata: object) -> Json:
    made = job("a", 1, **metadata)
    del made["spec"]["template"]["spec"]["schedulerName"]
    return made


def dry_run(site: Site, obj: Json, namespace: str = "default") -> Json:
    path = COLLECTIONS[obj["kind"]].format(namespace)
    return site.api.request("POST", f"{path}?dryRun=All", with_metadata(obj, namespace=namespace))


def holds_jobs(site: Site) -> bool:
    return bool(dry_run(site, plain_job(labels=QUEUED))["spec"]["suspend"])


def calls(site: Site) -> Counter[str]:
    """How often the API server has called each hook, by its first word."""
    counts: Counter[str] = Counter()
    pattern = r'^apiserver_admission_webhook_request_total{.*name="(\w+)\.allot.*} (\d+)$'
    for name, count in re.findall(pattern, site.cluster.kubectl("get", "--raw", "/metrics"), re.M):
        counts[name] += int(count)
    return counts


def stored(site: Site) -> dict[str, str]:
    data = site.api.get(*SECRET)["data"]
    return {name: base64.b64decode(value).decode() for name, value in data.items()}


def bundles(site: Site) -> set[str]:
    return {
        base64.b64decode(hook["clientConfig"]["caBundle"]).decode()
        for resource in CONFIGURATIONS
        for hook in site.api.get(resource, "allot")["webhooks"]
    }


def served(scheduler: Scheduler) -> str:
    return ssl.get_server_certificate((LOOPBACK, scheduler.webhook_port), timeout=10)


def test_what_it_changes(hooked: Site) -> None:
    hooked.scheduler.start()

    for where in ("labels", "annotations"):
        spec = dry_run(hooked, plain_job(**{where: QUEUED}))["spec"]
        assert spec["suspend"]
        assert spec["template"]["spec"]["schedulerName"] == "default-scheduler"

    gated = dry_run(hooked, plain_pod(labels=QUEUED))
    assert gated["spec"]["schedulingGates"] == [{"name": "kueue.x-k8s.io/admission"}]
    assert gated["spec"]["schedulerName"] == "allot"
    assert "finalizers" not in gated["metadata"]

    admitted = dry_run(hooked, plain_pod(labels={"kueue.x-k8s.io/podset": "main"}))["spec"]
    assert admitted["schedulerName"] == "allot"
    assert "schedulingGates" not in admitted

    own = dry_run(hooked, job("a", 1))["spec"]
    assert not own["suspend"]
    assert own["podFailurePolicy"]["rules"] == [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    ]

    hooked.create(replicated("Deployment", "web", 0, {"app": "web"}))
    web = hooked.api.patch("deployments", "web", {"metadata": {"labels": QUEUED}})
    assert web["spec"]["template"]["metadata"]["labels"] == {"app": "web", **QUEUED}

    hooked.create(kueue("LocalQueue", "default", clusterQueue="all"))
    eventually(lambda: dry_run(hooked, plain_job())["metadata"]["labels"][QUEUE], "default")
    assert dry_run(hooked, plain_pod())["spec"]["schedulingGates"]
    assert not dry_run(hooked, plain_job(), "kube-public")["spec"]["suspend"]
    assert "warning" not in hooked.scheduler.log()


def test_what_it_refuses(hooked: Site) -> None:
    gpus = [{"name": "nvidia.com/gpu", "nominalQuota": 4}]
    group = {"coveredResources": ["nvidia.com/gpu"], "flavors": [{"name": "a", "resources": gpus}]}
    both = kueue("ClusterQueue", "both", resources=gpus, resourceGroups=[group])
    hooked.create(with_metadata(both, name="old", finalizers=["example.com/hold"]))
    hooked.scheduler.start()

    for obj, words in (
        (both, "resourceGroups"),
        (kueue("ClusterQueue", "a", resources=[gpus[0] | {"nominalQuota": -1}]), "nominalQuota"),
        (plain_job(annotations={QUEUE: "Team A"}), "got 'Team A'"),
        (plain_pod(labels=QUEUED | {"kueue.x-k8s.io/pod-group-name": "g"}), "total-count"),
    ):
        with pytest.raises(ApiError, match=f"denied the request: .*{words}"):
            hooked.create(obj)

    hooked.create(plain_job())
    with pytest.raises(ApiError, match="cannot change while the job is not suspended"):
        hooked.api.patch("jobs", "a", {"metadata": {"labels": QUEUED}})

    hooked.api.patch("clusterqueues", "old", {"metadata": {"labels": {"still": "editable"}}})
    hooked.api.delete("clusterqueues", "old")
    hooked.api.patch("clusterqueues", "old", {"metadata": {"finalizers": None}})


def test_it_hears_of_neither_other_work_nor_allots_own_writes(hooked: Site) -> None:
    hooked.scheduler.start()
    hooked.create(with_metadata(plain_job(labels=QUEUED), name="held"))
    before = calls(hooked)

    hooked.create(plain_pod(), plain_job(), replicated("Deployment", "a", 1, {"app": "a"}))
    for resource in ("pods", "jobs", "deployments"):
        hooked.api.patch(resource, "a", {"metadata": {"labels": {"b": "c"}}})
    dry_run(hooked, plain_job(labels=QUEUED), "kube-system")
    hooked.cluster.kubectl("label", "job", "held", "b=c", "--field-manager=allot")
    queue = json.dumps(kueue("LocalQueue", "team", clusterQueue="all"))
    hooked.cluster.kubectl("create", "-f", "-", "--field-manager=allot", stdin=queue)
    assert not calls(hooked) - before

    hooked.cluster.kubectl("label", "job", "held", "d=e")
    assert calls(hooked) - before == {"work": 1}


def test_while_allot_is_down_only_new_queued_work_is_refused(hooked: Site) -> None:
    hooked.create(kueue("LocalQueue", "default", clusterQueue="all"))
    hooked.scheduler.start()
    hooked.create(with_metadata(plain_job(labels=QUEUED), name="b", finalizers=["a.b/hold"]))
    secret = stored(hooked)
    versions = [hooked.api.get(each, "allot")["metadata"] for each in CONFIGURATIONS]
    hooked.scheduler.kill()

    for obj in (plain_job(labels=QUEUED), plain_pod(annotations=QUEUED)):
        with pytest.raises(ApiError, match="failed calling webhook"):
            dry_run(hooked, obj)
        dry_run(hooked, obj, "kube-system")
        dry_run(hooked, obj, "kai-scheduler")
    for obj in (plain_job(), plain_pod(), job("a", 1), pod("a")):
        dry_run(hooked, obj)
    hooked.create(kueue("ResourceFlavor", "a"))
    hooked.api.patch("jobs", "b", {"metadata": {"labels": {"b": "c"}}})
    hooked.api.delete("jobs", "b")
    hooked.api.patch("jobs", "b", {"metadata": {"finalizers": None}})

    hooked.scheduler.start()
    assert holds_jobs(hooked)
    assert stored(hooked) == secret
    assert [hooked.api.get(each, "allot")["metadata"] for each in CONFIGURATIONS] == versions


def test_it_restores_what_is_deleted_or_edited(hooked: Site, may_create: None) -> None:
    hooked.scheduler.start()
    secret = stored(hooked)
    hooks = [hooked.api.get(each, "allot")["webhooks"] for each in CONFIGURATIONS]

    hooked.api.delete(*SECRET)
    hooked.api.delete(CONFIGURATIONS[0], "allot")
    hooked.api.patch(CONFIGURATIONS[1], "allot", {"webhooks": hooks[1][:1]})
    eventually(lambda: stored(hooked), secret)
    eventually(lambda: [hooked.api.get(c, "allot")["webhooks"] for c in CONFIGURATIONS], hooks)
    eventually(lambda: holds_jobs(hooked), True)


def short_lived(folder: Path, seconds: int) -> dict[str, str]:
    """A certificate for the loopback address, long past its prime."""

    def date(offset: int) -> str:
        return time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + offset))

    (folder / "index").touch()
    (folder / "config").write_text(
        "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\n"
        "default_md=sha256\npolicy=any\ncopy_extensions=copy\n[any]\ncommonName=supplied\n"
    )
    for command in (
        "req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out request"
        f" -subj /CN=old -addext subjectAltName=IP:{LOOPBACK}",
        "ca -config config -batch -notext -selfsign -keyfile tls.key -in request -out tls.crt"
        f" -startdate {date(-3600)} -enddate {date(seconds)}",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return {name: (folder / name).read_text() for name in ("tls.crt", "tls.key")}


def test_a_certificate_is_renewed_without_a_gap(hooked: Site, tmp_path: Path) -> None:
    hooked.scheduler.start()
    old = short_lived(tmp_path, seconds=8)
    hooked.api.patch(*SECRET[:2], {"stringData": old}, SECRET[2])

    eventually(lambda: stored(hooked)["previous.crt"], old["tls.crt"])
    new = stored(hooked)["tls.crt"]
    eventually(lambda: bundles(hooked), {new + old["tls.crt"]})
    assert served(hooked.scheduler) == old["tls.crt"]
    eventually(lambda: holds_jobs(hooked), True)
    deadline = time.monotonic() + PATIENCE
    while served(hooked.scheduler) != new:
        assert holds_jobs(hooked)
        assert time.monotonic() < deadline
        time.sleep(0.1)
    hooked.restart()
    assert holds_jobs(hooked)
    assert stored(hooked)["tls.crt"] == new


def test_a_secret_in_another_format_is_left_alone(hooked: Site, may_create: None) -> None:
    hooked.scheduler.start()
    hooked.scheduler.stop()
    later = {"metadata": {"annotations": {"allot.scheduler/format": "2"}}}
    hooked.api.patch(*SECRET[:2], later, SECRET[2])
    hooked.scheduler.start(wait=False)
    wait_for(lambda: "expected '1', got '2'" in hooked.scheduler.log(), "the warning")
    assert hooked.scheduler.get("/readyz")[0] == 503
    hooked.api.delete(*SECRET)
    hooked.scheduler.wait_ready()
    assert holds_jobs(hooked)


def test_behind_a_service_replicas_share_a_certificate(hooked: Site) -> None:
    hooked.scheduler.start()
    hooked.scheduler.stop()
    hooked.api.delete(*SECRET)
    # The API server calls a Service's cluster IP, and those are loopback addresses here.
    port = free_port()
    service = manifest("v1", "Service", "hook", {"ports": [{"port": port}]})
    address = hooked.create(with_metadata(service, namespace="kai-scheduler"))["spec"]["clusterIP"]
    assert address.startswith("127.")
    for resource, path in zip(CONFIGURATIONS, ("/mutate", "/validate"), strict=True):
        target = {"namespace": "kai-scheduler", "name": "hook", "port": port, "path": path}
        hooks = hooked.api.get(resource, "allot")["webhooks"]
        for hook in hooks:
            hook.update(clientConfig={"service": target}, timeoutSeconds=7)
        hooked.api.patch(resource, "allot", {"webhooks": hooks})

    hooked.scheduler, other = (
        Scheduler(hooked.cluster, "--webhook-listen", listen, "--webhook-service", "hook")
        for listen in (f"{address}:{port}", f"{LOOPBACK}:{free_port()}")
    )
    hooked.scheduler.start(wait=False)
    with other:
        hooked.scheduler.wait_ready()
        assert holds_jobs(hooked)
        assert "previous.crt" not in stored(hooked)
        assert bundles(hooked) == {stored(hooked)["tls.crt"]}
        assert hooked.api.get(CONFIGURATIONS[0], "allot")["webhooks"][0]["timeoutSeconds"] == 7


def test_an_upgrade_can_turn_the_webhook_on(hooked: Site) -> None:
    """Its new pod must become ready beside a leader that has no webhook, or it would never lead."""
    cluster, port = hooked.cluster, free_port()
    cluster.account.provide_webhook()
    for each in CONFIGURATIONS:
        entrusted = {"annotations": {"allot.scheduler/service-port": str(port)}}
        hooked.api.patch(each, "allot", {"metadata": entrusted})
    service = manifest("v1", "Service", "on", {"ports": [{"port": port}]}, namespace=SECRET[2])
    address = hooked.create(service)["spec"]["clusterIP"]
    assert address.startswith("127.")
    flags = ("--webhook-listen", f"{address}:{port}", "--webhook-service", "on")
    hooked.scheduler = Scheduler(cluster, "--leader-elect", *flags)
    with Scheduler(cluster, "--leader-elect"):
        hooked.scheduler.start()
        assert not holds_jobs(hooked)
    eventually(lambda: holds_jobs(hooked), True)


def test_it_is_not_ready_until_the_api_server_reaches_it(hooked: Site) -> None:
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        url = f"https://{LOOPBACK}:{deaf.getsockname()[1]}"
        flags = ("--webhook-listen", f"{LOOPBACK}:{free_port()}", "--webhook-url", url)
        hooked.scheduler = Scheduler(hooked.cluster, *flags)
        hooked.scheduler.start(wait=False)
        wait_for(lambda: "does not reach it" in hooked.scheduler.log(), "the warning")
        assert hooked.scheduler.get("/readyz")[0] == 503


def test_the_server_survives_what_is_no_review(hooked: Site) -> None:
    hooked.scheduler.start()
    port, trust = hooked.scheduler.webhook_port, stored(hooked)["tls.crt"]

    def post(path: str, body: str, **headers: str) -> int:
        tls = ssl.create_default_context(cadata=trust)
        web = http.client.HTTPSConnection(LOOPBACK, port, context=tls, timeout=10)
        try:
            web.request("POST", path, body, headers)
            return web.getresponse().status
        finally:
            web.close()

    odd = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"labels": QUEUED}, "spec": 1}
    for path in ("/mutate", "/validate"):
        assert [post(path, body) for body in ("", "{", "[]", '{"request": 1}')] == [400] * 4
        for obj in (None, [], odd):
            assert post(path, json.dumps({"request": {"uid": "1", "object": obj}})) == 200
    assert post("/", "{}") == 404
    assert post("/mutate", "", **{"Content-Length": str(1 << 30)}) == 413

    plain = http.client.HTTPConnection(LOOPBACK, port, timeout=10)
    with pytest.raises((ConnectionError, http.client.BadStatusLine)):
        plain.request("POST", "/mutate", "{}")
        plain.getresponse()
    plain.close()
    assert holds_jobs(hooked)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--webhook-listen 127.0.0.1:0", "needs either"),
        ("--webhook-url https://127.0.0.1", "needs --webhook-listen"),
        ("--webhook-service a", "needs --webhook-listen"),
        ("--webhook-listen 127.0.0.1:0 --webhook-url https://127.0.0.1 --webhook-service a", "or"),
        ("--webhook-listen nowhere --webhook-service a", "expected ADDRESS:PORT"),
        ("--webhook-listen 127.0.0.1:0 --webhook-url http://127.0.0.1", "expected https://"),
        ("--webhook-listen 127.0.0.1:0 --webhook-url https://127.0.0.1/?a", "expected https://"),
        ("--webhook-listen 127.0.0.1:0 --webhook-service a.b", "the name of a Service"),
    ],
)
def test_wrong_flags(installed: Cluster, flags: str, words: str) -> None:
    done = Site(installed).allot("scheduler", "--listen", f"{LOOPBACK}:0", *flags.split())
    assert done.returncode == 2
    assert words in done.stderr


def test_kueues_leftovers_are_named_with_their_cures(site: Site) -> None:
    def findings() -> dict[str, Json]:
        found = json.loads(site.allot("lint", "-o", "json").stdout)["findings"]
        return {each["name"]: each for each in found if "Kueue's webhook" in each["message"]}

    crd, name = "topologies.kueue.x-k8s.io", "kueue-validating-webhook-configuration"
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        client = {"url": f"https://{LOOPBACK}:{deaf.getsockname()[1]}"}
        webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
        dead = {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}
        hook = {"name": "a.kb.io", "clientConfig": client, "sideEffects": "None"}
        site.create(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": name},
                "webhooks": [hook | {"admissionReviewVersions": ["v1"]}],
            }
        )
        site.api.patch("customresourcedefinitions", crd, dead)
        try:
            found = findings()
            assert {key: f["severity"] for key, f in found.items()} == {
                crd: "error",
                name: "warning",
            }
            for finding in found.values():
                eventually(lambda f=finding: site.scheduler.log().count(f["message"]), 1)
                site.cluster.kubectl(*shlex.split(finding["message"].split(": kubectl ")[1]))
            assert not findings()
        finally:
            cured = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
            site.api.patch("customresourcedefinitions", crd, cured)
