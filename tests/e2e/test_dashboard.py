"""The JSON API, its guard, and the dashboard in Chromium. All share one scene and one browser.

The scheduler asks for a token on loopback too, and takes 127.0.0.2 for the API server's proxy.
"""

import contextlib
import http.client
import http.server
import itertools
import json
import re
import threading
from collections.abc import Iterator
from typing import Any

import pytest

from e2e.kueue import queued_job, queues, resource
from e2e.manifests import manifest, members, pod_group, with_metadata, with_spec
from e2e.site import PATIENCE, Site, eventually
from testbed import ROOT, Cluster, Json, Scheduler, node, pod, queue
from testbed.objects import shared_gpu
from testbed.process import LOOPBACK

PROXY = "127.0.0.2"
PREFIX = "/api/v1/namespaces/allot/services/allot:8080/proxy"
HOSTILE = '"><img src=x onerror=alert(1)></script>'
GUARDED = ("cluster", "queues", "nodes", "node?name=gpu-1", "waiting", "usage", "evictions")


def fetch(scheduler: Scheduler, path: str, source: str = LOOPBACK, **headers: str) -> Any:
    web = http.client.HTTPConnection(LOOPBACK, scheduler.port, 10, (source, 0))
    with contextlib.closing(web):
        web.request("GET", path, headers={k.replace("_", "-"): v for k, v in headers.items()})
        response = web.getresponse()
        response.body = response.read()
        return response


def api(site: Site, path: str) -> Json:
    return json.loads(fetch(site.scheduler, f"/api/v1/{path}", PROXY).body)


@pytest.fixture(scope="module")
def scene(allot: object, cluster: Cluster) -> Iterator[Site]:
    """Of 12 GPUs, vision borrows 2 and has lost one pod to speech. Four workloads wait."""
    cluster.install_allot()
    cluster.apply(ROOT / "deploy/gpu-sharing.yaml")
    site = Site(cluster)
    site.scheduler = Scheduler(cluster, "--require-token", "--trusted-proxies", PROXY)
    model = {"nvidia.com/gpu.product": "H100", "nvidia.com/gpu.memory": "81920"}
    site.create(
        *(node("gpu-1", 8, labels=model), node("gpu-10", 4, labels=model), node("cpu", 0)),
        with_spec(node("gpu-2", 2) | {"spec": {}}, unschedulable=True),
        *(queue("lab", quota=12), queue("vision", "lab", quota=4)),
        queue("speech", "lab", quota=8),
        manifest("run.ai/v1", "Department", "physics", {"deservedGpus": 1}),
        resource("ResourceFlavor", "any"),
        *queues("batch", {"any": 2}, cohortName="pool"),
        *shared_gpu("gpu-10", 0, "speech", {"half": "0.5", "quarter": "0.25"}),
        with_spec(pod("outsider", 3, scheduler="other"), nodeName="gpu-10"),
        *(pod(f"train-{i}", 2, "vision") for i in range(4)),
    )
    with site.scheduler:
        site.expect({f"train-{i}": "gpu-1" for i in range(4)})
        site.create(pod("talk", 2, "speech"))
        site.expect({"talk": "gpu-1"})
        site.create(
            *(pod_group("gang", 3, "vision"), *members("gang", 3, 8)),
            *(pod_group("odd", 1, HOSTILE), *members("odd", 1)),
            with_metadata(pod("stray"), annotations={"pod-group-name": HOSTILE}),
            queued_job("wide", 3, "batch"),
        )
        eventually(lambda: [each["pods"] for each in by_name(api(site, "waiting"))], [1, 3, 1, 3])
        yield site


def by_name(answer: Json) -> list[Json]:
    return sorted(answer["waiting"], key=lambda each: each["name"])


def test_the_queues_of_every_dialect_are_one_tree(scene):
    def figures() -> dict[str, Any]:
        keys = ("kind", "depth", "guarantee", "used", "borrowed")
        found = api(scene, "queues")["queues"]
        return {q["name"]: [q[key] for key in keys] for q in found if "default" not in q["name"]}

    wanted = {
        "lab": ["Queue", 0, 12, 8.75, 0],
        "speech": ["Queue", 1, 8, 2.75, 0],
        "vision": ["Queue", 1, 4, 6, 2],
        "physics": ["Department", 0, 1, 0, 0],
        "pool": ["Cohort", 0, 2, 0, 0],
        "batch": ["ClusterQueue", 1, 2, 0, 0],
    }
    eventually(figures, wanted)
    shares = {each["name"]: each["fairShare"] for each in api(scene, "queues")["queues"]}
    assert (shares["speech"], shares["batch"]) == (2.75, None)


