"""A proxy on loopback, between allot and the test cluster's API server, that misbehaves."""

import contextlib
import http.client
import json
import random
import socket
import ssl
import struct
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from testbed import Cluster, http2
from testbed.process import LOOPBACK

REASONS = {409: "Conflict", 410: "Expired", 429: "TooManyRequests", 500: "InternalError"}
# No election is safe from a write that is held up for longer than the Lease outlasts its deadline.
LONGEST_DELAY = 0.3
REFUSALS = ("drop", "half-close", *map(str, REASONS))
DECEPTIONS = ("done, then drop", "done, then half-close", "done, then 500", "done, then late")
BREAKS = ("watch lags", "watch lags", "watch is cut", "watch is half-closed", "watch expires")
CUTS = ("HTTP/2 connection is cut", "HTTP/2 stream is reset")
TLS_HANDSHAKE = b"\x16"


def _status(code: int) -> dict[str, object]:
    words = {"reason": REASONS[code], "message": "the proxy made this up"}
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, **words}


class Proxy(ThreadingHTTPServer):
    """For a `with` block. `rate` is the share of writes that meet a fault; others meet fewer.

    The seed fixes the sequence of faults, though not which request meets which.
    """

    request_queue_size = 512

    def __init__(self, cluster: Cluster, seed: int) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.cluster = cluster
        self.tls = ssl.create_default_context(cafile=cluster.ca.cert)
        self._own_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._own_tls.load_cert_chain(*cluster.ca.server())
        self._own_tls.set_alpn_protocols(http2.PROTOCOLS)
        self.rate = 0.0
        self.tally: Counter[str] = Counter()
        self.deletions: list[str] = []  # The paths that allot has asked to delete.
        self._dice = random.Random(seed)
        self._lock = threading.Lock()

    def __enter__(self) -> "Proxy":
        threading.Thread(target=self.serve_forever, name="proxy", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with contextlib.suppress(OSError):
            if request.recv(1, socket.MSG_PEEK) != TLS_HANDSHAKE:
                _Handler(request, client_address, self)
                return
            with self._own_tls.wrap_socket(request, server_side=True) as secured:
                if secured.selected_alpn_protocol() != "h2":
                    _Handler(secured, client_address, self)
                    return
                http2.Bridge(
                    secured,
                    lambda inner: _Handler(inner, client_address, self),
                    lambda: self.choose(CUTS, 1 / (self.rate or 1))[0] == CUTS[0],
                ).serve()

    def kubeconfig(self, scheme: str) -> Path:
        """With https, writes and watches come over HTTP/2. The proxy adds the credential."""
        path = self.cluster.write_kubeconfig(f"proxied-{scheme}", {})
        config = json.loads(path.read_text())
        config["clusters"][0]["cluster"]["server"] = f"{scheme}://{LOOPBACK}:{self.server_port}"
        path.write_text(json.dumps(config))
        return path

    def choose(self, faults: tuple[str, ...], weight: float) -> tuple[str, float]:
        """A fault or nothing, and a number below 1 to size it."""
        with self._lock:
            if self._dice.random() >= self.rate * weight:
                return "", 0
            fault = self._dice.choice(faults)
            self.tally[fault] += 1
            return fault, self._dice.random()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Proxy

    def handle(self) -> None:
        self._upstream = http.client.HTTPSConnection(
            LOOPBACK, self.server.cluster.port, context=self.server.tls, timeout=700
        )
        # Either end may be killed at any time.
        with contextlib.closing(self._upstream):  # noqa: SIM117
            with contextlib.suppress(OSError, http.client.HTTPException):
                super().handle()

    def log_message(self, *_: object, **__: object) -> None:
        pass

    def _relay(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        writes = self.command != "GET"
        if self.command == "DELETE":
            self.server.deletions.append(self.path)
        # Or there would be no leader, and no replica would get through its fifty lists.
        weight = 0.25 if "/leases/" in self.path else 1 if writes else 0.05
        fault, size = self.server.choose(("delay", *REFUSALS, *DECEPTIONS * writes), weight)
        if fault in REFUSALS:
            self._fail(fault)
            return
        if fault == "delay":
            time.sleep(size * LONGEST_DELAY)
        headers = {key: self.headers[key] or "" for key in ("Accept", "Content-Type", "User-Agent")}
        headers["Authorization"] = f"Bearer {self.server.cluster.token}"
        self._upstream.request(self.command, self.path, body or None, headers)
        response = self._upstream.getresponse()
        if "watch=true" in self.path and response.status == 200:
            self._stream(response)
            return
        answer = response.read()
        if fault == "done, then late":
            time.sleep(2 * size)
        elif fault in DECEPTIONS:
            self._fail(fault.removeprefix("done, then "))
            return
        self._answer(response.status, answer, response.getheader("Retry-After"))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _relay

    def _answer(self, status: int, body: bytes, retry_after: str | None) -> None:
        head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\n"
        head += f"Retry-After: {retry_after}\r\n" if retry_after else ""
        self.wfile.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)

    def _fail(self, how: str) -> None:
        if how.isdigit():
            body = json.dumps(_status(int(how))).encode()
            self._answer(int(how), body, "1" if how == "429" else None)
            return
        self.close_connection = True
        if how == "drop":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())
        else:
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(5)
            self.connection.recv(1)

    def _chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _stream(self, response: http.client.HTTPResponse) -> None:
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        while line := response.readline():
            fault, size = self.server.choose(BREAKS, 0.03)
            if fault == "watch lags":
                time.sleep(3 * size)
            elif fault == "watch expires":
                self._chunk(json.dumps({"type": "ERROR", "object": _status(410)}).encode() + b"\n")
                break
            elif fault:
                self._chunk(line[: 1 + int(size * (len(line) - 1))])
                self._fail("drop" if fault == "watch is cut" else "half-close")
                return
            self._chunk(line)
        self._chunk(b"")
