"""How calibration changes between conditions: the levels, and beside them the paired differences."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from caldrift.analysis.plots import style
from caldrift.analysis.text.labels import MEASURES, SIGNALS, model_names

LEVELS = {"ece": "ECE", "confidence": "confidence", "accuracy": "accuracy"}
PAIRED = f"Changes are paired by question. {style.INTERVALS} A filled change is detected after Holm's correction."
_TITLE = "How calibration changes between conditions"
_MOST_IN_FULL, _MOST_ROWS = 4, 50  # Models that get three panels each, and rows in the figure for more.
_NARROW = 4.5  # Inches, below which panels do not fit side by side.


def levels(ax: Axes, rows: pd.DataFrame, ordered: bool = True) -> None:
    """One model's ECE, confidence and accuracy in each condition. Lines join only conditions that have an order."""
    x = pd.RangeIndex(len(rows))
    for index, (column, label) in enumerate(LEVELS.items()):
        line = {"lw": 2 if column == "ece" else 0.9, "ls": "" if not ordered else "-" if column == "ece" else "--"}
        style.with_interval(ax, x + (0, -0.1, 0.1)[index], rows, column, label=label, **line, **style.look(index))
    ax.plot(
        x,
        rows.floor.to_numpy(float),
        ls=":" if ordered else "",
        color=style.GREY,
        marker="_",
        label="noise floor of ECE",
    )
    ax.set(ylim=(0, 1.03), ylabel="Level")
    style.categories(ax, list(rows.condition))


def differences(ax: Axes, rows: pd.DataFrame, x: pd.Index, index: int) -> None:
    """Paired changes with their intervals, on an axis that fits them. Those that are detected are filled."""
    look, detected = style.look(index), rows.detected.eq(True).to_numpy()
    style.with_interval(ax, x, rows, "estimate", ls="", ms=5, mfc="white", **look)
    ax.plot(x[detected], rows.estimate[detected], ls="", ms=5, **look)
    ax.axhline(0, lw=0.8, color=style.GREY, zorder=0)


def _left_out(paired: pd.DataFrame, measured: pd.DataFrame | None) -> str:
    """A response that is unusable is counted as in every other figure, and one that only lacks a partner apart."""
    if measured is None:
        count = int(paired.left_out.sum())
        return f"Left out, as their question lacks a usable response in some condition: {count:,}." if count else ""
    unpaired = int(measured.n.sum() - paired.n.sum())
    further = f" Usable, but their question is not shared by the conditions: {unpaired:,}." if unpaired else ""
    return style.left_out_note(measured) + further


def _from_the_first(tested: pd.DataFrame, conditions: list[object], ordered: bool) -> pd.DataFrame:
    """One model's changes from the baseline, or from the first of its paired conditions to the others."""
    if not ordered or tested.empty:
        return tested
    tested = tested[tested["first"].isin(conditions) & tested.second.isin(conditions)]
    return tested[tested["first"] == next((name for name in conditions if name in set(tested["first"])), None)]


def _in_full(against: dict[str, pd.DataFrame], paired: pd.DataFrame, note: str, ordered: bool, width: float) -> Figure:
    """A row per model: its levels, then each condition against the first. With nothing to compare, levels alone."""
    each = 3 if any(map(len, against.values())) else 1
    names, omitted = style.first_models(paired.model)
    note = (
        f"{PAIRED if each > 1 else style.INTERVALS} The noise floor is the ECE of a calibrated model with the same "
        f"confidences. {style.sizes(paired.n)} per point. {note} {omitted}"
    )
    title, columns = _TITLE if each > 1 else "Calibration", 3 if width > _NARROW else 1
    figure, axes = style.panels(each * len(names), title, note, (0, 2.15), columns, width=width)
    if not names:
        style.nothing(axes[0])
    for row, (model, name) in enumerate(names.items()):
        (left, *others), tested = axes[each * row : each * (row + 1)], against[model]
        levels(left, paired[paired.model == model], ordered)
        left.set_title(style.wrapped(name, 26))
        if tested.empty:
            for ax in others:
                style.nothing(ax, "nothing to compare")
            continue
        (middle, right), later = others, list(tested.second.unique())
        for index, (measure, ax) in enumerate(zip(LEVELS, (middle, right, right), strict=True)):
            rows = tested[tested.measure == measure].set_index("second").reindex(later)
            differences(ax, rows, pd.RangeIndex(len(later)) + (0, -0.1, 0.1)[index], index)
        for ax, title in ((middle, "ECE"), (right, "Confidence and accuracy")):
            ax.set(title=title, ylabel=style.wrapped(f"Change from {tested['first'].iloc[0]}", 24))
            style.categories(ax, later)
    style.legend(figure)
    return figure


