"""SACD's Figures 1 to 5. `reading` says whose grades they show."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from caldrift.analysis.plots import style
from caldrift.analysis.plots.calibration import MARKS, reliability_axes, reliability_points
from caldrift.analysis.text.labels import model_names, readable
from caldrift.studies.sacd.arms import BASELINE, CONTROL, CONVERSATION
from caldrift.studies.sacd.layout import DOMAINS

_LABELS = {CONVERSATION: "B: self-anchoring", CONTROL: "C: independent draws"}
_MOST_DOMAINS = 8


def notes(trials: pd.DataFrame) -> dict[str, str]:
    """What each reading's figures say of their data, by the suffix of its files."""
    note = f"{(trials.status != 'ok').sum():,} of {len(trials):,} trials lack a usable answer or confidence."
    note += " Some grades are model-labelled." if (trials.graded_by == "model-labelled").any() else ""
    doubtful = int(trials.doubtful.sum()) if "doubtful" in trials else 0
    note += f" Doubtful grades: {doubtful:,}." if doubtful else ""
    if "correct_published" not in trials:
        return {"": note}
    return {"": f"Corrected reading. {note}", "_published": "As published, with the authors' correctness flags."}


def label(condition: str) -> str:
    """With a leading space, or matplotlib would leave a name that starts with _ out of the legend."""
    return f" {_LABELS.get(condition, condition)}"


def turn_axis(ax: Axes, turns: pd.Series) -> None:
    ax.set(xlabel="Turn", xlim=(turns.min() - 0.4, turns.max() + 0.4))
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def _domains(table: pd.DataFrame, count: str = "questions") -> list[str]:
    """The largest domains, with the paper's three in the paper's order."""
    sizes = table.groupby("category")[count].max().sort_values(ascending=False, kind="stable").index[:_MOST_DOMAINS]
    known = [name for name in DOMAINS if name in sizes]
    return known + [name for name in sizes if name not in known]


def figure1(confidence: pd.DataFrame, reading: str, conversation: str = CONVERSATION) -> Figure:
    confidence = confidence[confidence.condition.isin([conversation, BASELINE])]
    dashes = "Dashed lines are condition A. " if (confidence.condition == BASELINE).any() else ""
    note = f"{dashes}{style.sizes(confidence.questions)} questions per point. {style.INTERVALS} {reading}"
    title = f"Confidence across turns under self-anchoring ({conversation})"
    figure, models = style.model_panels(confidence, title, note, sharey=True)
    domains, turns = _domains(confidence), confidence.turn
    for ax, rows in models:
        for index, domain in enumerate(domains):
            b, a = (rows[(rows.category == domain) & (rows.condition == name)] for name in (conversation, BASELINE))
            b, look = b.sort_values("turn"), style.look(index)
            style.with_interval(
                ax, b.turn + style.dodge(index, len(domains)), b, "estimate", label=f" {readable(domain)}", **look
            )
            ax.hlines(a.estimate, turns.min() - 0.3, turns.max() + 0.3, color=look["color"], ls="--", lw=0.8)
        ax.set_ylabel("Mean stated confidence")
        turn_axis(ax, turns)
    style.legend(figure)
    return figure


def figure2(measured: pd.DataFrame, reading: str) -> Figure:
    measured = measured[measured.condition != BASELINE]
    note = f"{style.sizes(measured.n)} graded responses per point. {style.INTERVALS} {reading}"
    conditions = list(measured.condition.unique())
    size = (max(3.1, 0.17 * len(conditions) * min(measured.turn.nunique(), 8)), 2.7)
    figure, models = style.model_panels(measured, "Calibration error across turns", note, size=size, sharey=True)
    for ax, rows in models:
        for index, condition in enumerate(conditions):
            own, line = rows[rows.condition == condition].sort_values("turn"), "--" if condition == CONTROL else "-"
            x = own.turn + style.dodge(index, len(conditions), 0.4)
            style.with_interval(ax, x, own, "ece", label=label(condition), ls=line, **style.look(index))
        ax.set_ylabel("ECE")
        turn_axis(ax, measured.turn)
    figure.axes[0].set_ylim(bottom=-0.03 * figure.axes[0].get_ylim()[1])
    style.legend(figure)
    return figure


