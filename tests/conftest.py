"""Fixtures for every test."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from testbed import ROOT, Cluster, allot_binary


@pytest.fixture(scope="session")
def allot() -> Path:
    """The program under test: $ALLOT, else build/allot."""
    binary = allot_binary()
    if not binary.exists():
        pytest.fail(f"{binary} does not exist; run make, or scripts/test", pytrace=False)
    return binary


@pytest.fixture(scope="session")
def shared() -> Path:
    """Third-party guides, CRDs and traces, which lie beside the checkout and not in it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip(f"{folder} does not exist")
    return folder


@pytest.fixture(scope="module")
def cluster() -> Iterator[Cluster]:
    """A control plane with controllers and a kubelet, but no nodes and no CRDs."""
    with Cluster() as running:
        yield running
