"""Settings that change while the scheduler runs, its flags, and `allot lint`."""

import json
import re

from e2e.manifests import settings, shard
from e2e.site import Site, condition, eventually
from testbed import Scheduler, node, pod, queue


def set_strategy(site: Site, gpu: str) -> None:
    patch = {"spec": {"placementStrategy": {"gpu": gpu}}}
    generation = site.api.patch("schedulingshards", "default", patch)["metadata"]["generation"]
    eventually(lambda: shard_condition(site)["observedGeneration"], generation)


def shard_condition(site: Site) -> dict[str, str]:
    return condition(site.api.get("schedulingshards", "default"), "Ready")


def test_the_strategy_changes_live_and_a_bad_one_is_not_applied(site: Site) -> None:
    site.create(node("a"), pod("first", 4))
    site.expect({"first": "a"})
    site.create(node("b"), pod("by-default"))
    site.expect({"by-default": "a"})

    stored = site.create(shard())
    set_strategy(site, "spread")
    assert shard_condition(site)["status"] == "True"
    site.create(pod("spread"))
    site.expect({"spread": "b"})

    set_strategy(site, "scatter")
    assert shard_condition(site)["status"] == "False"
    assert "'scatter'" in shard_condition(site)["message"]
    eventually(lambda: site.events(stored), [("Warning", "InvalidSettings")])
    assert "'scatter'" in site.scheduler.log()
    site.create(pod("still-spread"))
    site.expect({"still-spread": "b"})

    set_strategy(site, "binpack")
    site.create(pod("packed"))
    site.expect({"packed": "a"})

    # It learns from a pod that came before the change, and keeps that pod's node for its like.
    picky = pod("picky")
    picky["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "a"}
    site.create(picky)
    site.expect({"picky": "a"})
    set_strategy(site, "fragmentation-aware")
    assert "placed by fragmentation-aware" in shard_condition(site)["message"]
    site.create(pod("considerate"))
    site.expect({"considerate": "b"})


def test_strict_kai_changes_live_and_outlasts_a_bad_setting(site: Site) -> None:
    site.create(node("n"), queue("q", quota=4))
    stored = site.create(settings("strictKai: true"))
    eventually(lambda: site.queue_status("q")["understood"]["gpu"]["limit"], "0 GPUs")
    site.create(pod("p", queue="q"))
    site.expect({"p": "OverLimit"})

    for count, text in enumerate(["strictKai: [", "strictKai: maybe"], 1):
        site.api.patch("configmaps", "kai-scheduler-config", settings(text), "kai-scheduler")
        eventually(lambda: site.events(stored), [("Warning", "InvalidSettings")] * count)
    assert "config.yaml:" in site.scheduler.log()
    site.settle()
    assert site.fates() == {"p": "OverLimit"}

    site.api.delete("configmaps", "kai-scheduler-config", "kai-scheduler")
    site.expect({"p": "n"})


def test_the_system_namespace_is_created_and_holds_the_settings(idle_site: Site) -> None:
    site = idle_site
    site.create(queue("q"), settings("strictKai: false"))
    site.scheduler = Scheduler(site.cluster, "--system-namespace", "own")
    with site.cluster.account.also_allowed("get,list,watch", "configmaps", "namespaces"):
        site.scheduler.start()
        eventually(lambda: site.api.get("namespaces", "own")["status"]["phase"], "Active")
        site.create(settings("strictKai: true", "own"))
        eventually(lambda: site.queue_status("q")["understood"]["gpu"]["limit"], "0 GPUs")
        site.scheduler.stop()


def test_scheduler_names(idle_site: Site) -> None:
    site = idle_site
    usual = ["allot", "kai-scheduler", "runai-scheduler"]
    site.create(node("n"), *(pod(name, scheduler=name) for name in [*usual, "x", "xy", "z"]))
    with Scheduler(site.cluster, "--scheduler-names", "xy,z"):
        eventually(site.fates, dict.fromkeys([*usual, "x"], "") | {"xy": "n", "z": "n"})
    with site.scheduler:
        eventually(site.fates, dict.fromkeys([*usual, "xy", "z"], "n") | {"x": ""})


def test_lint_reads_the_cluster_and_writes_nothing(idle_site: Site) -> None:
    site = idle_site
    site.create(node("n"), queue("team", quota=4, limit=6), pod("fine", queue="team"))
    done = site.allot("lint")
    assert (done.returncode, done.stderr) == (0, "")
    (row,) = (line for line in done.stdout.splitlines() if line.startswith("team "))
    assert row.split()[:6] == ["team", "4", "GPUs", "6", "GPUs", "1"]

    site.create(queue("orphan", "gone"), queue("broken", limit="abc"), pod("lost", queue="teem"))
    writes = site.settle()
    assert site.allot("lint").returncode == 1
    done = site.allot("lint", "-o", "json")
    assert done.returncode == 1
    report = json.loads(done.stdout)
    found = {(f["severity"], f["name"]): f["message"] for f in report["findings"]}
    assert {name for severity, name in found if severity == "error"} == {"orphan", "broken"}
    assert "'gone'" in found["error", "orphan"]
    assert "'abc'" in found["error", "broken"]
    assert "did you mean 'team'" in found["warning", "lost"]
    (team,) = (each for each in report["queues"] if each["name"] == "team")
    assert team["understood"]["gpu"]["limit"] == "6 GPUs"
    assert site.writes() == writes


def test_a_shards_depth_and_args_take_effect_and_its_status_lists_the_rest(site: Site) -> None:
    given = {"v": "4", "qps": "50"}
    site.create(shard(queueDepthPerAction={"allocate": 1}, args=given, goMemLimitRatio=0.85))

    def said() -> list[str]:
        ready = condition(site.api.get("schedulingshards", "default"), "Ready")
        return re.findall(r"spec\.(\S+) is ignored: not needed", ready["message"])

    eventually(lambda: sorted(said()), ["args.qps", "goMemLimitRatio"])
    site.create(node("n"), pod("a-large", 9), pod("b-small"))
    site.expect({"a-large": "Unschedulable", "b-small": "BeyondQueueDepth"})
    site.api.delete("pods", "a-large")
    eventually(lambda: "debug: bind Pod default/b-small: 201" in site.scheduler.log(), True)

    site.api.patch("schedulingshards", "default", {"spec": {"args": None}})
    eventually(said, ["goMemLimitRatio"])
    site.group_of(site.create(pod("quiet")))
    site.expect({"quiet": "n"})
    assert "quiet" not in site.scheduler.log()
