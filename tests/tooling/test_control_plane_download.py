"""Getting the control plane without conda, from a mirror on loopback."""

import functools
import hashlib
import http.server
import os
import platform
import shutil
import tarfile
import threading

import pytest

from testbed import Cluster, control_plane, helm
from testbed.control_plane import KUBERNETES, VERSION, UnavailableError

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


class Mirror:
    def __init__(self, root):
        self.folder = root / f"v{VERSION}/bin/linux/{ARCHITECTURE}"
        self.folder.mkdir(parents=True)

    def publish(self, name, source):
        (self.folder / name).unlink(missing_ok=True)
        (self.folder / name).symlink_to(source)
        (self.folder / f"{name}.sha256").write_text(hashlib.sha256(source.read_bytes()).hexdigest())


@pytest.fixture(scope="module")
def real():
    return control_plane.ensure()


@pytest.fixture
def mirror(tmp_path, monkeypatch, tools):
    """Serves stand-ins for the programs; the cache is empty."""
    tools.remove("micromamba", "mamba", "conda", "etcd")
    site = Mirror(tmp_path / "mirror")
    for name in KUBERNETES:
        (tmp_path / name).write_text(f"the real {name}")
        site.publish(name, tmp_path / name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ALLOT_KUBERNETES_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("ALLOT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("ALLOT_CONTROL_PLANE", raising=False)
        yield site
        server.shutdown()


def cached(tmp_path):
    return sorted(path.name for path in (tmp_path / "cache").glob("*/release/bin/*"))


def test_the_download_starts_and_is_kept(mirror, tools, real, tmp_path):
    for name in KUBERNETES:
        mirror.publish(name, real / name)
    (tools.folder / "etcd").symlink_to(real / "etcd")

    binaries = control_plane.ensure()
    assert tmp_path / "cache" in binaries.parents
    with Cluster(binaries=binaries) as cluster:
        assert f"Server Version: v{VERSION}" in cluster.kubectl("version")

    shutil.rmtree(mirror.folder)
    assert control_plane.ensure() == binaries
    shutil.rmtree(tmp_path / "cache")


def test_a_bad_checksum_installs_nothing_and_a_retry_resumes(mirror, tools, tmp_path):
    tools.fake("etcd", "")
    (tmp_path / "kube-scheduler").write_text("something else")
    with pytest.raises(UnavailableError, match="kube-scheduler has SHA-256"):
        control_plane.ensure()
    assert cached(tmp_path) == ["kube-apiserver", "kube-controller-manager"]

    (tmp_path / "kube-scheduler").write_text("the real kube-scheduler")
    (mirror.folder / "kube-apiserver").unlink()
    assert (control_plane.ensure() / "kube-scheduler").read_text() == "the real kube-scheduler"


@pytest.mark.parametrize("file", ["kube-apiserver", "kube-apiserver.sha256"])
def test_a_missing_file_installs_nothing(mirror, tmp_path, file):
    (mirror.folder / file).unlink()
    with pytest.raises(UnavailableError, match=r"no micromamba.*cannot download.*apiserver.*404"):
        control_plane.ensure()
    assert cached(tmp_path) == []


def test_a_failing_conda_falls_back_on_the_download(mirror, tools):
    tools.fake("conda", "exit 1")
    tools.fake("etcd", "")
    assert (control_plane.ensure() / "kubectl").read_text() == "the real kubectl"


def test_helm_is_downloaded_too(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("ALLOT_HELM_MIRROR", os.environ["ALLOT_KUBERNETES_MIRROR"])
    monkeypatch.delenv("ALLOT_HELM", raising=False)
    with tarfile.open(tmp_path / "helm.tgz", "w:gz") as archive:
        archive.add(tmp_path / "kubectl", f"linux-{ARCHITECTURE}/helm")
    mirror.folder = tmp_path / "mirror"
    mirror.publish(f"helm-v{helm.VERSION}-linux-{ARCHITECTURE}.tar.gz", tmp_path / "helm.tgz")
    assert helm.ensure().read_text() == "the real kubectl"
    assert os.access(helm.ensure(), os.X_OK)


def test_etcd_is_unpacked_from_its_package(mirror, tools, build_deb):
    deb = build_deb("etcd-server", "usr/bin/etcd", "packaged etcd")
    tools.fake("apt-get", f'case "$*" in *"download etcd-server") cp {deb} .; esac')
    assert (control_plane.ensure() / "etcd").read_text() == "packaged etcd"
