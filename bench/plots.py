"""usage: plots.py FIGURES PLOTS. Draws what figures.keep left in one folder into the other."""

import json
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

OURS, OTHERS = "#2a6fb0", "#a0a6ad"
# Text stays text, and the same figures give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "allot", "font.size": 9}


def colours(labels: list[str]) -> list[str]:
    ours = [label.startswith(("allot", "fragmentation-aware")) for label in labels]
    return [OURS if each or not any(ours) else OTHERS for each in ours]


def draw(panels: dict[str, dict[str, float]], path: Path) -> None:
    rows = max(map(len, panels.values()))
    figure = Figure(figsize=(8.5, 0.5 + 0.27 * rows), layout="constrained")
    plots = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for plot, (title, bars) in zip(plots, panels.items(), strict=True):
        drawn = plot.barh([*bars], [*bars.values()], color=colours([*bars]))
        words = [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in bars.values()]
        plot.bar_label(drawn, words, padding=3)
        plot.set_title(title, loc="left", fontsize="medium")
        plot.margins(x=0.2)
        plot.set_xticks([])
        plot.tick_params(left=False)
        plot.spines[["top", "right", "bottom"]].set_visible(False)
    plots[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    target.mkdir(exist_ok=True)
    with rc_context(STYLE):
        for each in source.glob("*.json"):
            draw(json.loads(each.read_text()), target / f"{each.stem}.svg")
