"""A user who has only the rights of deploy/researcher-role.yaml."""

import contextlib
import os
import pty
import shlex
import subprocess
from pathlib import Path

from e2e.site import PATIENCE, Site
from testbed import Json, allot_binary, wait_for
from testbed.process import child_env

_RBAC = "rbac.authorization.k8s.io"


class Researcher:
    """Works in a shell whose PATH starts with `home`, where `allot` and `runai` lie."""

    def __init__(self, site: Site, home: Path) -> None:
        self.site = site
        self.home = home
        self.name = f"user-{home.name}".replace("_", "-").lower()
        identity = site.cluster.ca.client(self.name)
        user = {"client-certificate": str(identity.cert), "client-key": str(identity.key)}
        self.kubeconfig = site.cluster.write_kubeconfig(self.name, user)
        for program in ("allot", "runai"):
            (home / program).symlink_to(allot_binary())
        self.env = child_env() | {
            "PATH": f"{home}:{os.environ['PATH']}",
            "KUBECONFIG": str(self.kubeconfig),
            "XDG_CONFIG_HOME": str(home / "config"),
        }

    def join(self, *namespaces: str, reads_queues: bool = True) -> None:
        for namespace in namespaces:
            self._bind("RoleBinding", "allot-researcher", namespace=namespace)
            wait_for(lambda at=namespace: self.may("create", "batch", "jobs", at), "the right")
        if reads_queues:
            self._bind("ClusterRoleBinding", "allot-queue-reader")
            wait_for(lambda: self.may("list", "", "nodes"), "the right to read nodes")

    def may(self, verb: str, group: str, resource: str, namespace: str = "") -> bool:
        resource, _, part = resource.partition("/")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": part}
        spec = {"user": self.name, "resourceAttributes": asked | {"namespace": namespace}}
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}
        return self.site.api.create(review | {"metadata": {}, "spec": spec})["status"]["allowed"]

    def start(self, line: str, stdout: int = subprocess.PIPE) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            ["/bin/sh", "-c", line],
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
        )

    def types(self, line: str, status: int = 0) -> str:
        """All that the line prints. It must end with that status."""
        with self.start(line) as shell:
            said = b"".join(shell.communicate(timeout=3 * PATIENCE))
        assert shell.returncode == status, said
        return said.decode(errors="surrogateescape")

    def sees_on_terminal(self, line: str) -> bytes:
        ours, theirs = pty.openpty()
        seen = b""
        with self.start(line, stdout=theirs), open(ours, "rb", buffering=0) as terminal:
            os.close(theirs)
            with contextlib.suppress(OSError):  # How a terminal says that it is closed.
                while chunk := terminal.read(4096):
                    seen += chunk
        return seen

    def handed_to_kubectl(self, line: str) -> list[str]:
        """The arguments that a stand-in for kubectl is started with."""
        stand_in, notes = self.home / "kubectl", self.home / "arguments"
        stand_in.write_text(
            f"#!/bin/sh\nprintf '%s\\n' \"$@\" > {shlex.quote(str(notes))}\nexit 7\n"
        )
        stand_in.chmod(0o755)
        self.types(line, status=7)
        return notes.read_text().splitlines()

    def _bind(self, kind: str, role: str, **metadata: str) -> Json:
        return self.site.create(
            {
                "apiVersion": f"{_RBAC}/v1",
                "kind": kind,
                "metadata": {"name": self.name, **metadata},
                "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
                "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": self.name}],
            }
        )
