"""allot explain on files: causes, turns, starts, suggestions and evictions."""

import json

import pytest
from explaining import assert_works, explain, suggested, summaries
from kueue import (
    VERSION,
    cluster_queue,
    cohort,
    gated_pod,
    local_queue,
    preempts,
    priorities,
    queued,
    quota,
)
from manifests import GPU, job, member, node, nodes, pod, pod_group, queue, template, thing
from runai import department, project, work
from simulator import as_json, run

LIMIT = "allot.scheduler/time-limit"
TAINT = {"taints": [{"key": "spot", "effect": "NoSchedule"}]}
HALF = {"gpu-fraction": "0.6"}
CPU_LIMIT = {"cpu": {"quota": 0, "limit": 2000}}
MEMORY_LIMIT = {"memory": {"quota": "0", "limit": "4Gi"}}
RESERVED = [
    nodes(1),
    queue("q", 8),
    job("old", gpus=6, priority="build", annotations={LIMIT: "3h"}),
    job("wide", gpus=8, priority="build", at=1),
]
TORCH = {"pytorchReplicaSpecs": {"Worker": {"replicas": 5, "template": template(2)}}}

# The objects, the last at 400 s at most; the cause of `it`; and what must be among the suggestions.
CASES = {
    "a limit": (
        [nodes(1), queue("q", 0, 4), job("a", gpus=2), job("it", gpus=5, at=1)],
        "OverLimit",
        ["ask for at most 2 GPUs a container, not 5", "raise the GPU limit of Queue 'q' to 7 GPUs"],
    ),
    "a parent's limit": (
        [nodes(1), queue("up", 0, 2), queue("q", parent="up"), job("it", pods=3, gang=3)],
        "OverLimit",
        ["ask for at most 2 pods in a role, not 3", "raise the GPU limit of Queue 'up' to 3 GPUs"],
    ),
    "a limit in millicores": (
        [nodes(1), queue("q", resources=CPU_LIMIT), job("it", asks={"cpu": 5})],
        "OverLimit",
        ["raise the CPU limit of Queue 'q' to 5 cores"],
    ),
    "a limit of memory": (
        [nodes(1), queue("q", resources=MEMORY_LIMIT), job("it", asks={"memory": "6Gi"})],
        "OverLimit",
        ["ask for at most 4Gi of memory a container", "raise the memory limit of Queue 'q' to 6Gi"],
    ),
    "a quota": (
        [nodes(1), queue("q", 1), job("it", gpus=3, priority="build")],
        "NonPreemptibleOverQuota",
        [
            "make it preemptible, so that it may borrow",
            "raise the GPU quota of Queue 'q' to 3 GPUs",
        ],
    ),
    "a full cluster": (
        [nodes(1), queue("q", 8), job("a", gpus=8), job("it", pods=3, gpus=4, gang=3, at=1)],
        "Unschedulable",
        ["add 2 nodes like 'n0'"],
    ),
    "work of the same priority": (
        [nodes(1), queue("q", 8), job("a", gpus=8), job("it", at=1)],
        "Unschedulable",
        ["raise its priority to the class 'medium-low' (65)"],
    ),
    "a taint": (
        [node("n", spec=TAINT), queue("q"), job("it")],
        "Unschedulable",
        ["tolerate the taint 'spot'"],
    ),
    "a selector and a taint": (
        [node("n", spec=TAINT), queue("q"), job("it", spec={"nodeSelector": {"a": "b"}})],
        "Unschedulable",
        ["tolerate the taint 'spot', and drop its nodeSelector"],
    ),
    "a cordon": (
        [node("n", spec={"unschedulable": True}), queue("q"), job("it")],
        "Unschedulable",
        ["uncordon the node 'n'"],
    ),
    "a fraction": (
        [
            nodes(1, 1),
            queue("q"),
            pod("a", gpus=0, annotations=HALF),
            pod("it", gpus=0, annotations=HALF),
        ],
        "Unschedulable",
        ["ask for 0.4 of a GPU"],
    ),
    "a reservation": (
        [RESERVED, job("it", gpus=2, priority="build", at=400)],
        "Reserved",
        ["give it a time limit of 2h"],
    ),
    "a mistyped queue": (
        [nodes(1), queue("other", 8), queue("vision"), job("it", "vison")],
        "QueueDoesNotExist",
        ["submit it to Queue 'vision'", "create the Queue 'vison' with a quota of 0 GPUs"],
    ),
    "a missing parent": (
        [nodes(1), queue("q", 2, parent="up"), job("it", gpus=2, priority="build")],
        "ParentDoesNotExist",
        ["create the Queue 'up' with a quota of 2 GPUs"],
    ),
    "an operator's gang": (
        [
            nodes(1),
            queue("q"),
            thing("kubeflow.org/v1", "PyTorchJob", "it", TORCH, labels={"runai/queue": "q"}),
        ],
        "Unschedulable",
        ["ask for at most 4 pods in a role, not 5"],
    ),
    "a hand-written PodGroup": (
        [
            nodes(1),
            queue("q", 0, 1),
            queue("roomy"),
            pod_group("it", spec={"minMember": 2}),
            [member(name, "it") for name in "ab"],
        ],
        "OverLimit",
        ["submit it to Queue 'roomy'"],
    ),
    "its user": (
        [nodes(1), queue("q"), job("it", job={"suspend": True})],
        "Suspended",
        ["resume it"],
    ),
    "another scheduler": (
        [nodes(1), queue("q"), pod("it", spec={"schedulerName": "alot"})],
        "OtherScheduler",
        ["set its schedulerName to 'allot'"],
    ),
    "a nominal quota": (
        [nodes(1), cluster_queue("q", 4), queued("a", "q", 3), queued("it", "q", 3, at=1)],
        "WaitingForQuota",
        [f"raise the nominalQuota of {GPU} of flavor any in ClusterQueue 'q' from 4 to 6"],
    ),
    "a borrowing limit": (
        [nodes(1), cohort("c", 8), cluster_queue("q", quota(1, 1), "c"), queued("it", "q", 4)],
        "ExceedsMaxQuota",
        [f"raise the borrowingLimit of {GPU} of flavor any in ClusterQueue 'q' from 1 to 3"],
    ),
    "a Workload of the same priority": (
        [
            nodes(1),
            priorities(10, 20),
            cluster_queue("q", 4, **preempts("LowerPriority")),
            queued("a", "q", 4, priority=10),
            queued("it", "q", priority=10, at=1),
        ],
        "WaitingForQuota",
        ["raise its priority to the class 'w20' (20)"],
    ),
    "a stopped ClusterQueue": (
        [nodes(1), cluster_queue("q", 4, stopPolicy="Hold"), gated_pod("it", "q")],
        "Suspended",
        ["lift the stopPolicy of ClusterQueue 'q'"],
    ),
    "a resource that is not covered": (
        [nodes(1), cluster_queue("q", 4), queued("it", "q", pods=2, asks={"cpu": "1200m"})],
        "NoMatchingFlavor",
        ["have ClusterQueue 'q' cover cpu, with a quota of 3"],
    ),
    "a ClusterQueue that selects no namespace": (
        [nodes(1), cluster_queue("q", 4, namespaceSelector=None), queued("it", "q")],
        "Misconfigured",
        ["open ClusterQueue 'q' to the namespace 'default'"],
    ),
    "a missing LocalQueue and too little quota": (
        [nodes(1), cluster_queue("q", 0), gated_pod("it", "new")],
        "Misconfigured",
        [
            "create the LocalQueue 'new' for ClusterQueue 'q', and raise the nominalQuota of "
            f"{GPU} of flavor any in ClusterQueue 'q' from 0 to 1"
        ],
    ),
    "no queues at all": (
        [nodes(1), queued("it", "q", 2, asks={"cpu": 1})],
        "Misconfigured",
        [
            "create the ClusterQueue 'q' with the quota that it needs, and create the "
            "ResourceFlavor 'default-flavor', and create the LocalQueue 'q' for ClusterQueue 'q'"
        ],
    ),
    "children that take all the quota": (
        [nodes(1), queue("q", 4), queue("c", 4, parent="q"), job("it", gpus=2, priority="build")],
        "NonPreemptibleOverQuota",
        ["raise the GPU quota of Queue 'q' to 6 GPUs"],
    ),
    "a gang that lacks pods": (
        [nodes(1), queue("q"), pod_group("it", spec={"minMember": 3}), member("a", "it")],
        "GangIncomplete",
        ["lower the minMember of its PodGroup to 1"],
    ),
    "its user and a full cluster": (
        [nodes(1), queue("q"), job("a", gpus=8), job("it", job={"suspend": True})],
        "Suspended",
        ["resume it, and add 1 node like 'n0'"],
    ),
    "a missing LocalQueue": (
        [nodes(1), cluster_queue("team", 4), queued("it", "taem")],
        "Misconfigured",
        ["submit it to LocalQueue 'team'", "create the LocalQueue 'taem' for ClusterQueue 'team'"],
    ),
}


