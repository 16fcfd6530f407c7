"""A small JSON client for the Kubernetes API."""

import contextlib
import http.client
import json
import re
import socket
import ssl
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from .process import LOOPBACK
from .wait import wait_for

Json = dict[str, Any]
Objects = list[Json]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_READS = ("GET", "LIST", "WATCH")
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(RuntimeError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class _Resource(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool

    def path(self, namespace: str | None, *rest: str) -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = f"namespaces/{namespace}" if self.namespaced and namespace else ""
        return "/" + "/".join(filter(None, [root, self.api_version, scope, self.plural, *rest]))


class Watch:
    """Yields (type, object) until the server ends the stream or any thread calls close()."""

    def __init__(self, connection: http.client.HTTPSConnection) -> None:
        self._connection = connection
        self._socket = connection.sock
        self.response = connection.getresponse()
        if self.response.status != 200:
            with contextlib.closing(connection):
                raise ApiError(self.response.status, self.response.read().decode())

    def __iter__(self) -> Iterator[tuple[str, Json]]:
        with contextlib.closing(self._connection):
            for line in self.response:
                if not line.endswith(b"\n"):
                    return
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    def close(self) -> None:
        # SSLSocket.shutdown would also drop the TLS state under a thread that is reading.
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class Api:
    """Names a resource as kubectl does: "pods", "queues.scheduling.run.ai" or, for a version other
    than the preferred one, "workloads.v1beta1.kueue.x-k8s.io". Thread-safe.

    `namespace` is ignored for a resource that has none. `query` is passed on as it is:
    labelSelector, fieldSelector, resourceVersion.
    """

    def __init__(self, port: int, ca: Path, token: str) -> None:
        self._port = port
        self._token = token
        self._tls = ssl.create_default_context(cafile=ca)
        self._idle: list[http.client.HTTPSConnection] = []
        self._resources: dict[str, _Resource] = {}
        self._lock = threading.Lock()

    def get(self, resource: str, name: str, namespace: str = "default") -> Json:
        return self.request("GET", self._find(resource).path(namespace, name))

    def list(self, resource: str, namespace: str | None = None, **query: str) -> Objects:
        """In all namespaces, unless one is named."""
        return self.snapshot(resource, namespace, **query)[0]

    def snapshot(
        self, resource: str, namespace: str | None = None, **query: str
    ) -> tuple[Objects, str]:
        """The objects, and the resourceVersion from which to watch them."""
        found = self.request("GET", f"{self._find(resource).path(namespace)}?{urlencode(query)}")
        return found["items"], found["metadata"]["resourceVersion"]

    def download(self, resource: str) -> int:
        """List it in pages, as allot does, without parsing. Returns the number of bytes."""
        path, token, size = f"{self._find(resource).path(None)}?limit=500&continue=", "", 0
        while True:
            status, page = self._exchange("GET", path + token, None, self._headers(JSON, JSON))
            if status != 200:
                raise ApiError(status, f"GET {path}: {page.decode(errors='replace')}")
            size += len(page)
            # The list's metadata comes first or, for a custom resource, last.
            if not (found := re.search(rb'"continue":"([^"]+)"', page[:1000] + page[-1000:])):
                return size
            token = found[1].decode()

    def create(self, obj: Json) -> Json:
        resource = self._find(f"{obj['apiVersion']}/{obj['kind']}")
        return self.request("POST", resource.path(obj["metadata"].get("namespace", "default")), obj)

    def create_all(self, objects: Iterable[Json], concurrency: int = 16) -> Objects:
        """Create them in no particular order."""
        with ThreadPoolExecutor(concurrency) as pool:
            return [*pool.map(self.create, objects)]

    def patch(
        self,
        resource: str,
        name: str,
        patch: Json,
        namespace: str = "default",
        subresource: str = "",
        content_type: str = MERGE_PATCH,
    ) -> Json:
        path = self._find(resource).path(namespace, name, subresource)
        return self.request("PATCH", path, patch, content_type=content_type)

    def delete(self, resource: str, name: str, namespace: str = "default", **options: Any) -> None:
        """`options` are DeleteOptions. As with kubectl, what the object owns goes too."""
        body = {"propagationPolicy": "Background", **options}
        self.request("DELETE", self._find(resource).path(namespace, name), body)

    def delete_all(self, resource: str, **options: Any) -> None:
        """In all namespaces."""
        body = {"propagationPolicy": "Background", **options}
        for namespace in {each["metadata"].get("namespace") for each in self.list(resource)}:
            self.request("DELETE", self._find(resource).path(namespace), body)

    def bind(self, name: str, node: str, namespace: str = "default") -> None:
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
        self.request("POST", self._find("pods").path(namespace, name, "binding"), binding)

    def watch(
        self, resource: str, namespace: str | None = None, timeout: int = 60, **query: str
    ) -> Watch:
        """Without a resourceVersion, it begins with an ADDED for each object that exists."""
        query = {"watch": "true", "timeoutSeconds": str(timeout), "resourceVersion": "0", **query}
        path = f"{self._find(resource).path(namespace)}?{urlencode(query)}"

        def attempt() -> Watch | None:
            connection = self._connect(timeout + 10)
            connection.request("GET", path, headers=self._headers(JSON, JSON))
            try:
                return Watch(connection)
            except ApiError as error:
                # The cache of a kind that was just installed is still being filled.
                if error.status != 429:
                    raise
                return None

        return wait_for(attempt, f"a watch of {resource}", timeout=10)

    def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Json:
        payload = None if body is None else json.dumps(body).encode()
        status, reply = self._exchange(method, path, payload, self._headers(content_type, accept))
        if status >= 300:
            raise ApiError(status, f"{method} {path}: {reply.decode(errors='replace')}")
        result: Json = json.loads(reply)
        return result

    def served(self, resources: Iterable[str]) -> Sequence[str]:
        """Those of them that exist now."""
        known = self._discover()
        return [name for name in resources if name in known]

    def writes(self) -> Counter[str]:
        """The server's counts of requests to write since it started, as "pods/status 200"."""
        status, metrics = self._exchange("GET", "/metrics", None, self._headers(JSON, "*/*"))
        if status != 200:
            raise ApiError(status, f"GET /metrics: {metrics.decode(errors='replace')}")
        counts: Counter[str] = Counter()
        for line in metrics.decode().splitlines():
            if line.startswith("apiserver_request_total{"):
                labels = dict(re.findall(r'(\w+)="([^"]*)"', line))
                if labels["resource"] and labels["verb"] not in _READS:
                    target = f"{labels['resource']}/{labels['subresource']}".rstrip("/")
                    counts[f"{target} {labels['code']}"] += int(float(line.split()[-1]))
        return counts

    def answers(self, path: str) -> bool:
        return self._exchange("GET", path, None, self._headers(JSON, "*/*"))[0] == 200

    def close(self) -> None:
        """Drop the idle connections."""
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _exchange(
        self, method: str, path: str, payload: bytes | None, headers: dict[str, str]
    ) -> tuple[int, bytes]:
        while True:
            with self._lock:
                reused = bool(self._idle)
                connection = self._idle.pop() if reused else self._connect(120)
            try:
                connection.request(method, path, payload, headers)
                response = connection.getresponse()
                result = response.status, response.read()
            except (ConnectionError, ssl.SSLEOFError):
                connection.close()
                if reused:  # The server may have closed it while it lay idle.
                    continue
                raise
            with self._lock:
                self._idle.append(connection)
            return result

    def _connect(self, timeout: int) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(LOOPBACK, self._port, context=self._tls, timeout=timeout)

    def _headers(self, content_type: str, accept: str) -> dict[str, str]:
        return {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": content_type,
            "Accept": accept,
        }

    def _find(self, name: str) -> _Resource:
        if known := self._resources.get(name):
            return known
        # A new CRD takes a moment to reach discovery.
        return wait_for(lambda: self._discover().get(name), f"the resource '{name}'", timeout=10)

    def _discover(self) -> dict[str, _Resource]:
        """Index resources by their names and by apiVersion/Kind. The preferred one wins."""
        found: dict[str, _Resource] = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=_DISCOVERY)["items"]:
                group_name = group["metadata"].get("name", "")
                for version in group["versions"]:
                    api_version = f"{group_name}/{version['version']}".lstrip("/")
                    for entry in version.get("resources", []):
                        plural, kind = entry["resource"], entry["responseKind"]["kind"]
                        resource = _Resource(api_version, plural, entry["scope"] == "Namespaced")
                        for name in (
                            plural,
                            f"{plural}.{group_name}",
                            f"{plural}.{version['version']}.{group_name}",
                            f"{api_version}/{kind}",
                        ):
                            found.setdefault(name, resource)
        self._resources = found
        return found
