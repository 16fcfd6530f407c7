"""The examples of the manual that need a cluster. The rest is in scenarios/test_manual.py."""

import json

import pytest

from e2e.manifests import job, manifest, with_metadata
from e2e.site import Launch, Site, eventually
from manual import block, blocks, json_block, transcript, words
from testbed import Cluster, node, pod, queue


def test_the_api_server_takes_every_manifest(installed: Cluster) -> None:
    whole = [each.text for each in blocks("yaml") if each.text.startswith("apiVersion:")]
    text = "---\n".join(whole)
    out = installed.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", stdin=text)
    assert out.count("(server dry run)") == text.count("---\n") + 1


def test_the_what_if_is_real(site: Site, tmp_path, monkeypatch: pytest.MonkeyPatch) -> None:
    (snapshot, _), (cat, change), (simulate, shown) = transcript(
        block("simulate", "console")
    ).items()
    site.create(node("node-a", 8), queue("vision", quota=4), queue("speech", quota=0))
    site.create(job("detect", 8, labels={"kai.scheduler/queue": "vision"}))
    site.expect_tally(bound=8)
    site.create(job("transcribe", 1, gpus=4, labels={"kai.scheduler/queue": "speech"}))
    site.expect_tally(bound=8, Unschedulable=1)

    monkeypatch.chdir(tmp_path)
    (tmp_path / snapshot.split()[-1]).write_text(site.allot(*words(snapshot)[1:]).stdout)
    (tmp_path / cat.split()[-1]).write_text(change)
    assert site.allot(*words(simulate)[1:]).stdout.split("\n\n")[0] == shown.rstrip()

    site.cluster.kubectl("patch", "queue", "speech", "--type=merge", "--patch", change)
    said = block("eviction", "").strip()
    eventually(lambda: any(said in each["message"] for each in site.api.list("events")), True)


def test_the_table_of_queues_has_the_real_columns(installed: Cluster) -> None:
    ((line, shown),) = transcript(block("queues", "console")).items()
    real = installed.kubectl(*words(line)[1:])
    assert real.splitlines()[0].split() == shown.splitlines()[0].split()


def test_the_answer_about_nodes_has_the_real_keys(site: Site) -> None:
    model = {"nvidia.com/gpu.product": "NVIDIA-H100"}
    site.create(with_metadata(node("gpu-10", 4), labels=model), pod("train", gpus=1))
    site.expect({"train": "gpu-10"})

    def outline(answer):
        return answer | {"queues": None, "nodes": [n | {"held": None} for n in answer["nodes"]]}

    eventually(
        lambda: outline(json.loads(site.scheduler.get("/api/v1/nodes")[1])),
        outline(json_block("dashboard")),
    )


def test_the_note_on_a_lease_has_the_real_keys(idle_site: Site, launch: Launch) -> None:
    idle_site.create(
        manifest("kai.scheduler/v1", "SchedulingShard", "l4", {"partitionLabelValue": "l4"})
    )
    for name in ("default", "l4"):  # A process writes notes only if it has a peer.
        launch(600, "--shard", name)

    def keys():
        lease = idle_site.api.get("leases", "allot", "kai-scheduler")
        return set(json.loads(lease["metadata"]["annotations"]["allot.scheduler/note"]))

    eventually(lambda: {"version", "nodes"} <= keys() <= set(json_block("shards")), True)
