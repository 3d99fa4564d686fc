"""CDUR's figures, from measurements."""

import textwrap
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from caldrift.analysis.plots import style
from caldrift.analysis.plots.changes import PAIRED, by_signal, levels
from caldrift.analysis.summary import scored, wrong_and_confident
from caldrift.analysis.text.labels import model_names, readable


def ece_by_budget(measured: pd.DataFrame) -> Figure:
    note = (
        f"Seeds pooled. {style.INTERVALS} The noise floor is the ECE of a perfectly calibrated model with the same "
        f"confidences. {style.left_out_note(measured)}"
    )
    figure, models = style.model_panels(measured, "Calibration by reasoning budget", note, size=(3.4, 3))
    for ax, rows in models:
        levels(ax, rows)
    style.legend(figure)
    return figure


def ece_by_tokens(measured: pd.DataFrame) -> Figure:
    counts = f"{style.sizes(measured.n)} per point."
    note = f"Tokens include hidden thinking. {counts} {style.INTERVALS} {style.left_out_note(measured)}"
    figure, axes = style.panels(2, "Calibration by reasoning tokens really spent", note, (3.4, 2.9))
    for ax, (column, label) in zip(axes, {"ece": "ECE", "accuracy": "Accuracy"}.items(), strict=True):
        for index, (model, name) in enumerate(model_names(measured.model).items()):
            rows = measured[measured.model == model].dropna(subset="tokens").sort_values("tokens")
            style.with_interval(ax, rows.tokens, rows, column, label=f" {name}", **style.look(index))
        ax.set(xlabel="Mean reasoning tokens", ylabel=label)
        if measured.tokens.isna().all():
            style.nothing(ax, "no token counts were recorded")
    style.legend(figure)
    return figure


def signals(measured: pd.DataFrame, comparisons: pd.DataFrame) -> Figure:
    return by_signal(measured, comparisons, "Calibration by kind of confidence", "Budget")


def ece_by_category(by_category: pd.DataFrame, most: int = 30) -> Figure:
    """A row per model: ECE in each category, and its paired change from the first condition to the last."""
    names, conditions = model_names(by_category.model), list(by_category.condition.unique())
    sizes = by_category.groupby("category").n.sum().sort_values(ascending=False, kind="stable")
    shown = list(sizes.index[:most])
    note = f"{PAIRED} A category with too few questions has none. {style.left_out_note(by_category)}"
    note += f" Only the {most} largest categories are drawn." if len(sizes) > most else ""
    figure, axes = style.panels(2 * len(names), "ECE by category", note, (3.6, 1.1 + 0.19 * max(len(shown), 4)), 2)
    y = pd.RangeIndex(len(shown))
    for (model, name), left, right in zip(names.items(), axes[::2], axes[1::2], strict=False):
        own = by_category[by_category.model == model]
        for index, condition in enumerate(conditions):
            rows = own[own.condition == condition].set_index("category").reindex(shown)
            left.plot(rows.ece, y, ls="", ms=4, alpha=0.8, label=f" {condition}", **style.look(index))
        last = [condition for condition in conditions if condition in set(own.condition)][-1]
        ends = own[own.condition == last].set_index("category").reindex(shown)
        detected = ends.detected.eq(True).to_numpy()
        right.hlines(y, ends.low, ends.high, color="black", lw=1)
        right.plot(ends.estimate, y, "o", color="black", mfc="white")
        right.plot(ends.estimate[detected], y[detected], "o", color="black")
        right.axvline(0, lw=0.8, color=style.GREY, zorder=0)
        if ends.estimate.isna().all():
            style.nothing(right, "no category has enough questions")
        counts = own.groupby("category").n.max().reindex(shown, fill_value=0)
        left.set_yticks(y, [f"{style.wrapped(readable(c), 34)}, n={n:,}" for c, n in counts.items()])
        left.set(title=style.wrapped(name), xlabel="ECE", xlim=(0, None), ylim=(len(shown) - 0.4, -0.6))
        right.set(xlabel=style.wrapped(f"Change in ECE at {last}"), ylim=left.get_ylim(), yticks=y, yticklabels=[])
        for ax in (left, right):
            ax.grid(axis="y", color="#EEEEEE")
    style.legend(figure)
    return figure


def wrong_confident_bars(
    counts: Mapping[str, pd.Series],
    title: str,
    note: str,
    most: int = 30,
    totals: Mapping[str, pd.Series | int] | None = None,
) -> Figure:
    """One panel per entry of `counts`, each a count by category. With `totals`, a bar is the count's share of those."""
    table = pd.DataFrame(counts)
    out_of = pd.DataFrame(totals or dict.fromkeys(counts, 1), table.index)
    lengths = table / out_of.where(out_of > 0)
    lengths = lengths.loc[lengths.sum(axis=1).sort_values(ascending=False, kind="stable").index[:most]]
    note += f" Only the {most} largest categories are drawn." if len(table) > most else ""
    figure, axes = style.panels(len(counts), title, note, (3.6, 1.1 + 0.17 * max(len(lengths), 5)))
    for index, (ax, (name, column)) in enumerate(zip(axes, lengths.items(), strict=False)):
        ax.barh(range(len(column)), column.fillna(0), color=style.look(index)["color"])
        for y, (category, length) in enumerate(column.items()):
            label = f" {table.at[category, name]:,.0f}" + (f" of {out_of.at[category, name]:,.0f}" if totals else "")
            x, label = (0, " not given") if pd.isna(length) else (length, label)
            ax.text(x, y, label, va="center", fontsize=7, in_layout=False)
        ax.set_yticks(range(len(column)), [style.wrapped(readable(category), 28) for category in column.index])
        ax.set(
            title=name,
            xlim=(0, 1.4 * (lengths.fillna(0).to_numpy().max(initial=0) or 1)),
            ylim=(max(len(column), 1) - 0.4, -0.6),
            xlabel="Wrong and confident",
        )
        if totals:
            ax.set_xticks(
                [tick for tick in MaxNLocator(4).tick_values(*ax.get_xlim()) if tick <= min(1, ax.get_xlim()[1])]
            )
            ax.xaxis.set_major_formatter(PercentFormatter(1))
        else:
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def wrong_confident_counts(trials: pd.DataFrame) -> pd.Series:
    return wrong_and_confident(trials).groupby("category").size().reindex(trials.category.unique(), fill_value=0)


def figure3(trials: pd.DataFrame, measured: pd.DataFrame) -> Figure:
    by_model = {name: trials[trials.model == model] for model, name in model_names(trials.model).items()}
    counts = {textwrap.fill(name, 24): wrong_confident_counts(own) for name, own in by_model.items()}
    totals = {textwrap.fill(name, 24): scored(own).category.value_counts() for name, own in by_model.items()}
    note = f"The share of each category's responses, over all budgets and seeds. {style.left_out_note(measured)}"
    return wrong_confident_bars(counts, "Wrong answers stated with confidence of 0.90 or more", note, totals=totals)
