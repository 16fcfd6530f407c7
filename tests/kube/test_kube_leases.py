"""Leases, and the fence around the requests of a term."""

import json
import re
import signal
import threading
import time

import pytest
from kube_mock import BOTH_PROTOCOLS, Server, event, status, thing
from kube_probe import BACKGROUND

from testbed import wait_for

FENCED = "this process no longer holds the Lease"
NOTE = "allot.scheduler/note"
BRIEF = {"duration_ms": 1000, "deadline_ms": 700, "retry_ms": 50}
# Nothing happens by the passing of time.
LASTING = {"duration_ms": 600_000, "deadline_ms": 400_000, "retry_ms": 80_000}


class Store:
    """Keeps one Lease as the API server does. All other requests wait for the test."""

    def __init__(self, server):
        self.lease, self.version, self.writes = None, 0, []
        self.refusal = None  # a status code for every request
        self.lose_answers = 0  # of so many writes, which succeed
        self._server, self._lock = server, threading.RLock()
        server.answer = self._answer

    def put(self, holder, seconds=1, **metadata):
        spec = {"holderIdentity": holder, "leaseDurationSeconds": seconds}
        # A clock that is far behind must not make it look expired.
        spec["renewTime"] = f"1999-01-01T00:00:00.{self.version:06}Z"
        self._store({"metadata": {"name": "allot", **metadata}, "spec": spec})

    def holder(self):
        return self.lease and self.lease["spec"]["holderIdentity"]

    def _store(self, lease):
        with self._lock:
            self.version += 1
            lease["metadata"]["resourceVersion"] = str(self.version)
            self.lease = lease

    def _answer(self, request):
        if "/leases" not in request.path:
            return self._server.hold(request)
        with self._lock:
            if self.refusal:
                return request.reply(self.refusal, status(self.refusal), Retry_After=60)
            if not self.lease and request.method != "POST":
                return request.reply(404, status(404, "NotFound"))
            if request.method == "GET":
                return request.reply(200, self.lease)
            body = json.loads(request.body)
            if self.lease and body["metadata"].get("resourceVersion") != str(self.version):
                return request.reply(409, status(409, "Conflict"))
            self._store(body)
            self.writes.append(request)
            if self.lose_answers:
                self.lose_answers -= 1
                return request.reply(500, status(500))
            return request.reply(200, body)


@pytest.fixture
def server(authority, serving_pair, protocol):
    """HTTP/1.1 has no TLS: so many handshakes would eat up a brief term on a busy machine."""
    with Server(serving_pair if protocol == "h2" else None, authority.cert, protocol) as running:
        yield running


@pytest.fixture
def store(server):
    return Store(server)


def until(probe, kind, wanted=lambda _: True):
    """Passes over other messages. A Lease yields many, so the wait has a bound of its own."""
    deadline = time.monotonic() + 20
    while (message := probe.next())["type"] != kind or not wanted(message):
        assert time.monotonic() < deadline, message
    return message


def lead(probe, **timing):
    probe.tell("contend", **timing)
    return until(probe, "LEASE", lambda message: message["term"])["term"]


def lose(probe):
    return until(probe, "LEASE", lambda message: not message["term"])["problem"]


def others(server):
    return [each for each in server.seen if "/leases" not in each.path]


def test_it_creates_renews_and_releases_and_keeps_what_others_added(connect, store):
    probe = connect()
    term = lead(probe, **LASTING)
    spec = store.lease["spec"]
    assert (store.holder(), spec["leaseDurationSeconds"], spec["leaseTransitions"]) == (
        "me",
        600,
        0,
    )
    for key in ("acquireTime", "renewTime"):
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", spec[key])

    store.put("me", 600, labels={"team": "a"})
    probe.tell("note", note="hello")
    assert until(probe, "LEASE", lambda m: "annotations" in m["object"]["metadata"])["term"] == term
    probe.tell("resign")
    assert "problem" not in until(probe, "LEASE_END")
    metadata = store.lease["metadata"]
    assert (store.holder(), metadata["labels"]) == ("", {"team": "a"})
    assert metadata["annotations"] == {NOTE: "hello"}


@pytest.mark.parametrize("deleted", [False, True])
def test_it_waits_out_the_holders_own_duration_from_the_last_change(connect, store, deleted):
    store.put("other")
    probe = connect()
    probe.tell("contend", **LASTING | {"retry_ms": 50})
    until(probe, "LEASE")
    time.sleep(0.4)
    changed = time.monotonic()
    store.put("other")
    # The holder may not know yet that it is gone.
    store.lease = None if deleted else store.lease
    until(probe, "LEASE", lambda message: message["term"])
    assert store.writes[0].arrived - changed >= 1


def test_a_hint_has_it_take_a_released_lease_and_yield_a_stolen_one(connect, store):
    store.put("other", 600)
    probe = connect()
    probe.tell("contend", **LASTING)
    assert until(probe, "LEASE")["term"] == 0
    store.put("")
    probe.tell("hint", version=str(store.version))
    assert until(probe, "LEASE", lambda m: m["term"])["object"]["spec"]["leaseTransitions"] == 1
    store.put("thief", 600)
    probe.tell("hint", version=str(store.version))
    assert lose(probe) == "another process has taken it"
    probe.tell("resign")
    until(probe, "LEASE_END")
    assert store.holder() == "thief"