@pytest.mark.parametrize(("objects", "cause", "wanted"), CASES.values(), ids=CASES)
def test_the_least_change_is_suggested_and_works(objects, cause, wanted):
    answer = explain("it", objects, options=["--at", "400s"])
    assert answer["cause"]["reason"] == cause
    assert set(wanted) <= set(summaries(answer))
    for suggestion in answer["suggestions"]:
        if suggestion["summary"] in wanted:
            assert_works("it", objects, suggestion, 400)


def test_a_project_and_its_department_are_raised_together():
    objects = [nodes(1), department("lab", 2), project("p", 1, department="lab")]
    objects.append(work("it", "p", gpus=3, priority="build"))
    answer = explain("it", objects, options=["-p", "p"])
    numbers = {"queue": "p", "resource": GPU, "asked": 3, "used": 0, "quota": 1, "podsNeeded": 1}
    assert answer["cause"]["numbers"] == numbers
    raised = suggested(answer, "raise-quota")
    assert raised["who"] == "administrator"
    patch = [{"op": "replace", "path": "/spec/deservedGpus", "value": 3}]
    assert [(c["kind"], c["patch"]) for c in raised["changes"]] == [
        ("Project", patch),
        ("Department", patch),
    ]
    assert suggested(answer, "preemptible")["who"] == "researcher"


