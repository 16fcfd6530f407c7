"""Gets the control plane's programs and keeps them in the cache."""

import fcntl
import hashlib
import http.client
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from .paths import ROOT, cache_dir

VERSION = "1.34.3"
KUBERNETES = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
PROGRAMS = ("etcd", *KUBERNETES)
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())

_RELEASES = "https://dl.k8s.io/release"


class UnavailableError(RuntimeError):
    """No control plane can be had. The message says what was tried."""


def ensure() -> Path:
    """Return the folder that holds PROGRAMS, after installing them if need be."""
    if given := os.environ.get("ALLOT_CONTROL_PLANE"):
        if missing := _missing(Path(given)):
            raise UnavailableError(f"ALLOT_CONTROL_PLANE: '{given}' lacks {', '.join(missing)}")
        return Path(given).resolve()

    home = cache_dir() / f"kubernetes-{VERSION}"
    home.mkdir(parents=True, exist_ok=True)
    sources = {home / "conda": _from_conda, home / "release": _from_release}
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for prefix in sources:
            if (prefix / "complete").exists() and not _missing(prefix / "bin"):
                return prefix / "bin"
        failures = []
        for prefix, install in sources.items():
            try:
                install(prefix)
            except UnavailableError as error:
                failures.append(str(error))
            else:
                (prefix / "complete").touch()
                return prefix / "bin"
    raise UnavailableError("; ".join(failures))


def _missing(folder: Path) -> list[str]:
    return [name for name in PROGRAMS if not os.access(folder / name, os.X_OK)]


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _run(argv: list[str], cwd: str | None = None) -> None:
    try:
        done = subprocess.run(
            argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise UnavailableError(f"cannot run {argv[0]}: {error.strerror}") from None
    if done.returncode:
        complaint = " ".join((done.stderr or done.stdout).strip().splitlines()[-3:])
        raise UnavailableError(f"{Path(argv[0]).name} failed: {complaint}")


def _from_conda(prefix: Path) -> None:
    packages = [f"kubernetes-server={VERSION}", f"kubernetes-client={VERSION}", "etcd"]
    conda_install(prefix, packages, f"Kubernetes {VERSION} and etcd (650 MB)")


def conda_install(prefix: Path, packages: list[str], what: str) -> None:
    client = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if not client:
        raise UnavailableError("there is no micromamba, mamba or conda")
    _say(f"Installing {what} from conda-forge into {prefix}")
    shutil.rmtree(prefix, ignore_errors=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    _run([client, "create", "--yes", "--quiet", "--prefix", str(prefix), *channel, *packages])


def _from_release(prefix: Path) -> None:
    mirror = os.environ.get("ALLOT_KUBERNETES_MIRROR", _RELEASES).rstrip("/")
    folder = prefix / "bin"
    folder.mkdir(parents=True, exist_ok=True)
    _say(f"Downloading Kubernetes {VERSION} from {mirror} into {prefix} (300 MB)")
    for name in KUBERNETES:
        if not (folder / name).exists():
            download(f"{mirror}/v{VERSION}/bin/linux/{ARCHITECTURE}/{name}", folder / name)
    _distribution_etcd(folder / "etcd")


def download(url: str, target: Path) -> None:
    """`target` appears only once it matches the checksum that is published beside it."""
    partial = target.with_suffix(".part")
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(f"{url}.sha256", timeout=30) as reply:
            expected = reply.read(64).decode(errors="replace")
        with urllib.request.urlopen(url, timeout=30) as reply, partial.open("wb") as output:
            while chunk := reply.read(1 << 20):
                digest.update(chunk)
                output.write(chunk)
        if digest.hexdigest() != expected:
            raise UnavailableError(f"{url} has SHA-256 {digest.hexdigest()}, not {expected!r}")
        partial.chmod(0o755)
        partial.rename(target)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UnavailableError(f"cannot download {url}: {error}") from None
    finally:
        partial.unlink(missing_ok=True)


def _distribution_etcd(target: Path) -> None:
    target.unlink(missing_ok=True)
    if installed := shutil.which("etcd"):
        target.symlink_to(installed)
        return
    # Unpacked, not installed: that needs no root, and the package would start a system service.
    _say(f"Unpacking etcd from the distribution's etcd-server package into {target.parent}")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        _run([str(ROOT / "scripts/lib/unpack-debs"), "--no-deps", scratch, "etcd-server"])
        (Path(scratch) / "usr/bin/etcd").rename(target)
