"""The examples and links of the manual. What needs a cluster is in e2e/test_manual.py."""

import contextlib
import json
import os
import re
import sqlite3
import time

import pytest
import yaml
from manifests import job, node, nodes, queue, settings
from simulator import as_json, run

from manual import BLOCKS, FENCE, PAGES, block, blocks, transcript, words
from testbed import ROOT

NAMES = ("allot", "build/allot", "runai")

# Blocks that are neither YAML nor shell, and the test that compares each with the program.
COMPARED = {
    ("README", "console"): "scenarios/test_simulate.py::test_the_readme_shows_the_real_table",
    ("explain", "console"): "scenarios/test_manual.py::test_the_explanation_is_real",
    ("usage", "console"): "scenarios/test_manual.py::test_the_usage_table_has_the_real_columns",
    ("usage", "sql"): "e2e/test_ledger.py",
    ("traces", "csv"): "scenarios/test_manual.py::test_the_trace_is_read_as_it_is_written",
    ("simulate", "console"): "e2e/test_manual.py::test_the_what_if_is_real",
    ("queues", "console"): "e2e/test_manual.py::test_the_table_of_queues_has_the_real_columns",
    ("eviction", ""): "e2e/test_manual.py::test_the_what_if_is_real",
    ("dashboard", "json"): "e2e/test_manual.py::test_the_answer_about_nodes_has_the_real_keys",
    ("shards", "json"): "e2e/test_manual.py::test_the_note_on_a_lease_has_the_real_keys",
    ("kai-migration", "json"): "e2e/test_shadow.py",
}
NOT_COMPARED = {
    ("architecture", ""): "a diagram",
    ("fair-share-over-time", ""): "a formula",
}
# Of these lines, only the paths into the checkout are checked.
NOT_RUN = {
    "kubectl": "needs a cluster, often one with KAI or Kueue",
    "for": "a loop of kubectl",
    "done": "the end of that loop",
    "helm": "needs a cluster; tooling/test_chart_files.py checks the flags",
    "docker": "needs a daemon and a registry",
    "curl": "needs a scheduler",
    "make": "builds the program under test",
    "scripts": "they build, test or rewrite the checkout",
}


def shell_lines():
    for each in blocks("sh", "console"):
        text = each.text.replace("\\\n", "")
        lines = transcript(text) if each.language == "console" else text.splitlines()
        for line in lines:
            yield from ((each.page, part.strip()) for part in line.split(" && "))


def prose(page):
    return FENCE.sub("", page.read_text())


def lines_in_prose():
    for page in PAGES:
        for span in re.findall(r"`([^`]+)`", prose(page)):
            if span.startswith(("allot ", "build/allot ")) and "COMMAND" not in span:
                yield page.stem, span


def arguments(line):
    return words(line)[1:]


def is_mention(line):
    """Such as `allot explain` or `allot lint -f` in a sentence."""
    return len(arguments(line)) == 1 or line.endswith(" -f")


def needs_no_cluster(line):
    command, *rest = arguments(line)
    files = command == "lint" and "-f" in rest
    return files or command in ("simulate", "man", "completion") or "--help" in rest


