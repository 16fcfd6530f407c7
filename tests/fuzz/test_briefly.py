"""Each fuzz target replays its seeds and mutates them briefly. scripts/fuzz is the long form."""

import os
import subprocess

import pytest

from testbed import ROOT

SEEDS = ROOT / "tests/fuzz/seeds"
RUNS = {
    "client": 300,
    "documents": 500,
    "objects": 100,
    "server": 1000,
    "webhook": 150,
    "words": 300,
}


@pytest.mark.parametrize("target", sorted(each.name for each in SEEDS.iterdir()))
def test_the_target_survives(target, tmp_path):
    program = ROOT / os.environ.get("ALLOT_BUILD", "build-sanitize") / f"tests/fuzz/fuzz_{target}"
    seeds = [SEEDS / target, *([ROOT / "examples"] if target in ("objects", "webhook") else [])]
    options = ["-seed=1", f"-runs={RUNS[target]}", "-max_len=4096", "-timeout=60"]
    done = subprocess.run(
        [program, *options, f"-artifact_prefix={tmp_path}/", tmp_path, *seeds],
        capture_output=True,
        errors="replace",
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-6000:]
    assert f"Done {RUNS[target]} runs" in done.stderr
