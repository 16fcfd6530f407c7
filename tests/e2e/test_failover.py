"""Several replicas under --leader-elect."""

import json
import os
import re
import signal
import ssl
import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import pytest

from e2e.manifests import manifest
from e2e.site import Site, eventually
from testbed import Json, Scheduler, node, pod

SYSTEM = "kai-scheduler"
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{SYSTEM}/leases"
Launch = Callable[..., Scheduler]


@pytest.fixture
def launch(idle_site: Site) -> Iterator[Launch]:
    """Starts a replica whose Lease lasts so many seconds, and waits until it is ready."""
    started: list[Scheduler] = []

    def start(seconds: int, *flags: str, **options: Any) -> Scheduler:
        electing = ("--leader-elect", f"--leader-elect-lease-duration={seconds}s")
        started.append(Scheduler(idle_site.cluster, *electing, *flags, **options))
        started[-1].start()
        return started[-1]

    try:
        yield start
        for each in reversed(started):
            each.stop()
    finally:
        for each in started:
            each.kill()
        idle_site.api.request("DELETE", LEASES)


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
    assert f"standing by: Lease {SYSTEM}/allot is held by {before['holderIdentity']}" in standby.log()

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
