"""Calibration along the chains, the stopping rules' cost and quality, and single chains."""

import pandas as pd
from matplotlib.figure import Figure

from caldrift.analysis.plots import style
from caldrift.analysis.plots.changes import by_signal
from caldrift.analysis.text.labels import model_names
from caldrift.studies.cabstop.policies import CHAIN, OURS, PUBLISHED, PUBLISHED_DELTA, complete_chains, gap_exceeds

_SINGLE = (PUBLISHED, "random stop", "stop on agreement", OURS)


def curve(measured: pd.DataFrame, comparisons: pd.DataFrame) -> Figure:
    """CDUR's curve along the chains. A chain that has ended keeps its last answer."""
    in_order = measured.sort_values("condition", key=lambda tokens: tokens.astype(float), kind="stable")
    return by_signal(in_order, comparisons, "Calibration as a chain of reasoning grows", "Reasoning tokens allowed")


def policies(table: pd.DataFrame) -> Figure:
    names = model_names(table.model)
    note = (
        f"Held-out questions, {style.sizes(table.n)} per point. Tokens are all those generated, probes "
        f"included. {style.INTERVALS} {style.left_out_note(table)}"
    )
    figure, axes = style.panels(
        2 * len(names), "What each stopping rule costs and gives", note if names else "", (3.6, 3.1), 2
    )
    if not names:
        style.nothing(axes[0], "too few complete chains")
    cells = [(model, column) for model in names for column in ("ece", "accuracy")]
    for ax, (model, column) in zip(axes, cells, strict=False):
        rows = table[table.model == model]
        fixed = rows[rows.policy.str.match("no reasoning|fixed|full chain")]
        sweep = rows[rows.policy.str.match(f"{PUBLISHED}$|{PUBLISHED} delta")]
        style.with_interval(
            ax,
            fixed.tokens,
            fixed,
            column,
            color="#AAAAAA",
            marker=".",
            label="fixed budgets, from none to the full chain",
        )
        ax.plot(
            sweep.tokens,
            sweep[column],
            color=style.COLOURS[0],
            marker=".",
            lw=0.8,
            label="CABStop, delta from 0 to 0.5",
        )
        for index, policy in enumerate(_SINGLE):
            row, label = rows[rows.policy == policy], f"{policy}, delta 0.10" if policy == PUBLISHED else policy
            # The random stop costs what CABStop does, so a filled marker would hide it.
            size = {"ms": 10, "mfc": "none"} if policy == "random stop" else {"ms": 6}
            style.with_interval(ax, row.tokens, row, column, ls="", label=label, **size, **style.look(index))
        ax.set(xlabel="Mean tokens per question", ylabel="ECE" if column == "ece" else "Accuracy", ylim=(0, None))
        ax.set_title(style.wrapped(names[model]))
    style.legend(figure)
    return figure


def traces(trials: pd.DataFrame, count: int = 6) -> Figure:
    """The first model's first chains with three or more checkpoints. They are not chosen by their outcome."""
    chains = complete_chains(trials[trials.model == trials.model.iloc[0]]).query("turn > 0")
    groups = [chain for _, chain in chains.groupby(CHAIN, sort=False)]
    chosen = ([chain for chain in groups if len(chain) >= 3] or groups)[:count]
    name = model_names(trials.model)[trials.model.iloc[0]]
    note = f"The run's first {len(chosen)} chains with three or more checkpoints, where it has such. Model: {name}."
    figure, axes = style.panels(len(chosen), "Single chains, checkpoint by checkpoint", note, (2.6, 2.1), 3)
    for ax, chain in zip(axes, chosen, strict=False):
        ax.plot(chain.tokens, chain.confidence, label="stated confidence", **style.look(0))
        ax.plot(chain.tokens, chain.agreement, ls="--", label="agreement of samples", **style.look(1))
        for flag, marker, colour, label in (
            (1, "P", style.COLOURS[2], "answer right"),
            (0, "x", "black", "answer wrong"),
        ):
            tokens = chain.tokens[chain.correct == flag]
            ax.plot(tokens, [1.15] * len(tokens), ls="", marker=marker, color=colour, label=label)
        for stop in chain.tokens[gap_exceeds(chain, PUBLISHED_DELTA)].head(1):
            ax.axvline(stop, color="#DDDDDD", lw=6, zorder=0, label="CABStop stops")
        ax.set(
            title=style.wrapped(chain.question_id.iloc[0]),
            xlabel="Reasoning tokens",
            ylim=(-0.07, 1.25),
            yticks=[0, 0.5, 1],
        )
    style.legend(figure)
    return figure
