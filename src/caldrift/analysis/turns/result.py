"""`analyse_turns`: from a DataFrame of conversations to what drifts in each arm."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from caldrift.analysis.finding import Finding
from caldrift.analysis.intervals import intervals
from caldrift.analysis.resampling import FEW, MIN_QUESTIONS, RESAMPLES, is_rare
from caldrift.analysis.responses import LEFT_OUT, check_options, checked, condition_named
from caldrift.analysis.summary import NOT_ATTEMPTED, scored
from caldrift.analysis.text import latex
from caldrift.analysis.text.labels import key_of, listed, model_names, name_of
from caldrift.analysis.text.shown import Shown
from caldrift.analysis.turns import changes
from caldrift.analysis.turns.findings import cause_finding, drift_finding, flip_findings
from caldrift.analysis.turns.flips import flips
from caldrift.analysis.turns.layout import ARM, CONVERSATION_KEY, Layout, beyond_reach, turns_of
from caldrift.analysis.turns.wording import turn_effects
from caldrift.errors import CaldriftError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TURNS = 200
# Under any other status, such as an error, a number in the confidence's column is not the model's.
_CONFIDENCE_STANDS = ("ok", "truncated", "no answer", "no grade", NOT_ATTEMPTED)


class TurnAnalysis(Shown):
    """What `analyse_turns` returns. Print it for the findings. Each table is computed when it is first asked for."""

    def __init__(self, trials: pd.DataFrame, layout: Layout, notes: list[str], bins: int = 10, seed: int = 0) -> None:
        self.trials, self.layout, self.bins, self._seed = layout.in_order(trials), layout, bins, seed
        self._notes = notes

    @cached_property
    def notes(self) -> list[str]:  # type: ignore[override]
        """What was left out and why, and which intervals rest on few questions."""
        notes = [*self._notes, *_left_out(self.trials, self.layout), *_nearly_still(self.by_question)]
        return notes + ([] if self.bins == 10 else [f"ECE uses {self.bins} bins."])

    @cached_property
    def models(self) -> dict[str, "TurnAnalysis"]:
        """The same analysis for each model alone."""
        each = self.layout.each_model(self.trials)
        return {model: TurnAnalysis(own, layout, [], self.bins, self._seed) for model, own, layout in each}

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """Every measure with its 95% interval, on the graded responses of each model, arm and turn."""
        return intervals(self.trials, [*ARM, "turn"], self._seed, self.bins)

    @cached_property
    def by_turn(self) -> pd.DataFrame:
        """Each turn's confidence, with its paired `change` from the first turn and `step` from the one before.

        Confidence covers the `questions` that state one. Accuracy and ECE cover the `n` graded responses.
        """
        graded = ["n", *(name + end for name in ("accuracy", "ece") for end in ("", "_low", "_high"))]
        stated = changes.confidence_by_turn(self.trials, self.layout, self._seed)
        return stated.merge(self.intervals[[*ARM, "turn", *graded]])

    @cached_property
    def by_question(self) -> pd.DataFrame:
        """Each question's confidence at its arm's first turn (`before`) and last (`after`), and the `change`."""
        return changes.by_question(self.trials)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """Each turn against the first, the slope over the turns, and each arm's drift minus the control's."""
        return changes.contrasts(self.trials, self.layout, self._seed, self.bins)

    @cached_property
    def drift(self) -> pd.DataFrame:
        """The last turn minus the first, for each model, arm and measure, on the questions that have both."""
        sizes = ["from_turn", "to_turn", "questions", "before", "after"]
        rows = self.contrasts[self.contrasts.kind == changes.Kind.DRIFT]
        return rows[[*ARM, "measure", *sizes, *changes.TESTED, "detected"]].reset_index(drop=True)

    @cached_property
    def flips(self) -> pd.DataFrame:
        """Answers that turn wrong or right from one turn to the next, and how the confidence changes when they do."""
        return flips(self.trials, self.layout, self._seed)

    @cached_property
    def turn_effects(self) -> pd.DataFrame:
        """The effect of the turn on confidence, apart from that of each wording in the column `follow_up`."""
        return turn_effects(self.trials, self.layout)

    def against(self, *references: Any) -> pd.DataFrame:
        """Every other arm, `second`, minus each of these, `first`, pooled over the turns after the opening one.

        Holm's correction covers all of a model's comparisons in one measure. `detectable` is the difference that
        would be detected 80% of the time. Without arguments, the reference is the control.
        """
        arms = {key_of(name): name for name in self.layout.turns}
        wanted = [key_of(name) for name in references or [self.layout.control] if name is not None]
        if not wanted or set(wanted) - set(arms):
            raise CaldriftError(f"against takes one or more of the arms {listed(arms.values())}")
        return changes.against(self.trials, self.layout, [arms[name] for name in wanted], self._seed, self.bins)

    @cached_property
    def headline(self) -> pd.DataFrame:
        """A row for each model and arm: the change in confidence and, where there are grades, in ECE."""
        stated, graded = (self.drift[self.drift.measure == measure].set_index(ARM) for measure in ("confidence", "ece"))
        table = stated[["questions"]].assign(turns=[f"{row.from_turn} to {row.to_turn}" for row in stated.itertuples()])
        for name, rows in {"confidence": stated, "ece": graded}.items():
            if name == "confidence" or rows.estimate.notna().any():
                table[[f"{name}_change{end}" for end in ("", "_low", "_high")]] = rows[["estimate", "low", "high"]]
        return table.reset_index()

    @cached_property
    def main_findings(self) -> list[Finding]:
        """For each model: does confidence drift and, where there are grades, does ECE?"""
        measures = ("confidence", "ece") if len(scored(self.trials)) else ("confidence",)
        several = len(self.layout.repeated) > 1
        return [
            drift_finding(rows, measure, model, name, self.layout.control, several)
            for model, name in model_names(self.trials.model.unique()).items()
            for rows in [self.contrasts[self.contrasts.model == model]]
            for measure in (measures if len(rows) else measures[:1])
        ]

    @cached_property
    def further_findings(self) -> list[Finding]:
        """Is a drift the turn's or a wording's, where the follow-ups are known? Does confidence mark a flip?"""
        found, names = [], model_names(self.trials.model.unique())
        drifts = self.drift[self.drift.measure == "confidence"].set_index(ARM)
        for (model, arm), effects in self.turn_effects.groupby(ARM, sort=False):
            if (drift := drifts.loc[model, arm]).detected and self.trials.follow_up.notna().any():
                found.append(cause_finding(effects, np.sign(drift.estimate), f"{names[model]}, in {arm}"))
        for model, rows in self.flips.groupby("model", sort=False):
            found += flip_findings(rows, names[model], len(self.layout.turns) > 1)
        return found

    @property
    def findings(self) -> list[Finding]:
        """All findings as values, each with a `kind` and a `verdict`. `print` shows the main ones."""
        return [*self.main_findings, *self.further_findings]

    def to_latex(self) -> str:
        """The headline, whose changes are paired by question, as a LaTeX tabular."""
        return latex.tabular(self.headline)

    def plot(self, width: float = latex.WIDTH) -> "Figure":
        """Confidence, accuracy and ECE over the turns or, with many models, each one's drift. `width` is in inches."""
        from caldrift.analysis.plots.style import MOST_IN_FULL
        from caldrift.analysis.turns import plots

        if self.drift.empty:
            raise CaldriftError("there is nothing to plot, because no conversation has two turns")
        note = f"ECE has {self.bins} bins." if len(scored(self.trials)) else ""
        if self.trials.model.nunique() > MOST_IN_FULL:
            return plots.drifts(self.drift, note, width)
        return plots.overview(self.by_turn, note, width)


