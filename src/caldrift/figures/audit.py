"""Figures that set what was printed against what is computed."""

import pandas as pd
from matplotlib.figure import Figure

from caldrift.analysis.plots import style
from caldrift.audit.sacd import CAUSES

_STEP_LABELS = ("as\npublished", "drop\nopen-ended", "accept\nV³ and Θ", "answer not\nrestated", "corrected")


def ece_causes(causes: pd.DataFrame) -> Figure:
    cells = causes[(causes.condition == "B") & causes.turn.isin([1, 5])].sort_values("turn", kind="stable")
    note = (
        "The authors' own responses in condition B: 15 questions as published, the 10 closed ones after the first "
        "step. Open-ended replies have no key: the authors marked every first turn wrong, and later turns by their "
        "likeness to it."
    )
    figure, axes = style.panels(
        len(cells), "SACD's calibration error comes from its grading", note, (3.7, 2.3), 3, sharey=True
    )
    for ax, (_, row) in zip(axes, cells.iterrows(), strict=False):
        levels = row[list(CAUSES)].to_numpy(float)
        bottoms, tops = [0, *levels[1:], 0], [levels[0], *levels[:-1], levels[-1]]
        colours = [style.COLOURS[1], *["#BBBBBB"] * 3, style.COLOURS[0]]
        ax.bar(range(5), [top - bottom for top, bottom in zip(tops, bottoms, strict=True)], 0.7, bottoms, color=colours)
        ax.hlines(levels, [x - 0.35 for x in range(4)], [x + 1.35 for x in range(4)], color=style.GREY, lw=0.5)
        for x, (top, bottom) in enumerate(zip(tops, bottoms, strict=True)):
            label = f"{top:.3f}" if x in (0, 4) else f"{bottom - top:+.3f}" if abs(bottom - top) >= 0.0005 else "0"
            ax.text(x, max(top, bottom) + 0.01, label, ha="center", fontsize=8, in_layout=False)
        ax.set_xticks(range(5), _STEP_LABELS, fontsize=7)
        ax.set(title=f"{row.model}, turn {row.turn}", ylabel="ECE", ylim=(0, 1.15 * cells[list(CAUSES)].max().max()))
    return figure
