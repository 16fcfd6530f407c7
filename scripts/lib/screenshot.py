"""See scripts/screenshot."""

import sys
import time
from pathlib import Path

from playwright.sync_api import Browser

from testbed import GPU, ROOT, Cluster, Json, Scheduler, node, pod, queue
from testbed.browser import chromium
from testbed.objects import shared_gpu

SCENE_SECONDS = 6
KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
MODELS = {"a100": "NVIDIA-A100-SXM4-80GB", "h100": "NVIDIA-H100-80GB-HBM3"}


def job(name: str, team: str, pods: int, gpus: int, label: str = "kai.scheduler/queue") -> Json:
    spec = pod("", gpus)["spec"] | {"terminationGracePeriodSeconds": 0}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "labels": {label: team},
            "annotations": {"kai.scheduler/batch-min-member": str(pods)},
        },
        "spec": {"parallelism": pods, "completions": pods, "template": {"spec": spec}},
    }


def furniture() -> list[Json]:
    def kueue(kind: str, spec: Json) -> Json:
        meta = {"name": "batch"}
        return {
            "apiVersion": "kueue.x-k8s.io/v1beta2",
            "kind": kind,
            "metadata": meta,
            "spec": spec,
        }

    flavors = [{"name": "batch", "resources": [{"name": GPU, "nominalQuota": 32}]}]
    groups = [{"coveredResources": [GPU], "flavors": flavors}]
    labels = {"nvidia.com/gpu.memory": "81920"}
    return [
        *(
            node(f"{short}-{i:02}", labels=labels | {"nvidia.com/gpu.product": model})
            for short, model in MODELS.items()
            for i in range(18)
        ),
        queue("research", quota=176),
        queue("language", "research", quota=80),
        queue("speech", "research", quota=32, overQuotaWeight=2),
        queue("vision", "research", quota=64),
        queue("product", quota=64),
        queue("notebooks", "product", quota=16),
        queue("ranking", "product", quota=48, limit=48),
        kueue("ResourceFlavor", {}),
        kueue("ClusterQueue", {"namespaceSelector": {}, "resourceGroups": groups}),
        kueue("LocalQueue", {"clusterQueue": "batch"}),
    ]


def notebooks() -> list[Json]:
    gpus = [{"ada": "0.5", "ben": "0.25"}, {"cho": "0.4"}, {"dev": "0.6"}, {"eva": "0.25"}]
    return [
        each for i, gpu in enumerate(gpus) for each in shared_gpu("a100-00", i, "notebooks", gpu)
    ]


def scenes() -> list[list[Json]]:
    return [
        [job("detect", "vision", 4, 8), job("clicks", "ranking", 5, 4)],
        [
            *(job(f"whisper-{i}", "speech", 2, 8) for i in range(3)),
            job("workbench", "notebooks", 3, 2),
        ],
        [job("embed", "batch", 6, 4, KUEUE_LABEL), job("feed", "ranking", 9, 2)],
        [job(f"segment-{i}", "vision", 3, 8) for i in range(5)],
        [],
        [job("pretrain", "language", 8, 8)],
        [job("rerank", "ranking", 2, 8), job("distil", "language", 2, 8)],
        [job("ablation", "language", 12, 8), job("index", "batch", 3, 4, KUEUE_LABEL)],
        [],
    ]


def shoot(browser: Browser, url: str, path: Path, width: int, dark: bool = False) -> None:
    with browser.new_context(
        viewport={"width": width, "height": 800}, color_scheme="dark" if dark else "light"
    ) as context:
        page = context.new_page()
        page.goto(url)
        page.wait_for_selector("#chart polygon")
        page.screenshot(path=path, full_page=True)


def main(folder: str = "") -> None:
    with Cluster() as cluster, chromium() as browser:
        cluster.install_crds(ROOT / "deploy/crds")
        cluster.apply(ROOT / "deploy/gpu-sharing.yaml")
        cluster.api.create_all(furniture() + notebooks())
        with Scheduler(cluster) as scheduler:
            for scene in scenes():
                for each in scene:
                    cluster.api.create(each)
                time.sleep(SCENE_SECONDS)
            shoot(browser, scheduler.url, ROOT / "docs/dashboard.png", 1400)
            if folder:
                shoot(browser, scheduler.url, Path(folder) / "dark.png", 1400, dark=True)
                shoot(browser, scheduler.url, Path(folder) / "phone.png", 375)


if __name__ == "__main__":
    main(*sys.argv[1:])
