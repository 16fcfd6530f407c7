"""Lists and watches."""

import itertools
import json
import time
from pathlib import Path

import pytest
from kube_mock import BOTH_PROTOCOLS, event, status, thing
from kube_probe import names

from testbed import wait_for

SPEED = 10
TOO_NEW = status(
    504, "Timeout", causes=[{"reason": "ResourceVersionTooLarge"}], retryAfterSeconds=1
)


@pytest.fixture
def probe(connect):
    return connect(clock_speed=SPEED)


def start_watch(probe, server, **source):
    probe.follow("/things", **source)
    server.next_list().page([thing("a")])
    assert names(probe.expect_list()) == ["a"]
    return server.next_watch("10")


def expect_relist(probe, server):
    server.next_list().page([thing("fresh")], "99")
    assert names(probe.expect_list()) == ["fresh"]
    server.next_watch("99")


def gaps(requests):
    """Seconds between them, on the client's clock."""
    return [(b.arrived - a.arrived) * SPEED for a, b in itertools.pairwise(requests)]


@BOTH_PROTOCOLS
def test_pages_then_events(probe, server):
    selector = "status.phase!=Failed,spec.nodeName="
    probe.follow("/things", field_selector=selector, tag="mine")
    first = server.next()
    assert first.query == {"limit": "500", "fieldSelector": selector}
    assert first.headers["User-Agent"] == "kube-probe"
    assert probe.is_quiet()
    first.page([thing("a")], more="x+/=&")
    probe.expect("BEGIN", tag="mine")
    assert names(probe.expect("PAGE", tag="mine")["object"]) == ["a"]

    second = server.next()
    assert second.query == first.query | {"continue": "x+/=&"}
    second.page([], more="y")
    server.next().page([thing("b", "7")])
    assert names(probe.expect("PAGE")["object"]) == ["b"]
    probe.expect("END", status=200, tag="mine")

    watch = server.next_watch("10")
    assert (watch.query["allowWatchBookmarks"], watch.query["fieldSelector"]) == ("true", selector)
    assert 300 <= int(watch.query["timeoutSeconds"]) <= 600
    assert (first.protocol, watch.protocol) == ("http/1.1", server.protocol)
    assert watch.connection != first.connection == second.connection
    watch.stream(event("ADDED", thing("c", "11")), event("MODIFIED", thing("a", "12")))
    watch.stream(event("DELETED", thing("b", "13")), event("BOOKMARK", thing("", "opaque&1")))
    watch.end()
    for kind, name in [("PUT", "c"), ("PUT", "a"), ("DELETE", "b")]:
        probe.expect_event(kind, name)
    server.next_watch("opaque&1")
    assert probe.is_quiet()


def test_many_lists_share_a_few_connections(probe, server):
    for i in range(20):
        probe.follow(f"/things{i}", list_only=True)
    out = [server.next() for _ in range(6)]
    assert server.is_quiet()
    connections = {each.connection for each in out}
    # A list keeps its turn from page to page, and one that fails gives it up.
    first = out.pop()
    first.page([], more="x")
    second = server.next()
    assert (second.path, second.query["continue"]) == (first.path, "x")
    second.reply(403, status(403, "Forbidden"))
    for _ in range(14):
        out.append(server.next())
        assert out[-1].connection in connections
        out.pop(0).page([])


@BOTH_PROTOCOLS
def test_metadata_only(probe, server):
    probe.follow("/things", metadata_only=True)
    listing = server.next()
    empty = {"kind": "PartialObjectMetadataList", "metadata": {"resourceVersion": "3"}}
    listing.reply(200, empty | {"items": None})
    assert probe.expect_list() == []
    assert "as=PartialObjectMetadataList;" in listing.headers["Accept"]
    assert "as=PartialObjectMetadata;" in server.next_watch("3").headers["Accept"]


@pytest.mark.parametrize(("code", "last"), [(200, "END"), (404, "END"), (500, "FAILED")])
def test_list_only_stops(probe, server, code, last):
    probe.follow("/things", list_only=True)
    server.next().reply(code, {"metadata": {"resourceVersion": "1"}, "items": []})
    if last == "END":
        probe.expect("BEGIN")
    probe.expect(last, status=code)
    probe.tell("retry_absent")
    assert server.is_quiet()


def test_an_expired_continue_token_restarts_the_list(probe, server):
    probe.follow("/things")
    server.next().page([thing("stale")], more="x")
    server.next().reply(410, status(410, "Expired") | {"metadata": {"continue": "inconsistent"}})
    probe.expect("BEGIN")
    probe.expect("PAGE")
    expect_relist(probe, server)


def test_the_next_page_is_asked_for_early_and_dropped_if_this_one_is_broken(probe, server):
    probe.follow("/things")
    server.next().reply(200, b'{"metadata":{"resourceVersion":"1","continue":"x"},"items":[nul]}')
    early = server.next()
    assert early.query["continue"] == "x"
    assert "malformed JSON" in probe.expect("FAILED")["problem"]
    wait_for(early.is_abandoned, "the early request to be dropped")
    expect_relist(probe, server)


