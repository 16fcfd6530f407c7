"""Oversized, slow and too many requests are refused, by the server and by the webhook."""

import contextlib
import http.client
import json
import select
import socket
import ssl

import pytest

from testbed import Cluster, Scheduler, queue, wait_for
from testbed.process import LOOPBACK

REVIEW = json.dumps({"request": {"uid": "1"}})
DESCRIPTORS = 300  # A server takes a third of them.


class Door:
    """One of the two listeners, and a request that it answers with 200."""

    def __init__(self, port, tls=None):
        self.port, self.tls = port, tls
        self.start = "POST /validate" if tls else "GET /healthz"
        self.start += " HTTP/1.1\r\nHost: localhost\r\n"
        self.body = REVIEW if tls else ""
        self.opened = contextlib.ExitStack()

    def send(self, text=""):
        peer = socket.create_connection((LOOPBACK, self.port), timeout=30)
        peer = self.tls.wrap_socket(peer, server_hostname=LOOPBACK) if self.tls else peer
        peer.sendall(text.encode())
        return self.opened.enter_context(peer)

    def request(self):
        return f"{self.start}Content-Length: {len(self.body)}\r\n\r\n{self.body}"

    def works(self):
        with self.send(self.request()) as peer:
            return status(peer) == 200


def status(peer):
    with http.client.HTTPResponse(peer) as response:
        response.begin()
        response.read()
        return response.status


def has_news(peer, seconds=0):
    """Whether an answer has come. TLS also sends what is none."""
    if not select.select([peer], [], [], seconds)[0]:
        return None
    peer.setblocking(False)
    try:
        return peer.recv(4096).decode() or "closed"
    except ssl.SSLWantReadError:
        return None
    finally:
        peer.settimeout(30)


@pytest.fixture(scope="module")
def scheduler(allot):
    with Cluster(controllers=False, kubelet=False) as cluster:
        cluster.install_allot()
        cluster.api.create_all(queue(f"team-{i}", quota=1) for i in range(100))
        running = Scheduler(cluster, webhook=True)
        running.launcher = ["prlimit", f"--nofile={DESCRIPTORS}", "--"]
        with running:
            yield running


def webhook_of(scheduler):
    tls = ssl.create_default_context()
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return Door(scheduler.webhook_port, tls)


@pytest.fixture
def doors(scheduler):
    server, webhook = Door(scheduler.port), webhook_of(scheduler)
    with server.opened, webhook.opened:
        yield server, webhook
        assert server.works() and webhook.works()


def test_a_large_body_is_refused_before_it_is_sent(doors):
    for door in doors:
        assert status(door.send(f"{door.start}Content-Length: {8 << 20}\r\n\r\n")) == 413


def test_a_large_header_is_refused_before_it_ends(doors):
    for door in doors:
        assert status(door.send(f"{door.start}Padding: {'x' * 17000}")) in (400, 413)


def test_a_request_that_trickles_is_refused_and_an_idle_connection_is_kept(doors):
    idle = [door.send(door.request()) for door in doors]
    assert [status(peer) for peer in idle] == [200, 200]
    slow = [door.send(f"{door.start}Padding: ") for door in doors]
    for _ in range(200):
        for peer in slow[:]:
            if answer := has_news(peer, 0.1):
                assert answer.startswith("HTTP/1.1 408")
                slow.remove(peer)
            else:
                peer.sendall(b"x")
    assert not slow
    for door, peer in zip(doors, idle, strict=True):
        peer.sendall(door.request().encode())
        assert status(peer) == 200


def test_hoarded_connections_give_way_to_a_new_one(doors):
    for door in doors:
        oldest = [door.send() for _ in range(3)]
        for _ in range(DESCRIPTORS // 3):
            door.opened.enter_context(socket.create_connection((LOOPBACK, door.port)))
        assert door.works()
        assert [status(peer) for peer in oldest] == [429] * 3


def test_unfinished_bodies_cannot_fill_the_memory(doors):
    _, webhook = doors
    start = f"{webhook.start}Content-Length: {7 << 20}\r\n\r\n"
    hoard = [webhook.send(start + " " * (size << 20)) for size in [6] + [4] * 15]
    assert status(hoard[0]) == 429


def test_a_flood_of_scrapes_is_refused_and_health_is_not(scheduler):
    assert 429 in (scheduler.get("/metrics")[0] for _ in range(20000))
    assert scheduler.get("/healthz")[0] == 200
    wait_for(lambda: scheduler.get("/metrics")[0] == 200, "a scrape to be answered again")
