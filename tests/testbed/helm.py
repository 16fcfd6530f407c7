"""Gets Helm, keeps it in the cache, and runs it."""

import fcntl
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

from .control_plane import ARCHITECTURE, UnavailableError, conda_install, download
from .paths import ROOT, cache_dir
from .process import DIE_WITH_PARENT, ProcessError, child_env

VERSION = "4.2.0"
CHART = ROOT / "deploy/chart"

_RELEASES = "https://get.helm.sh"


def ensure() -> Path:
    """$ALLOT_HELM, else VERSION from conda-forge, else from Helm's release downloads."""
    if given := os.environ.get("ALLOT_HELM"):
        return Path(given)
    home = cache_dir() / f"helm-{VERSION}"
    home.mkdir(parents=True, exist_ok=True)
    program = home / "helm"
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            program.unlink(missing_ok=True)
            try:
                conda_install(home / "conda", [f"kubernetes-helm={VERSION}"], f"Helm {VERSION}")
                program.symlink_to("conda/bin/helm")
            except UnavailableError:
                _from_release(program)
    return program


def _from_release(program: Path) -> None:
    mirror = os.environ.get("ALLOT_HELM_MIRROR", _RELEASES).rstrip("/")
    archive, partial = program.with_suffix(".tgz"), program.with_suffix(".new")
    download(f"{mirror}/helm-v{VERSION}-linux-{ARCHITECTURE}.tar.gz", archive)
    with tarfile.open(archive) as files:
        member = files.extractfile(f"linux-{ARCHITECTURE}/helm")
        if not member:
            raise UnavailableError(f"{archive} holds no program")
        partial.write_bytes(member.read())
    partial.chmod(0o755)
    partial.rename(program)
    archive.unlink()


def helm(*args: str | Path, kubeconfig: Path | None = None) -> str:
    """Return what it prints, or raise ProcessError. Without a kubeconfig it has no cluster."""
    env = {name: value for name, value in child_env().items() if not name.startswith("HELM")}
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [*DIE_WITH_PARENT, ensure(), f"--kubeconfig={kubeconfig or os.devnull}", *args],
            env=env | {"HOME": home},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
            check=False,
        )
    if done.returncode:
        complaint = done.stderr.strip() or done.stdout.strip()
        raise ProcessError(f"helm {' '.join(map(str, args))}: {complaint}")
    return done.stdout