def _left_out(trials: pd.DataFrame, layout: Layout) -> Iterator[str]:
    stated, graded = trials.confidence.count(), len(scored(trials))
    if stated < len(trials):
        yield f"{len(trials) - stated:,} of {len(trials):,} responses lack a usable confidence, and are left out."
    if not graded:
        yield "No response has a grade in the column `correct`, so only confidence is measured."
    elif graded < stated:
        yield f"{stated - graded:,} responses have no grade, so they count for confidence but not for accuracy or ECE."
    if once := [name for name in layout.turns if name not in layout.repeated]:
        yield f"With one turn only, there is no drift to measure in {listed(once)}."
    first, last = (trials.groupby(ARM).turn.transform(end) for end in ("min", "max"))
    at_an_end = trials.confidence.notna() & ((trials.turn == first) | (trials.turn == last))
    ends = trials.assign(at_an_end=at_an_end)[last > first].groupby(CONVERSATION_KEY).at_an_end.sum()
    if short := (ends < 2).sum():
        yield (
            f"{short:,} of {len(ends):,} conversations lack a confidence at their arm's first or last turn, and are "
            "left out of the drift. They may differ from the rest; to include shorter ones, drop the later turns."
        )


def _nearly_still(by_question: pd.DataFrame) -> Iterator[str]:
    """No resample holds a move that the sample lacks. If no question moves, the interval is 0 to 0."""
    names, moved = model_names(by_question.model.unique()), (by_question.change.abs() > 1e-9).astype(float)
    still = [
        f"{names[model]} in {arm} ({own.sum():.0f} of {len(own):,})"
        for (model, arm), own in moved.groupby([by_question[name] for name in ARM], sort=False)
        if len(own) >= MIN_QUESTIONS and is_rare(own.to_numpy())
    ]
    if still:
        yield (
            f"Confidence moves on fewer than {FEW} questions for {listed(still, last='and')}. The interval on its "
            "change allows for no other kind of move, so it may be too narrow."
        )


