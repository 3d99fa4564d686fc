"""Figures that any study can use."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from caldrift.figures import style
from caldrift.labels import model_names


def reliability_axes(ax: Axes) -> None:
    ax.plot([0, 1], [0, 1], ls="--", lw=0.8, color=style.GREY)
    ax.set(xlim=(-0.06, 1.1), ylim=(-0.1, 1.12), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])


def reliability_points(ax: Axes, bins: pd.DataFrame, index: int, label: str = "_", above: bool = True) -> None:
    """Each bin's accuracy, with its count beyond the end of its interval."""
    hollow = {} if above else {"mfc": "none", "ms": 6.5}  # A second series must not hide the first.
    style.with_interval(ax, bins.confidence, bins, "accuracy", ls="", label=label, **style.look(index), **hollow)
    for row in bins.itertuples():
        y, align = (row.high + 0.015, "bottom") if above else (row.low - 0.02, "top")
        ax.text(
            row.confidence,
            y,
            row.n,
            ha="center",
            va=align,
            fontsize=6,
            color=style.look(index)["color"],
            in_layout=False,
        )


def reliability(bins: pd.DataFrame, measured: pd.DataFrame) -> Figure:
    names, conditions = model_names(measured.model), measured.condition.nunique()
    note = (
        "Numbers are the responses in each bin, and bars are 95% Wilson intervals. Points below the diagonal are "
        f"overconfident. {style.left_out_note(measured)}"
    )
    figure, axes = style.panels(len(measured), "Reliability diagrams", note, (2.3, 2.3), min(max(conditions, 2), 6))
    for ax, cell in zip(axes, measured.itertuples(), strict=False):
        reliability_axes(ax)
        reliability_points(ax, bins[(bins.model == cell.model) & (bins.condition == cell.condition)], 0)
        ax.set_title(f"{style.wrapped(names[cell.model], 26)}\n{style.wrapped(cell.condition, 20)}, n={cell.n:,}")
        ax.set(xlabel="Stated confidence", ylabel="Accuracy")
    return figure


def responses(valid: pd.DataFrame, measured: pd.DataFrame, most: int = 1500) -> Figure:
    """The per-response plot that CDUR 6.5 asks for."""
    rng, conditions = np.random.default_rng(0), list(measured.condition.unique())
    sampled = f" Of more than {most:,}, a random {most:,} are drawn." if measured.n.max() > most else ""
    note = f"One mark per response, jittered. Above the dotted line, a wrong answer is 'wrong and confident'.{sampled}"
    figure, models = style.model_panels(
        measured, "Every response's confidence", f"{note} {style.left_out_note(measured)}", size=(3.8, 3)
    )
    for ax, cells in models:
        own = valid[valid.model == cells.model.iloc[0]]
        own = own.iloc[rng.permutation(len(own))].groupby("condition").head(most)
        for index, (label, flag) in enumerate({"right": 1, "wrong": 0}.items()):
            side = own[own.correct == flag]
            x = (
                side.condition.map(conditions.index).to_numpy(float)
                + 0.4 * index
                - 0.2
                + rng.uniform(-0.14, 0.14, len(side))
            )
            y = side.confidence + rng.uniform(-0.008, 0.008, len(side))
            ax.scatter(x, y, s=7, alpha=0.55, lw=0, label=label, **style.look(index))
        ax.axhline(0.888, ls=":", lw=0.8, color=style.GREY)
        ax.set(ylabel="Stated confidence", ylim=(-0.04, 1.04))
        style.categories(ax, conditions, cells.set_index("condition").n.reindex(conditions, fill_value=0))
    style.legend(figure)
    return figure