def test_nodes_say_who_holds_each_gpu(scene):
    assert api(scene, "cluster") == {"nodes": 4, "gpus": 14, "used": 11.75, "usedOutsideQueues": 3}
    assert api(scene, "nodes") == {
        "total": 3,
        "nodes": [
            {"name": "gpu-1", "model": 0, "gpus": 8, "held": [[0, 2], [1, 6]]},
            {"name": "gpu-2", "model": None, "gpus": 2, "unavailable": True, "held": []},
            {"name": "gpu-10", "model": 0, "gpus": 4, "held": [[None, 3], [0, 0.75, 0]]},
        ],
        "queues": ["speech", "vision"],
        "models": ["H100"],
    }
    pods = api(scene, "node?name=gpu-10")["pods"]
    assert {each["name"]: (each["gpus"], each.get("devices")) for each in pods} == {
        "half": (0.5, [0]),
        "quarter": (0.25, [0]),
        "outsider": (3, None),
    }


def test_waiting_work_is_explained_as_its_pods_are(scene):
    _, gang, odd, wide = by_name(api(scene, "waiting"))
    assert (gang["name"], gang["queue"], gang["gpus"]) == ("gang", "vision", 24)
    assert (wide["name"], wide["queue"], wide["gpus"]) == ("wide", "batch", 3)
    assert "more than the 2 that ClusterQueue 'batch'" in wide["message"]
    scene.expect_message("gang-0", gang["message"])
    scene.expect_message("odd-0", odd["message"])


def test_an_unchanged_answer_is_not_sent_again(scene):
    tag = fetch(scene.scheduler, "/api/v1/nodes", PROXY).getheader("ETag")
    again = fetch(scene.scheduler, "/api/v1/nodes", PROXY, If_None_Match=tag)
    assert (again.status, again.body) == (304, b"")
    assert fetch(scene.scheduler, "/api/v1/queues", PROXY, If_None_Match=tag).status == 200


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("node", 400, "name: expected"),
        ("node?name=a&name=b", 400, "given twice"),
        ("node?name=gpu-1%00", 400, "NUL"),
        ("node?name=%3Cb%3E+%ff", 404, "no node '<b> "),
        ("nonsense", 404, "not found"),
    ],
)
def test_bad_requests_get_a_json_error(scene, path, status, words):
    response = fetch(scene.scheduler, f"/api/v1/{path}", PROXY)
    assert response.status == status
    assert words in json.loads(response.body)["error"]


def test_only_health_and_metrics_need_no_token(scene):
    forged = {"X_Forwarded_For": PROXY, "X_Forwarded_Uri": PREFIX, "X_Remote_User": "admin"}
    for path in ("/", *(f"/api/v1/{each}" for each in GUARDED)):
        assert fetch(scene.scheduler, path, **forged).status == 401, path
        assert fetch(scene.scheduler, path, PROXY).status == 200, path
    for path in ("/healthz", "/readyz", "/metrics"):
        assert fetch(scene.scheduler, path).status == 200


@pytest.fixture(scope="module")
def nobody(scene: Site) -> str:
    """The token of one who has no rights."""
    scene.cluster.kubectl("create", "serviceaccount", "nobody")
    return scene.cluster.kubectl("create", "token", "nobody").strip()


def test_kubernetes_vouches_for_tokens(scene, nobody):
    cluster = scene.cluster
    cluster.apply(ROOT / "deploy/dashboard.yaml")
    cluster.kubectl("create", "serviceaccount", "viewer")
    role = ("--clusterrole=allot-dashboard-viewer", "--serviceaccount=default:viewer")
    cluster.kubectl("create", "clusterrolebinding", "dashboard-viewer", *role)
    viewer = cluster.kubectl("create", "token", "viewer").strip()
    tokens = {viewer: 200, cluster.token: 200, nobody: 403, "made-up-token": 401}
    for token, status in tokens.items():
        response = fetch(scene.scheduler, "/api/v1/queues", Authorization=f"Bearer {token}")
        assert response.status == status
        assert (b"vision" in response.body) == (status == 200)
        assert token not in scene.scheduler.log() + response.body.decode()


