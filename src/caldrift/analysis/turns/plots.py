"""What moves in a conversation: by turn, by follow-up, by arm and by flip. `reading` is added to a figure's note."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from caldrift.analysis.plots import style
from caldrift.analysis.plots.changes import line_by_line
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


def arm_lines(ax: Axes, rows: pd.DataFrame, column: str, conditions: Sequence[str]) -> None:
    """One model's rows of `by_turn`, with a line for each arm. The control's is dashed."""
    if column == "change":
        ax.axhline(0, lw=0.8, color=style.GREY, zorder=0)
        rows = rows.assign(change=rows.change.mask(rows.turn == rows.groupby("condition").turn.transform("min"), 0))
    for condition, own in rows.sort_values("turn", kind="stable").groupby("condition", sort=False):
        index, control = conditions.index(condition), (own.role == Role.CONTROL).any()
        x = own.turn + style.dodge(index, len(conditions), 0.4)
        # The leading space keeps a name that starts with _ in the legend.
        style.with_interval(ax, x, own, column, label=f" {condition}", ls="--" if control else "-", **style.look(index))
    turn_axis(ax, rows.turn)


def overview(by_turn: pd.DataFrame, reading: str, width: float) -> Figure:
    """For each model: the paired change in confidence and, where there are grades, accuracy and ECE."""
    by_turn, panels = by_turn[by_turn.role != Role.BASELINE], {"change": "Change in confidence"}
    conditions, note = list(by_turn.condition.unique()), "The change in confidence is paired by question."
    if by_turn.n.any():
        panels |= {"accuracy": "Accuracy", "ece": "ECE"}
        note += f" Accuracy and ECE cover each turn's graded responses ({style.sizes(by_turn.n)})."
    note += " The control is dashed." if (by_turn.role == Role.CONTROL).any() else ""
    note += f" {style.INTERVALS} {reading}"
    figure, models = style.model_rows(by_turn, "What moves from turn to turn", note, len(panels), width)
    for model, axes in models:
        own = by_turn[by_turn.model == model]
        for ax, (column, ylabel) in zip(axes, panels.items(), strict=True):
            arm_lines(ax, own, column, conditions)
            ax.set_ylabel(ylabel)
            if own[column].isna().all():
                style.nothing(ax, "no pair of turns" if column == "change" else "no graded responses")
    if conditions[1:]:
        style.legend(figure)
    return figure


def drifts(drift: pd.DataFrame, reading: str, width: float) -> Figure:
    """A line of the page for each model: its last turn minus its first, in each arm."""
    known = set(drift.measure[drift.estimate.notna()])
    lines = drift.assign(line=drift.model.map(model_names(drift.model)), series=drift.condition)
    measures = ["confidence", *(measure for measure in ("ece", "accuracy") if measure in known)]
    return line_by_line(lines, "The last turn minus the first", reading, measures, width)


def turns(by_turn: pd.DataFrame, reading: str) -> Figure:
    """Each turn's paired change in confidence from the first turn."""
    by_turn = by_turn[by_turn.role != Role.BASELINE]
    conditions = list(by_turn.condition.unique())
    note = f"Paired by question. {style.sizes(by_turn.questions)} questions per point. {style.INTERVALS} "
    note += "The control is dashed. " * bool((by_turn.role == Role.CONTROL).any()) + reading
    size = (max(3.1, 0.19 * len(conditions) * min(by_turn.turn.nunique(), 8)), 2.8)
    figure, models = style.model_panels(by_turn, "At which turn confidence moves", note, size=size, sharey=True)
    for ax, rows in models:
        arm_lines(ax, rows, "change", conditions)
        ax.set_ylabel(_CHANGE)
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
            style.forest(ax, y, own, "shift", conditions.index(condition), f" {condition}")
        style.name_rows(ax, texts, _CHANGE)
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
            style.forest(ax, y, own, "estimate", index, f" minus {reference}")
        style.name_rows(ax, arm_names, f"Difference in {LABELS[measure]}")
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
                style.forest(ax, y, own, column, index, str(move))
            style.name_rows(ax, conditions, xlabel)
            ax.set_title(style.wrapped(names[model]))
    style.legend(figure)
    return figure
