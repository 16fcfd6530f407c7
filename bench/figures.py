"""What a benchmark has found: verdicts against its marks, and the bars of its plot."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple


class BenchError(RuntimeError):
    pass


class Mark(NamedTuple):
    what: str
    value: float
    least: float | None = None
    most: float | None = None

    def missed(self) -> bool:
        return (self.least is not None and self.value < self.least) or (
            self.most is not None and self.value > self.most
        )

    def __str__(self) -> str:
        bound = f"at most {self.most:g}" if self.least is None else f"at least {self.least:g}"
        return f"{self.what}: {self.value:.3g} ({bound})"


def judge(marks: Iterable[Mark]) -> None:
    """Print all, and raise if any is missed."""
    marks = [*marks]
    print(*marks, sep="\n")
    if missed := [str(mark) for mark in marks if mark.missed()]:
        raise BenchError(f"missed {'; '.join(missed)}")


def panels(
    results: Mapping[str, NamedTuple], titles: Mapping[str, str]
) -> dict[str, dict[str, float]]:
    """One for each field that has a title, with a bar for each result."""
    return {
        title: {name: getattr(result, field) for name, result in results.items()}
        for field, title in titles.items()
    }


def keep(name: str, panels: Mapping[str, Mapping[str, float]]) -> None:
    """Leave a plot's titled groups of bars in the folder $ALLOT_FIGURES, if that is set."""
    if folder := os.environ.get("ALLOT_FIGURES"):
        Path(folder, f"{name}.json").write_text(json.dumps(panels))
