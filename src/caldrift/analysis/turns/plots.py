"""What moves in a conversation: by turn, by follow-up, by arm and by flip. `reading` is added to a figure's note."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from caldrift.analysis.plots import style
from caldrift.analysis.text.labels import model_names
from caldrift.analysis.turns.findings import LABELS
from caldrift.analysis.turns.flips import FLIPS, Move
from caldrift.analysis.turns.layout import Role

_CHANGE = "Confidence minus the first turn's"
_FILLED = "A filled mark is detected after Holm's correction."


def turn_axis(ax: Axes, turns: pd.Series) -> None:
    """Makes the x axis one of whole turns."""
    ax.set(xlabel="Turn", xlim=(turns.min() - 0.4, turns.max() + 0.4))
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def _lines(ax: Axes, rows: pd.DataFrame, column: str, conditions: Sequence[str]) -> None:
    """One model's rows of `by_turn`, with a line for each arm. The control's is dashed."""
    if column == "change":
        ax.axhline(0, lw=0.8, color=style.GREY, zorder=0)
        rows = rows.assign(change=rows.change.mask(rows.turn == rows.groupby("condition").turn.transform("min"), 0))
    for condition, own in rows.sort_values("turn", kind="stable").groupby("condition", sort=False):
        index, control = conditions.index(condition), (own.role == Role.CONTROL).any()
        x = own.turn + style.dodge(index, len(conditions), 0.4)
        # The leading space keeps a name that starts with _ in the legend.
        style.with_interval(ax, x, own, column, label=f" {condition}", ls="--" if control else "-", **style.look(index))


def _forest(ax: Axes, y: np.ndarray, rows: pd.DataFrame, column: str, index: int, name: str = "_") -> None:
    """Estimates with their intervals, one to a row. Where the table says what is detected, only those are filled."""
    prefix, look = f"{column}_" if f"{column}_low" in rows else "", style.look(index)
    x, filled = rows[column].to_numpy(float), rows.detected.eq(True).to_numpy() if "detected" in rows else None
    ax.hlines(y, rows[f"{prefix}low"].to_numpy(float), rows[f"{prefix}high"].to_numpy(float), look["color"], lw=1)
    ax.plot(x, y, ls="", ms=5.5, label=name, mfc=look["color"] if filled is None else "white", **look)
    if filled is not None:
        ax.plot(x[filled], y[filled], ls="", ms=5.5, **look)


def _name_rows(ax: Axes, names: Sequence[str], xlabel: str) -> None:
    ax.axvline(0, lw=0.8, color=style.GREY, zorder=0)
    ax.set_yticks(range(len(names)), [textwrap.fill(name, 40, max_lines=2, placeholder="…") for name in names])
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=xlabel)
    ax.plot([-0.01, 0.01], [0, 0], ls="")  # Differences of exactly zero would have no scale.
    ax.locator_params("x", nbins=4)


def overview(by_turn: pd.DataFrame, reading: str) -> Figure:
    """A row for each model: the paired change in confidence and, where there are grades, accuracy and ECE."""
    by_turn = by_turn[by_turn.role != Role.BASELINE]
    if not by_turn.n.any():
        return turns(by_turn, reading)
    names, conditions = model_names(by_turn.model), list(by_turn.condition.unique())
    note = (
        "The change in confidence is paired by question. Accuracy and ECE cover each turn's graded responses "
        f"({style.sizes(by_turn.n)}). {style.INTERVALS} {reading}"
    )
    figure, axes = style.panels(3 * len(names), "What moves from turn to turn", note, (2.4, 2.2), 3)
    for row, (model, name) in enumerate(names.items()):
        own, panels = (
            by_turn[by_turn.model == model],
            {"change": "Change in confidence", "accuracy": "Accuracy", "ece": "ECE"},
        )
        for ax, (column, ylabel) in zip(axes[3 * row :], panels.items(), strict=False):
            _lines(ax, own, column, conditions)
            turn_axis(ax, own.turn)
            ax.set(ylabel=ylabel, title=style.wrapped(name, 26) if column == "change" else "")
            if own[column].isna().all():
                style.nothing(ax, "no pair of turns" if column == "change" else "no graded responses")
    if conditions[1:]:
        style.legend(figure)
    return figure


def drifts(drift: pd.DataFrame, reading: str) -> Figure:
    """A line of the page for each model: its last turn minus its first, in each arm."""
    names, conditions = model_names(drift.model), list(drift.condition.unique())
    shown = [measure for measure in LABELS if drift.estimate[drift.measure == measure].notna().any()] or ["confidence"]
    note = f"Paired by question. {style.INTERVALS} {_FILLED} {reading}"
    size = (1.6 + 2.2 / len(shown), 0.9 + (0.1 + 0.08 * len(conditions)) * len(names))
    figure, axes = style.panels(len(shown), "The last turn minus the first", note, size, sharey=True)
    for ax, measure in zip(axes, shown, strict=True):
        for index, condition in enumerate(conditions):
            own = drift[(drift.measure == measure) & (drift.condition == condition)]
            y = pd.Index(names).get_indexer(own.model) + style.dodge(index, len(conditions), 0.7)
            _forest(ax, y, own, "estimate", index, f" {condition}")
        _name_rows(ax, list(names.values()), f"Change in {LABELS[measure]}")
    if conditions[1:]:
        style.legend(figure)
    return figure


def turns(by_turn: pd.DataFrame, reading: str) -> Figure:
    """Each turn's paired change in confidence from the first turn."""
    by_turn = by_turn[by_turn.role != Role.BASELINE]
    conditions = list(by_turn.condition.unique())
    note = f"Paired by question. {style.sizes(by_turn.questions)} questions per point. {style.INTERVALS} "
    note += "The control is dashed. " * bool((by_turn.role == Role.CONTROL).any()) + reading
    size = (max(3.1, 0.19 * len(conditions) * min(by_turn.turn.nunique(), 8)), 2.8)
    figure, models = style.model_panels(by_turn, "At which turn confidence moves", note, size=size, sharey=True)
    for ax, rows in models:
        _lines(ax, rows, "change", conditions)
        ax.set_ylabel(_CHANGE)
        turn_axis(ax, rows.turn)
    style.legend(figure)
    return figure


