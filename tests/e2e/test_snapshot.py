"""A snapshot of a real cluster, and the simulation that goes on from it."""

import json

from e2e.kueue import queued_job, queues, resource
from e2e.manifests import job, manifest, replicated, settings, with_metadata, with_spec
from e2e.site import Site, eventually
from testbed import Json, pod, queue

HUSH = "hush-9f2c"
HISTORY = "allot.scheduler/usage-history"


def telling(obj: Json) -> Json:
    """With a secret wherever people put one."""
    spec = obj["spec"].get("template", obj)["spec"]
    spec["containers"][0] |= {
        "command": [HUSH],
        "args": [f"--token={HUSH}"],
        "env": [
            {"name": "KEY", "value": HUSH},
            {"name": "REF", "valueFrom": {"secretKeyRef": {"name": HUSH, "key": "k"}}},
        ],
        "livenessProbe": {"exec": {"command": [HUSH]}},
        "lifecycle": {"preStop": {"exec": {"command": [HUSH]}}},
    }
    spec["volumes"] = [{"name": "v", "secret": {"secretName": HUSH}}]
    spec["imagePullSecrets"] = [{"name": HUSH}]
    return with_metadata(obj, annotations={"runai-cli-command": HUSH, "notes": HUSH})


def simulated(site: Site, snapshot: str, *words: str) -> Json:
    done = site.allot("simulate", "-f", "-", *words, "--check", "-o", "json", stdin=snapshot)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_snapshot_changes_nothing_tells_nothing_and_answers_what_if(site, tmp_path):
    site.cluster.add_nodes(2)
    site.create(settings("timeBasedFairshare: {enabled: true}"))
    site.create(queue("a", quota=2), queue("b", quota=2), resource("ResourceFlavor", "any"))
    site.create(manifest("run.ai/v1", "Project", "p", {"trainJobTimeLimitSecs": 86400}))
    site.create(*queues("team", {"any": 2}))
    foreign = with_spec(pod("foreign", 1), schedulerName="default-scheduler", nodeName="node-0")
    site.create(with_metadata(foreign, labels={}))
    nightly = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job("", 1)["spec"]}}
    site.create(manifest("batch/v1", "CronJob", "nightly", nightly))
    site.create(job("done", 1, labels={"kai.scheduler/queue": "a"}))
    site.expect_tally(bound=2)
    (finished,) = site.api.list("pods", labelSelector="job-name=done")
    site.cluster.kubelet.finish(finished["metadata"]["name"])
    eventually(lambda: site.api.get("jobs", "done")["status"]["succeeded"], 1)
    site.api.delete("pods", finished["metadata"]["name"])

    admitted = queued_job("admitted", 2)
    admitted["spec"]["template"]["spec"]["schedulerName"] = "allot"
    site.create(telling(admitted))
    site.expect_tally(bound=3)
    site.create(with_metadata(admitted, name="held"))
    site.create(telling(replicated("Deployment", "server", 2, {"kai.scheduler/queue": "b"})))
    site.create(telling(job("limited", 1, labels={"project": "p"})))
    site.expect_tally(bound=6)
    site.create(telling(job("borrower", 10, labels={"kai.scheduler/queue": "a"})))
    site.expect_tally(bound=16)
    site.create(telling(pod("starved", 1, "a")))
    site.expect({"starved": "Unschedulable"})
    site.restart()  # A stop stores the history.
    site.settle()

    snapshot = site.allot("snapshot").stdout
    assert HUSH not in snapshot
    assert HISTORY in snapshot
    assert "\nwebhook: false\n" in snapshot
    live = {
        each["metadata"]["name"]: each["spec"].get("nodeName", "") for each in site.api.list("pods")
    }
    for form in (snapshot, site.allot("snapshot", "-o", "json").stdout):
        result = simulated(site, form)
        assert {each["name"]: each["node"] for each in result["pods"]} == live
        assert result["events"] == []
    assert {each["workload"]: each["phase"] for each in result["workloads"]} == {
        "admitted": "Admitted",
        "held": "Pending",
    }

    def what_if(*changes: Json) -> dict[str, tuple[str, int, int]]:
        (tmp_path / "change.json").write_text(json.dumps(changes))
        diff = simulated(site, snapshot, "-f", str(tmp_path / "change.json"), "--diff")
        return {
            each["workload"]: (each["change"], each["after"]["running"], each["after"]["waiting"])
            for each in diff["workloads"]
        }

    wider, _ = queues("team", {"any": 4})
    assert what_if(wider) == {"held": ("starts", 2, 0), "borrower": ("evicted", 8, 2)}
    scaled = manifest("apps/v1", "Deployment", "server", {"replicas": 1})
    assert what_if(scaled) == {"server": ("leaves", 1, 0), "starved": ("starts", 1, 0)}


def test_a_start_that_is_stuck_outside_the_scheduler_is_explained(site):
    site.cluster.add_nodes(1)
    site.create(with_metadata(pod("half", 0), annotations={"gpu-fraction": "0.5"}))
    site.expect({"half": "WaitingForGpu"})
    answer = json.loads(site.allot("explain", "half", "-o", "json").stdout)
    assert (answer["status"], answer["cause"]["reason"]) == ("WouldStart", "WaitingForGpu")
    eventually(lambda: "WaitingForGpu" in site.scheduler.get("/api/v1/waiting")[1], True)
