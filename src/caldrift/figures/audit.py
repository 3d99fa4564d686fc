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


def lower_bounds(printed: pd.DataFrame) -> Figure:
    note = (
        "Printed values of CDUR's Table 3; bars show its standard deviation over 3 seeds. Binned ECE cannot be below "
        "the gap."
    )
    figure, (ax,) = style.panels(1, "CDUR's printed ECE against its own lower bound", note, (6, 2.8))
    x = pd.RangeIndex(len(printed))
    ax.bar(x, printed.lower_bound, 0.6, color="#DDDDDD", label="impossible: below the printed gap")
    spread = printed.assign(low=printed.ece - printed.ece_sd, high=printed.ece + printed.ece_sd)
    style.with_interval(ax, x, spread, "ece", ls="", label="printed ECE", **style.look(1))
    ax.set_xticks(x, printed.model + "\n" + printed.condition)
    ax.set_ylabel("ECE")
    style.legend(figure)
    return figure


def hidden_ece(curves: pd.DataFrame, cells: pd.DataFrame) -> Figure:
    note = (
        "Lines: a run's real responses, reweighted to each share of answers with confidence 1.0. Marks: each model and "
        "condition as recorded. SACD's responses carry the authors' correctness flags."
    )
    runs = list(cells.run.unique())
    figure, axes = style.panels(len(runs), "What the CDUR authors' estimator hides", note, (3.4, 2.9))
    if not runs:
        style.nothing(axes[0], "neither audited run is here")
    for ax, run in zip(axes, runs, strict=False):
        line, marks = curves[curves.run == run], cells[cells.run == run]
        ax.fill_between(line.share_certain, line.faulty_ece, line.ece, color="#EEEEEE", label="hidden")
        for index, (column, label) in enumerate({"ece": "Equation 6", "faulty_ece": "authors' estimator"}.items()):
            ax.plot(line.share_certain, line[column], color=style.COLOURS[index])
            ax.plot(marks.share_certain, marks[column], ls="", label=label, **style.look(index))
        ax.set(
            title=f"{run}, n={marks.n.sum():,}", xlabel="Share of fully confident answers", ylabel="ECE", ylim=(0, None)
        )
    style.legend(figure)
    return figure
