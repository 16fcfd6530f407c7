"""Traces in `allot simulate`. The expected figures are worked out by hand."""

import json
import os
import pty
import subprocess
from html.parser import HTMLParser

import pytest
from kueue import cluster_queue
from manifests import node, queue, settings
from simulator import as_json, run

from testbed import allot_binary

HEADER = "name,queue,submit,duration,gpus,pods\n"
# On 8 GPUs with quotas of 4: `a` takes them all, and `b` comes after 1,000 s.
BORROWING = HEADER + "a1,a,0,3600,4\na2,a,1,3600,4\nb1,b,1001,600,4\n"
EQUAL = ("--nodes", "1x8", "--quotas", "equal")


@pytest.fixture
def save(tmp_path):
    def write(content, name="jobs.csv"):
        content = content if isinstance(content, str | bytes) else as_json(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def replay(*arguments, warns="", stdin=""):
    status, output, errors = run("simulate", "--check", "-o", "json", *arguments, stdin=stdin)
    assert status == 0, errors
    assert warns in errors if warns else not errors
    return json.loads(output)["policies"]


def column(rows, key):
    return {row["name"]: row[key] for row in rows}


def test_policies_are_compared(save):
    policies = replay("-f", save(BORROWING), *EQUAL, "--policy", "partitions,fifo,allot")
    partitions, fifo, allot = policies
    assert column(partitions["queues"], "longestWait") == {"a": 3599, "b": 0}
    assert column(fifo["queues"], "longestWait") == {"a": 0, "b": 2599}
    # a2 is evicted after 1,000 s, takes 30 s to go, and starts over when b1 has ended.
    assert column(allot["queues"], "longestWait") == {"a": 630, "b": 30}
    assert column(policies, "end") == {"partitions": 7200, "fifo": 4200, "allot": 5231}
    assert column(policies, "evictions") == {"partitions": 0, "fifo": 0, "allot": 1}
    assert allot["evictionsByReason"] == {"Reclaimed": 1}
    assert allot["lostGpuHours"] == pytest.approx(4 * 1000 / 3600)
    assert (allot["medianWait"], allot["p95Wait"], allot["meanWait"]) == (30, 630, 220)
    assert allot["utilisation"] == pytest.approx(4 * 8800 / (8 * 5231), abs=1e-6)
    assert partitions["arrivalUtilisation"] == 0.5
    # In the one queue, b was due its 4 GPUs from 1,001 s to 4,200 s, and a the rest.
    a, b = 7200 / (1 + 2 * 1000 + 2600), 600 / 3199
    assert fifo["fairness"] == pytest.approx((a + b) ** 2 / (2 * (a * a + b * b)), abs=1e-6)
    assert column(fifo["queues"], "quotaHonoured") == pytest.approx({"a": 1, "b": b}, abs=1e-6)


def test_a_checkpoint_keeps_work(save):
    (allot,) = replay("-f", save(BORROWING), *EQUAL, "--checkpoint", "5m")
    assert (allot["end"], allot["lostGpuHours"]) == (4331, pytest.approx(4 * 100 / 3600, abs=1e-6))


def test_backfill_keeps_a_gang_from_starving_and_fifo_lets_nothing_pass(save):
    small = "".join(f"s{i},q,{500 * i},1000,4\n" for i in range(10))
    trace = save(HEADER + small + "gang,q,10,100,4,2\n")
    policies = replay("-f", trace, "--nodes", "2x4", "--policy", "no-backfill,allot,fifo")
    waits = {p["name"]: column(p["sizes"], "longestWait")["5-8"] for p in policies}
    assert waits == {"no-backfill": 5490, "allot": 1020, "fifo": 990}


def test_history_takes_turns_and_a_run_without_progress_ends(save):
    trace = save(HEADER + "a,a,0,10h,8\nb,b,1,10h,8\n")
    given = ("-f", trace, *EQUAL, "--policy", "allot,history")
    allot, history = replay(*given, "--checkpoint", "1m")
    assert (allot["evictions"], history["finished"]) == (0, 2)
    assert history["evictions"] > 0
    status, output, errors = run("simulate", *given)
    assert (status, "jobs had ceased to finish" in errors) == (0, True)
    assert "Jobs unfinished at the end" in output


def test_manifests_give_nodes_queues_and_policies(save):
    cluster = save([node("n"), queue("a", 2)], "cluster.yaml")
    calm = save([settings("preemption: {enabled: false}")], "calm.yaml")
    generous = save([queue("a", 8)], "generous.yaml")
    policies = replay("-f", cluster, save(BORROWING), "--policy", f"allot,{calm},{generous}")
    assert [p["evictions"] for p in policies] == [1, 0, 0]
    assert [[q["quota"] for q in p["queues"]] for p in policies] == [[2, 6], [2, 6], [8, 0]]


def test_quotas_follow_gpu_hours(save):
    (allot,) = replay("-f", save(HEADER + "a,a,0,70,1\nb,b,0,10,2\nc,c,0,10,1\n"), "--nodes", "1x8")
    assert column(allot["queues"], "quota") == {"a": 5, "b": 2, "c": 1}


def test_a_cluster_queue_admits_the_jobs(save):
    cluster = save([node("n"), cluster_queue("a", 4)[:2]], "cluster.yaml")
    (allot,) = replay("-f", cluster, save(BORROWING))
    assert column(allot["queues"], "longestWait") == {"a": 3599, "b": 0}


@pytest.mark.parametrize(
    ("columns", "first", "second", "expected"),
    [
        ("gpus", "0.5", "0.5", {"longestWait": 0}),
        ("gpus", "0.5", "0.6", {"longestWait": 90}),
        ("gpus,cpu", "0,3", "0,1500m", {"longestWait": 90}),
        ("gpus,memory", "0,6Gi", "0,3Gi", {"longestWait": 90}),
        ("gpus,priority", "1,10", "1,20", {"evictionsByReason": {"Preempted": 1}}),
        ("gpus,class", "1,", "1,build", {"evictionsByReason": {"Preempted": 1}}),
        ("gpus,time_limit", "1,20", "0,200", {"timedOut": 1, "finished": 1, "evictions": 0}),
        ("gpus,gpu_model", "0,A100", "1,T4|A100", {"finished": 2}),
    ],
)
def test_each_column_counts(columns, first, second, expected):
    trace = f"submit,duration,{columns}\n0,100,{first}\n10,100,{second}\n"
    (allot,) = replay("--trace", "-", "--nodes", "1x1,cpu=4,memory=8Gi,model=A100", stdin=trace)
    assert {key: allot[key] for key in expected} == expected


@pytest.mark.parametrize("impossible", ["9,1,", "4,3,", "1,1,H100"])
def test_a_job_that_can_never_start_is_named_and_blocks_nothing(save, impossible):
    rows = f"first,0,100,1,1,\nhuge,1,100,{impossible}\nlast,2,100,1,1,\n"
    trace = save("name,submit,duration,gpus,pods,gpu_model\n" + rows)
    warning = f"job huge ({trace}:3): it can never start: "
    for policy in replay("-f", trace, "--nodes", "1x8", "--policy", "fifo,allot", warns=warning):
        assert (policy["neverStart"], policy["finished"], policy["longestWait"]) == (1, 2, 0)


def test_until_counts_the_waits_so_far(save):
    (fifo,) = replay("-f", save(BORROWING), *EQUAL, "--policy", "fifo", "--until", "1101")
    assert (fifo["end"], fifo["finished"], fifo["longestWait"]) == (1101, 0, 100)


def test_a_spreadsheets_file_reads_like_a_clean_one(save):
    clean = "queue,submit,duration,gpus\nété,0,5400,0.5\nété,60,1.5,1\n"
    saved = (
        'Queue;Submit; Duration;"GPUs";\r\n\r\n'
        '"été";2026-03-01 9:00;1:30:00;0,5;\r\n;;;;\r\nété ;2026-03-01T10:01:00+01:00;1,5;1,0;\r\n'
    )
    expected = replay("-f", save(clean), "--nodes", "1x1")
    assert expected[0]["longestWait"] == 5340
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        assert replay("-f", save(saved.encode(encoding)), "--nodes", "1x1") == expected


def test_the_public_formats_are_known_by_their_headers(save, tmp_path):
    save("job_id,submission_time,duration,num_gpu\nx,5,3600,16\n", "itp.csv")
    save(
        "u_id,user,gpu_num,cpu_num,node_num,interval,run_time\n0,7,16,8,2,9,60\n1,7,1,1,1,4000,1800"
    )
    save("sn,cpu_milli,memory_mib,gpu,model\nn1,9000,4096,8,T4\nn2,9000,4096,8,T4\n", "nodes.csv")
    pods = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time,scheduled_time"
    save(pods + "\np,1000,1024,1,250,5000,9000,5400\n", "pods.csv")
    (fifo,) = replay("-f", tmp_path, "--policy", "fifo")
    hours = {"itp": 16, "user-7": 16 / 60 + 0.5, "pods": 0.25}
    assert column(fifo["queues"], "gpuHours") == pytest.approx(hours, abs=1e-6)
    assert (fifo["gpus"], fifo["longestWait"], fifo["start"], fifo["end"]) == (16, 3596, 5, 8600)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "a,q,0,1,1\nb,q,0,soon,1", ":3: column 4 (duration): expected a duration"),
        (HEADER + "a,q,0,1,1.5", ":2: column 5 (gpus): expected a fraction below 1 or a whole"),
        (HEADER + "a,q,0,1,-1", ":2: column 5 (gpus): expected an amount of 0 or more"),
        (HEADER + "a,q,0,1", ":2: column 5 (gpus): expected a value"),
        (HEADER + "a,q,0,1,1,10001", ":2: column 6 (pods): expected a whole number from 1 to"),
        (HEADER + "a,q,1/2/2026,1,1", ":2: column 3 (submit): expected seconds"),
        (HEADER + "a,q,0,1,1\nb,q,2026-01-01,1,1", ":3: column 3 (submit): expected all"),
        (HEADER + "a,q,0,1,1,10000\n" * 201, ":202: it takes the trace past the limit"),
        ("submit,length,gpus\n", ":1: the header lacks the column 'duration'"),
    ],
    ids=range(9),
)
def test_a_bad_row_is_located(save, content, message):
    status, output, errors = run("simulate", "-f", save(content), "--nodes", "1x8")
    assert (status, output) == (1, "")
    assert "jobs.csv" + message in errors