def _conversations(trials: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Checked responses, as conversations that have each turn at most once."""
    if nameless := trials.question_id.isna().sum():
        notes.append(f"{nameless:,} rows with no question_id are left out.")
        if (trials := trials.dropna(subset="question_id")).empty:
            raise CaldriftError("responses has no rows with a question_id")
    if len(twice := trials[trials.duplicated([*ARM, "question_id", "seed", "turn"])]):
        raise CaldriftError(
            f"question {twice.question_id.iloc[0]!r:.60} has turn {twice.turn.iloc[0]} more than once in one arm; "
            "tell its conversations apart with a column `seed`, `condition` or `model`"
        )
    if (most := trials.groupby(ARM).turn.nunique().max()) > MOST_TURNS:
        raise CaldriftError(
            f"an arm has {most:,} turns, above the limit of {MOST_TURNS}; number each conversation's from 1"
        )
    if (late := beyond_reach(trials)).any():
        notes.append(f"{late.sum():,} responses at turns that fewer than {MIN_QUESTIONS} questions reach are left out.")
    trials = trials[~late]
    confidence = trials.confidence.where(trials.status.isin(_CONFIDENCE_STANDS))
    return trials.assign(
        condition=trials.condition.map(name_of),
        category=trials.groupby("question_id").category.transform("first"),
        confidence=confidence,
        status=trials.status.mask(confidence.isna() & (trials.status == "ok"), LEFT_OUT),
    )


def analyse_turns(responses: pd.DataFrame, control: Any = None, bins: int = 10, seed: int = 0) -> TurnAnalysis:
    """Tests whether confidence, accuracy and ECE change over the turns of conversations, paired by question.

    `responses` has a row per turn, with `question_id`, `turn` and `confidence` (0 to 1). It may have `correct`,
    `model`, `condition` (the arm), `seed` (for several conversations about one question) and `follow_up` (what the
    user said). `control` names the arm that the others are set against; by default, that is any arm named "control".

    >>> import pandas as pd
    >>> responses = pd.DataFrame({
    ...     "question_id": [*range(20)] * 2,
    ...     "turn": [1] * 20 + [2] * 20,
    ...     "confidence": [0.9] * 20 + [0.8, 0.7] * 10,
    ... })
    >>> result = analyse_turns(responses)  # print(result) gives the findings, and result.plot() a figure.
    >>> result.findings[0].verdict
    'falls'
    """
    check_options(seed, RESAMPLES, bins)
    given = checked(responses, by_turn=True)
    notes, arms = list(given.notes), [name_of(arm) for arm in given.order]
    if control is not None:
        control = condition_named(control, arms, "control")
    elif arms[1:] and (control := next((name for name in arms if name.casefold() == "control"), None)):
        notes.append(f"The arm named {control} is taken as the control.")
    trials = _conversations(given.trials, notes)
    turns = turns_of(trials, arms)
    main = next((name for name in turns if turns[name][1:] and name != control), "the conversation")
    kind = responses.dtypes.get("category") if isinstance(responses, pd.DataFrame) else None
    categories = tuple(map(name_of, kind.categories)) if isinstance(kind, pd.CategoricalDtype) else ()
    return TurnAnalysis(trials, Layout(turns, main, control, categories), notes, bins, seed)
