"""Plays the port on which the API server asks a kubelet for the logs of its containers."""

import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from .api import Json
from .pki import KeyPair
from .process import LOOPBACK

_LONGEST_FOLLOW_SECONDS = 60


class LogPort:
    """Serves for the length of a `with` block. `requests` holds each path and its query."""

    def __init__(self, identity: KeyPair) -> None:
        self.requests: list[tuple[str, dict[str, str]]] = []
        self._logs: dict[str, bytes] = {}
        self._ended: set[str] = set()
        self._closed = False
        self._change = threading.Condition()
        port = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                with contextlib.suppress(OSError):  # The reader has left.
                    port._answer(self)

            def log_message(self, *_: object, **__: object) -> None:
                pass

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*identity)
        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self) -> "LogPort":
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._change:
            self._closed = True
            self._change.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def serving(self, node: Json) -> Json:
        """The node, with this as its kubelet's port."""
        reach = {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
        }
        return node | {"status": node["status"] | reach}

    def write(self, pod: Json, output: bytes, last: bool = False) -> None:
        """Add to the log of a pod's first container. With `last`, those who follow it are done."""
        meta, container = pod["metadata"], pod["spec"]["containers"][0]["name"]
        path = f"/containerLogs/{meta['namespace']}/{meta['name']}/{container}"
        with self._change:
            self._logs[path] = self._logs.get(path, b"") + output
            if last:
                self._ended.add(path)
            self._change.notify_all()

    def _answer(self, handler: BaseHTTPRequestHandler) -> None:
        url = urlsplit(handler.path)
        path, query = url.path, dict(parse_qsl(url.query))
        self.requests.append((path, query))
        handler.send_response(200)
        handler.end_headers()

        lines = self._logs.get(path, b"").splitlines(keepends=True)
        skipped = max(len(lines) - int(query.get("tailLines", len(lines))), 0)
        sent = sum(map(len, lines[:skipped]))
        while True:
            with self._change:
                fresh = self._logs.get(path, b"")[sent:]
                if not fresh:
                    over = self._closed or path in self._ended or query.get("follow") != "true"
                    if over or not self._change.wait(_LONGEST_FOLLOW_SECONDS):
                        return
            handler.wfile.write(fresh)
            sent += len(fresh)