def test_a_term_outlasts_lost_answers_and_a_deleted_lease(connect, store):
    probe = connect()
    store.lose_answers = 1
    term = lead(probe, **LASTING | {"retry_ms": 50})
    store.lose_answers = 3
    wait_for(lambda: not store.lose_answers, "three renewals")
    store.lease = None
    wait_for(store.holder, "it to be made again")
    probe.tell("note", note="later")
    assert until(probe, "LEASE", lambda m: "later" in json.dumps(m))["term"] == term


@BOTH_PROTOCOLS
def test_at_the_deadline_nothing_starts_or_goes_on(connect, server, store):
    probe = connect()
    term = lead(probe, **BRIEF)
    probe.send("POST", "/paused", term=term, tag="paused")
    server.next().reply(429, status(429), Retry_After=2)
    retry_due = time.monotonic() + 2.5
    # Five more than the lane is wide.
    probe.send("POST", "/queued", term=term, times=21, priority=BACKGROUND)
    under_way = [server.next() for _ in range(16)]
    for request in under_way:
        assert 0 < int(request.query["timeout"].removesuffix("ms")) <= 850
    store.refusal = 500

    assert lose(probe) == "it was not renewed in time"
    probe.send("POST", "/late", term=term, tag="late")
    replies = [until(probe, "REPLY") for _ in range(23)]
    assert {(each["status"], each["problem"]) for each in replies} == {(0, FENCED)}
    wait_for(lambda: all(each.is_abandoned() for each in under_way), "the connections to close")

    store.refusal = None
    later = until(probe, "LEASE", lambda message: message["term"])["term"]
    probe.send("POST", "/stale", term=term)
    assert until(probe, "REPLY")["problem"] == FENCED
    probe.send("POST", "/fresh", term=later)
    assert server.next().path == "/fresh"
    time.sleep(max(0, retry_due - time.monotonic()))
    assert len(others(server)) == 18


@BOTH_PROTOCOLS
def test_a_frozen_holder_wakes_up_to_send_nothing(connect, server, store):
    probe = connect()
    term = lead(probe, **BRIEF)
    probe.send("POST", "/things", term=term, times=30, priority=BACKGROUND)
    under_way = [server.next() for _ in range(16)]
    probe.process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(0.8)
        # Each answer makes room for another request, and is there before any timer can fire.
        for request in under_way:
            request.reply(201)
        store.put("other", 600)
    finally:
        probe.process.send_signal(signal.SIGCONT)
    assert sum(until(probe, "REPLY").get("problem") == FENCED for _ in range(30)) >= 14
    assert server.is_quiet()
    assert (len(others(server)), store.holder()) == (16, "other")


@pytest.mark.parametrize("protocol", ["h2"])
def test_a_refusal_of_its_repeat_leaves_a_lost_write_in_doubt(connect, server, store):
    probe = connect()
    term = lead(probe, **LASTING)
    probe.send("POST", "/binding", term=term)
    server.next().cut()
    server.next().reply(500, status(500))
    assert until(probe, "REPLY")["status"] == 500
    probe.tell("resign")
    assert "may still take effect" in until(probe, "LEASE_END")["problem"]
    assert store.holder() == "me"


@pytest.mark.parametrize("answered", [True, False])
@BOTH_PROTOCOLS
def test_it_releases_only_once_no_write_can_take_effect(connect, server, store, answered):
    probe = connect()
    probe.send("POST", "/binding", term=lead(probe, **LASTING))
    request = server.next()
    probe.tell("resign")
    assert server.is_quiet()
    assert store.holder() == "me"
    if answered:
        request.reply(201)
    else:
        request.stream(b"{")
        request.cut()
    ending = until(probe, "LEASE_END").get("problem")
    doubt = "a write that got no answer may still take effect"
    assert (store.holder(), ending) == (("", None) if answered else ("me", doubt))


def test_a_receiver_that_hangs_loses_the_lease(connect, store):
    probe = connect()
    term = lead(probe, **BRIEF, stall_limit_ms=200)
    probe.tell("pause")
    time.sleep(0.5)
    renewals = len(store.writes)
    time.sleep(0.6)
    assert len(store.writes) == renewals
    probe.tell("resume")
    assert lose(probe) == "it was not renewed in time"
    assert until(probe, "LEASE", lambda message: message["term"])["term"] > term


def test_a_relist_ends_every_watch_and_wait_and_lists_consistently(connect, server):
    probe = connect()
    probe.follow("/things", tag="things", tells_recovery=True)
    server.next_list().page([thing("a")])
    probe.expect_list()
    server.next_watch("10").reply(500, status(500))
    probe.expect("FAILED")
    watch = server.next_watch("10")
    watch.stream()
    probe.expect("RECOVERED", tag="things")
    probe.follow("/absent")
    server.next_list().reply(404)
    probe.expect_list(404)

    probe.tell("relist")
    probe.expect("RELISTING")
    watch.stream(event("ADDED", thing("stale", "11")))
    lists = {each.path: each for each in (server.next_list(), server.next_list())}
    lists["/absent"].reply(404)
    probe.expect_list(404)
    lists["/things"].page([thing("b")], "20")
    assert probe.expect_list() == [thing("b")]
    server.next_watch("20")