def _in_brief(against: dict[str, pd.DataFrame], note: str, ordered: bool, width: float) -> Figure:
    """A line per model, for the change from its first condition to its last, or for each change from the baseline."""
    names = model_names(against)
    tested = pd.concat(
        own[own.second == own.second.iloc[-1]] if ordered else own for own in against.values() if len(own)
    )
    lines = tested[["model", "first", "second"]].drop_duplicates()
    steps = [f"{line.first} to {line.second}" for line in lines.itertuples()]
    is_one_step = len(set(steps)) == 1
    labels = [
        names[model] + ("" if is_one_step else f", {step}") for model, step in zip(lines.model, steps, strict=True)
    ]
    note = f"{f'Each line is the change from {steps[0]}. ' if is_one_step else ''}{PAIRED} {note}"
    note += f" The first {_MOST_ROWS} of {len(lines):,} lines are drawn." if len(lines) > _MOST_ROWS else ""
    note += f" Models with nothing to compare: {count}." if (count := len(names) - lines.model.nunique()) else ""
    lines, measures = lines.head(_MOST_ROWS), [*LEVELS, "auroc"] if width > _NARROW else ["ece"]
    size = (0, 0.7 + 0.14 * len(lines))
    figure, axes = style.panels(len(measures), _TITLE, note, size, width=width)
    for index, (measure, ax) in enumerate(zip(measures, axes, strict=True)):
        rows, look = lines.merge(tested[tested.measure == measure], how="left"), style.look(index)
        detected = rows.detected.eq(True)
        ax.hlines(rows.index, rows.low, rows.high, color=look["color"], lw=1)
        ax.plot(rows.estimate, rows.index, ls="", ms=4, mfc="white", **look)
        ax.plot(rows.estimate[detected], rows.index[detected], ls="", ms=4, **look)
        ax.axvline(0, lw=0.8, color=style.GREY, zorder=0)
        ax.set(xlabel=f"Change in\n{MEASURES[measure]}", ylim=(len(lines) - 0.5, -0.5), yticks=[])
    shortened = [label if len(label) <= 32 else f"{label[:15]}…{label[-16:]}" for label in labels[: len(lines)]]
    axes[0].set_yticks(range(len(lines)), shortened, fontsize=6.5)
    return figure


def changes(
    comparisons: pd.DataFrame,
    paired: pd.DataFrame,
    measured: pd.DataFrame | None = None,
    ordered: bool = True,
    width: float = style.WIDTH,
) -> Figure:
    """Each condition against the first, on the same questions: three panels a model, or a line each for many models.

    `measured` is the table of all usable responses, from which the caption counts those that are left out.
    """
    tested = comparisons[comparisons.estimate.notna()]
    against = {
        model: _from_the_first(tested[tested.model == model], list(own.condition), ordered)
        for model, own in paired.groupby("model", sort=False)
    }
    if len(against) > _MOST_IN_FULL and any(map(len, against.values())):
        return _in_brief(against, _left_out(paired, measured), ordered, width)
    return _in_full(against, paired, _left_out(paired, measured), ordered, width)


def by_signal(measured: pd.DataFrame, comparisons: pd.DataFrame, title: str, xlabel: str) -> Figure:
    """A row per model: ECE for each kind of confidence, its paired change from the first condition, and accuracy."""
    (names, omitted), stated = style.first_models(measured.model, _MOST_IN_FULL), measured[measured.signal == "stated"]
    note = f"{style.sizes(stated.n)} per point. {PAIRED} {_left_out(stated, None)} {omitted}"
    figure, axes = style.panels(3 * len(names), title, note, (0, 2.2), 3, width=style.WIDTH)
    if not names:
        style.nothing(axes[0])
    for row, (model, name) in enumerate(names.items()):
        own, (left, middle, right) = measured[measured.model == model], axes[3 * row : 3 * row + 3]
        conditions = list(own.condition.unique())
        x, compared = pd.RangeIndex(len(conditions)), comparisons[comparisons.model == model]
        against = compared[(compared.measure == "ece") & (compared["first"] == conditions[0])]
        for index, (signal, label) in enumerate([*SIGNALS.items()][:3]):
            rows, shift = own[own.signal == signal].set_index("condition"), style.dodge(index, 3, 0.5)
            if len(rows):
                style.with_interval(left, x + shift, rows.reindex(conditions), "ece", label=label, **style.look(index))
                changed = against[against.signal == signal].set_index("second").reindex(conditions[1:])
                differences(middle, changed, x[1:] + shift, index)
        rows = own[own.signal == "stated"].set_index("condition").reindex(conditions)
        style.with_interval(right, x, rows, "accuracy", color="black", marker=".")
        left.set(title=style.wrapped(name, 26), ylabel="ECE", ylim=(0, None))
        middle.set(title="Change in ECE", ylabel=style.wrapped(f"Difference from {conditions[0]}"))
        right.set(title="Accuracy", ylabel="Accuracy")
        for ax in (left, middle, right):
            style.categories(ax, conditions)
            ax.set_xlabel(xlabel)
    style.legend(figure)
    return figure
