"""`make install`, the Debian package and the image's files, each made from the build under test.

`scripts/check-packages` runs these on a release build from a fresh clone."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from testbed import ROOT, Scheduler, pod, wait_for

BUILD = ROOT / os.environ.get("ALLOT_BUILD", "build-sanitize")


def run(*argv, cwd=ROOT):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def package(allot):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("there is no dpkg-dev")
    if (ROOT / ".cache/packages").exists():
        pytest.skip("the libraries are unpacked, not installed")
    return Path(ROOT / run("scripts/deb", BUILD).strip())


def assert_it_schedules(prefix, cluster, monkeypatch, name):
    """With nothing but what lies under the prefix."""
    monkeypatch.chdir(prefix)
    monkeypatch.setenv("ALLOT", str(prefix / "bin/allot"))
    cluster.install_crds(prefix / "share/allot/deploy/crds")
    cluster.apply(prefix / "share/allot/deploy/defaults.yaml")
    cluster.add_nodes(1, prefix=name)
    with Scheduler(cluster) as scheduler:
        cluster.api.create(pod(name))
        wait_for(lambda: cluster.api.get("pods", name)["spec"].get("nodeName"), "a node")
        assert "<html" in scheduler.get("/")[1]


def test_make_install(allot, cluster, tmp_path, monkeypatch):
    stage, wanted = tmp_path / "a stage", os.environ.get("ALLOT_PREFIX", "/usr/local")
    run("make", "install", f"BUILD={BUILD}", f"DESTDIR={stage}", f"PREFIX={wanted}")
    prefix = stage / wanted.lstrip("/")
    assert (prefix / "share/man/man1/allot.1").read_text().startswith(".TH ALLOT")
    assert (prefix / "share/zsh/site-functions/_allot").read_text().startswith("#compdef")
    completion = prefix / "share/bash-completion/completions/allot.bash"
    assert "allot" in run("bash", "-c", 'source "$0" && complete -p allot', completion)
    assert run(prefix / "bin/kubectl-allot", "--version") == run(allot, "--version")
    assert_it_schedules(prefix, cluster, monkeypatch, "installed")

    run("make", "uninstall", f"BUILD={BUILD}")
    assert [each for each in stage.rglob("*") if not each.is_dir()] == []


def test_the_debian_package(package, cluster, tmp_path, monkeypatch):
    depends = run("dpkg-deb", "--field", package, "Depends")
    for library in (
        "libcurl",
        "libnghttp2",
        "libssl",
        "libsqlite3",
        "libyaml",
        "libsimdjson",
        "libevent",
    ):
        assert library in depends
    listing = run("dpkg-deb", "--contents", package).splitlines()
    assert {line.split()[1] for line in listing} == {"root/root"}
    run("dpkg-deb", "--extract", package, tmp_path)
    assert_it_schedules(tmp_path / "usr", cluster, monkeypatch, "packaged")


def test_the_image_has_every_library_and_no_other_program(allot, tmp_path):
    root = tmp_path / "image"
    run("scripts/rootfs", root, allot)
    assert [each.name for each in root.glob("**/bin/*")] == ["allot"]
    (loader,) = root.glob("lib*/ld-linux*")
    folders = ":".join({str(each.parent) for each in root.rglob("lib*.so*")})
    argv = [loader, "--inhibit-cache", "--library-path", folders]
    loaded = re.findall(r"=> (/\S+)", run(*argv, "--list", root / "usr/bin/allot"))
    assert len(loaded) > 5
    assert [each for each in loaded if not each.startswith(str(root))] == []
    example = ROOT / "examples/quickstart.yaml"
    assert "16 of 16 GPUs" in run(*argv, root / "usr/bin/allot", "simulate", "-f", example)
    user = re.search(r"^USER (\d+):", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1]
    assert f":{user}:" in (root / "etc/passwd").read_text()
    assert user != "0"


def test_the_program_is_hardened(allot):
    described = run("readelf", "--wide", "--program-headers", "--dynamic", "--dyn-syms", allot)
    assert re.search(r"FLAGS_1.*\bNOW\b.*\bPIE\b", described)
    assert "GNU_RELRO" in described
    assert re.search(r"GNU_STACK.* RW ", described)
    assert "__stack_chk_fail" in described
    assert "__asan_init" in described or "printf_chk" in described


def test_a_release_build_is_fortified(tmp_path):
    """The sanitizers' build is not, so one file of the other kind is compiled."""
    target = "src/base/libbase.a.p/text.c.o"
    run("scripts/with-tools", "meson", "setup", tmp_path)
    run("scripts/with-tools", "ninja", "-C", tmp_path, target)
    assert "printf_chk" in run("nm", "--undefined-only", tmp_path / target)
