"""One look for every figure."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from caldrift.analysis.plots.chart import Chart
from caldrift.analysis.plots.chart import save as save
from caldrift.analysis.text.labels import model_names

# Okabe and Ito's colours. Markers differ too, so that nothing rests on colour alone.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = "osD^vPX*"
GREY = "#777777"
INTERVALS = "95% intervals, by resampling questions."


@cache
def _apply_style() -> None:
    mpl.rcParams.update(sns.axes_style("ticks") | sns.plotting_context("paper", font_scale=0.95))
    mpl.rcParams.update(
        {
            "font.family": "DejaVu Sans",  # Ships with matplotlib, so files are the same on every machine.
            "text.parse_math": False,  # A $ in a model's or category's name is just text.
            "text.hinting": "no_hinting",
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "lines.markersize": 4.5,
            "pdf.fonttype": 42,
        }
    )


def look(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[(index + index // len(COLOURS)) % len(MARKERS)]}


def wrapped(text: object, width: int = 30) -> str:
    return textwrap.fill(str(text), width, max_lines=3, placeholder="…")


def panels(
    count: int, title: str, note: str = "", size: tuple[float, float] = (3.1, 2.7), columns: int = 4, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A titled figure with `count` panels in rows of at most `columns`, and a note below."""
    _apply_style()
    rows = -(-max(count, 1) // columns)
    columns = -(-max(count, 1) // rows)
    width = max(size[0] * columns, 5.6)
    figure = Chart((width, size[1] * rows), dpi=150, layout="constrained")
    figure.caption(title, note)
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for unused in axes[max(count, 1) :]:
        unused.remove()
    return figure, axes[: max(count, 1)]


def model_panels(
    table: pd.DataFrame, title: str, note: str, **options: Any
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """One panel per model, each with its rows of the table."""
    names = model_names(table.model)
    figure, axes = panels(len(names), title, note, **options)
    if not names:
        nothing(axes[0])
    for ax, name in zip(axes, names.values(), strict=False):
        ax.set_title(wrapped(name))
    return figure, [(ax, table[table.model == model]) for ax, model in zip(axes, names, strict=False)]


def nothing(ax: Axes, why: str = "no graded responses") -> None:
    ax.text(0.5, 0.5, why, transform=ax.transAxes, ha="center", color=GREY)


def with_interval(ax: Axes, x: Any, table: pd.DataFrame, column: str, **style: Any) -> None:
    """Points with the bars of `column`_low and `column`_high (or of low and high)."""
    prefix = f"{column}_" if f"{column}_low" in table else ""
    x, y = np.asarray(x, dtype=float), table[column].to_numpy(float)
    ax.vlines(
        x, table[f"{prefix}low"].to_numpy(float), table[f"{prefix}high"].to_numpy(float), color=style.get("color"), lw=1
    )
    ax.plot(x, y, **style)


def dodge(index: int, count: int, width: float = 0.3) -> float:
    return width * (index - (count - 1) / 2) / max(count, 2)


def categories(ax: Axes, names: Sequence[object], counts: Iterable[object] | None = None) -> None:
    labels = [wrapped(name, 14) for name in names]
    sizes = [f"n={n:,}" for n in counts] if counts is not None else []
    widest = max((len(line) for label in (*labels, *sizes) for line in label.split("\n")), default=0)
    crowded, step = len(names) * (widest + 1) > 36, 1 + len(names) // 14
    if sizes:
        labels = [(", " if crowded else "\n").join(pair) for pair in zip(labels, sizes, strict=True)]
    slanted: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(0, len(names), step), labels[::step], **slanted)
    ax.set_xlim(-0.5, max(len(names), 1) - 0.5)


def legend(figure: Figure) -> None:
    """One legend for all panels, outside them."""
    marks: list[Any] = [mark for ax in figure.axes for mark in (*ax.lines, *ax.collections, *ax.containers)]
    labelled = ((mark.get_label(), mark) for mark in marks)
    shown = {wrapped(label.strip(), 26): mark for label, mark in labelled if label and not label.startswith("_")}
    if shown:
        figure.legend(handles=shown.values(), labels=[f" {label}" for label in shown], loc="outside right center")
        width, height = figure.get_size_inches()
        lines = [line for label in shown for line in label.split("\n")]
        figure.set_size_inches(width + 0.5 + 0.065 * max(map(len, lines)), max(height, 1.2 + 0.19 * len(lines)))


def sizes(counts: pd.Series) -> str:
    low, high = (counts.min(), counts.max()) if len(counts) else (0, 0)
    return f"n={low:,.0f}" if low == high else f"n={low:,.0f} to {high:,.0f}"


def left_out_note(table: pd.DataFrame) -> str:
    left_out = int(table.left_out.sum())
    note = f"Left out for want of a usable answer, confidence or grade: {left_out:,}."
    return note + (f" Doubtful grades: {int(table.doubtful.sum()):,}." if "doubtful" in table else "")
