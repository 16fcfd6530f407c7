"""Most tests share one control plane. Each finds it empty and gets a scheduler of its own."""

from collections.abc import Iterator
from typing import Any

import pytest

from testbed import Cluster, Scheduler

pytest.register_assert_rewrite("e2e.site", "e2e.kueue", "e2e.researcher")

from e2e.kueue import KueueSite  # noqa: E402
from e2e.site import LEASES, Launch, Site  # noqa: E402

# Tests read the API server's metrics to count its writes, and these are most of the page.
HISTOGRAMS = (
    "apiserver_admission_controller_admission_duration_seconds",
    "apiserver_admission_webhook_admission_duration_seconds",
    "apiserver_request_body_size_bytes",
    "apiserver_request_duration_seconds",
    "apiserver_request_sli_duration_seconds",
    "apiserver_response_sizes",
    "apiserver_watch_cache_read_wait_seconds",
    "apiserver_watch_events_sizes",
    "etcd_request_duration_seconds",
    "field_validation_request_duration_seconds",
)


@pytest.fixture(scope="package")
def installed(allot: object) -> Iterator[Cluster]:
    """A control plane with deploy/crds and deploy/defaults.yaml applied."""
    with Cluster(api_server_flags=[f"--disabled-metrics={','.join(HISTOGRAMS)}"]) as cluster:
        cluster.install_allot()
        yield cluster


@pytest.fixture
def idle_site(installed: Cluster) -> Iterator[Site]:
    """The scheduler is not started yet."""
    site = Site(installed)
    try:
        yield site
        site.scheduler.stop()
    finally:
        site.clear()


@pytest.fixture
def site(idle_site: Site) -> Site:
    idle_site.scheduler.start()
    return idle_site


@pytest.fixture
def kueue(installed: Cluster) -> Iterator[KueueSite]:
    """The scheduler is not started yet."""
    site = KueueSite(installed)
    try:
        yield site
        site.scheduler.stop()
    finally:
        site.clear()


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
