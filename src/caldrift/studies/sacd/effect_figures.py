"""What moves confidence in a conversation: paired differences by turn, by follow-up, by arm and by flip."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from caldrift.analysis.plots import style
from caldrift.analysis.text.labels import model_names
from caldrift.studies.sacd.figures import label, turn_axis
from caldrift.studies.sacd.flips import Move
from caldrift.studies.sacd.layout import Role

_ARM_MEASURES = {"confidence": "confidence", "ece": "ECE", "accuracy": "accuracy"}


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


def turns(by_turn: pd.DataFrame, reading: str) -> Figure:
    by_turn = by_turn[by_turn.role != Role.BASELINE]
    conditions = list(by_turn.condition.unique())
    note = f"Paired by question. {style.sizes(by_turn.questions)} questions per point. {style.INTERVALS} {reading}"
    size = (max(3.1, 0.19 * len(conditions) * min(by_turn.turn.nunique(), 8)), 2.8)
    figure, models = style.model_panels(by_turn, "At which turn confidence moves", note, size=size, sharey=True)
    for ax, rows in models:
        ax.axhline(0, lw=0.8, color=style.GREY, zorder=0)
        for index, condition in enumerate(conditions):
            own = rows[rows.condition == condition].sort_values("turn")
            own = own.assign(change=own.change.mask(own.turn == own.turn.min(), 0))
            x = own.turn + style.dodge(index, len(conditions), 0.4)
            line = "--" if (own.role == Role.CONTROL).any() else "-"
            style.with_interval(ax, x, own, "change", label=label(condition), ls=line, **style.look(index))
        ax.set_ylabel("Confidence minus the first turn's")
        turn_axis(ax, by_turn.turn)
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
            _forest(ax, y, own, "shift", conditions.index(condition), label(condition))
        _name_rows(ax, texts, "Confidence minus the first turn's")
    style.legend(figure)
    return figure


def arms(effects: pd.DataFrame, reading: str) -> Figure:
    """From the tested rows of `arm_effects`."""
    names, arm_names, references = model_names(effects.model), list(effects.second.unique()), effects["first"].unique()
    measures = [measure for measure in _ARM_MEASURES if measure in set(effects.measure)]
    note = (
        f"Pooled over the turns after the first, and paired by question ({style.sizes(effects.questions)}). "
        f"{style.INTERVALS} A filled mark is detected after Holm's correction. {reading}"
    )
    size, cells = (2.6, 1.1 + 0.45 * len(arm_names)), [(model, measure) for model in names for measure in measures]
    figure, axes = style.panels(len(cells), "What each arm changes", note, size, len(measures), sharey=True)
    for ax, (model, measure) in zip(axes, cells, strict=True):
        for index, reference in enumerate(references):
            own = effects[(effects.model == model) & (effects.measure == measure) & (effects["first"] == reference)]
            y = pd.Index(arm_names).get_indexer(own.second) + style.dodge(index, len(references), 0.5)
            _forest(ax, y, own, "estimate", index, f" minus {reference}")
        _name_rows(ax, arm_names, f"Difference in {_ARM_MEASURES[measure]}")
        ax.set_title(style.wrapped(names[model], 26))
    style.legend(figure)
    return figure


def flips(table: pd.DataFrame, reading: str) -> Figure:
    """Models in which no answer flips are left out."""
    table = table[table.move.isin([Move.TO_WRONG, Move.TO_RIGHT])]
    names, conditions = model_names(table.model), list(table.condition.unique())
    flipping = [model for model in names if table["count"][table.model == model].any()]
    note = (
        "A step is from one turn to the next; the control's are between independent draws. A change in confidence "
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
