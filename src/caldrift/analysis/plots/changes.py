"""How calibration changes between conditions: the levels, and beside them the paired differences."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from caldrift.analysis.plots import style
from caldrift.analysis.text.labels import SIGNALS, model_names

LEVELS = {"ece": "ECE", "confidence": "confidence", "accuracy": "accuracy"}
PAIRED = f"Changes are paired by question. {style.INTERVALS} A filled change is detected after Holm's correction."


def levels(ax: Axes, rows: pd.DataFrame) -> None:
    """One model's ECE, confidence and accuracy in each condition."""
    x = pd.RangeIndex(len(rows))
    for index, (column, label) in enumerate(LEVELS.items()):
        line = {"lw": 2} if column == "ece" else {"lw": 0.9, "ls": "--"}
        style.with_interval(ax, x + (0, -0.1, 0.1)[index], rows, column, label=label, **line, **style.look(index))
    ax.plot(x, rows.floor.to_numpy(float), ls=":", color=style.GREY, marker="_", label="noise floor of ECE")
    ax.set(ylim=(0, 1.03), ylabel="ECE, confidence, accuracy")
    style.categories(ax, list(rows.condition), rows.n)


def differences(ax: Axes, rows: pd.DataFrame, x: pd.Index, index: int) -> None:
    """Paired changes with their intervals, on an axis that fits them. Those that are detected are filled."""
    look, detected = style.look(index), rows.detected.eq(True).to_numpy()
    style.with_interval(ax, x, rows, "estimate", ls="", ms=6, mfc="white", **look)
    ax.plot(x[detected], rows.estimate[detected], ls="", ms=6, **look)
    ax.axhline(0, lw=0.8, color=style.GREY, zorder=0)


def changes(comparisons: pd.DataFrame, paired: pd.DataFrame) -> Figure:
    """A row per model: its levels, then each condition against the first, on the same questions."""
    names = model_names(paired.model)
    note = (
        f"{PAIRED} The noise floor is the ECE of a calibrated model with the same confidences. "
        f"{style.left_out_note(paired)}"
    )
    figure, axes = style.panels(3 * len(names), "How calibration changes between conditions", note, (2.9, 2.7), 3)
    if not names:
        style.nothing(axes[0])
    for row, (model, name) in enumerate(names.items()):
        own, (left, middle, right) = paired[paired.model == model], axes[3 * row : 3 * row + 3]
        levels(left, own)
        left.set_title(style.wrapped(name))
        conditions = list(own.condition)
        tested = comparisons[(comparisons.model == model) & comparisons.estimate.notna()]
        first = next((condition for condition in conditions if condition in set(tested["first"])), conditions[0])
        later, against = conditions[conditions.index(first) + 1 :], tested[tested["first"] == first]
        for index, (measure, ax) in enumerate(zip(LEVELS, (middle, right, right), strict=True)):
            rows = against[against.measure == measure].set_index("second").reindex(later)
            differences(ax, rows, pd.RangeIndex(len(later)) + (0, -0.1, 0.1)[index], index)
        for ax, title in ((middle, "Change in ECE"), (right, "Change in confidence and accuracy")):
            ax.set(title=title, ylabel=style.wrapped(f"Difference from {first}"))
            style.categories(ax, later)
            if against.empty:
                style.nothing(ax, "nothing to compare")
    style.legend(figure)
    return figure


def by_signal(measured: pd.DataFrame, comparisons: pd.DataFrame, title: str, xlabel: str) -> Figure:
    """A row per model: ECE for each kind of confidence, its paired change from the first condition, and accuracy."""
    names, stated = model_names(measured.model), measured[measured.signal == "stated"]
    note = f"{style.sizes(stated.n)} per point. {PAIRED} {style.left_out_note(stated)}"
    figure, axes = style.panels(3 * len(names), title, note, (3, 2.7), 3)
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
        left.set(title=style.wrapped(name), ylabel="ECE", ylim=(0, None))
        middle.set(title="Change in ECE", ylabel=style.wrapped(f"Difference from {conditions[0]}"))
        right.set(title="Accuracy", ylabel="Accuracy")
        for ax in (left, middle, right):
            style.categories(ax, conditions)
            ax.set_xlabel(xlabel)
    style.legend(figure)
    return figure
