"""Chooses the stage and tells the story. Its argument is live, keep or simulate."""

import os
import shlex
import sys
from pathlib import Path

from testbed import ApiError, Cluster, ProcessError, Scheduler, allot_binary, control_plane
from testbed.process import exit_on_signals

from . import background, simulated
from .live import Stage
from .story import tell


def run_live(binaries: Path, keep: bool) -> None:
    detach = background.fork() if keep else None
    print("Starting a Kubernetes control plane and allot on this machine")
    with Cluster(binaries=binaries) as cluster:
        cluster.install_allot()
        with Scheduler(cluster) as scheduler:
            tell(Stage(cluster, scheduler).play)
            if detach:
                print(
                    "\nThe cluster is still up. To use it:\n\n"
                    f"  export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}\n"
                    f"  export PATH={shlex.quote(str(binaries))}:$PATH\n"
                    "  kubectl get queues\n\n"
                    f"allot listens on {scheduler.url} and logs to {scheduler.log_path}.\n"
                    f"To stop everything and remove its files: kill {os.getpid()}"
                )
                detach()
    print("\nThe cluster is gone. `scripts/demo --keep` leaves it up for you to try.")


def main(mode: str) -> None:
    exit_on_signals()
    if not os.access(allot_binary(), os.X_OK):
        raise ProcessError(f"cannot run '{allot_binary()}'")
    if mode != "simulate":
        try:
            binaries = control_plane.ensure()
        except control_plane.UnavailableError as error:
            print(f"No control plane can be had: {error}")
        else:
            run_live(binaries, keep=mode == "keep")
            return
    print("Telling the story in the simulator, which runs the same scheduling code")
    tell(simulated.play)
    if mode == "keep":
        print("\nThere is no cluster to keep.")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except (ApiError, ProcessError, OSError) as failure:
        sys.exit(f"demo: {failure}")
