"""What happens, and how it is shown. Act n is minute n in the manifests' annotations."""

import sys
import textwrap
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from testbed import ROOT

MANIFESTS = ROOT / "examples/demo"
GPUS = 64
TEAMS = ("vision", "speech", "language", "ranking", "notebooks")

_CAST = f"""\
8 nodes of 8 GPUs, shared by these queues:

  research       quota 32
    vision       quota 16
    speech       quota  8   weight 3
    language     quota  8
  product        quota 12
    ranking      quota  8   limit 8
    notebooks    quota  4

The manifests are in {MANIFESTS.relative_to(ROOT)}."""

_ACTS = (
    (
        "Idle GPUs are lent",
        "vision has a quota of 16 and asks for 64. Nobody else wants them, so it borrows the "
        "other 48 for a sweep.",
    ),
    (
        "The owner takes its GPUs back",
        "speech asks for its quota of 8, and the cluster is full. allot evicts two pods of "
        "vision's sweep, no more than it takes, and speech starts. The sweep's Job replaces them "
        "within seconds, and the new pods wait.",
    ),
    (
        "Quota first, then weight",
        "Those two jobs end and free 48 GPUs. speech and language ask for 48 each. Both get their "
        "quota of 8, and they split the other 32 by their weights, 3 to 1.",
    ),
    (
        "A gang starts whole or waits whole",
        "The sweeps end and two gangs arrive. speech's needs 24 GPUs and starts. language's needs "
        "32, so it takes none of the 24 that are left.",
    ),
    (
        "Limits, and work that may not borrow",
        "ranking asks for 16 GPUs and stops at its limit of 8. Six notebooks cannot be preempted, "
        "so they stop at their quota of 4, although GPUs are idle.",
    ),
    (
        "The gang's turn",
        "speech's gang ends, and all 8 pods of language's start together.",
    ),
)


class Wait(NamedTuple):
    job: str
    reason: str
    message: str


class Eviction(NamedTuple):
    pod: str
    why: str


class Scene(NamedTuple):
    """How things stand after an act."""

    queue_table: str
    gpus: dict[str, int]
    waiting: Counter[Wait]
    evictions: list[Eviction]  # Those of this act only.


def tell(play: Callable[[int], Scene]) -> None:
    """`play(n)` makes act n happen."""
    print(f"\n{_CAST}")
    for number, (title, text) in enumerate(_ACTS, 1):
        heading = f"Act {number}: {title}"
        print(f"\n\033[1m{heading}\033[0m" if sys.stdout.isatty() else f"\n{heading}")
        print(_wrap(text, ""), end="\n\n")
        _show(play(number))


def _show(scene: Scene) -> None:
    print(textwrap.indent(scene.queue_table.rstrip(), "  "), end="\n\n")
    held = {team: scene.gpus[team] for team in TEAMS if scene.gpus[team]}
    held["idle"] = GPUS - sum(held.values())
    print("  GPUs: " + ", ".join(f"{name} {count}" for name, count in held.items()))
    for eviction in sorted(scene.evictions):
        print(f"  {eviction.pod} was evicted")
        print(_wrap(eviction.why, "      "))
    for wait, count in sorted(scene.waiting.items()):
        print(f"  {wait.job}: {count} {'pod waits' if count == 1 else 'pods wait'} ({wait.reason})")
        print(_wrap(wait.message, "      "))


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(
        text, 100, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