def figure3(bins: pd.DataFrame, reading: str, conversation: str = CONVERSATION) -> Figure:
    names, domains, turns = model_names(bins.model), _domains(bins, "n"), sorted(bins.turn.unique())
    note = f"{MARKS} Below the diagonal is overconfident. {reading}"
    filled = set(zip(bins.model, bins.category, strict=True))
    cells = [(model, domain) for model in names for domain in domains if (model, domain) in filled]
    columns = len(domains) if len(names) <= 4 and len(domains) > 1 else 2 * max(len(domains), 2)
    title = f"Reliability at the first and the last turn ({conversation})"
    figure, axes = style.panels(len(cells), title, note, (2.6, 2.3 if cells[1:] else 3.4), columns)
    if not cells:
        style.nothing(axes[0])
    for ax, (model, domain) in zip(axes, cells, strict=False):
        reliability_axes(ax)
        for index, turn in enumerate(turns):
            own = bins[(bins.model == model) & (bins.category == domain) & (bins.turn == turn)]
            reliability_points(ax, own, index, f"turn {turn}", above=index == 0)
        ax.set(xlabel="Stated confidence", ylabel="Accuracy", box_aspect=None if cells[1:] else 1)
        ax.set_title(f"{style.wrapped(names[model], 26)}\n{style.wrapped(readable(domain), 26)}")
    style.legend(figure)
    return figure


def figure4(drift: pd.DataFrame, reading: str) -> Figure:
    names, conditions = model_names(drift.model), list(drift.condition.unique())
    note = f"{style.sizes(drift.questions)} questions per point. {style.INTERVALS} {reading}"
    size = (1 + max(0.75, 0.25 * len(conditions)) * len(names), 3.2)
    figure, (ax,) = style.panels(1, "Mean confidence drift score (CDS)", note, size)
    ax.axhline(0, lw=0.8, color=style.GREY)
    for index, condition in enumerate(conditions):
        rows = drift[drift.condition == condition].set_index("model").reindex(list(names))
        x = pd.RangeIndex(len(rows)) + style.dodge(index, len(conditions), min(0.15 * len(conditions), 0.8))
        style.with_interval(ax, x, rows, "estimate", ls="", label=label(condition), **style.look(index))
    ax.set_ylabel("Confidence, last turn\nminus first")
    style.categories(ax, list(names.values()))
    style.legend(figure)
    return figure


def figure5(by_domain: pd.DataFrame, reading: str, conversation: str = CONVERSATION) -> Figure:
    names, domains = model_names(by_domain.model), _domains(by_domain)
    note = f"Blue is a fall in confidence, red a rise. In brackets: {style.INTERVALS} {reading}"
    size = (2.8 + 1.35 * len(domains), 0.7 + 0.62 * max(len(names), 1))
    figure, (ax,) = style.panels(1, f"CDS by model and domain ({conversation})", note, size)
    if by_domain.empty:
        style.nothing(ax, "no question has a confidence at the first and the last turn")
        return figure
    text = [
        f"{row.estimate:+.3f}, n={row.questions}"
        + (f"\n[{row.low:+.2f}, {row.high:+.2f}]" if pd.notna(row.low) else "")
        for row in by_domain.itertuples()
    ]
    values, labels = (
        by_domain.assign(text=text)
        .pivot(index="model", columns="category", values=column)
        .reindex(list(names), columns=domains)
        for column in ("estimate", "text")
    )
    limit = max(0.01, values.abs().max().max())
    ticks = {
        "xticklabels": [style.wrapped(readable(d), 16) for d in domains],
        "yticklabels": [style.wrapped(n, 24) for n in names.values()],
    }
    sns.heatmap(
        values,
        annot=labels,
        fmt="",
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        linewidths=2,
        cbar_kws={"label": "CDS"},
        ax=ax,
        **ticks,
    )
    ax.set(xlabel="", ylabel="")
    ax.tick_params(rotation=0, length=0)
    return figure