def test_by_default_loopback_needs_only_a_local_host(scene, nobody):
    """This scheduler may not even list, so it schedules nothing."""
    kubeconfig = scene.cluster.write_kubeconfig("nobody", {"token": nobody})
    plain = Scheduler(scene.cluster, kubeconfig=kubeconfig)
    plain.start(wait=False)
    try:
        plain.process.wait_until(lambda: plain.get("/")[0] == 200)
        for path in ("/", "/api/v1/queues"):
            assert fetch(plain, path, Host=f"rebound.example:{plain.port}").status == 403
    finally:
        plain.stop()


def test_the_guards_role_lets_it_check_tokens_and_follow_the_api_server(scene):
    """The address is one for documentation, and nothing is sent to it."""
    cluster = scene.cluster
    cluster.apply(ROOT / "deploy/dashboard.yaml")
    cluster.kubectl("create", "serviceaccount", "guard")
    role = ("--clusterrole=allot-dashboard-guard", "--serviceaccount=default:guard")
    cluster.kubectl("create", "clusterrolebinding", "dashboard-guard", *role)
    user = {"token": cluster.kubectl("create", "token", "guard").strip()}
    guard = Scheduler(cluster, "--require-token", kubeconfig=cluster.write_kubeconfig("g", user))
    endpoints = manifest("discovery.k8s.io/v1", "EndpointSlice", "kubernetes", {})
    scene.create(endpoints | {"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.7"]}]})
    guard.start(wait=False)
    try:
        eventually(lambda: "need no token: 192.0.2.7" in guard.log(), True)
        assert fetch(guard, "/").status == 401
        assert fetch(guard, "/", Authorization=f"Bearer {cluster.token}").status == 200
        scene.api.delete("endpointslices", "kubernetes")
        eventually(lambda: "need no token: none" in guard.log(), True)

        cluster.kubectl("delete", "clusterrolebinding", "dashboard-guard")
        tokens = (f"Bearer unchecked-{i}" for i in itertools.count())
        eventually(lambda: fetch(guard, "/", Authorization=next(tokens)).status, 503)
        assert "may not create TokenReviews" in guard.log()
    finally:
        guard.stop()


def test_a_bad_range_is_wrong_usage(scene):
    done = scene.allot("scheduler", "--listen", f"{LOOPBACK}:0", "--trusted-proxies", "10.0.0/8")
    assert done.returncode == 2
    assert "--trusted-proxies: expected an address or a range" in done.stderr