def test_it_says_who_is_ahead_and_when_it_starts():
    answer = explain("it", RESERVED, job("it", gpus=8, at=400), job("last", gpus=8, at=400))
    assert [(each["name"], each["why"]) for each in answer["ahead"]] == [
        ("wide", "higher priority")
    ]
    assert "expectedStart" not in answer
    answer = explain("wide", RESERVED, options=["--at", "1h"])
    assert answer["expectedStart"] == {"inSeconds": 2 * 3600 + 30}
    assert [(each["name"], each["gpus"]) for each in answer["heldBy"]] == [("old", 6)]


def test_what_evicts_nothing_is_suggested_first():
    answer = explain("it", nodes(1), queue("q", 8), job("a", gpus=8), job("it", at=1))
    assert [[v["name"] for v in each["evicts"]] for each in answer["suggestions"]] == [[], ["a"]]


def test_it_admits_that_nothing_works():
    objects = [nodes(1), queue("q"), job("it", asks={"example.com/fpga": 1})]
    assert explain("it", objects)["suggestions"] == []
    _, out, _ = run("explain", "it", "--from", "-", stdin=as_json(objects))
    assert "No change that allot tried would start it" in out


@pytest.mark.parametrize(
    ("queues", "make"),
    [
        ([queue("poor"), queue("rich", 8)], lambda name, to, at: job(name, to, gpus=8, at=at)),
        ([queue("poor"), queue("rich", 8)], lambda name, to, at: pod(name, to, gpus=8, at=at)),
        (
            [
                cluster_queue(n, g, "c", **preempts(others="Any"))
                for n, g in [("poor", 0), ("rich", 8)]
            ],
            lambda name, to, at: queued(name, to, 8, at=at),
        ),
    ],
    ids=["job", "pod that is gone", "Workload"],
)
def test_evicted_work_learns_who_took_its_room(queues, make):
    objects = [nodes(1), queues, make("it", "poor", 0), make("taker", "rich", 60)]
    (eviction,) = explain("it", objects, options=["--at", "5m"])["evictions"]
    assert (eviction["by"], eviction["queue"]) == ("default/taker", "rich")
    assert eviction["right"] == "which is within its quota"
    assert "evictions" not in explain("taker", objects, options=["--at", "5m"])


