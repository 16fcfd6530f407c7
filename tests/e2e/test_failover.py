"""Several replicas under --leader-elect."""

import base64
import contextlib
import http.client
import json
import os
import re
import signal
import sqlite3
import ssl
import subprocess
import threading
from datetime import datetime
from pathlib import Path
from typing import Any

import pytest

from e2e.hindrances import Relay, thread_stopped
from e2e.kueue import KueueSite, pool, queued_job, queues
from e2e.manifests import job, settings, with_spec
from e2e.site import SYSTEM, Launch, Site, eventually
from faults.proxy import BREAKS, Proxy
from testbed import Json, Scheduler, node, pod
from testbed.process import LOOPBACK


def lease(site: Site) -> Json:
    return site.api.get("leases", "allot", SYSTEM)["spec"]


def leads(replica: Scheduler) -> bool | None:
    found = re.search(r'^allot_leader\{lease="allot"\} (\d)$', replica.get("/metrics")[1], re.M)
    return found[1] == "1" if found else None


def test_a_standby_writes_nothing_and_takes_over_at_once_on_a_clean_stop(
    idle_site: Site, launch: Launch
) -> None:
    site = idle_site
    site.create(node("n"), pod("first", 6), pod("second", 4))
    # Neither an expiry nor the next look at the Lease comes within this test's patience.
    leader = launch(600, "--log-level=debug")
    site.expect({"first": "n", "second": "Unschedulable"})
    standby = launch(600, "--log-level=debug")
    before = lease(site)
    assert (before["leaseDurationSeconds"], leads(leader), leads(standby)) == (600, True, False)
    assert (
        f"standing by: Lease {SYSTEM}/allot is held by {before['holderIdentity']}" in standby.log()
    )

    site.create(pod("third", 2))
    site.expect({"third": "n"})
    eventually(lambda: json.loads(standby.get("/api/v1/waiting")[1])["total"], 1)
    (waiting,) = json.loads(standby.get("/api/v1/waiting")[1])["waiting"]
    assert (waiting["name"], waiting["reason"]) == ("second", "Unschedulable")
    assert "allot_gpus 8" in leader.get("/metrics")[1]
    assert "allot_gpus " not in standby.get("/metrics")[1]
    assert "debug: bind Pod default/third: 201" in leader.log()
    assert "debug:" not in standby.log()

    leader.stop()
    site.api.delete("pods", "first")
    site.expect({"second": "n"})
    after = lease(site)
    assert after["holderIdentity"] != before["holderIdentity"]
    assert after["leaseTransitions"] == before["leaseTransitions"] + 1
    standby.stop()
    assert not lease(site).get("holderIdentity")


def test_a_killed_and_a_frozen_leader_are_replaced_and_the_ledger_counts_once(
    idle_site: Site, launch: Launch, tmp_path: Path
) -> None:
    site, ledger = idle_site, tmp_path / "ledger.db"
    site.create(node("n"), pod("first", 4))
    leader = launch(3, f"--ledger={ledger}")
    site.expect({"first": "n"})
    standby = launch(3, f"--ledger={ledger}")
    eventually(lambda: (leads(leader), leads(standby)), (True, False))

    def replace_leader(with_: Scheduler) -> None:
        former = lease(site)["holderIdentity"]
        eventually(lambda: (leads(with_), lease(site)["holderIdentity"] != former), (True, True))

    os.kill(leader.process.pid, signal.SIGSTOP)
    try:
        # The frozen one finds this pod first when it wakes, and room for it.
        site.create(with_spec(pod("loser", 4), priorityClassName="train"))
        site.create(with_spec(pod("winner", 4), priorityClassName="build-preemptible"))
        last = lease(site)
        replace_leader(standby)
        taken = datetime.fromisoformat(lease(site)["acquireTime"])
        assert (taken - datetime.fromisoformat(last["renewTime"])).total_seconds() >= 3
        site.expect({"winner": "n", "loser": "Unschedulable"})
        bindings = site.settle()
    finally:
        os.kill(leader.process.pid, signal.SIGCONT)
    eventually(lambda: "ready: following" in leader.log().rpartition("lost Lease")[2], True)
    eventually(lambda: ("lost Lease" in leader.log(), leads(leader)), (True, False))
    assert site.writes() == bindings

    standby.kill()
    replace_leader(leader)
    site.cluster.kubelet.finish("first")
    site.expect({"loser": "n"})
    spans = "SELECT pod, outcome, count(*) FROM runs JOIN spans ON run = runs.id GROUP BY run"

    def rows(sql: str) -> list[tuple[Any, ...]]:
        with contextlib.closing(sqlite3.connect(f"file:{ledger}?mode=ro", uri=True)) as db:
            return sorted(db.execute(sql).fetchall())

    eventually(
        lambda: [each[:2] for each in rows(spans)],
        [("first", "succeeded"), ("loser", None), ("winner", None)],
    )
    leader.stop()
    assert rows("SELECT count(*) FROM spans WHERE to_ms IS NULL") == [(2,)]
    # The spans of a run add up to its length: no stretch of time is in two.
    covered = "(SELECT sum(to_ms - from_ms) FROM spans WHERE run = runs.id)"
    assert rows(f"SELECT end_ms - start_ms - {covered} FROM runs WHERE end_ms") == [(0,)]
    assert rows("SELECT * FROM gaps") == []


