"""The include check accepts the layers as drawn and nothing else."""

import subprocess
import sys

import pytest

from testbed import ROOT


def check(src, file, line):
    path = src / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#include <stdint.h>\n{line}\n")
    argv = [sys.executable, ROOT / "scripts/lib/include_layers.py", src]
    return subprocess.run(argv, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("engine/a.c", '#include "engine/queue.h"'),
        ("engine/a.c", "#include <sys/types.h>"),
        ("sim/a.c", '#include "base/vec.h"'),
        ("dialect/kai/a.h", '#include "format/doc.h"'),
        ("kube/a.c", "#include <curl/curl.h>"),
        ("cli/a.c", '#include "kube/kube.h"'),
    ],
)
def test_allowed(tmp_path, file, line):
    done = check(tmp_path, file, line)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("engine/a.c", '#include "format/doc.h"', "a.c:2: engine/ may not include 'format/doc.h'"),
        ("base/a.h", "#  include <engine/queue.h>", "base/ may not include"),
        ("sim/a.c", '#include "kube/kube.h"', "sim/ may not include"),
        ("serve/a.cpp", '#include "control/loop.h"', "serve/ may not include"),
        ("engine/a.c", '#include "../kube/kube.h"', "by its path from src/"),
        ("engine/a.c", '#include "base/../kube/kube.h"', "by its path from src/"),
        ("engine/a.c", "#include <time.h>", "no I/O, clock or threads"),
        ("engine/a.c", '#include "unistd.h"', "no I/O, clock or threads"),
        ("dialect/kai/a.c", "#include <sys/socket.h>", "no I/O, clock or threads"),
        ("reconcile/a.c", "#include <event2/event.h>", "no I/O, clock or threads"),
        ("misc/a.c", "", "is in no layer"),
    ],
)
def test_refused(tmp_path, file, line, complaint):
    done = check(tmp_path, file, line)
    assert done.returncode == 1
    assert complaint in done.stderr
