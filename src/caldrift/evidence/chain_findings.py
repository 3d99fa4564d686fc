"""What the long chains say of lock-in, of the simulator and of stopping."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

import pandas as pd

from caldrift.analysis.finding import Estimate
from caldrift.evidence import locking
from caldrift.evidence.calibration_findings import Shape, count
from caldrift.evidence.stopping import KEEP_ACCURACY

EARLY, LATE = 2000, 16000  # Tokens. The first is about CDUR's largest budget.


class Span(NamedTuple):
    """The least and the most, over the models."""

    least: float
    most: float

    @classmethod
    def of(cls, values: pd.Series) -> Self:
        return cls(values.min(), values.max())

    def __format__(self, spec: str) -> str:
        return f"{self.least:{spec or '.0%'}} to {self.most:{spec or '.0%'}}"


class Locking(StrEnum):
    LOCKED = "most wrong answers are kept"
    HARDENS = "wrong answers are not locked in, but harden late"
    FREE = "no detectable lock-in"


@dataclass(frozen=True)
class LockInFinding:
    verdict: Locking
    models: int
    questions: int
    early: dict[str, Span]  # By fate, at the chain's end.
    late: dict[str, Span]
    figure: str = "lockin"

    @classmethod
    def of(cls, fates: pd.DataFrame) -> Self:
        ends = fates[fates.until == locking.END]
        early, late = (ends[ends.tokens == tokens].set_index(["fate", "model"]) for tokens in (EARLY, LATE))
        before, after = (rows.xs("kept") for rows in (early, late))
        verdict = Locking.HARDENS if (after.low > before.high).mean() > 0.5 else Locking.FREE
        if (before.low > 0.5).mean() > 0.5:
            verdict = Locking.LOCKED
        spans = [{fate: Span.of(own) for fate, own in rows.estimate.groupby("fate")} for rows in (early, late)]
        return cls(verdict, len(before), int(ends.questions.max()), early=spans[0], late=spans[1])

    def __str__(self) -> str:
        early, late, beyond = self.early, self.late, "kept beyond other chains"
        return (
            f"{self.verdict.capitalize()}. Of chains that are wrong at {EARLY:,} tokens and go on, {early['kept']} end "
            f"with that answer and {early['corrected']} end right, where the lock-in model takes correction to be "
            f"rare. At {LATE:,} tokens, {late['kept']} keep it and {late['corrected']} end right, which is the "
            "direction that the model predicts, though those chains are nearer their end and on harder questions. "
            f"Beyond what the question's other chains give anyway, the share kept is {early[beyond]} early and "
            f"{late[beyond]} late. "
            f"A right answer is lost in {early['lost']} of chains early, and {late['lost']} late. The ranges are over "
            f"{self.models} Qwen3 models, on the same {self.questions} questions."
        )


@dataclass(frozen=True)
class SimulationFinding:
    verdict: Shape
    models: int
    u_shaped: int
    correction: Span  # Per 100 tokens, at first.
    fade: Span
    misfit: float
    ece_measured: Span  # At the last budget.
    ece_never: Span
    figure: str = "simulated"

    @classmethod
    def of(cls, simulated: pd.DataFrame) -> Self:
        fitted, never = (simulated[simulated.simulated == name] for name in (locking.MEASURED, locking.NO_CORRECTION))
        u_shaped = int(fitted["3.3 U shape"].sum())
        return cls(
            verdict=Shape.U if u_shaped else Shape.NO_U,
            models=len(fitted),
            u_shaped=u_shaped,
            correction=Span.of(fitted.correction),
            fade=Span.of(fitted.fade),
            misfit=fitted.misfit.max(),
            ece_measured=Span.of(fitted.ece_last),
            ece_never=Span.of(never.ece_last),
        )

    def __str__(self) -> str:
        return (
            f"The measured chance of a lasting correction starts at {self.correction:.1%} per 100 tokens, and fades "
            f"over {self.fade:,.0f} tokens. With it, the simulator follows the chains' accuracy to within "
            f"{self.misfit:.2f}. Simulated ECE then ends at {self.ece_measured:.2f}, against {self.ece_never:.2f} "
            f"with no correction, and is U-shaped for {count(self.u_shaped)} of {self.models} models."
        )


class Payoff(StrEnum):
    PAYS = "a rule beats a fixed budget"
    MIXED = "a rule beats a fixed budget in some cases, and loses in others"
    NONE = "no rule detectably beats a fixed budget"


@dataclass(frozen=True)
class StoppingFinding:
    verdict: Payoff
    comparisons: int
    better: int
    worse: int
    best: Estimate  # The largest gain in accuracy.
    saved: Span  # Of tokens, when tuned to keep accuracy.
    accuracy_lost: Span
    figure: str = "stopping"

    @classmethod
    def of(cls, stopping: pd.DataFrame) -> Self:
        better, worse = (int((stopping.detected & (sign * stopping.estimate > 0)).sum()) for sign in (1, -1))
        careful = stopping[stopping.aim == KEEP_ACCURACY]
        return cls(
            verdict=Payoff.NONE if not better else Payoff.MIXED if worse else Payoff.PAYS,
            comparisons=len(stopping),
            better=better,
            worse=worse,
            best=Estimate.of(stopping.loc[stopping.estimate.idxmax()]),
            saved=Span.of(careful.share_saved),
            accuracy_lost=Span.of(-careful.against_finish),
        )

    def __str__(self) -> str:
        return (
            f"{self.verdict.capitalize()}. At equal tokens on held-out questions, stopping once the answer settles is "
            f"more accurate in {count(self.better)} of {self.comparisons} comparisons and less accurate in "
            f"{count(self.worse)}. The largest gain is {self.best}. Tuned to keep accuracy, the rules save "
            f"{self.saved} of the tokens and lose {self.accuracy_lost:.3f} of accuracy against finishing. The chains "
            "state no confidence, so this is no test of CABStop."
        )