def test_slips_are_named(save):
    trace = save("submit,duration,gpus,pod,class,queue\n0,1,1,2,trian,a\n0,1,1,,,A\n")
    for options, expected, message in [
        (["--nodes", "1x8"], 0, "the column 'pod' is skipped; did you mean 'pods'?"),
        (["--nodes", "1x8"], 0, "its priority class 'trian' was not found"),
        (["--nodes", "1x8"], 0, "'A' and 'a' count as two queues"),
        ([], 1, "a replay needs nodes"),
        (["--nodes", "8"], 2, "--nodes: expected nodes x GPUs"),
        (["--nodes", "99999x8"], 2, "the limit of 20000 nodes"),
        (["--policy", "histroy"], 2, "did you mean 'history'?"),
        (["--html", trace.parent], 1, "cannot write"),
    ]:
        status, _, errors = run("simulate", "-f", trace, *options)
        assert (status, message in errors) == (expected, True), errors


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.links, self.words = [], [], []
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.words.append(data)


def test_the_page_stands_alone_and_shows_names_as_text(save, tmp_path):
    name = "<script>'&"
    trace, report = save(BORROWING.replace(",b,", f",{name},")), tmp_path / "report.html"
    status, table, _ = run("simulate", "-f", trace, *EQUAL, "--policy", "all", "--html", report)
    page = Page(report.read_text())
    assert (status, page.tags.count("figure"), page.links) == (0, 5, ["data:,"])
    assert "script" not in page.tags
    assert page.words.count(name) == 2
    assert "43m / 43m" in page.words
    assert "43m / 43m" in table


def test_a_terminal_is_shown_progress(save):
    ours, theirs = pty.openpty()
    command = [allot_binary(), "--kubeconfig", "/dev/null", "simulate", "-f", save(BORROWING)]
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [*command, *EQUAL], stdout=subprocess.DEVNULL, stderr=theirs, env=environment, check=True
    )
    os.close(theirs)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    assert "0 of 3 jobs ended" in shown
    assert shown.endswith("\r\033[K")