OURS = [(page, line) for page, line in shell_lines() if words(line)[0] in NAMES]
MENTIONS = sorted({line for _, line in lines_in_prose() if is_mention(line)})
COMMANDS = sorted(
    {line for _, line in OURS} | {line for _, line in lines_in_prose() if not is_mention(line)}
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where the reader stands: the checkout's examples, and the files that pages call theirs."""
    for name in ("deploy", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "jobs").mkdir()
    queues = as_json([queue("vision", 24), queue("speech", 8)])
    other_quotas = as_json([queue("vision", 16), queue("speech", 16)])
    (configuration,) = [each.text for each in blocks("yaml") if each.page == "kueue"]
    for name, text in {
        "nodes.yaml": as_json(nodes(5)),
        "queues.yaml": queues,
        "cluster.yaml": f"{as_json(nodes(5))}\n{queues}",
        "now.yaml": f"{as_json(nodes(5))}\n{queues}",
        "change.yaml": other_quotas,
        "new-quotas.yaml": other_quotas,
        "other-quotas.yaml": other_quotas,
        "job.yaml": as_json([job("train", "vision")]),
        "jobs/train.yaml": as_json([job("train", "vision")]),
        "last-month.csv": block("traces", "csv"),
        "kueue.yaml": yaml.safe_load(configuration)["data"]["kueue.yaml"],
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return tmp_path


def test_every_block_is_checked_or_excused():
    others = [each[:2] for each in BLOCKS if each.language not in ("yaml", "sh")]
    assert sorted(others) == sorted([*COMPARED, *NOT_COMPARED])
    for test in COMPARED.values():
        path, _, name = test.partition("::")
        assert f"def {name}" in (ROOT / "tests" / path).read_text()


def test_every_other_program_is_excused_and_its_files_exist():
    lines = [words(line) for _, line in shell_lines() if not line.startswith("cat ")]
    programs = {line[0].split("/")[0] for line in lines if line[0] not in NAMES}
    assert programs == set(NOT_RUN)
    folders = ("deploy/", "examples/", "scripts/", "tests/")
    paths = {word for line in lines for word in line if word.startswith(folders)}
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert all(os.access(ROOT / line[0], os.X_OK) for line in lines if "scripts/" in line[0])


def whole(example):
    """The objects of a YAML block. A fragment is put where its page says that it goes."""
    objects = list(yaml.safe_load_all(example.text))
    if "kind" in objects[0]:
        return example.text
    return as_json([settings("") | objects[0] if "data" in objects[0] else settings(example.text)])


@pytest.mark.parametrize("example", blocks("yaml"), ids=lambda each: each.page)
def test_yaml_is_accepted_and_its_work_starts(example, tmp_path):
    text = whole(example)
    place = {"topology.kubernetes.io/zone": "a", "example.com/rack": "1"}
    given = [node(f"n{i}", labels=place | {"kubernetes.io/hostname": f"n{i}"}) for i in range(4)]
    if "name: vision" not in text:
        given.append(queue("vision"))
    (tmp_path / "given.json").write_text(as_json(given))
    files = ("-f", ROOT / "deploy/defaults.yaml", "-f", tmp_path / "given.json", "-f", "-")

    status, out, err = run("lint", *files, "-o", "json", stdin=text)
    assert (status, err) == (0, "")
    findings = json.loads(out)["findings"]
    assert [each for each in findings if not each["message"].startswith("strictKai would")] == []

    status, out, err = run("simulate", *files, "--check", "-o", "json", stdin=text)
    assert (status, err) == (0, "")
    has_work = bool(re.search(r"^kind: (Job|Pod)$", text, re.MULTILINE))
    assert {pod["phase"] for pod in json.loads(out)["pods"]} == ({"Running"} if has_work else set())


@pytest.mark.parametrize("line", [line for line in COMMANDS if needs_no_cluster(line)])
def test_a_command_that_needs_no_cluster_runs(line, folder):
    status, out, err = run(*arguments(line))
    assert (status, err) == (0, "")
    assert out


@pytest.mark.parametrize("line", [line for line in COMMANDS if not needs_no_cluster(line)])
def test_any_other_command_lacks_only_a_cluster(line, folder):
    """Flags and their values are judged first, and a wrong one gives status 2."""
    command, *rest = arguments(line)
    listen = ["--listen", "127.0.0.1:0"] if command == "scheduler" else []
    status, _, err = run(command, *listen, *rest)
    assert status == 1, err
    assert "kubeconfig /dev/null: there is no current-context" in err


@pytest.mark.parametrize("line", MENTIONS)
def test_a_command_that_a_sentence_names_exists(line):
    command, *flags = arguments(line)
    status, out, _ = run(command, "--help")
    assert status == 0
    assert f"\n  allot {command}" in out
    assert all(f"  {flag}, " in out for flag in flags)


def test_the_explanation_is_real():
    ((line, shown),) = transcript(block("explain", "console")).items()
    scene = [
        node("node-a"),
        queue("vision", 4, limit=4),
        job("sweep", "vision", gpus=2),
        job("train", "vision", gpus=5),
    ]
    assert run(*arguments(line), "--from", "-", stdin=as_json(scene)) == (0, shown, "")


def test_the_usage_table_has_the_real_columns(tmp_path):
    ((line, shown),) = transcript(block("usage", "console")).items()
    now = int(time.time() * 1000)
    period = (now - 70 * 86_400_000, now)
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger")) as db, db:
        db.executescript(block("usage", "sql"))
        for i, (name, user, gpus) in enumerate([("vision", "ada", 2), ("speech", "bo", 1)]):
            db.execute(
                "INSERT INTO runs (id, namespace, workload, job, user, microgpus, start_ms, end_ms)"
                " VALUES (?, 'default', ?, ?, ?, ?, ?, ?)",
                (i, name, name, user, gpus * 1_000_000, *period),
            )
            db.execute(
                "INSERT INTO spans VALUES (?, ?, ?, 'Queue', 0, ?, ?)", (i, i, name, *period)
            )
    status, out, err = run(*arguments(line), "--ledger", tmp_path / "ledger")
    assert (status, err) == (0, "")

    def outline(table):
        head, *rows = map(str.split, table.splitlines())
        return head, [(row[0], len(row)) for row in rows]

    assert outline(out) == outline(shown)


def test_the_trace_is_read_as_it_is_written():
    flags = ("--trace", "-", "--nodes", "5x8", "-o", "json")
    status, out, err = run("simulate", *flags, stdin=block("traces", "csv"))
    assert (status, err) == (0, "")
    (policy,) = json.loads(out)["policies"]
    hours = {each["name"]: each["gpuHours"] for each in policy["queues"]}
    assert hours == {"vision": 36 * 8 * 4, "speech": 2 * 0.5}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)]+)\)", prose(page))]
    broken, reached = [], set()
    for page, link in links:
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
            if page.stem in ("README", "index"):
                reached.add(target)
    assert broken == []
    assert set(PAGES[1:]) - reached == set()
