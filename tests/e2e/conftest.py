"""Most tests share one control plane. Each finds it empty and gets a scheduler of its own."""

from collections.abc import Iterator

import pytest

from testbed import Cluster

pytest.register_assert_rewrite("e2e.site", "e2e.kueue", "e2e.researcher")

from e2e.kueue import KueueSite  # noqa: E402
from e2e.site import Site  # noqa: E402


@pytest.fixture(scope="package")
def installed(allot: object) -> Iterator[Cluster]:
    """A control plane with deploy/crds and deploy/defaults.yaml applied."""
    with Cluster() as cluster:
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
