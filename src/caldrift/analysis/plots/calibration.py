"""What lies behind ECE, for any study: reliability, the responses themselves, and what a threshold buys."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from caldrift.analysis.calibration import CONFIDENT, bin_of
from caldrift.analysis.plots import style
from caldrift.analysis.plots.changes import changes as changes
from caldrift.analysis.text.labels import model_names

MARKS = (
    "A mark's area is its bin's share of the responses, its number is their count, and bars are 95% Wilson intervals."
)
_FULL_AREA, _STEPS = 260, 20


def risk_coverage(curve: pd.DataFrame, measured: pd.DataFrame | None = None) -> Figure:
    """`measured` is any table that counts what was left out."""
    note = (
        "Each point accepts the answers at or above one confidence. The line is their accuracy, and the band reaches "
        "down to its lower bound. A flat line means that confidence does not pick out the right answers."
    )
    note += "" if measured is None else f" {style.left_out_note(measured)}"
    conditions = list(curve.condition.unique())
    if len(conditions) > len(style.COLOURS):
        conditions = [conditions[at] for at in np.linspace(0, len(conditions) - 1, 4).round().astype(int)]
        note += " Four conditions are drawn, from the first to the last."
    figure, models = style.model_panels(curve, "What a confidence threshold buys", note, size=(3.5, 2.9), sharey=True)
    for ax, rows in models:
        for index, condition in enumerate(conditions):
            own, look = rows[rows.condition == condition].sort_values("coverage"), style.look(index)
            ax.plot(own.coverage, own.accuracy, ms=3, markevery=max(1, len(own) // 25), label=f" {condition}", **look)
            ax.fill_between(own.coverage, own.low, own.accuracy, color=look["color"], alpha=0.1, lw=0)
        ax.set(xlabel="Share of answers accepted", ylabel="Accuracy of those accepted", xlim=(0, 1.02))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.legend(figure)
    return figure


def reliability_axes(ax: Axes) -> None:
    ax.plot([0, 1], [0, 1], ls="--", lw=0.8, color=style.GREY)
    ax.set(xlim=(-0.06, 1.1), ylim=(-0.1, 1.12), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])


def reliability_points(ax: Axes, bins: pd.DataFrame, index: int, label: str = "_", above: bool = True) -> None:
    """Each bin's accuracy, with as much ink as it has responses: its share sets its area and its bar's strength."""
    look, share = style.look(index), (bins.n / bins.n.sum()).to_numpy(float)
    fill = look["color"] if above else "none"  # A second series must not hide the first.
    ax.plot([], [], ls="", label=label, mfc=fill, **look)
    if bins.empty:
        return
    strength = 0.15 + 0.85 * np.sqrt(share / share.max())
    ax.vlines(bins.confidence, bins.low, bins.high, color=look["color"], lw=1, alpha=strength)
    areas = np.maximum(_FULL_AREA * share, 1)
    ax.scatter(bins.confidence, bins.accuracy, areas, marker=look["marker"], fc=fill, ec=look["color"], lw=0.7)
    for row, area, alpha in zip(bins.itertuples(), areas, strength, strict=True):
        # The count clears both the bar and the mark, whose radius is in points.
        reach = max(row.high - row.accuracy if above else row.accuracy - row.low, np.sqrt(area) / 170) + 0.015
        y, align = (row.accuracy + reach, "bottom") if above else (row.accuracy - reach, "top")
        ink = {"color": look["color"], "alpha": max(alpha, 0.6), "fontsize": 6}
        ax.text(row.confidence, y, f"{row.n:,}", ha="center", va=align, in_layout=False, **ink)


def reliability(bins: pd.DataFrame, measured: pd.DataFrame) -> Figure:
    names, conditions = model_names(measured.model), measured.condition.nunique()
    note = f"{MARKS} Marks below the diagonal are overconfident. {style.left_out_note(measured)}"
    figure, axes = style.panels(len(measured), "Reliability diagrams", note, (2.4, 2.5), min(max(conditions, 2), 6))
    for ax, cell in zip(axes, measured.itertuples(), strict=False):
        reliability_axes(ax)
        reliability_points(ax, bins[(bins.model == cell.model) & (bins.condition == cell.condition)], 0)
        ax.set_title(f"{style.wrapped(names[cell.model], 26)}\n{style.wrapped(cell.condition, 20)}, n={cell.n:,}")
        ax.set(xlabel="Stated confidence", ylabel="Accuracy")
    return figure


def responses(valid: pd.DataFrame, measured: pd.DataFrame, most: int = 1500) -> Figure:
    """Where right and wrong answers lie, as CDUR 6.5 asks. Every response is counted, so `most` has no effect."""
    conditions = list(measured.condition.unique())
    note = (
        "Every response is counted. A bar's length is its share of the condition's responses, on one scale in each "
        f"panel. Above the dotted line, a wrong answer is 'wrong and confident'. {style.left_out_note(measured)}"
    )
    title = "The confidence of right and wrong answers"
    figure, models = style.model_panels(measured, title, note, size=(max(3.8, 0.8 * len(conditions)), 3))
    for ax, cells in models:
        own = valid[valid.model == cells.model.iloc[0]]
        bars = own.assign(step=bin_of(own.confidence, _STEPS)).value_counts(["condition", "correct", "step"])
        bars = bars[bars > 0].reset_index()
        share = bars["count"] / bars.groupby("condition")["count"].transform("sum")
        bars = bars.assign(x=[conditions.index(c) for c in bars.condition], length=0.47 * share / share.max())
        for index, (label, flag, side) in enumerate((("right", 1, -1), ("wrong", 0, 1))):
            rows, colour = bars[bars.correct == flag], style.COLOURS[index]
            ax.barh(rows.step / _STEPS, side * rows.length, 0.9 / _STEPS, rows.x, align="edge", color=colour, lw=0)
            ax.plot([], [], ls="", marker="s", color=colour, label=f"{label} answers")
        ax.vlines(range(len(conditions)), 0, 1, color=style.GREY, lw=0.4)
        ax.axhline(CONFIDENT, ls=":", lw=0.8, color=style.GREY)
        ax.set(ylabel="Stated confidence", ylim=(0, 1.02))
        style.categories(ax, conditions, cells.set_index("condition").n.reindex(conditions, fill_value=0))
    style.legend(figure)
    return figure
