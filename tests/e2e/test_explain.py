"""explain on a real control plane: its suggestions are made there, and the work starts."""

import json
import subprocess
from pathlib import Path

from e2e.kueue import KueueSite, queued_job, queues, resource
from e2e.manifests import job, with_metadata
from e2e.researcher import Researcher
from e2e.site import Site, eventually
from testbed import Json, allot_binary, node, pod, queue
from testbed.json_patch import patched
from testbed.paths import ROOT
from testbed.process import child_env

QUEUE = "kai.scheduler/queue"


def explain(site: Site, *words: object) -> Json:
    argv = [allot_binary(), "--kubeconfig", site.cluster.kubeconfig, "-n", "default", "explain"]
    argv += [*map(str, words), "-o", "json"]
    done = subprocess.run(argv, env=child_env(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def change_of(answer: Json, wanted: str) -> Json:
    (suggestion,) = [each for each in answer["suggestions"] if each["types"] == [wanted]]
    (change,) = suggestion["changes"]
    return change


def patch(site: Site, change: Json) -> None:
    assert change["action"] == "patch"
    kind = f"{change['kind']}.{change['apiVersion'].partition('/')[0]}"
    place = ["-n", change["namespace"]] if "namespace" in change else []
    words = [*place, "--type", "json", "-p", json.dumps(change["patch"])]
    site.cluster.kubectl("patch", kind, change["name"], *words)


def test_suggested_changes_start_the_work(kueue: KueueSite) -> None:
    kueue.start(
        node("gpu-1", 16),
        queue("small", quota=1, limit=4),
        resource("ResourceFlavor", "any"),
        *queues("team", {"any": 1}),
    )
    firm = job("firm", 1, gpus=2, labels={QUEUE: "small", "priorityClassName": "build"})
    wide = job("wide", 1, gpus=6, labels={QUEUE: "small"})
    kueue.create(queued_job("first"), firm, wide)
    kueue.expect_running(first=1)
    kueue.create(queued_job("second"))

    eventually(lambda: explain(kueue, "second").get("cause", {}).get("reason"), "WaitingForQuota")
    patch(kueue, change_of(explain(kueue, "clusterqueue/team")["next"], "raise-quota"))
    patch(kueue, change_of(explain(kueue, "firm"), "preemptible"))
    kueue.expect_running(first=1, second=1, firm=1)

    smaller = change_of(explain(kueue, "wide"), "fewer-gpus")
    assert smaller["action"] == "resubmit"
    kueue.cluster.kubectl("delete", "job", "wide", "-n", "default", "--cascade=foreground")
    kueue.create(patched(wide, smaller["patch"]))
    kueue.expect_running(first=1, second=1, firm=1, wide=1)
    assert explain(kueue, "queue/small")["gpus"]["allocated"] == 4


def test_an_eviction_is_foretold_and_then_explained(site: Site, tmp_path: Path) -> None:
    site.create(node("gpu-1", 4), queue("poor", quota=0), queue("rich", quota=4))
    site.create(job("loan", 1, gpus=2, labels={QUEUE: "poor"}))
    site.create(with_metadata(pod("bare", 2), labels={QUEUE: "poor"}))
    site.expect_gpus(poor=4)
    taker = job("taker", 1, gpus=4, labels={QUEUE: "rich"})
    (tmp_path / "taker.json").write_text(json.dumps(taker))
    foretold = explain(site, "-f", tmp_path / "taker.json")
    assert {each["name"] for each in foretold["evicts"]} == {"loan", "bare"}
    assert [each["node"] for each in foretold["placement"]] == ["gpu-1"]

    site.create(taker)
    site.expect_gpus(poor=0, rich=4)
    right = [("default/taker", "rich", "which is within its quota")]

    def takers(answer: Json) -> list[tuple[str, str, str]]:
        return [(each["by"], each["queue"], each["right"]) for each in answer.get("evictions", [])]

    eventually(lambda: takers(explain(site, "loan")), right)
    assert takers(explain(site, "bare")) == right

    site.cluster.apply(ROOT / "deploy/researcher-role.yaml")
    (tmp_path / "home").mkdir()
    user = Researcher(site, tmp_path / "home")
    user.join("default")
    site.create(with_metadata(pod("late", 1), labels={QUEUE: "poor"}))
    eventually(lambda: "no GPU is free" in user.types("allot explain late -n default"), True)
    for name in ("loan", "bare"):
        answer = json.loads(user.types(f"allot explain {name} -n default -o json"))
        assert takers(answer) == right
        assert "list pods" in answer["leftOut"]
        assert "suggestions" not in answer
    assert "quota 4" in user.types("allot explain queue/rich -n default")
    assert "did you mean 'loan'" in user.types("allot explain laon -n default", status=1)
    assert "list pods" in user.types(f"allot explain -f {tmp_path}/taker.json", status=1)