def test_every_kind_of_queue_is_explained():
    objects = [
        [
            nodes(1),
            queue("x", 1, 1),
            job("a", "x", gpus=2),
            job("b", "x", gpus=3, priority="medium"),
        ],
        [department("x", 0, 1), project("x", department="x"), work("c", "x", gpus=2)],
        [cohort("x"), cluster_queue("x", 1, "x"), local_queue("other", "x")],
        [queued("d", "other", 2), queued("e", "x", 2)],
    ]
    waiting = {"Queue": "ba", "project": "c", "departments": "c", "cohort": "de"}
    for kind, names in (waiting | {"ClusterQueue": "de", "LocalQueue": "e"}).items():
        answer = explain(f"{kind}/x", objects)
        assert answer["kind"].lower() in kind.lower()
        assert "".join(each["name"] for each in answer["waiting"]) == names
        assert answer["next"]["name"] == names[0]
        assert answer["next"]["suggestions"]


def test_a_pod_and_a_workload_are_explained_by_themselves():
    objects = [nodes(1), queue("q", 0, 1), job("it", pods=2)]
    assert explain("it-0", objects)["status"] == "Running"
    assert explain("it", objects)["status"] == "PartlyRunning"
    assert "raise the GPU limit of Queue 'q' to 2 GPUs" in summaries(explain("pod/it-1", objects))
    sets = [{"name": "main", "count": 3, "template": template(1)}]
    workload = thing(VERSION, "Workload", "it", {"queueName": "q", "podSets": sets})
    answer = explain("it", nodes(1), cluster_queue("q", 2), workload)
    assert "ask for at most 2 pods in a role, not 3" in summaries(answer)


def before_submitting(tmp_path, state, *new):
    path = tmp_path / "new.json"
    path.write_text(as_json(new))
    return run("explain", "-f", path, "--from", "-", "-o", "json", stdin=as_json(state))


def test_new_work_is_rehearsed(tmp_path):
    state = [nodes(2), queue("poor"), queue("rich", 8, 8), job("a", "poor", 3, 4)]
    answer = json.loads(before_submitting(tmp_path, state, job("it", "rich", gpus=4))[1])
    assert (answer["status"], answer["evicts"]) == ("WouldStart", [])
    assert answer["placement"] == [{"pod": "it-0", "node": "n1"}]
    new = job("it", "rich", gpus=8), job("huge", "rich", gpus=9)
    first, second = json.loads(before_submitting(tmp_path, state, *new)[1])["items"]
    assert first["expectedStart"] == {"inSeconds": 30}
    assert [(each["name"], each["pods"]) for each in first["evicts"]] == [("a", 1)]
    assert second["cause"]["reason"] == "OverLimit"


@pytest.mark.parametrize(
    ("new", "complaint"),
    [
        ([job("a")], "Job 'a' exists already"),
        ([queue("more")], "the files hold no job or pod"),
        ([job(f"j{i}") for i in range(21)], "at most 20 jobs"),
        ([pod("p", gpus=0, annotations={"gpu-fraction": "7"})], "would be refused"),
    ],
)
def test_new_work_that_cannot_be_rehearsed_is_refused(tmp_path, new, complaint):
    status, _, err = before_submitting(tmp_path, [nodes(1), queue("q"), job("a")], new)
    assert status == 1
    assert complaint in err


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["trian"], 1, "did you mean 'train'?"),
        (["queue", "vison"], 1, "did you mean 'vision'?"),
        (["progect/vision"], 1, "knows no kind 'progect'; did you mean 'Project'?"),
        (["far"], 1, "there is one in 'away'"),
        (["\x1b[2J"], 1, "'\\x1b[2J'"),
        (["train", "-p", "vision"], 1, "the files have no Project"),
        ([], 2, "needs the name"),
        (["train", "--at", "soon"], 2, "--at"),
    ],
)
def test_a_slip_is_named(words, status, complaint):
    objects = [queue("vision"), job("train"), job("far", namespace="away")]
    ended, out, err = run("explain", *words, "--from", "-", stdin=as_json(objects))
    assert (ended, out) == (status, "")
    assert complaint in err


@pytest.mark.parametrize("form", ["table", "json", "yaml"])
def test_no_control_code_reaches_the_terminal(form):
    evil = "\x1b[2J\x9b\u202e"
    objects = [node("n", spec={"taints": [{"key": evil, "effect": "NoSchedule"}]}), job("it", evil)]
    status, out, _ = run("explain", "it", "--from", "-", "-o", form, stdin=as_json(objects))
    assert status == 0
    assert "tolerate the taint" in out
    assert not set(out) & set("\x1b\x9b\u202e")
