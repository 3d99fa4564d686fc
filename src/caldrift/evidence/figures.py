"""The figures of the public evidence, each from one or two of its saved tables."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from caldrift import outputs
from caldrift.analysis.drift import Drift
from caldrift.analysis.plots import style
from caldrift.analysis.plots.style import COLOURS, GREY, INTERVALS, look, with_interval
from caldrift.evidence import locking
from caldrift.evidence.drift import ALL, Signal
from caldrift.evidence.stopping import FIXED
from caldrift.paths import EVIDENCE

_HEADINGS = {
    Signal.STATED: "Stated confidence",
    Signal.TOKEN: "Answer letter's probability",
    Signal.PERPLEXITY: "Average token probability",
    Signal.AGREEMENT: "Agreement of 16 chains",
}
_VERDICTS = {Drift.FALLING: look(0), Drift.RISING: look(1), Drift.NONE: look(2) | {"color": GREY}}
_TOKEN_TICKS = ([500, 2000, 8000, 24000], ["500", "2,000", "8,000", "24,000"])


def _beside(ax: Axes, text: str, edge_and_row: tuple[float, float], points: int, weight: str = "normal") -> None:
    row = ax.get_yaxis_transform()
    ax.annotate(text, edge_and_row, (points, 0), row, "offset points", ha="right", va="center", weight=weight)


def _in_rows(drift: pd.DataFrame, axes: list[Axes]) -> pd.DataFrame:
    """Gives each model a row `y`, under a heading for its signal."""
    drift = drift.assign(y=drift.index + 1.5 * pd.factorize(drift.signal)[0])
    axes[0].set_yticks(drift.y, drift.model)
    for signal, top in drift.groupby("signal").y.min().items():
        _beside(axes[0], _HEADINGS[signal], (0, top - 1), -9, "bold")
    for ax in axes:
        ax.set_ylim(drift.y.max() + 0.8, -1.8)
        ax.axvline(0, color="black", lw=0.7)
        ax.tick_params(axis="y", length=0, pad=9)
        ax.spines.left.set_visible(False)
    return drift


def forest(drift: pd.DataFrame) -> Figure:
    note = (
        f"Paired on n questions. {INTERVALS} Pale bands: where the change could lie, whatever the lost responses "
        "said. The groups differ in models and questions, except that the Qwen3 rows of the first and third are the "
        "same responses."
    )
    title = "Change in calibration error from the least reasoning to the most"
    figure, (ax,) = style.panels(1, title, note, size=(6.6, 5.9))
    drift = _in_rows(drift, [ax])
    ax.hlines(drift.y, drift.least, drift.most, color="#dddddd", lw=7, zorder=0)
    for verdict, rows in drift.groupby("verdict"):
        marks = _VERDICTS.get(verdict, look(6))
        ax.hlines(rows.y, rows.low, rows.high, color=marks["color"], lw=1.4)
        ax.plot(rows.estimate, rows.y, ls="", ms=4, label=verdict, **marks)
    cells = [(-1, "ECE", "n")]
    cells += [(row.y, f"{row.ece_first:.2f} → {row.ece_last:.2f}", f"{row.questions:,}") for row in drift.itertuples()]
    for y, *texts in cells:
        for points, text in zip((56, 97), texts, strict=True):
            _beside(ax, text, (1, y), points)
    ax.set_xlabel("Change in ECE (below 0: better calibrated)")
    ax.legend(loc="upper left", bbox_to_anchor=(0, 0.62), handletextpad=0)
    return figure


def causes(drift: pd.DataFrame) -> Figure:
    title = "What lies behind each change in ECE, and what happens to AUROC and the Brier score"
    note = f"{INTERVALS} AUROC is not compared where almost no answer is right at first."
    figure, axes = style.panels(3, title, note, size=(3.1, 6), sharey=True)
    drift = _in_rows(drift, axes)
    for at, cause in enumerate(("accuracy", "confidence")):
        axes[0].barh(drift.y + 0.4 * at - 0.2, drift[f"from_{cause}"], 0.4, color=COLOURS[2 + at], label=cause)
    axes[0].plot(drift.estimate, drift.y, "k|", ms=9, label="whole change")
    axes[0].legend(loc="upper left", bbox_to_anchor=(0, 0.62))
    for ax, measure in zip(axes[1:], ("auroc_change", "brier_change"), strict=True):
        tested = drift.dropna(subset=f"{measure}_low")
        ax.hlines(tested.y, tested[f"{measure}_low"], tested[f"{measure}_high"], color=COLOURS[0], lw=1)
        ax.plot(tested[measure], tested.y, ls="", ms=3.5, **look(0))
    labels = ("Part of the change in ECE", "Change in AUROC (higher is better)", "Change in Brier (lower is better)")
    for ax, label in zip(axes, labels, strict=True):
        ax.set_xlabel(label)
    return figure


def shapes(curves: pd.DataFrame) -> Figure:
    ladders = curves[curves.subset == ALL].groupby(["source", "ladder"], sort=False)
    title = "ECE at three or more amounts of reasoning"
    figure, axes = style.panels(ladders.ngroups, title, INTERVALS, size=(3.8, 2.8), columns=2)
    for ax, ((_, ladder), rows) in zip(axes, ladders, strict=True):
        models = rows.groupby("model", sort=False)
        for at, (model, own) in enumerate(models):
            x = [level + style.dodge(at, models.ngroups) for level in range(len(own))]
            with_interval(ax, x, own, "ece", label=model, **look(at))
        style.categories(ax, rows.condition.unique())
        ax.set(title=f"{_HEADINGS[rows.signal.iloc[0]]}, by {ladder}", ylabel="ECE")
        ax.set_ylim(0, max(0.28, 1.1 * rows.ece_high.max()))
        ax.legend(title=f"{style.sizes(rows.questions)} questions", loc="upper right")
    return figure


def chosen(table: pd.DataFrame) -> Figure:
    title = "ECE by the tokens that a model chose to spend, and by whether it was allowed to think"
    note = f"Each point is a fifth of the questions, by length of thinking. An arrow switches thinking on. {INTERVALS}"
    figure, panels = style.model_panels(table, title, note, size=(2.2, 2.1))
    for ax, rows in panels:
        off, on = (own for _, own in rows.groupby("condition", sort=False))
        with_interval(ax, on.fifth, on, "ece", label="thinking on", **look(1))
        with_interval(ax, off.fifth, off, "ece", label="the same questions, thinking off", **look(0))
        for x, before, after in zip(on.fifth, off.ece, on.ece, strict=True):
            ax.annotate("", (x, after), (x, before), arrowprops={"arrowstyle": "->", "color": GREY, "lw": 0.8})
        ax.set_xticks(on.fifth, [f"{tokens / 1000:.1f}" for tokens in on.tokens])
        ax.set(xlabel="Mean tokens, thousands", ylabel="ECE", ylim=(0, None))
    style.legend(figure)
    return figure


def lockin(fates: pd.DataFrame) -> Figure:
    title = "How a chain ends, by its answer so far"
    note = f"Only chains that go on past each point count, so later points hold harder questions. {INTERVALS}"
    figure, panels = style.model_panels(fates[fates.until == locking.END], title, note, size=(2.2, 2.8), sharey=True)
    labels = {fate: f"wrong, {fate}" for fate in ("kept", "changed", "corrected")} | {"lost": "right, lost"}
    for ax, rows in panels:
        ax.axhline(1, color=COLOURS[0], ls="--", lw=1, label="kept, if locked in")
        for at, (fate, label) in enumerate(labels.items()):
            own = rows[rows.fate == fate]
            with_interval(ax, own.tokens * (1 + style.dodge(at, 4, 0.2)), own, "estimate", label=label, **look(at))
        ax.set(xscale="log", xlabel="Tokens so far", ylim=(-0.02, 1.03))
        ax.minorticks_off()
        ax.set_xticks(*_TOKEN_TICKS, fontsize=7)
    panels[0][0].set_ylabel("Share of chains")
    style.legend(figure)
    return figure


def simulated(curves: pd.DataFrame) -> Figure:
    title = "The lock-in simulator, given each model's measured chance of correction"
    note = (
        "Lines are simulated, and accuracy is fitted to the dots. Confidence is the simulator's: the chains state none."
    )
    figure, panels = style.model_panels(curves, title, note, size=(2.2, 2.8), sharey=True)
    for ax, rows in panels:
        fitted, never = (rows[rows.simulated == name] for name in (locking.MEASURED, locking.NO_CORRECTION))
        x = fitted.budget.to_numpy() / 1000
        ax.plot(x, never.ece, color=COLOURS[1], ls="--", label="simulated ECE, no correction")
        ax.plot(x, fitted.ece, color=COLOURS[1], label="simulated ECE")
        ax.plot(x, fitted.accuracy, color=COLOURS[0], label="simulated accuracy")
        ax.plot(x[::5], fitted.measured_accuracy[::5], "k.", label="real chains, right for good")
        ax.set(xlabel="Tokens after the first\ncheckpoint, thousands", ylim=(0, 1.02))
    style.legend(figure)
    return figure


def stopping(results: pd.DataFrame, settings: pd.DataFrame) -> Figure:
    groups = [group for _, rows in settings.groupby("rule", sort=False) for group in rows.groupby("model", sort=False)]
    title = "Stopping when the answer settles, against a fixed budget"
    note = (
        "Lines show every setting on all questions. A marked setting was tuned on two contests and scored on the third."
    )
    figure, axes = style.panels(len(groups), title, note, size=(2.2, 2.3), columns=settings.model.nunique())
    for ax, (model, rows) in zip(axes, groups, strict=True):
        rule = rows.rule.iloc[0]
        for policy, own in rows.groupby("policy"):
            colour, line = (GREY, "--") if policy == FIXED else (COLOURS[0], "-")
            ax.plot(own.tokens / 1000, own.accuracy, label=policy, color=colour, ls=line)
        for at, row in enumerate(results[(results.model == model) & (results.rule == rule)].itertuples(), 1):
            ax.plot(row.tokens / 1000, row.accuracy, ls="", label=f"tuned to {row.aim}", **look(at))
        ax.set(title=f"{model}\n{rule}", xlabel="Mean tokens, thousands", ylabel="Accuracy")
    style.legend(figure)
    return figure


def draw_all() -> None:
    for draw, *tables in (
        (forest, "drift"),
        (causes, "drift"),
        (shapes, "curves"),
        (chosen, "chosen"),
        (lockin, "fates"),
        (simulated, "simulated_curves"),
        (stopping, "stopping", "stopping_settings"),
    ):
        style.save(EVIDENCE, draw.__name__, draw(*(outputs.load(EVIDENCE, name) for name in tables)), *tables)
