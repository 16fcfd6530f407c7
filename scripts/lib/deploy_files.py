"""The files of deploy/ that are made from others. Run it to write them."""

import re
import subprocess
from pathlib import Path

from testbed import ROOT, allot_binary
from testbed.helm import CHART, helm

DEPLOY = ROOT / "deploy"
KIND_RIGHTS = CHART / "files/kind-rights.yaml"
HEADER = """\
# deploy/chart with its default values, as scripts/manifests renders it. Apply it after crds/,
# defaults.yaml and gpu-sharing.yaml, which hold what should outlast it.
"""


def copies() -> dict[Path, Path]:
    """A chart can read only its own folder. The source of each copy in it."""
    crds = {CHART / "crds" / each.name: each for each in sorted((DEPLOY / "crds").iterdir())}
    files = ("defaults.yaml", "gpu-sharing.yaml", "monitoring/rules.yaml")
    return crds | {CHART / "files" / Path(each).name: DEPLOY / each for each in files}


def strays() -> list[Path]:
    present = [*CHART.glob("crds/*"), *CHART.glob("files/*")]
    return [each for each in present if each not in copies() and each != KIND_RIGHTS]


def kind_rights() -> bytes:
    return subprocess.check_output([allot_binary().with_name("kind-rights")])


def plain() -> str:
    rendered = helm("template", "allot", CHART, "--namespace=kai-scheduler")
    objects = [
        re.sub(r"# Source: .*\n|  annotations:\n    allot.scheduler/holds: .*", "", each).strip()
        for each in re.split(r"^---\n", rendered, flags=re.MULTILINE)
        if each.strip() and "helm.sh/resource-policy: keep" not in each
    ]
    return HEADER + "\n---\n".join(objects) + "\n"


def main() -> None:
    for stray in strays():
        stray.unlink()
    for copy, source in copies().items():
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(source.read_bytes())
    KIND_RIGHTS.write_bytes(kind_rights())
    (DEPLOY / "allot.yaml").write_text(plain())


if __name__ == "__main__":
    main()