def test_a_token_after_the_items_is_followed(probe, server):
    probe.follow("/things")
    metadata = {"continue": "x", "resourceVersion": "10"}
    server.next().reply(200, {"apiVersion": "v1", "items": [thing("a")], "metadata": metadata})
    second = server.next()
    assert second.query["continue"] == "x"
    second.page([thing("b")])
    assert names(probe.expect_list()) == ["a", "b"]


def test_a_repeated_continue_token_is_a_failure(probe, server):
    probe.follow("/things")
    for _ in range(2):
        server.next().page(more="x")
    probe.expect("BEGIN")
    assert "same continue token" in probe.expect("FAILED")["problem"]
    expect_relist(probe, server)


@pytest.mark.parametrize(
    ("code", "body", "reported", "complaint"),
    [
        (403, status(403, "Forbidden", "not \x1b[31myou"), 403, "not \\x1b[31myou"),
        (503, b"no upstream\nmore", 503, "the server answered 503: no upstream"),
        (200, b"<html>log in</html>", 0, "malformed JSON"),
        (200, b'{"items":[{"a":', 0, "malformed JSON"),
        (200, b"{}", 0, "not a list"),
        (200, thing("lone"), 0, "not a list"),
        (200, {"items": []}, 0, "not a list"),
    ],
)
def test_a_failed_list_is_never_empty(probe, server, code, body, reported, complaint):
    probe.follow("/things")
    server.next().reply(code, body)
    assert complaint in probe.expect("FAILED", status=reported)["problem"]
    expect_relist(probe, server)


def test_a_throttled_page_is_asked_for_again(probe, server):
    probe.follow("/things")
    server.next().page([thing("a")], more="x")
    server.next().reply(429, b"Too many requests", Retry_After=3)
    again = server.next()
    assert again.query["continue"] == "x"
    assert gaps(server.seen)[-1] >= 3
    again.page([thing("b")])
    assert names(probe.expect_list()) == ["a", "b"]


def test_failures_back_off_up_to_a_limit(connect, server):
    server.answer = lambda request: request.reply(500)
    probe = connect(clock_speed=5 * SPEED)
    probe.follow("/things")
    for _ in range(10):
        probe.expect("FAILED", status=500)
    waits = [5 * gap for gap in gaps(server.seen[:10])]
    assert all(wait >= 0.74 * min(0.8 * 2**i, 30) for i, wait in enumerate(waits)), waits
    assert waits[-1] < 120, "without the limit it would be over 150"


@BOTH_PROTOCOLS
def test_events_need_not_align_with_chunks(probe, server):
    watch = start_watch(probe, server)
    huge = thing("huge", "12", data="é\n" * 1_000_000)
    small = event("ADDED", thing("b", "11"))
    watch.stream(*(bytes([byte]) for byte in small[:-1]))
    watch.stream(b"\n\n" + event("ADDED", huge) + event("ADDED", thing("c", "13")) + small[:20])
    probe.expect_event("PUT", "b")
    assert probe.expect("PUT")["object"] == huge
    probe.expect_event("PUT", "c")

    watch.cut()
    probe.expect("FAILED", status=0)
    server.next_watch("13").stream(event("ADDED", thing("d", "14")))
    probe.expect_event("PUT", "d")


@pytest.mark.parametrize("refusal", [status(410, "Expired"), TOO_NEW])
@pytest.mark.parametrize("as_event", [False, True])
@BOTH_PROTOCOLS
def test_a_useless_version_means_a_new_list(probe, server, refusal, as_event):
    watch = start_watch(probe, server)
    if as_event:
        watch.stream(event("ERROR", refusal) + event("ADDED", thing("ignored")))
    else:
        watch.reply(refusal["code"], refusal)
    expect_relist(probe, server)


@pytest.mark.parametrize("code", [403, 500])
@BOTH_PROTOCOLS
def test_a_refused_watch_resumes_where_it_was(probe, server, code):
    start_watch(probe, server).reply(code, status(code))
    probe.expect("FAILED", status=code)
    server.next_watch("10")


def test_an_expired_version_after_an_outage_is_still_routine(probe, server):
    watch = start_watch(probe, server)
    for _ in range(4):
        watch.reply(500)
        probe.expect("FAILED", status=500)
        watch = server.next_watch("10")
    watch.reply(410)
    expect_relist(probe, server)


@BOTH_PROTOCOLS
def test_a_watch_throttled_by_an_event_waits_as_told(probe, server):
    start_watch(probe, server).stream(event("ERROR", status(429, retryAfterSeconds=4)))
    probe.expect("FAILED", status=429)
    server.next_watch("10")
    assert gaps(server.seen)[-1] >= 4


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"{broken\n", "malformed JSON"),
        (event("RENAMED", thing("a")), "unknown type 'RENAMED'"),
        (event("ADDED", None), "no resourceVersion"),
        (event("ERROR", status(500, message="cannot decode")), "cannot decode"),
        (event("ERROR", {"code": 200}), "ended with an error"),
        (b" " * (17 << 20), "larger than the limit of 16 MiB"),
    ],
    ids=range(6),
)
@BOTH_PROTOCOLS
def test_an_unreadable_event_means_a_new_list(probe, server, line, complaint):
    start_watch(probe, server).stream(line)
    assert complaint in probe.expect("FAILED")["problem"]
    expect_relist(probe, server)


