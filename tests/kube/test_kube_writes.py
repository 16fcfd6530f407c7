"""Requests: their form, their order and their retries."""

import threading
from collections import Counter

import pytest
from kube_mock import BOTH_PROTOCOLS, Request, Server, status
from kube_probe import BACKGROUND, DECISION, URGENT

from testbed import wait_for


@BOTH_PROTOCOLS
def test_a_reused_handle_carries_nothing_over(connect, server):
    probe = connect({"token": "t"})
    large = '{"a":"' + "x" * 2_000_000 + '"}'
    for method, content_type, body in [
        ("POST", "application/json", large),
        ("GET", None, None),
        ("PATCH", "application/merge-patch+json", '{"é":null}'),
        ("DELETE", None, None),
        ("DELETE", "application/json", "{}"),
        ("PUT", "application/json", ""),
    ]:
        probe.send(method, "/things?a=b", content_type=content_type, body=body, tag=method)
        request = server.next()
        assert (request.method, request.target, request.token) == (method, "/things?a=b", "t")
        assert (request.headers["Content-Type"], request.headers["Expect"]) == (content_type, None)
        assert (request.body.decode(), request.protocol) == (body or "", server.protocol)
        assert request.connection == server.seen[0].connection
        request.reply(201, {"unwanted": True})
        probe.expect("REPLY", tag=method, status=201, object=None, problem=None)


@pytest.mark.parametrize(
    ("name", "escaped"),
    [
        ("a.b-c_1", "a.b-c_1"),
        ("a/b?c#d e%\r\né", "a%2Fb%3Fc%23d%20e%25%0D%0A%C3%A9"),
        ("..", "%2E%2E"),
    ],
)
@BOTH_PROTOCOLS
def test_no_name_changes_a_request(connect, server, name, escaped):
    connect().send("DELETE", "/things/", name=name)
    assert server.next().target == f"/things/{escaped}"


@pytest.mark.parametrize(
    ("code", "body", "reply"),
    [
        (200, {"a": [1]}, {"status": 200, "object": {"a": [1]}, "problem": None}),
        (200, b"<html>", {"status": 0, "object": None}),
        (
            409,
            status(409, "AlreadyExists", "taken"),
            {"reason": "AlreadyExists", "problem": "taken"},
        ),
        (500, b"", {"status": 500, "reason": None, "problem": "the server answered 500"}),
        (307, b"", {"status": 307}),
    ],
)
@BOTH_PROTOCOLS
def test_an_answer_is_the_callers_to_judge(connect, server, code, body, reply):
    server.answer = lambda request: request.reply(code, body, Location=f"{server.url}/elsewhere")
    probe = connect()
    probe.send("POST", "/things", body="{}", wants_object=True)
    probe.expect("REPLY", **reply)
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("code", "headers", "attempts"),
    [
        (429, {"Retry_After": 1}, 11),
        (503, {"Retry_After": 1}, 11),
        (429, {}, 4),
        (429, {"Retry_After": 25}, 3),
        (429, {"Retry_After": 10**18}, 1),
        (409, {"Retry_After": 1}, 1),
    ],
)
@BOTH_PROTOCOLS
def test_retries_are_bounded(connect, server, code, headers, attempts):
    server.answer = lambda request: request.reply(code, b"later", **headers)
    assert connect(clock_speed=40).call("POST", "/things", body="{}")["status"] == code
    assert [request.body for request in server.seen] == [b"{}"] * attempts


@BOTH_PROTOCOLS
def test_a_retry_waits_as_told(connect, server):
    probe = connect(clock_speed=10)
    probe.send("POST", "/things", body="{}")
    server.next().reply(429, Retry_After=3)
    server.next().reply(201)
    probe.expect("REPLY", status=201)
    assert server.seen[1].arrived - server.seen[0].arrived >= 0.3


@BOTH_PROTOCOLS
def test_a_refusal_by_a_disruption_budget_is_final(connect, server):
    status = b'{"kind": "Status", "details": {"causes": [{"reason": "DisruptionBudget"}]}}'
    server.answer = lambda request: request.reply(429, status, Retry_After=1)
    assert connect(clock_speed=40).call("POST", "/eviction", body="{}")["status"] == 429
    assert len(server.seen) == 1


def test_no_answer_is_status_zero(connect, server):
    probe = connect(clock_speed=50)
    probe.send("POST", "/cut", body="{}")
    server.next().cut()
    probe.expect("REPLY", status=0)
    probe.send("POST", "/ignored", body="{}")
    probe.expect("REPLY", status=0, problem="the server did not finish answering within 65 s")
    assert [request.path for request in server.seen] == ["/cut", "/ignored"]


def test_connections_that_died_idle_cost_no_request(connect, server):
    probe = connect()
    server.farewell = threading.Event()
    probe.send("POST", "/things", body="{}", times=32)
    for request in [server.next() for _ in range(32)]:
        request.reply()
        probe.expect("REPLY", status=200)
    server.farewell.set()
    wait_for(lambda: all(each.fileno() < 0 for each in server.sockets), "the connections to close")
    server.answer, server.farewell = Request.reply, None
    for _ in range(8):
        probe.send("POST", "/things", body="{}")
        probe.expect("REPLY", status=200)
    assert len(server.seen) == 40


@BOTH_PROTOCOLS
def test_priorities(connect, server):
    probe = connect()
    for i in range(34):
        probe.send("POST", f"/decision/{i}", priority=DECISION)
    running = [server.next() for _ in range(32)]
    assert {request.path for request in running} == {f"/decision/{i}" for i in range(32)}
    for i in range(18):
        probe.send("POST", f"/background/{i}", priority=BACKGROUND)
    probe.send("PUT", "/lease", priority=URGENT)
    assert server.next().path == "/lease"
    assert server.is_quiet()

    running.pop().reply()
    assert server.next().path == "/decision/32"
    assert server.is_quiet()
    running.pop().reply()
    started = {request.path: request for request in [server.next() for _ in range(17)]}
    assert started.keys() == {"/decision/33", *(f"/background/{i}" for i in range(16))}
    assert server.is_quiet()
    started["/background/3"].reply()
    assert server.next().path == "/background/16"


def test_a_long_queue_drains_over_few_connections(connect):
    with Server() as server:
        server.answer = Request.reply
        probe = connect(cluster={"server": server.url})
        wanted = {"decision": 9000, "background": 1000}
        probe.send("POST", "/a", body="{}", priority=DECISION, tag="decision", times=9000)
        probe.send("POST", "/b", body="{}", priority=BACKGROUND, tag="background", times=1000)
        assert Counter(probe.expect("REPLY", status=200)["tag"] for _ in range(10000)) == wanted
        assert probe.is_quiet()
        assert len(server.seen) == 10000
        assert len(server.sockets) <= 32 + 16


@BOTH_PROTOCOLS
def test_closing_abandons_everything(connect, server):
    probe = connect()
    probe.follow("/things")
    probe.send("POST", "/things", body="{}", times=50000)
    for _ in range(33):
        server.next()
    probe.send("POST", "/things", body="{}", times=1000)
    probe.follow("/late")
    probe.close()
    probe.expect("EXITED")


def test_a_client_that_only_reads_sends_nothing_else(connect, server):
    probe = connect(read_only=True)
    for method in ("POST", "PUT", "PATCH", "DELETE"):
        probe.send(method, "/things")
        probe.expect("REPLY", status=0, problem="this process only reads")
    probe.send("GET", "/things")
    assert (server.next().method, len(server.seen)) == ("GET", 1)