class Laggard(Proxy):
    """Passes on no event of any watch while `flowing` is clear."""

    flowing = threading.Event()

    def choose(self, faults: tuple[str, ...], weight: float) -> tuple[str, float]:
        if faults == BREAKS:
            self.flowing.wait(60)
        return "", 0


def test_a_standby_whose_watches_lag_does_not_overbook(idle_site: Site, launch: Launch) -> None:
    site = idle_site
    site.create(node("n"))
    leader = launch(600)
    with Laggard(site.cluster, 0) as proxy:
        proxy.flowing.set()
        standby = launch(
            600, "--leader-elect-retry-period=100ms", kubeconfig=proxy.kubeconfig("https")
        )
        leader.kill()
        site.create(pod("loser", 8))

        def reasons() -> list[str]:
            waiting = json.loads(standby.get("/api/v1/waiting")[1])["waiting"]
            return [each["reason"] for each in waiting]

        eventually(reasons, ["Undecided"])
        proxy.flowing.clear()
        try:
            # What a leader's last Binding and its release look like.
            site.create(with_spec(pod("last", 8), nodeName="n"))
            site.api.patch("leases", "allot", {"spec": {"holderIdentity": ""}}, SYSTEM)
            site.expect({"last": "n", "loser": "Unschedulable"})
        finally:
            proxy.flowing.set()
        standby.stop()


def test_every_replica_serves_the_webhook_and_no_log_holds_a_credential(
    idle_site: Site, launch: Launch
) -> None:
    site = idle_site
    site.api.request("DELETE", f"/api/v1/namespaces/{SYSTEM}/secrets")
    flags = ("--log-level=debug", "--log-format=json")
    leader = launch(600, *flags, webhook=True)
    writes = site.api.writes()
    standby = launch(600, *flags, "--require-token", webhook=True)
    assert not [key for key in site.api.writes() - writes if re.match("secrets|.*webhook", key)]
    served = {ssl.get_server_certificate((LOOPBACK, r.webhook_port)) for r in (leader, standby)}
    data = site.api.get("secrets", "allot-webhook", SYSTEM)["data"]
    assert served == {base64.b64decode(data["tls.crt"]).decode()}

    leader.stop()
    assert standby.get("/readyz")[0] == 200
    queued = job("held", 1, labels={"kueue.x-k8s.io/queue-name": "team"})
    path = "/apis/batch/v1/namespaces/default/jobs?dryRun=All"
    eventually(lambda: site.api.request("POST", path, queued)["spec"]["suspend"], True)
    site.create(settings('evictions: {"say \\"hi\\"\\n": 1}'))
    eventually(lambda: "hi" in standby.log().partition("evictions.say")[2], True)
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, standby.port)) as web:
        web.request("GET", "/api/v1/cluster", headers={"Authorization": "Bearer visitors-word"})
        assert web.getresponse().status == 401
    standby.stop()

    log = leader.log() + standby.log()
    lines = [json.loads(line) for line in log.splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "message")}
    assert {line["level"] for line in lines} == {"debug", "info", "warning"}
    key = base64.b64decode(data["tls.key"]).decode().splitlines()[1]
    for secret in (site.cluster.token, "visitors-word", key, data["tls.key"][40:80]):
        assert secret not in log