def test_an_oversized_page_is_asked_for_in_smaller_ones(connect, server):
    probe = connect()
    probe.follow("/things")
    server.next().page([thing("a")], more="x")
    server.next().reply(200, bytes(65 << 20))
    smaller = server.next()
    assert smaller.query == {"limit": "125", "continue": "x"}
    smaller.page([thing("b")])
    assert names(probe.expect_list()) == ["a", "b"]


@pytest.mark.parametrize("ending", ["clean", "progress", 404, 410])
@BOTH_PROTOCOLS
def test_a_watch_that_keeps_ending_does_not_spin(connect, server, ending):
    def answer(request):
        if "watch" not in request.query:
            request.page()
        elif isinstance(ending, int):
            request.reply(ending, status(ending))
        else:
            if ending == "progress":
                request.stream(event("BOOKMARK", thing("", str(len(server.seen)))))
            request.end()

    server.answer = answer
    connect().follow("/things")
    wait_for(lambda: len(server.seen) >= 3, "a second try")
    started = time.monotonic()
    time.sleep(0.5)
    assert len(server.seen) <= 6 + 2 * (time.monotonic() - started)


def test_routine_setbacks_are_reported_when_they_persist(probe, server):
    server.answer = lambda request: request.reply(410, status(410, "Expired"))
    probe.follow("/things", list_only=True)
    probe.expect("FAILED", status=410, reason="Expired")
    assert len(server.seen) == 5


@BOTH_PROTOCOLS
def test_a_silent_watch_is_abandoned_with_its_connection(connect, server):
    server.answer = lambda r: server.hold(r) if "watch" in r.query else r.page()
    speed = 300
    probe = connect(clock_speed=speed)
    probe.follow("/things")
    watch = server.next_watch("10")
    watch.stream(event("BOOKMARK", thing("", "11")))
    again = server.next_watch("11")
    assert (again.arrived - watch.arrived) * speed >= 200
    assert watch.is_abandoned()
    while probe.next()["type"] != "END":
        pass
    limit = int(watch.query["timeoutSeconds"]) + 15
    assert f"within {limit} s" in probe.expect("FAILED", status=0)["problem"]


def test_a_type_comes_and_goes(connect, server):
    def not_found(*paths):
        for path in paths:
            request = server.next_list()
            assert request.path == path
            request.reply(404, b"404 page not found\n")

    probe = connect()
    probe.follow("/v2/things", other_path="/v1/things")
    not_found("/v2/things", "/v1/things")
    assert probe.expect_list(404) == []
    assert server.is_quiet(0.5)

    probe.tell("retry_absent")
    not_found("/v2/things", "/v1/things", "/v2/things", "/v1/things", "/v2/things")
    server.next_list().page([thing("a")])
    assert names(probe.expect_list()) == ["a"]
    watch = server.next_watch("10")
    assert watch.path == "/v1/things"

    watch.end()
    server.next_watch("10").reply(404, b"404 page not found\n")
    not_found("/v2/things", "/v1/things")
    assert probe.expect_list(404) == []


def test_an_absent_type_is_asked_for_unprompted(connect, server):
    probe = connect(clock_speed=30)
    probe.follow("/things")
    server.next().reply(404)
    assert probe.expect_list(404) == []
    server.next().reply(500)
    probe.expect("FAILED", status=500)
    server.next().reply(404)
    assert probe.expect_list(404) == []


@BOTH_PROTOCOLS
def test_a_busy_receiver_holds_up_lists_but_not_watches(connect, server):
    probe = connect()
    watch = start_watch(probe, server)
    probe.tell("pause")
    probe.follow("/many")
    for page in range(4):
        server.next().page([thing(f"m{page}")], more=str(page))
    assert server.is_quiet()

    # Far more than the sockets' buffers hold, and then the proof that all of it was read.
    watch.stream(*(event("ADDED", thing("w", str(i), pad="x" * 100_000)) for i in range(200)))
    watch.end()
    server.next_watch("199")

    probe.tell("resume")
    last = server.next()
    assert last.query["continue"] == "3"
    last.page()
    kinds = [probe.next()["type"] for _ in range(206)]
    assert kinds == ["BEGIN", *["PAGE"] * 4, *["PUT"] * 200, "END"]


@BOTH_PROTOCOLS
def test_an_idle_client_sleeps(connect, server):
    def switches():
        tasks = Path(f"/proc/{probe.process.pid}/task").iterdir()
        lines = [line for task in tasks for line in (task / "status").read_text().splitlines()]
        return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)

    def cpu_ticks():
        fields = Path(f"/proc/{probe.process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    probe = connect()
    start_watch(probe, server).stream(json.dumps({"type": "half"}).encode())
    time.sleep(0.3)
    before = switches(), cpu_ticks()
    time.sleep(1)
    assert switches() - before[0] <= 15, "a sanitizer's own thread may wake 10 times"
    assert cpu_ticks() - before[1] <= 5