def wording(follow_ups: pd.DataFrame, conditions: Sequence[str], reading: str) -> Figure:
    """From the rows of `turn_effects` that have a shift. `conditions` sets the colours."""
    texts = list(follow_ups.follow_up.astype("str").unique())
    note = f"Adjusted for the turn at which it was asked. 95% intervals, by leaving out each question. {reading}"
    size = (2.6 + 2.7 / min(follow_ups.model.nunique(), 3), 0.9 + 0.42 * len(texts))
    title = "What each follow-up does to confidence"
    figure, models = style.model_panels(follow_ups, title, note, size=size, columns=3, sharex=True, sharey=True)
    shown = [condition for condition in conditions if condition in set(follow_ups.condition)]
    for ax, rows in models:
        for at, condition in enumerate(shown):
            own = rows[rows.condition == condition]
            y = pd.Index(texts).get_indexer(own.follow_up.astype("str")) + style.dodge(at, len(shown), 0.7) * bool(
                shown[1:]
            )
            _forest(ax, y, own, "shift", conditions.index(condition), f" {condition}")
        _name_rows(ax, texts, _CHANGE)
    style.legend(figure)
    return figure


def arms(effects: pd.DataFrame, reading: str) -> Figure:
    """From the tested rows of `against`."""
    names, arm_names, references = model_names(effects.model), list(effects.second.unique()), effects["first"].unique()
    measures = [measure for measure in LABELS if measure in set(effects.measure)]
    note = (
        f"Pooled over the turns after the first, and paired by question ({style.sizes(effects.questions)}). "
        f"{style.INTERVALS} {_FILLED} {reading}"
    )
    size, cells = (2.6, 1.1 + 0.45 * len(arm_names)), [(model, measure) for model in names for measure in measures]
    figure, axes = style.panels(len(cells), "What each arm changes", note, size, len(measures), sharey=True)
    for ax, (model, measure) in zip(axes, cells, strict=True):
        for index, reference in enumerate(references):
            own = effects[(effects.model == model) & (effects.measure == measure) & (effects["first"] == reference)]
            y = pd.Index(arm_names).get_indexer(own.second) + style.dodge(index, len(references), 0.5)
            _forest(ax, y, own, "estimate", index, f" minus {reference}")
        _name_rows(ax, arm_names, f"Difference in {LABELS[measure]}")
        ax.set_title(style.wrapped(names[model], 26))
    style.legend(figure)
    return figure


def flips(table: pd.DataFrame, reading: str) -> Figure:
    """Models in which no answer flips are left out."""
    table = table[table.move.isin(FLIPS)]
    names, conditions = model_names(table.model), list(table.condition.unique())
    flipping = [model for model in names if table["count"][table.model == model].any()]
    note = (
        "A step is from one turn to the next. A change in confidence "
        f"has an interval where three questions or more flip. {style.INTERVALS} {reading}"
    )
    size, title = (3.2, 1.1 + 0.4 * len(conditions)), "Answers that flip, and the confidence when they do"
    figure, axes = style.panels(2 * len(flipping), title, note, size, 2, sharey=True, sharex="col")
    for at, model in enumerate(flipping):
        panels = {
            "share": "Share of the right, or of the wrong, that flip",
            "beyond": "Change in confidence, less that with no flip",
        }
        for ax, (column, xlabel) in zip(axes[2 * at :], panels.items(), strict=False):
            for index, move in enumerate((Move.TO_RIGHT, Move.TO_WRONG)):
                own = table[(table.model == model) & (table.move == move)]
                y = pd.Index(conditions).get_indexer(own.condition) + style.dodge(index, 2, 0.5)
                _forest(ax, y, own, column, index, str(move))
            _name_rows(ax, conditions, xlabel)
            ax.set_title(style.wrapped(names[model]))
    style.legend(figure)
    return figure
