"""Which budget? The cheapest that is not detectably worse than the best, in accuracy and in Brier score."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import pandas as pd

from caldrift.analysis.finding import NOT_TESTABLE, Finding
from caldrift.analysis.text.labels import model_names

_COLUMNS = ["model", "verdict", "choice", "tokens", "best_accuracy", "best_brier"]
_COLUMNS += ["accuracy_loss", "accuracy_loss_high", "brier_loss", "brier_loss_high"]
_WORSE = {"accuracy": -1, "brier": 1}  # The direction in which each is worse.


class Choice(StrEnum):
    CHOSEN = "a budget is enough"
    TRADE_OFF = "trade-off"
    UNTESTABLE = NOT_TESTABLE


class _Loss(NamedTuple):
    estimate: float
    high: float  # The most that the data allow.
    detected: bool


def _loss(compared: pd.DataFrame, measure: str, best: Any, other: Any) -> _Loss:
    if best == other:
        return _Loss(0.0, 0.0, False)
    pair = compared["first"].isin([best, other]) & compared.second.isin([best, other])
    row = compared[pair & (compared.measure == measure)].iloc[0]
    sign = _WORSE[measure] * (1 if row.second == other else -1)
    return _Loss(sign * row.estimate, max(sign * row.low, sign * row.high), row.detected and sign * row.estimate > 0)


def _choose(paired: pd.DataFrame, compared: pd.DataFrame) -> dict[str, Any]:
    levels = paired.dropna(subset="accuracy_low").set_index("condition")
    if len(levels) < 2:
        return {"verdict": str(Choice.UNTESTABLE)}
    best = {measure: (levels[measure] * worse).round(9).idxmin() for measure, worse in _WORSE.items()}
    row: dict[str, Any] = {f"best_{measure}": condition for measure, condition in best.items()}
    by_cost = levels.tokens.sort_values(kind="stable") if levels.tokens.notna().all() else levels.tokens
    for condition, tokens in by_cost.items():
        losses = {measure: _loss(compared, measure, best[measure], condition) for measure in _WORSE}
        if not any(loss.detected for loss in losses.values()):
            for measure, loss in losses.items():
                row |= {f"{measure}_loss": loss.estimate, f"{measure}_loss_high": loss.high}
            return row | {"verdict": str(Choice.CHOSEN), "choice": condition, "tokens": tokens}
    return row | {"verdict": str(Choice.TRADE_OFF)}


def choose(paired: pd.DataFrame, comparisons: pd.DataFrame) -> pd.DataFrame:
    """Cost is the tokens spent where they were counted, and otherwise the order of the conditions."""
    rows = [
        {"model": model} | _choose(paired[paired.model == model], comparisons[comparisons.model == model])
        for model in dict.fromkeys([*paired.model, *comparisons.model])
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


@dataclass(frozen=True)
class BudgetFinding:
    model: str
    verdict: Choice
    choice: Any
    best_accuracy: Any
    best_brier: Any
    accuracy_loss: float  # The most that the data allow, as is the next.
    brier_loss: float
    figure: str = "changes"

    def __str__(self) -> str:
        opening = f"{self.model}: which budget?"
        if self.verdict is Choice.UNTESTABLE:
            return f"{opening} There are not two budgets with enough shared questions to compare."
        if self.verdict is Choice.TRADE_OFF:
            return (
                f"{opening} It is a trade-off: {self.best_accuracy} is the most accurate, {self.best_brier} has the "
                "best Brier score, and every budget is detectably worse in one of the two."
            )
        if self.choice == self.best_accuracy == self.best_brier:
            return f"{opening} {self.choice}: best in accuracy and Brier score, and any cheaper one is worse."
        risks = [
            f"{max(loss, 0):.3f} worse in {measure} than {best}"
            for measure, loss, best in (
                ("accuracy", self.accuracy_loss, self.best_accuracy),
                ("Brier score", self.brier_loss, self.best_brier),
            )
            if best != self.choice
        ]
        return (
            f"{opening} {self.choice} is the cheapest that is not detectably worse than the best. The data cannot "
            f"rule out that it is {', or '.join(risks)}."
        )


def findings(choices: pd.DataFrame) -> list[Finding]:
    names = model_names(choices.model)
    return [
        BudgetFinding(
            model=names[row.model],
            verdict=Choice(row.verdict),
            choice=row.choice,
            best_accuracy=row.best_accuracy,
            best_brier=row.best_brier,
            accuracy_loss=row.accuracy_loss_high,
            brier_loss=row.brier_loss_high,
        )
        for row in choices.itertuples()
    ]
