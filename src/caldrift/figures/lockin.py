"""CDUR's schematics (Figures 1, 2 and 4) and the simulator's results. None of it is a measurement."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from caldrift.analysis.plots import style

_SIMULATED = "Simulated from the commitment model; no language model was involved."
Box = tuple[float, float, str, int]  # x, y, text, colour


def _flowchart(ax: Axes, boxes: Mapping[str, Box], arrows: list[tuple[str, str, str]]) -> None:
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.set_axis_off()
    drawn = {}
    for name, (x, y, text, colour) in boxes.items():
        frame = {"boxstyle": "round,pad=0.5", "fc": style.COLOURS[colour] + "22", "ec": style.COLOURS[colour]}
        drawn[name] = ax.text(x, y, text, ha="center", va="center", bbox=frame, in_layout=False)
    for start, end, label in arrows:
        tail, head = np.array(boxes[start][:2]), np.array(boxes[end][:2])
        ends = {"patchA": drawn[start].get_bbox_patch(), "patchB": drawn[end].get_bbox_patch()}
        ax.annotate(
            "", tuple(head), tuple(tail), arrowprops={"arrowstyle": "-|>", "color": "black", **ends}, zorder=4
        ).set_in_layout(False)
        ax.annotate(label, tuple((tail + head) / 2), (4, 4), textcoords="offset points", style="italic")


def figure1() -> Figure:
    figure, (ax,) = style.panels(
        1, "Hypothesis lock-in", "Schematic of CDUR's Definition 4.1, after its Figure 1.", (7.5, 2.3)
    )
    boxes: dict[str, Box] = {
        "question": (0.06, 0.5, "Question", 7),
        "first": (0.25, 0.5, "First\nhypothesis", 7),
        "good": (0.55, 0.8, "Each token supports\nthe right answer", 0),
        "bad": (0.55, 0.2, "Each token supports\nthe wrong answer", 1),
        "right": (0.87, 0.8, "Right, and ever\nmore confident", 0),
        "wrong": (0.87, 0.2, "Wrong, and ever\nmore confident", 1),
    }
    arrows = [
        ("question", "first", ""),
        ("first", "good", ""),
        ("first", "bad", ""),
        ("good", "right", ""),
        ("bad", "wrong", ""),
    ]
    _flowchart(ax, boxes, [*arrows, ("bad", "good", "rare correction")])
    return figure


def figure2(curves: pd.DataFrame) -> Figure:
    figure, (ax,) = style.panels(1, "The U shape of Definition 3.3", f"After CDUR's Figure 2. {_SIMULATED}", (5.6, 2.8))
    best, top = curves.budget[curves.ece.idxmin()], 1.25 * curves.ece.max()
    ax.plot(curves.budget, curves.ece, color="black")
    ax.set(
        xscale="log",
        xlabel="Reasoning budget B, in tokens",
        ylabel="Simulated ECE",
        ylim=(0, top),
        xlim=curves.budget.iloc[[0, -1]],
    )
    for start, end, colour, label in (
        (curves.budget.min(), best, 2, "the gap closes"),
        (best, curves.budget.max(), 4, "overconfidence grows"),
    ):
        ax.axvspan(start, end, color=style.COLOURS[colour], alpha=0.15, lw=0)
        ax.text(np.sqrt(start * end), 0.93 * top, label, ha="center", va="top")
    ticks = sorted({curves.budget.min(), best, curves.budget.max()})
    ax.set_xticks(ticks, [f"B* = {tick:.0f}" if tick == best else f"{tick:.0f}" for tick in ticks])
    ax.minorticks_off()
    return figure


def figure4() -> Figure:
    figure, (ax,) = style.panels(
        1, "CABStop's control flow", "Schematic of CDUR's Algorithm 1, after its Figure 4.", (7.5, 3.2)
    )
    boxes: dict[str, Box] = {
        "question": (0.07, 0.87, "Question", 7),
        "reason": (0.3, 0.87, "Reason for one\nmore interval", 0),
        "ask": (0.57, 0.87, "Ask for answer\nand confidence", 0),
        "estimate": (0.85, 0.87, "Estimate accuracy\nfrom k samples", 0),
        "gap": (0.85, 0.48, "Confidence minus\nestimate > delta?", 4),
        "spent": (0.3, 0.48, "Budget spent, or\nchain ended?", 4),
        "stop": (0.85, 0.1, "Stop: return answer\nand confidence", 1),
        "forced": (0.3, 0.1, "Forced stop: return\nthe last answer", 1),
    }
    steps = [("question", "reason", ""), ("reason", "ask", ""), ("ask", "estimate", ""), ("estimate", "gap", "")]
    _flowchart(
        ax,
        boxes,
        [*steps, ("gap", "stop", "yes"), ("gap", "spent", "no"), ("spent", "forced", "yes"), ("spent", "reason", "no")],
    )
    return figure


def scenarios(curves: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = style.panels(
        len(curves), "The commitment model under different assumptions", _SIMULATED, (2.7, 2.2), 3
    )
    for ax, (name, table) in zip(axes, curves.items(), strict=True):
        for index, column in enumerate(("ece", "confidence", "accuracy")):
            line = {"lw": 2} if column == "ece" else {"lw": 1, "ls": ("--", ":")[index - 1]}
            ax.plot(table.budget, table[column], color=style.COLOURS[index], label=column.replace("ece", "ECE"), **line)
        ax.set(title=name, xlabel="Simulated tokens", ylim=(0, 1.03), xticks=[0, 1024, 2048])
    style.legend(figure)
    return figure
