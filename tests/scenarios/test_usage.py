"""`allot usage` on a file with the documented schema, and against servers that only pretend."""

import contextlib
import csv
import io
import json
import sqlite3
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from simulator import run

from testbed import ROOT

HOSTILE = "=1+1\x1b[2J'; DROP TABLE runs;--"
SCHEMA = (ROOT / "docs/usage.md").read_text().split("```sql")[1].split("```")[0]


def ms(time):
    return int(datetime.fromisoformat(f"2025-{time}+00:00").timestamp() * 1000)


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.fixture
def ledger(tmp_path):
    path = tmp_path / "ledger.db"
    execute(path, SCHEMA)
    runs = [
        # job, queue, user, GPUs, borrowed, start, end
        ("edge", "a", "ada", 4, 1, "02-28T22:00", "03-01T03:00"),
        ("slice", "a", HOSTILE, 0.25, 0, "03-10T00:00", "03-10T08:00"),
        ("parts", "b", "ada", 1.5, 0, "03-31T22:00", "04-01T02:00"),
    ]
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        for i, (job, queue, user, gpus, borrowed, start, end) in enumerate(runs):
            db.execute(
                "INSERT INTO runs (id, namespace, workload, job, user, model, microgpus, priority,"
                " submitted_ms, start_ms, end_ms) VALUES (?, ?, ?, ?, ?, 'A100', ?, 50, ?, ?, ?)",
                (i, f"ns-{queue}", job, job, user, int(gpus * 1e6), ms(start), ms(start), ms(end)),
            )
            span = (i, i, queue, int(borrowed * 1e6), ms(start), ms(end))
            db.execute("INSERT INTO spans VALUES (?, ?, ?, 'Queue', ?, ?, ?)", span)
        db.execute("INSERT INTO gaps VALUES (?, ?, 'rain')", (ms("04-05T00:00"), ms("04-06T00:00")))
    return path


def usage(ledger, *args):
    status, out, err = run("usage", "--ledger", ledger, *args)
    assert status == 0, err
    return out


@pytest.mark.parametrize(
    ("args", "hours"),
    [
        ((), {"a": 22, "b": 6}),
        (("--month", "2025-03"), {"a": 14, "b": 3}),
        (("--to", "2025-03-01"), {"a": 8}),
        (("--from", "2025-03-10T06:00:00+02:00", "--to", "2025-03-11"), {"a": 1}),
        (("--since", "1h"), {}),
        (("--by", "user"), {"ada": 26, HOSTILE: 2}),
        (("--by", "model"), {"A100": 28}),
        (("--by", "namespace", "--queue", "b"), {"ns-b": 6}),
        (("-n", "ns-a"), {"a": 22}),
        (("-n", "' OR 1 --"), {}),
    ],
)
def test_periods_and_groups(ledger, args, hours):
    report = json.loads(usage(ledger, *args, "-o", "json"))
    assert {row[report["by"][0]]: row["gpuHours"] for row in report["rows"]} == hours
    assert report["total"]["gpuHours"] == sum(hours.values())


def test_the_table_and_the_csv_keep_text_harmless(ledger):
    table = usage(ledger, "--by", "queue,user", "--month", "2025-03")
    assert "\x1b" not in table
    assert table.splitlines()[1].split()[:6] == ["a", "Queue", "ada", "12.00", "9.00", "3.00"]
    assert table.splitlines()[-1].split()[:2] == ["TOTAL", "17.00"]
    rows = list(csv.DictReader(io.StringIO(usage(ledger, "--by", "user", "-o", "csv"))))
    assert [(row["user"][:5], row["gpu_hours"]) for row in rows] == [("ada", "26"), ("'=1+1", "2")]


def test_a_month_is_replayed_with_its_gpu_hours(ledger, tmp_path):
    trace = tmp_path / "march.csv"
    trace.write_text(usage(ledger, "--month", "2025-03", "-o", "trace"))
    flags = ("--nodes", "1x8", "--quotas", "equal", "--policy", "fifo,allot", "-o", "json")
    status, out, err = run("simulate", "-f", trace, *flags)
    assert (status, err) == (0, "")
    for policy in json.loads(out)["policies"]:
        assert policy["finished"] == 3
        assert {each["name"]: each["gpuHours"] for each in policy["queues"]} == {"a": 14, "b": 3}


def test_a_gap_is_named_only_in_its_period(ledger):
    assert "until 2025-04-06T00:00:00Z: rain" in run("usage", "--ledger", ledger)[2]
    assert not run("usage", "--ledger", ledger, "--month", "2025-03")[2]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("--by", "queue;"), "got 'queue;'"),
        (("--from", "yesterday"), "from: expected a date"),
        (("--month", "2025-13"), "month: expected"),
        (("--month", "last", "--since", "1d"), "whole period"),
        (("--from", "2025-03-02", "--to", "2025-03-01"), "the period is empty"),
        (("--server", "http://127.0.0.1:1"), "only one of"),
    ],
)
def test_wrong_usage(ledger, args, said):
    status, _, err = run("usage", "--ledger", ledger, *args)
    assert (status, said in err) == (2, True), err


@pytest.mark.parametrize(
    ("change", "said"),
    [("user_version = 2", "schema version 2"), ("application_id = 0", "not a ledger")],
)
def test_another_file_is_left_untouched(ledger, change, said):
    execute(ledger, f"PRAGMA {change}")
    before = ledger.read_bytes()
    status, _, err = run("usage", "--ledger", ledger)
    assert (status, said in err, ledger.read_bytes()) == (1, True, before), err


@contextlib.contextmanager
def pretending(answers):
    """Serves {path: (status, body)}, and yields its URL and each request's path and token."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            status, body = answers[self.path.partition("?")[0]]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def test_the_ways_to_the_scheduler(ledger, tmp_path):
    service = "/api/v1/namespaces/kai-scheduler/services/allot"
    ports = [{"name": "webhook", "port": 443}, {"name": "web", "port": 8080}]
    report = json.loads(usage(ledger, "-o", "json"))
    answers = {
        service: (200, {"spec": {"ports": ports}}),
        f"{service}:web/proxy/api/v1/usage": (200, report),
        f"{service}:80/proxy/api/v1/usage": (500, {"error": "it is on fire"}),
        "/api/v1/usage": (200, report),
    }
    with pretending(answers) as (url, asked):
        config = tmp_path / "kubeconfig"
        context = {"name": "c", "context": {"cluster": "c", "user": "u"}}
        content = {
            "clusters": [{"name": "c", "cluster": {"server": url}}],
            "users": [{"name": "u", "user": {"token": "of-the-cluster"}}],
            "contexts": [context],
            "current-context": "c",
        }
        config.write_text(json.dumps(content))
        command = ("usage", "--kubeconfig", config)
        assert run(*command, "--since", "1h")[:2] == (0, usage(ledger))
        assert asked[-1][0].endswith("/proxy/api/v1/usage?since=1h")
        assert "it is on fire" in run(*command, "--service", "allot:80")[2]
        assert run(*command, "--server", url)[:2] == (0, usage(ledger))
        assert run(*command, "--server", url, "--token", "mine")[0] == 0
        assert [token for _, token in asked[-2:]] == [None, "Bearer mine"]
