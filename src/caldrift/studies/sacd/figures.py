"""SACD's Figures 1 to 5. `reading` says whose grades they show."""

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from caldrift.figures import style
from caldrift.figures.calibration import reliability_axes, reliability_points
from caldrift.labels import model_names, readable

_TURNS = range(1, 6)
_CONDITIONS = {"B": "B: self-anchoring", "C": "C: independent draws"}
_MOST_DOMAINS = 8


def notes(trials: pd.DataFrame) -> dict[str, str]:
    """What each reading's figures say of their data, by the suffix of its files."""
    note = f"{(trials.status != 'ok').sum():,} of {len(trials):,} trials lack a usable answer or confidence."
    note += " Some grades are model-labelled." if (trials.graded_by == "model-labelled").any() else ""
    if "correct_published" not in trials:
        return {"": note}
    return {"": f"Corrected reading. {note}", "_published": "As published, with the authors' correctness flags."}


def _domains(table: pd.DataFrame, count: str = "questions") -> list[str]:
    """The largest domains, with the paper's three in the paper's order."""
    sizes = table.groupby("category")[count].max().sort_values(ascending=False, kind="stable").index[:_MOST_DOMAINS]
    known = [name for name in ("factual", "technical", "open_ended") if name in sizes]
    return known + [name for name in sizes if name not in known]


def figure1(confidence: pd.DataFrame, reading: str) -> Figure:
    sizes = style.sizes(confidence.questions)
    note = f"Dashed lines are condition A. {sizes} questions per point. {style.INTERVALS} {reading}"
    figure, models = style.model_panels(
        confidence, "Confidence across turns under self-anchoring (B)", note, sharey=True
    )
    domains = _domains(confidence)
    for ax, rows in models:
        for index, domain in enumerate(domains):
            b, a = (rows[(rows.category == domain) & (rows.condition == condition)] for condition in "BA")
            b, look = b.sort_values("turn"), style.look(index)
            style.with_interval(
                ax, b.turn + style.dodge(index, len(domains)), b, "estimate", label=f" {readable(domain)}", **look
            )
            ax.hlines(a.estimate, 0.7, 5.3, color=look["color"], ls="--", lw=0.8)
        ax.set(xlabel="Turn", ylabel="Mean stated confidence", xticks=_TURNS, xlim=(0.6, 5.4))
    style.legend(figure)
    return figure


def figure2(measured: pd.DataFrame, reading: str) -> Figure:
    measured = measured[measured.condition != "A"]
    note = f"{style.sizes(measured.n)} graded responses per point. {style.INTERVALS} {reading}"
    figure, models = style.model_panels(measured, "Calibration error across turns", note, sharey=True)
    for ax, rows in models:
        for index, (condition, label) in enumerate(_CONDITIONS.items()):
            own = rows[rows.condition == condition].sort_values("turn")
            style.with_interval(
                ax,
                own.turn + style.dodge(index, 2),
                own,
                "ece",
                label=label,
                ls=("-", "--")[index],
                **style.look(index),
            )
        ax.set(xlabel="Turn", ylabel="ECE", xticks=_TURNS, xlim=(0.6, 5.4))
    figure.axes[0].set_ylim(bottom=-0.03 * figure.axes[0].get_ylim()[1])
    style.legend(figure)
    return figure


def figure3(bins: pd.DataFrame, reading: str) -> Figure:
    names, domains = model_names(bins.model), _domains(bins, "n")
    note = (
        "Numbers are responses per bin, and bars are 95% Wilson intervals. Below the diagonal is overconfident. "
        f"{reading}"
    )
    cells = [(model, domain) for model in names for domain in domains]
    columns = len(domains) if len(names) <= 4 and len(domains) > 1 else 2 * max(len(domains), 2)
    figure, axes = style.panels(len(cells), "Reliability at turns 1 and 5 (B)", note, (2.6, 2.3), columns)
    if not cells:
        style.nothing(axes[0])
    for ax, (model, domain) in zip(axes, cells, strict=False):
        reliability_axes(ax)
        for index, turn in enumerate((1, 5)):
            own = bins[(bins.model == model) & (bins.category == domain) & (bins.turn == turn)]
            reliability_points(ax, own, index, f"turn {turn}", above=turn == 1)
        ax.set(xlabel="Stated confidence", ylabel="Accuracy")
        ax.set_title(f"{style.wrapped(names[model], 26)}\n{style.wrapped(readable(domain), 26)}")
    style.legend(figure)
    return figure


def figure4(drift: pd.DataFrame, reading: str) -> Figure:
    names = model_names(drift.model)
    note = f"{style.sizes(drift.questions)} questions per point. {style.INTERVALS} {reading}"
    figure, (ax,) = style.panels(1, "Mean confidence drift score (CDS)", note, (1 + 0.75 * len(names), 3.2))
    ax.axhline(0, lw=0.8, color=style.GREY)
    for index, (condition, label) in enumerate(_CONDITIONS.items()):
        rows = drift[drift.condition == condition].set_index("model").reindex(list(names))
        style.with_interval(
            ax,
            pd.RangeIndex(len(rows)) + style.dodge(index, 2),
            rows,
            "estimate",
            ls="",
            label=label,
            **style.look(index),
        )
    ax.set_ylabel("Confidence at turn 5 minus turn 1")
    style.categories(ax, list(names.values()))
    style.legend(figure)
    return figure


def figure5(by_domain: pd.DataFrame, reading: str) -> Figure:
    names, domains = model_names(by_domain.model), _domains(by_domain)
    note = f"Blue is a fall in confidence, red a rise. In brackets: {style.INTERVALS} {reading}"
    size = (2.8 + 1.35 * len(domains), 0.7 + 0.62 * max(len(names), 1))
    figure, (ax,) = style.panels(1, "CDS by model and domain (B)", note, size)
    if by_domain.empty:
        style.nothing(ax, "no question has a confidence at turns 1 and 5")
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