def test_probes_follow_the_threads_and_the_api_server(idle_site: Site, tmp_path: Path) -> None:
    site = idle_site
    token, access = tmp_path / "token", tmp_path / "kubeconfig"
    token.write_text(site.cluster.token)
    with Relay(site.cluster.port) as relay:
        config = json.loads(
            site.cluster.write_kubeconfig("f", {"tokenFile": str(token)}).read_text()
        )
        config["clusters"][0]["cluster"]["server"] = f"https://{LOOPBACK}:{relay.port}"
        access.write_text(json.dumps(config))
        flags = ("--stall-limit=300ms", "--log-level=warning")
        with Scheduler(site.cluster, *flags, kubeconfig=access) as scheduler:

            def probes() -> tuple[str, ...]:
                return tuple(scheduler.get(page)[1].strip() for page in ("/healthz", "/readyz"))

            relay.cut()
            eventually(probes, ("ok", "not ready: it cannot follow the cluster"))
            assert "allot_api_server_reachable 0" in scheduler.get("/metrics")[1]
            latecomer = Scheduler(site.cluster, kubeconfig=access)
            latecomer.start(wait=False)
            try:
                latecomer.process.wait_until(lambda: latecomer.get("/healthz")[0] == 200)
                assert "allot_api_server_reachable 0" in latecomer.get("/metrics")[1]
            finally:
                latecomer.stop()
            relay.mend()
            eventually(probes, ("ok", "ok"))

            with thread_stopped(scheduler.process.pid, "api-client"):
                hangs = "the thread that talks to the API server hangs"
                eventually(probes, (f"not healthy: {hangs}", f"not ready: {hangs}"))
            eventually(probes, ("ok", "ok"))
            assert " info: " not in scheduler.log()
            assert " warning: cannot follow pods" in scheduler.log()


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--leader-elect-lease-duration=1500ms", "expected whole seconds, got '1500ms'"),
        ("--leader-elect-lease-duration=0", "expected 10ms to 24h, got '0'"),
        ("--leader-elect-renew-deadline=15s", "must be shorter than --leader-elect-lease-duration"),
        ("--leader-elect-retry-period=9s", "longer than 1.2 times --leader-elect-retry-period"),
        ("--stall-limit=soon", "--stall-limit: "),
        ("--log-level=loud", "debug, info, warning or error"),
    ],
)
def test_bad_timing_is_refused(allot: Path, tmp_path: Path, flag: str, complaint: str) -> None:
    argv = [allot, "scheduler", "--kubeconfig", tmp_path / "none", "--leader-elect", flag]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=20)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_a_failure_to_start_is_logged_like_all_else(allot: Path, tmp_path: Path) -> None:
    argv = [allot, "scheduler", "--kubeconfig", tmp_path / "none", "--log-format=json"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=20)
    line = json.loads(done.stderr)
    assert (done.returncode, line["level"], "none" in line["message"]) == (1, "error", True)


def test_a_new_leader_waits_for_a_kind_that_is_refused_for_a_moment(
    kueue: KueueSite, launch: Launch
) -> None:
    rbac = "rbac.authorization.k8s.io"
    known = ["", *(each["name"] for each in kueue.api.request("GET", "/apis")["groups"])]

    def allow(groups: list[str]) -> Json:
        return {"rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]}

    role = {"apiVersion": f"{rbac}/v1", "kind": "ClusterRole", "metadata": {"name": "fickle"}}
    binding = role | {"kind": "ClusterRoleBinding", "subjects": [{"kind": "User", "name": "guest"}]}
    kueue.create(role | allow(known))
    kueue.create(binding | {"roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "fickle"}})
    try:
        guest = kueue.cluster.write_kubeconfig("guest", {"token": kueue.cluster.guest_token})
        kueue.create(*pool("any"), *queues("team", {"any": 8}))
        leader, standby = (launch(600, kubeconfig=guest) for _ in range(2))
        kueue.create(queued_job("j", suspend=True))
        kueue.expect_states(j="Admitted")
        eventually(lambda: kueue.api.get("jobs", "j")["spec"]["suspend"], False)
        generation = kueue.api.get("jobs", "j")["metadata"]["generation"]
        kueue.api.patch("clusterroles", "fickle", allow([g for g in known if "kueue" not in g]))
        leader.stop()
        eventually(lambda: "cannot follow workloads" in standby.log(), True)
        kueue.settle()
        assert "scheduling on" not in standby.log()
        kueue.api.patch("clusterroles", "fickle", allow(known))
        eventually(lambda: "scheduling on" in standby.log(), True)
        kueue.settle()
        assert kueue.api.get("jobs", "j")["metadata"]["generation"] == generation
        standby.stop()
    finally:
        kueue.api.delete("clusterrolebindings", "fickle")
        kueue.api.delete("clusterroles", "fickle")
