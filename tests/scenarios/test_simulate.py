"""What `allot simulate` reads, plays and prints."""

import json

import pytest
import yaml
from manifests import QUEUE, job, node, nodes, pod, queue, template, thing
from simulator import as_json, run, simulate

from testbed import ROOT

QUICKSTART = ROOT / "examples/quickstart.yaml"
TEXT = QUICKSTART.read_text()
OBJECTS = list(yaml.safe_load_all(TEXT))


def test_the_json_has_its_fixed_keys():
    work = job("work", pods=2, gpus=8, asks={"cpu": "500m"}, run="30m")
    result = simulate(nodes(1), queue("top"), queue("q", parent="top"), work, until=2700)
    assert result.raw["time"] == 2700
    assert result.pods["work-1"] == {
        "namespace": "default",
        "name": "work-1",
        "workload": "work",
        "podGroup": result.pods["work-0"]["podGroup"],
        "queue": "q",
        "phase": "Running",
        "node": "n0",
        "devices": [],
        "reason": "",
        "message": "",
    }
    held = {"nvidia.com/gpu": 8, "cpu": 0.5, "memory": 0}
    amounts = {"allocated": held, "requested": held, "fairShare": held, "gpuHours": 6}
    identity = {"name": "q", "kind": "Queue", "parent": "top", "message": ""}
    assert result.queues["q"] == identity | amounts
    assert result.events("finish") == [
        {"time": 1800, "type": "finish", "namespace": "default", "pod": "work-0"}
        | {"workload": "work", "node": "n0", "devices": [], "reason": "", "by": ""}
    ]


def test_the_readme_shows_the_real_table():
    status, out, err = run("simulate", "-f", QUICKSTART)
    assert (status, err) == (0, "")
    assert "vision          4      -       3         16          10         10" in out
    assert out in (ROOT / "README.md").read_text()


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        b"\xff\xfe" + TEXT.encode("utf-16-le"),
        b"\xfe\xff" + TEXT.encode("utf-16-be"),
        "".join(json.dumps(item, indent="\t") for item in OBJECTS),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}).encode("utf-16"),
        f"---\n{TEXT}---\n---\napiVersion: v1\nkind: Service\nmetadata: {{name: skipped}}\n",
    ],
    ids=["windows", "utf-16-le", "utf-16-be", "concatenated-json", "list", "other-kinds"],
)
def test_any_way_of_saving_gives_the_same_result(saved):
    assert run("simulate", "-f", "-", stdin=saved) == run("simulate", "-f", QUICKSTART)


def test_a_folder_is_read_in_name_order(tmp_path):
    for i, item in enumerate(OBJECTS):
        (tmp_path / f"{i}.{('yaml', 'json', 'yml')[i % 3]}").write_text(json.dumps(item))
    (tmp_path / "notes.txt").write_text("not: [a manifest")
    assert run("simulate", "-f", tmp_path) == run("simulate", "-f", QUICKSTART)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("a: 1\n b: 2\n", "bad.yaml:2: mapping values are not allowed"),
        ("\n\nkind: Pod\n", "bad.yaml:3: this object has no apiVersion"),
        ("just words\n", "bad.yaml:1: expected a Kubernetes object, got a string"),
        (
            "apiVersion: v1\nkind: Node\nmetadata:\n  name: y\n",
            "bad.yaml:4: metadata.name is read as a boolean",
        ),
        (
            as_json([queue("q"), pod("p", at="soon")]),
            "bad.yaml:2: Pod 'p': annotation allot.scheduler/submit-at",
        ),
        (as_json([pod("p", at=9, until=3)]), "delete-at is before"),
        (as_json([pod("p ")]), "bad.yaml:1: metadata.name: expected up to 253 ASCII letters"),
        ("```yaml\na: 1\n```\n", "bad.yaml:1: this is a Markdown code fence"),
        ("a: 1\nb: 2\nc:\u00a03\nd: 4\n", "no-break space"),
        (as_json([job("j", pods="3")]), "parallelism: expected a whole number"),
        (as_json([job("j", pods=2**31 - 1)]), "past the limit of 2000000 pods"),
        (as_json([job("j", run=1, job={"completions": 10**9})]), "past the limit of 2000000 pods"),
        (as_json([thing("batch/v1", "Job", "j")]), "lacks a pod template"),
    ],
)
def test_bad_input_names_the_file_and_the_line(tmp_path, text, error):
    (tmp_path / "bad.yaml").write_text(text)
    status, out, err = run("simulate", "-f", tmp_path / "bad.yaml")
    assert (status, out) == (1, "")
    assert error in err