@pytest.fixture(scope="module")
def browser() -> Iterator[Any]:
    why = "there is no Chromium; scripts/setup --tests installs it as root on Debian"
    pytest.importorskip("playwright", reason=why)
    from testbed.browser import chromium, find_chromium

    if not find_chromium():
        pytest.skip(why)
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def proxy(scene: Site) -> Iterator[str]:
    """Like the API server's, which refuses loopback: it drops its prefix and any credentials."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = self.path.removeprefix(PREFIX) if self.path.startswith(PREFIX) else "/astray"
            tag = self.headers.get("If-None-Match", "")
            response = fetch(scene.scheduler, path, PROXY, If_None_Match=tag)
            with contextlib.suppress(ConnectionError):
                self.send_response_only(response.status)
                for header in response.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(response.body)

        def log_message(self, *_: object) -> None:
            pass

    with http.server.ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://{LOOPBACK}:{server.server_port}{PREFIX}/"
        server.shutdown()


@pytest.fixture
def page(browser: Any, scene: Site, proxy: str) -> Iterator[Any]:
    """Fails on any script error, breach of the policy, dialog, or request to somewhere else."""
    complaints: list[Any] = []
    urls: list[str] = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("dialog", lambda dialog: complaints.append(dialog))
        page.on("console", lambda said: "Failed to load" in said.text or complaints.append(said))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert not complaints
    assert all(url.startswith((proxy, f"{scene.scheduler.url}/")) for url in urls)


def shows(page: Any, selector: str, words: str) -> None:
    page.locator(selector).filter(has_text=words).first.wait_for()


def test_under_a_proxy_it_shows_the_cluster_and_follows_it(scene, page, proxy):
    page.goto(proxy)
    shows(page, "#totals", "11.75 of 14")
    cells = page.locator("tr", has_text="vision").locator("td").all_inner_texts()
    assert (cells[1], *cells[3:]) == ("4", "6", "2", "30")
    shows(page, "#waiting-list li", "default/gang")
    shows(page, "#eviction-list li", "default/train-")
    shows(page, "#readout", "vision")
    assert page.locator("#chart polygon").count() >= 2
    shows(page, "#waiting-list b", HOSTILE)
    shows(page, "#waiting-list p", HOSTILE)
    assert page.locator("img").count() == 0

    scene.create(queue("newcomer", quota=0))
    shows(page, "#queue-list", "newcomer")
    scene.api.delete("queues", "newcomer")


def test_every_name_and_message_is_only_text(page, proxy):
    """Kubernetes stores no such names, so the real answers are spoiled on their way."""
    keys = "name|namespace|workload|queue|kind|reason|message|cause|problem"

    def spoil(route: Any) -> None:
        hostile = json.dumps(HOSTILE)[:-1]
        url = re.sub(r"name=.*", "name=gpu-1", route.request.url)
        body = route.fetch(url=url).text()
        body = re.sub(rf'"({keys})":"|"(?:queues|models)":\["', lambda m: m[0][:-1] + hostile, body)
        route.fulfill(body=body, content_type="application/json")

    page.route(f"{proxy}api/**", spoil)
    page.goto(proxy)
    for part in ("#queue-list", "#node h3", "#node li", "#readout", "#waiting-list b", ".reason"):
        shows(page, part, HOSTILE)
    shows(page, "#eviction-list b", HOSTILE)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    page.unroute_all(behavior="ignoreErrors")


def test_it_asks_for_a_token_and_works_by_keyboard(scene, page, nobody):
    def enter(token: str) -> None:
        page.locator("#token:focus").wait_for()
        page.keyboard.insert_text(token)
        page.keyboard.press("Enter")

    def tab_to(selector: str) -> None:
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    page.goto(scene.scheduler.url)
    enter(nobody)
    shows(page, "#refusal", "default:nobody' may not get dashboards.allot.scheduler")
    enter(scene.cluster.token)
    shows(page, "#status", "Live")

    tab_to("[data-key='Queue/lab']")
    page.keyboard.press("Enter")
    assert page.locator("#waiting-list b").all_inner_texts() == ["default/gang"]
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Space")
    assert "vision" not in page.inner_text("#queue-list")
    tab_to("#map")
    page.keyboard.press("ArrowRight")
    shows(page, "#node", "It takes no new pods")
    page.keyboard.press("End")
    shows(page, "#node li", "0.25 of GPU 0")


def test_it_suits_the_dark_and_a_phone_and_says_when_it_is_lost(page, proxy):
    def brightness() -> int:
        colour = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
        return sum(map(int, re.findall(r"\d+", colour)))

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(proxy)
    shows(page, "#readout", "vision")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 340
    assert brightness() < 150
    page.click("#theme")
    assert brightness() > 600

    page.click("#pause")
    shows(page, "#status", "Paused")
    page.route(f"{proxy}api/**", lambda route: route.abort())
    page.click("#pause")
    shows(page, "#lost", "The scheduler does not answer. This is how things stood at")
    assert "vision" in page.inner_text("#queue-list")
    page.unroute_all()
    page.locator("#lost").wait_for(state="hidden")


def test_it_draws_5000_nodes_without_an_element_for_each(page, proxy):
    nodes = [{"name": f"n{i}", "model": None, "gpus": 8, "held": [[0, i % 9]]} for i in range(5000)]
    answer = {"total": 5000, "nodes": nodes, "queues": ["vision"], "models": []}
    page.route(f"{proxy}api/v1/nodes", lambda route: route.fulfill(json=answer))
    page.goto(proxy)
    shows(page, "#node-count", "5,000 with GPUs")
    assert page.locator("*").count() < 1000
    page.press("#map", "End")
    shows(page, "#node h3", "n4999")
    page.fill("#node-filter", "n499")
    shows(page, "#node-count", "11 of 5,000")
