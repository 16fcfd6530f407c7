"""An API server on loopback whose every answer the test gives by hand."""

import contextlib
import itertools
import json
import queue
import select
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from kube_probe import PATIENCE

from testbed import http2

BOTH_PROTOCOLS = pytest.mark.parametrize("protocol", http2.PROTOCOLS)


def thing(name, version="1", **fields):
    return {"metadata": {"name": name, "resourceVersion": version}, **fields}


def status(code, reason="", message="refused", **details):
    return {
        "kind": "Status",
        "code": code,
        "reason": reason,
        "message": message,
        "details": details,
    }


def event(kind, obj):
    return json.dumps({"type": kind, "object": obj}).encode() + b"\n"


class Request:
    """One request. Its connection's thread waits while the test answers, from any thread."""

    def __init__(self, handler):
        url = urlsplit(handler.path)
        self.method, self.target, self.headers = handler.command, handler.path, handler.headers
        self.path, self.query = url.path, dict(parse_qsl(url.query, keep_blank_values=True))
        self.body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        self.token = handler.headers.get("Authorization", "").removeprefix("Bearer ")
        self.connection, self.user, self.protocol = handler.client_address
        self.arrived = time.monotonic()
        self.finished = threading.Event()
        self._handler = handler
        self._streaming = False

    def _write(self, data):
        # The client may hang up on an answer that it dislikes.
        with contextlib.suppress(OSError):
            self._handler.connection.sendall(data)

    def reply(self, code=200, body=b"{}", **headers):
        if not isinstance(body, bytes):
            body = json.dumps(body, separators=(",", ":")).encode()
        lines = [f"HTTP/1.1 {code} X", f"Content-Length: {len(body)}"]
        lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
        self._write("\r\n".join([*lines, "", ""]).encode() + body)
        self.finished.set()

    def page(self, items=(), version="10", more=""):
        assert "watch" not in self.query
        metadata = {"resourceVersion": version, "continue": more}
        self.reply(200, {"kind": "ThingList", "metadata": metadata, "items": list(items)})

    def stream(self, *chunks):
        if not self._streaming:
            self._write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        self._streaming = True
        for chunk in chunks:
            self._write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def end(self):
        self.stream(b"")
        self.finished.set()

    def cut(self):
        self._handler.close_connection = True
        self.finished.set()

    def is_abandoned(self):
        """Whether the client has closed the connection."""
        return bool(select.select([self._handler.connection], [], [], 0)[0])


class _Handler(BaseHTTPRequestHandler):
    """Its `client_address` is the connection's number, user and protocol."""

    protocol_version = "HTTP/1.1"

    def _serve(self):
        request = Request(self)
        self.server.seen.append(request)
        self.server.answer(request)
        request.finished.wait()
        if farewell := self.server.farewell:
            self.close_connection = True
            farewell.wait(PATIENCE)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Requests wait for `next()`, unless `answer` is replaced. `seen` has them all."""

    request_queue_size = 256
    farewell = None  # an Event: connections idle after one answer, and close when it is set
    cuts_streams = False  # in HTTP/2 a cut ends only its stream, not the connection
    most_streams = 100

    def __init__(self, pair=None, client_ca=None, protocol="http/1.1"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tls, self.server_names = None, []
        if pair:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(pair.cert, pair.key)
            self.tls.load_verify_locations(client_ca)
            self.tls.set_alpn_protocols([protocol, "http/1.1"])
            self.tls.verify_mode = ssl.CERT_OPTIONAL
            self.tls.sni_callback = lambda _, name, __: self.server_names.append(name)
        self.protocol = protocol
        self.port = self.server_address[1]
        self.url = f"{'https' if pair else 'http'}://127.0.0.1:{self.port}"
        self.numbers, self.sockets, self.seen = itertools.count(), [], []
        self._waiting = queue.Queue()
        self.answer = self.hold = self._waiting.put
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, connection, _):
        number, user = next(self.numbers), None
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True)
            if certificate := connection.getpeercert():
                user = certificate["subject"][0][0][1]
        self.sockets.append(connection)
        with connection:
            if self.tls and connection.selected_alpn_protocol() == "h2":
                http2.Bridge(
                    connection,
                    lambda inner: _Handler(inner, (number, user, "h2"), self),
                    lambda: not self.cuts_streams,
                    self.most_streams,
                ).serve()
            else:
                _Handler(connection, (number, user, "http/1.1"), self)
            if self.tls:
                # Like the API server, send TLS's farewell and wait for none.
                with contextlib.suppress(OSError):
                    connection.setblocking(False)
                    connection.unwrap()

    def handle_error(self, *_):
        """Refused handshakes and broken connections are what the tests are about."""

    def next(self) -> Request:
        return self._waiting.get(timeout=PATIENCE)

    def next_watch(self, version) -> Request:
        request = self.next()
        assert (request.query.get("watch"), request.query["resourceVersion"]) == ("true", version)
        return request

    def next_list(self) -> Request:
        """The first page of a consistent list."""
        request = self.next()
        assert not {"watch", "continue", "resourceVersion"} & request.query.keys(), request.target
        return request

    def is_quiet(self, seconds=0.2):
        time.sleep(seconds)
        return self._waiting.empty()

    def __exit__(self, *_):
        self.shutdown()
        for connection in self.sockets:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        for request in self.seen:
            request.cut()
        self.server_close()


class Proxy:
    """An HTTP or SOCKS5 proxy that joins four clients to `port`, whatever they ask for.

    It passes nothing on for those of its `clients` that are `stuck`.
    """

    def __init__(self, port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(PATIENCE)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.asked, self.clients, self.stuck = b"", [], []
        for _ in range(4):
            threading.Thread(target=self._serve, args=(port,), daemon=True).start()

    def _serve(self, port):
        with (
            contextlib.suppress(OSError),
            self._listener.accept()[0] as client,
            socket.create_connection(("127.0.0.1", port)) as server,
        ):
            self.clients.append(client)
            self.asked = client.recv(4096)
            if self.asked.startswith(b"\x05"):
                client.sendall(b"\x05\x00")
                self.asked = client.recv(4096)
                client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            else:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while ready := select.select([client, server], [], [], PATIENCE)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                if client not in self.stuck:
                    (server if ready[0] is client else client).sendall(data)
