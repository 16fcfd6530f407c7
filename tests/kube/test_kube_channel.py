"""Writes share one HTTP/2 connection and watches another, and go over HTTP/1.1 where that fails."""

import socket
import time

import pytest
from kube_mock import Proxy, Request, event, thing
from kube_probe import BACKGROUND, DECISION, URGENT

from testbed import wait_for


@pytest.fixture
def protocol():
    return "h2"


def protocols(server):
    return [request.protocol for request in server.seen]


def test_a_long_queue_drains_over_one_connection(connect, server):
    server.answer = Request.reply
    probe = connect()
    probe.send("POST", "/a", body="{}", priority=DECISION, times=400)
    probe.send("POST", "/b", body="{}", priority=BACKGROUND, times=100)
    for _ in range(500):
        probe.expect("REPLY", status=200)
    assert (protocols(server), len(server.sockets)) == (["h2"] * 500, 1)


def test_watches_share_another_and_resume_when_it_is_lost(connect, server):
    probe = connect(clock_speed=10)
    probe.send("POST", "/things")
    write = server.next()
    watches = []
    for i in range(10):
        probe.follow(f"/things{i}")
        server.next_list().page()
        watches.append(server.next_watch("10"))
        watches[-1].stream(event("ADDED", thing("a", "11")))
        probe.expect_list()
        probe.expect_event("PUT", "a")
    assert len({each.connection for each in watches} - {write.connection}) == 1
    watches[0].cut()
    assert {server.next_watch("11").path for _ in watches} == {each.path for each in watches}
    assert not write.is_abandoned()


def test_what_is_urgent_stays_off_it(connect, server):
    server.answer = Request.reply
    connect().call("PUT", "/lease", priority=URGENT)
    assert protocols(server) == ["http/1.1"]


def test_the_servers_path_is_kept(connect, server):
    connect(cluster={"server": f"{server.url}/k8s/one/"}).send("POST", "/things")
    request = server.next()
    assert (request.target, request.protocol) == ("/k8s/one/things", "h2")
    assert request.headers["Host"] == f"127.0.0.1:{server.port}"


@pytest.mark.parametrize("protocol", ["http/1.1"])
def test_a_server_without_it_is_asked_once(connect, server):
    server.answer = Request.reply
    probe = connect()
    for _ in range(5):
        assert probe.call("POST", "/things")["status"] == 200
    assert (protocols(server), len(server.sockets)) == (["http/1.1"] * 5, 2)


def test_a_long_answer_comes_whole(connect, server):
    body = {"a": "x" * 6_000_000}
    server.answer = lambda request: request.reply(200, body)
    assert connect().call("GET", "/things")["object"] == body


def test_what_the_server_has_no_room_for_goes_around(connect, server):
    server.most_streams = 2
    probe = connect()
    probe.send("POST", "/first")
    server.next().reply()
    probe.expect("REPLY", status=200)
    probe.send("POST", "/things", times=5)
    assert sorted(server.next().protocol for _ in range(5)) == ["h2"] * 2 + ["http/1.1"] * 3


@pytest.mark.parametrize(("cuts_streams", "lost"), [(True, 1), (False, 3)])
def test_what_is_lost_unanswered_is_sent_once_more(connect, server, cuts_streams, lost):
    server.cuts_streams = cuts_streams
    probe = connect()
    probe.send("POST", "/things", body="{}", times=3)
    first, *others = (server.next() for _ in range(3))
    first.cut()
    again = [server.next() for _ in range(lost)]
    assert {(each.protocol, each.body) for each in again} == {("http/1.1", b"{}")}
    again.pop().cut()
    probe.expect("REPLY", status=0)
    for request in again or others:
        request.reply(201)
        probe.expect("REPLY", status=201)
    assert server.is_quiet()


@pytest.mark.parametrize("cuts_streams", [True, False])
def test_an_answer_that_breaks_off_is_no_answer(connect, server, cuts_streams):
    server.cuts_streams = cuts_streams
    probe = connect()
    probe.send("POST", "/things")
    request = server.next()
    request.stream(b"{")
    request.cut()
    probe.expect("REPLY", status=0, problem="the answer broke off")
    assert server.is_quiet()


def test_a_connection_that_died_idle_is_replaced(connect, server):
    server.answer = Request.reply
    probe = connect()
    probe.call("POST", "/things")
    socket.socket.shutdown(server.sockets[0], socket.SHUT_RDWR)

    def is_back():
        assert probe.call("POST", "/things")["status"] == 200
        return server.seen[-1].protocol == "h2"

    wait_for(is_back, "a new connection")
    assert server.seen[-1].connection != server.seen[0].connection


def test_a_connection_that_never_answered_is_not_dialled_again_at_once(connect, server):
    probe = connect()
    probe.send("POST", "/things")
    server.next().cut()
    server.next().reply()
    probe.expect("REPLY", status=200)
    probe.send("POST", "/things")
    assert server.next().protocol == "http/1.1"


def test_a_silent_connection_is_given_up(connect, server):
    probe = connect(clock_speed=50)
    probe.send("POST", "/ignored")
    server.next()
    probe.expect("REPLY", status=0, problem="the server did not finish answering within 65 s")
    wait_for(lambda: server.sockets[0].fileno() < 0, "the connection to close")


def test_a_stuck_connection_is_found_out_by_a_ping(connect, server):
    proxy = Proxy(server.port)
    probe = connect(cluster={"proxy-url": f"http://{proxy.address}"}, clock_speed=4)
    server.answer = Request.reply
    probe.call("POST", "/things")
    proxy.stuck += proxy.clients
    # Well before its own deadline, which would give status 0.
    assert probe.call("POST", "/things")["status"] == 200
    assert protocols(server) == ["h2", "http/1.1"]


def test_a_quiet_watch_outlasts_many_pings(connect, server):
    probe = connect(clock_speed=50)
    probe.follow("/things")
    server.next_list().page()
    probe.expect_list()
    watch = server.next_watch("10")
    time.sleep(1)
    watch.stream(event("ADDED", thing("a", "11")))
    probe.expect_event("PUT", "a")


def test_watches_start_on_a_new_connection_after_a_relist(connect, server):
    probe = connect()
    probe.follow("/things")
    server.next_list().page()
    before = server.next_watch("10")
    probe.tell("relist")
    server.next_list().page()
    assert server.next_watch("10").connection != before.connection


def test_one_requests_deadline_costs_no_other_its_answer(connect, server):
    probe = connect(clock_speed=10)
    probe.send("POST", "/old", tag="old")
    server.next()
    time.sleep(3.5)
    probe.send("POST", "/young", tag="young")
    young = server.next()
    probe.expect("REPLY", tag="old", status=0)
    young.reply(201)
    probe.expect("REPLY", tag="young", status=201)
    assert len(server.seen) == 2


def test_it_is_not_tried_through_a_proxy_that_speaks_tls(connect, server):
    # The proxy is not trusted, so each try is one connection.
    probe = connect(cluster={"server": "https://localhost:1", "proxy-url": server.url})
    assert probe.call("POST", "/things")["status"] == 0
    assert next(server.numbers) == 1
