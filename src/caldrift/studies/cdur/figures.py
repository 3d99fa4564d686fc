"""CDUR's figures, from measurements."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from caldrift.analysis.summary import wrong_and_confident
from caldrift.figures import style
from caldrift.labels import model_names, readable


def ece_by_budget(measured: pd.DataFrame) -> Figure:
    note = (
        f"Seeds pooled. {style.INTERVALS} The noise floor is the ECE of a perfectly calibrated model with the same "
        f"confidences. {style.left_out_note(measured)}"
    )
    figure, models = style.model_panels(measured, "Calibration by reasoning budget", note, size=(3.4, 3))
    for ax, rows in models:
        x = pd.RangeIndex(len(rows))
        for index, (column, label) in enumerate(
            {"ece": "ECE", "confidence": "confidence", "accuracy": "accuracy"}.items()
        ):
            line = {"lw": 2} if column == "ece" else {"lw": 0.9, "ls": "--"}
            style.with_interval(ax, x + (0, -0.1, 0.1)[index], rows, column, label=label, **line, **style.look(index))
        ax.plot(x, rows.floor, ls=":", color=style.GREY, marker="_", label="noise floor of ECE")
        ax.set(ylim=(0, 1.03), ylabel="ECE, confidence, accuracy")
        style.categories(ax, list(rows.condition), rows.n)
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
        ax.set(xlabel="Mean reasoning tokens", ylabel=label, ylim=(0, 1.03))
        if measured.tokens.isna().all():
            style.nothing(ax, "no token counts were recorded")
    style.legend(figure)
    return figure


def wrong_confident_bars(counts: Mapping[str, pd.Series], title: str, note: str, most: int = 30) -> Figure:
    """One panel per entry of `counts`, each a count by category."""
    table = pd.DataFrame(counts)
    table = table.loc[table.sum(axis=1).sort_values(ascending=False, kind="stable").index[:most]]
    note += f" Only the {most} largest categories are drawn." if len(table) == most else ""
    figure, axes = style.panels(len(counts), title, note, (3.6, 1.1 + 0.17 * max(len(table), 5)))
    for index, (ax, (name, column)) in enumerate(zip(axes, table.items(), strict=False)):
        ax.barh(range(len(table)), column.fillna(0), color=style.look(index)["color"])
        for y, count in enumerate(column):
            ax.text(
                0 if pd.isna(count) else count,
                y,
                " not shown" if pd.isna(count) else f" {count:.0f}",
                va="center",
                fontsize=7,
                in_layout=False,
            )
        ax.set_yticks(range(len(table)), [style.wrapped(readable(category), 28) for category in table.index])
        ax.set(
            xlim=(0, 1.15 * max(1, table.max().max())),
            ylim=(max(len(table), 1) - 0.4, -0.6),
            xlabel="Wrong and confident",
        )
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        ax.set_title(name)
    return figure


def wrong_confident_counts(trials: pd.DataFrame) -> pd.Series:
    return wrong_and_confident(trials).groupby("category").size().reindex(trials.category.unique(), fill_value=0)


def figure3(trials: pd.DataFrame, measured: pd.DataFrame) -> Figure:
    counts = {
        f"{style.wrapped(name, 24)}\nn={measured.n[measured.model == model].sum():,}": wrong_confident_counts(
            trials[trials.model == model]
        )
        for model, name in model_names(trials.model).items()
    }
    note = (
        "Counts over all budgets and seeds; categories differ in their number of questions. "
        f"{style.left_out_note(measured)}"
    )
    return wrong_confident_bars(counts, "Wrong answers stated with confidence of 0.90 or more", note)