def test_an_empty_file_is_mentioned():
    assert simulate().warnings == "allot: warning: File standard input: it holds no objects\n"


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(2**40)
    status, _, err = run("simulate", "-f", tmp_path / "huge.yaml")
    assert status == 1
    assert "larger than the limit of 256 MiB" in err


def test_names_cannot_put_control_codes_on_the_terminal():
    name = 'evil\x1b[2J"\n'
    objects = as_json([nodes(1), queue("q", parent=name), pod("p", name)])
    for command in ("simulate", "lint"):
        _, out, err = run(command, "-f", "-", stdin=objects)
        assert "\x1b" not in out + err
        assert "evil\\x1b[2J" in out
    assert simulate(json.loads(line) for line in objects.splitlines()).pods["p"]["queue"] == name


def test_an_owner_replaces_pods_that_are_lost_and_a_bare_pod_is_gone():
    cluster = [node("a", until=50), node("b")]
    result = simulate(cluster, queue("q"), job("owned", run=100), pod("bare"))
    assert [(event["pod"], event["node"], event["time"]) for event in result.events("bind")] == [
        ("owned-0", "a", 0),
        ("bare", "a", 0),
        ("owned-1", "b", 50),
    ]
    assert (result.raw["time"], list(result.pods)) == (150, ["owned-1"])


def test_a_deleted_pod_keeps_its_room_for_its_grace_period():
    first = pod("first", gpus=8, spec={"terminationGracePeriodSeconds": 7}, until=10)
    assert simulate(nodes(1), queue("q"), first, pod("next")).times("bind") == [0, 17]


def test_given_again_an_owner_scales_and_suspends():
    def deployment(count, at):
        spec = {"replicas": count, "template": template()}
        return thing("apps/v1", "Deployment", "web", spec, labels={QUEUE: "q"}, at=at)

    suspended = [job("job", job={"suspend": True}), job("job", at=50)]
    result = simulate(nodes(1), queue("q", 8), deployment(3, 0), deployment(1, 10), suspended)
    assert (result.running(), result.times("bind", "job")) == ({"web": 1, "job": 1}, [50])


def test_relabelling_does_not_move_work():
    result = simulate(nodes(1), queue("a"), queue("b"), job("work", "a"), job("work", "b", at=5))
    assert result.gpus() == {"a": 1, "b": 0}


def test_an_owner_that_comes_with_its_pods_makes_no_more():
    running = pod("work-abcde", None, spec={"nodeName": "n1"})
    reference = {"apiVersion": "batch/v1", "kind": "Job", "name": "work", "uid": "any"}
    running["metadata"]["ownerReferences"] = [reference]
    result = simulate(nodes(2), queue("q"), running, job("work"))
    assert (result.placed(), result.gpus(), result.raw["events"]) == (
        {"work-abcde": "n1"},
        {"q": 1},
        [],
    )


def test_what_is_skipped_or_not_ours_is_said():
    typo = thing("scheduling.run.ai/v2", "Qeue", "oops")
    result = simulate(nodes(1), typo, pod("p", spec={"schedulerName": None}))
    assert "did you mean Queue in scheduling.run.ai/v2?" in result.warnings
    assert result.why("p")[0] == "OtherScheduler"


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--version"], 0, "allot 0."),
        (["--help"], 0, "Examples:"),
        (["simulate", "-h"], 0, "Examples:"),
        (["help", "scheduler"], 0, "--listen ADDR:PORT"),
        (
            ["-n", "team", "simulate", f"--filename={QUICKSTART}", "--context", "x"],
            0,
            "team/detect",
        ),
        ([], 2, "Usage:"),
        (["simulat"], 2, "did you mean 'simulate'?"),
        (["simulate"], 2, "give them with -f"),
        (["simulate", QUICKSTART], 2, "files are given with -f"),
        (["simulate", "-f"], 2, "needs a value"),
        (["simulate", "-f", QUICKSTART, "--untill", "1h"], 2, "did you mean '--until'?"),
        (["simulate", "-f", QUICKSTART, "--until", "soon"], 2, "expected a duration"),
        (["lint", "-oyaml"], 2, "expected table or json"),
        (["lint", "--until", "1h"], 2, "lint does not take --until"),
        (["scheduler", "--listen", "nowhere"], 2, "expected ADDRESS:PORT"),
        (["simulate", "-f", "missing.yaml"], 1, "cannot read missing.yaml: No such file"),
    ],
)
def test_the_command_line(arguments, status, said):
    actual, out, err = run(*arguments)
    assert actual == status
    assert said in (err if status else out)
