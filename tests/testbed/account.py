"""The service account of the chart, with exactly its rights, and what was refused to it."""

import contextlib
import functools
import json
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .api import Json
from .paths import ROOT
from .wait import wait_for

if TYPE_CHECKING:
    from .cluster import Cluster

NAMESPACE = "kai-scheduler"
USER = f"system:serviceaccount:{NAMESPACE}:allot"

_RBAC = "rbac.authorization.k8s.io"
# After a failed reservation it tries to make these again. The chart has, and so does not let it.
_NOT_NEEDED = {
    f"create {plural} in kai-resource-reservation"
    for plural in ("serviceaccounts", "roles", "rolebindings")
}


class ChartAccount:
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster
        self._audit_log = cluster.dir / "audit.log"

    def audit_flags(self) -> list[str]:
        """For the API server. It logs each request of a service account."""
        rule = {"level": "Metadata", "userGroups": ["system:serviceaccounts"]}
        policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}
        path = self._cluster.dir / "audit.json"
        path.write_text(json.dumps(policy | {"omitStages": ["RequestReceived"]}))
        log = [f"--audit-log-path={self._audit_log}", "--audit-log-maxsize=100000"]
        return [f"--audit-policy-file={path}", *log]

    def install(self) -> None:
        """The rights of deploy/allot.yaml, which a test keeps equal to the chart's."""
        self._ensure({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
        self._cluster.apply(ROOT / "deploy/gpu-sharing.yaml")
        selector = "--selector=app.kubernetes.io/component=rights"
        self._cluster.kubectl("apply", selector, "-f", ROOT / "deploy/allot.yaml")
        self._await({"verb": "create", "resource": "pods", "namespace": "kai-resource-reservation"})

    @functools.cached_property
    def kubeconfig(self) -> Path:
        """Installs the account when it is first asked for."""
        self.install()
        return self._cluster.write_kubeconfig("allot", {"token": self.token(NAMESPACE)})

    def token(self, namespace: str, name: str = "allot") -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        reply = self._cluster.api.request("POST", path, {"spec": {"expirationSeconds": 7 * 86400}})
        return str(reply["status"]["token"])

    def provide_webhook(self) -> None:
        """The empty Secret and configurations that the chart makes, since allot may not."""
        secret = {"name": "allot-webhook", "namespace": NAMESPACE}
        self._ensure({"apiVersion": "v1", "kind": "Secret", "metadata": secret})
        for phase in ("Mutating", "Validating"):
            version, kind = "admissionregistration.k8s.io/v1", f"{phase}WebhookConfiguration"
            self._ensure({"apiVersion": version, "kind": kind, "metadata": {"name": "allot"}})

    @contextlib.contextmanager
    def also_allowed(self, verbs: str, *resources: str) -> Iterator[None]:
        """Further rights, for what allot does only when it runs without the chart."""
        name, api = f"allot-{secrets.token_hex(4)}", self._cluster.api
        rule = {"apiGroups": ["*"], "resources": resources, "verbs": verbs.split(",")}
        role = {"apiVersion": f"{_RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": name}}
        binding = {
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": USER}],
        }
        api.create(role | {"rules": [rule]})
        api.create(role | binding)
        try:
            self._await({"verb": verbs.split(",")[0], "resource": resources[0]})
            yield
        finally:
            api.delete("clusterrolebindings", name)

    def audit_position(self) -> int:
        return self._audit_log.stat().st_size if self._audit_log.exists() else 0

    def refusals(self, since: int, user: str = USER) -> list[str]:
        """What RBAC has refused since that position, such as "patch jobs/status in default"."""
        with self._audit_log.open("rb") as log:
            log.seek(since)
            events = [
                json.loads(line)
                for line in log
                if b'"authorization.k8s.io/decision":"forbid"' in line and line.endswith(b"\n")
            ]
        rights = {_describe(each): each for each in events if each["user"]["username"] == user}
        # An API server that has just started refuses everything, until it has read the roles.
        return [
            words
            for words in sorted(rights.keys() - _NOT_NEEDED)
            if not self.allows(_right_of(rights[words]), user)
        ]

    def allows(self, right: Json, user: str = USER) -> bool:
        """`right` is the resourceAttributes of a SubjectAccessReview."""
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        review = {"spec": {"user": user, "resourceAttributes": right}}
        return bool(self._cluster.api.request("POST", path, review)["status"]["allowed"])

    def _ensure(self, obj: Json) -> None:
        """It looks first, since tests count the server's writes."""
        meta, api = obj["metadata"], self._cluster.api
        kind, named = f"{obj['apiVersion']}/{obj['kind']}", f"metadata.name={meta['name']}"
        if not api.list(kind, meta.get("namespace"), fieldSelector=named):
            api.create(obj)

    def _await(self, right: Json) -> None:
        """The authorizer learns of a binding a moment after it is stored."""
        wait_for(lambda: self.allows(right), f"the right {right}")


def _right_of(event: Json) -> Json:
    target = event.get("objectRef", {"resource": event["requestURI"]})
    parts = {key: target.get(key, "") for key in ("resource", "subresource", "namespace", "name")}
    return parts | {"verb": event["verb"], "group": target.get("apiGroup", "")}


def _describe(event: Json) -> str:
    right = _right_of(event)
    words = f"{right['verb']} {right['resource']}/{right['subresource']}".rstrip("/")
    return f"{words} in {right['namespace']}" if right["namespace"] else words
