"""Fixtures for the API client's tests."""

import contextlib

import pytest
from kube_mock import Server
from kube_probe import Probe, kubeconfig, probe_binary, write_json

from testbed.pki import Authority


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("kube") / "pki")


@pytest.fixture(scope="session")
def serving_pair(authority):
    return authority.server()


@pytest.fixture
def protocol():
    """The best that `server` offers."""
    return "http/1.1"


@pytest.fixture
def server(authority, serving_pair, protocol):
    with Server(serving_pair, authority.cert, protocol) as running:
        yield running


@pytest.fixture
def launch(tmp_path):
    """Starts probes from kube_options. Each must end cleanly when the test does."""
    if not probe_binary().exists():
        pytest.fail(f"{probe_binary()} does not exist; run scripts/test", pytrace=False)
    with contextlib.ExitStack() as probes:
        yield lambda env=None, **options: probes.enter_context(
            contextlib.closing(Probe(tmp_path, env or {}, options))
        )


@pytest.fixture
def connect(server, launch, authority, tmp_path):
    """Starts a probe on `server`. `cluster` adds to the kubeconfig's cluster; None unsets."""

    def start(user=None, cluster=None, **options):
        entry = {"server": server.url, "certificate-authority": authority.cert} | (cluster or {})
        path = write_json(tmp_path / "kubeconfig", kubeconfig(entry, user))
        probe = launch(kubeconfig=path, **options)
        assert probe.greeting["type"] == "OPEN", probe.greeting
        return probe

    return start
