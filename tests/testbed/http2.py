"""HTTP/2 in front of a handler that speaks HTTP/1.1, so that one mock can serve both."""

import contextlib
import http.client
import io
import select
import socket
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes

PROTOCOLS = ["h2", "http/1.1"]


def _readable(sockets: list[socket.socket]) -> list[socket.socket]:
    """A storm has more descriptors than select() can take."""
    poll = select.poll()
    for each in sockets:
        poll.register(each, select.POLLIN)
    ready = dict(poll.poll())
    return [each for each in sockets if each.fileno() in ready]


@dataclass
class _Stream:
    headers: dict[str, str]
    body: bytes = b""
    inner: socket.socket | None = None  # To its handler, from the request's end to the answer's.
    heard: bytearray = field(default_factory=bytearray)  # From the handler, and not read yet.
    payload: bytearray = field(default_factory=bytearray)  # Of the answer, and not passed on yet.
    length: int | None = None  # Of the answer, unless it is chunked.
    begun: bool = False
    whole: bool = False

    def read_head(self) -> list[tuple[str, str]] | None:
        if self.begun or b"\r\n\r\n" not in self.heard:
            return None
        head = io.BytesIO(self.heard)
        status = head.readline().split()[1].decode()
        headers = http.client.parse_headers(head)
        del self.heard[: head.tell()]
        self.begun = True
        self.length = None if headers["Transfer-Encoding"] else int(headers["Content-Length"])
        del headers["Transfer-Encoding"]
        return [(":status", status), *headers.items()]

    def read_body(self) -> None:
        if self.length is not None:
            self.length -= len(self.heard)
            self.payload += self.heard
            self.heard.clear()
            self.whole = not self.length
        while (start := self.heard.find(b"\r\n") + 2) > 1:
            size = int(self.heard[:start], 16)
            if len(self.heard) < start + size + 2:
                return
            self.payload += self.heard[start : start + size]
            del self.heard[: start + size + 2]
            self.whole = not size


@dataclass
class Bridge:
    """One connection. Each request goes to `handle`, on a socket and a thread of its own.

    A handler that hangs up without a whole answer ends the connection if `is_fatal()`, and else
    its stream alone. A client that resets a stream hangs up on its handler.
    """

    client: ssl.SSLSocket
    handle: Callable[[socket.socket], object]
    is_fatal: Callable[[], bool]
    most_streams: int = 100
    _streams: dict[int, _Stream] = field(default_factory=dict)

    def serve(self) -> None:
        self._h2 = H2Connection(H2Configuration(client_side=False, header_encoding="latin-1"))
        self._h2.initiate_connection()
        self._h2.update_settings({SettingCodes.MAX_CONCURRENT_STREAMS: self.most_streams})
        with contextlib.suppress(OSError, ProtocolError):
            while True:
                self._take_turn()
        for number in [*self._streams]:
            self._forget(number)

    def _take_turn(self) -> None:
        self.client.sendall(self._h2.data_to_send())
        inner = {s.inner: n for n, s in self._streams.items() if s.inner and not s.payload}
        for ready in [self.client] if self.client.pending() else _readable([self.client, *inner]):
            if ready is self.client:
                self._hear_client()
            elif inner[ready] in self._streams:
                self._hear_handler(inner[ready], ready)
        for number, stream in [*self._streams.items()]:
            self._pass_on(number, stream)

    def _hear_client(self) -> None:
        if not (data := self.client.recv(1 << 16)):
            raise ConnectionResetError
        for event in self._h2.receive_data(data):
            if isinstance(event, events.RequestReceived):
                self._streams[event.stream_id] = _Stream({str(k): str(v) for k, v in event.headers})
            elif isinstance(event, events.DataReceived):
                self._streams[event.stream_id].body += event.data
                self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.StreamEnded):
                self._hand_over(self._streams[event.stream_id])
            elif isinstance(event, events.StreamReset) and event.stream_id in self._streams:
                self._forget(event.stream_id)

    def _hand_over(self, stream: _Stream) -> None:
        headers = stream.headers
        lines = [f"{headers[':method']} {headers[':path']} HTTP/1.1"]
        lines += [f"Host: {headers[':authority']}"]
        lines += [f"{name}: {value}" for name, value in headers.items() if name[0] != ":"]
        stream.inner, theirs = socket.socketpair()

        def run() -> None:
            with theirs, contextlib.suppress(OSError):
                self.handle(theirs)

        threading.Thread(target=run, daemon=True).start()
        stream.inner.sendall("\r\n".join([*lines, "", ""]).encode("latin-1") + stream.body)

    def _hear_handler(self, number: int, inner: socket.socket) -> None:
        with contextlib.suppress(ConnectionResetError):
            if data := inner.recv(1 << 20):
                self._streams[number].heard += data
                return
        if self.is_fatal():
            raise ConnectionResetError
        self._h2.reset_stream(number)
        self._forget(number)

    def _pass_on(self, number: int, stream: _Stream) -> None:
        if head := stream.read_head():
            self._h2.send_headers(number, head)
        if stream.begun:
            stream.read_body()
        while stream.payload and (room := self._h2.local_flow_control_window(number)):
            size = min(room, self._h2.max_outbound_frame_size)
            self._h2.send_data(number, bytes(stream.payload[:size]))
            del stream.payload[:size]
        if stream.whole and not stream.payload:
            self._h2.end_stream(number)
            self._forget(number)

    def _forget(self, number: int) -> None:
        if inner := self._streams.pop(number).inner:
            inner.close()
