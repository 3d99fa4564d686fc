"""Can the overconfidence be fixed? A rising map from confidence to accuracy, beside a constant confidence."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.isotonic import IsotonicRegression

from caldrift.analysis.calibration import Floats, as_floats, brier, ece
from caldrift.analysis.finding import Estimate, Finding
from caldrift.analysis.summary import scored
from caldrift.analysis.text.labels import model_names
from caldrift.errors import CaldriftError

_FEWEST = 10  # Questions in each half.
_RIVALS = ("stated", "constant", "own")  # The last is the map that was fitted at the condition being scored.
_COLUMNS = ["model", "fitted_on", "scored_on", "questions", "ece", "ece_stated", "ece_constant"]
_COLUMNS += ["brier", "brier_stated", "brier_constant"]
_COLUMNS += [f"gain_over_{rival}{end}" for rival in _RIVALS for end in ("", "_low", "_high")]


@dataclass(frozen=True)
class Recalibrator:
    """Maps a confidence to the chance of being right, by straight lines between fitted points.

    >>> Recalibrator(confidence=(0.5, 1.0), recalibrated=(0.25, 0.75))([0.75, 1.0])
    array([0.5 , 0.75])
    """

    confidence: tuple[float, ...]
    recalibrated: tuple[float, ...]

    @classmethod
    def fit(cls, valid: pd.DataFrame) -> Self:
        fitted = IsotonicRegression().fit(valid.confidence.to_numpy(float), valid.correct.to_numpy(float))
        return cls(tuple(fitted.X_thresholds_.tolist()), tuple(fitted.y_thresholds_.tolist()))

    def __call__(self, confidence: ArrayLike) -> Floats:
        """A missing confidence stays missing."""
        values = as_floats(confidence)
        if (outside := (values < 0) | (values > 1)).any():
            raise CaldriftError(f"every confidence must lie in [0, 1], unlike {values[outside].flat[0]:g}")
        return np.where(np.isnan(values), np.nan, np.interp(values, self.confidence, self.recalibrated))[()]

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame({"confidence": self.confidence, "recalibrated": self.recalibrated})

    def save(self, path: str | Path) -> None:
        """As a CSV file of two columns."""
        self.table.to_csv(path, index=False)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From a file that `save` wrote."""
        try:
            table = pd.read_csv(path)[["confidence", "recalibrated"]].astype(float)
        except (KeyError, ValueError, OSError) as fault:
            raise CaldriftError(f"{path} is no saved map of confidence and recalibrated ({fault})") from None
        if table.empty or not (table.confidence.is_monotonic_increasing and table.stack().between(0, 1).all()):
            raise CaldriftError(f"{path} must hold one map: rising confidences, and values from 0 to 1")
        return cls(tuple(table.confidence), tuple(table.recalibrated))


def _gain(test: pd.DataFrame, ours: Floats, rival: Floats) -> Estimate:
    """By how much the Brier score is lower than a rival's, with a t interval over questions."""
    gains = ((rival - test.correct) ** 2 - (ours - test.correct) ** 2).groupby(test.question_id).mean()
    half = stats.t.ppf(0.975, len(gains) - 1) * gains.sem()
    return Estimate(*np.round([gains.mean(), gains.mean() - half, gains.mean() + half], 12))


def transfer(trials: pd.DataFrame, seed: int, bins: int = 10) -> pd.DataFrame:
    """The halves are the same at every condition, so no map is ever scored on a question that it was fitted on."""
    rows = []
    for model, valid in scored(trials).groupby("model", sort=False):
        ids = np.sort(valid.question_id.unique())
        valid = valid.assign(fits=valid.question_id.isin(np.random.default_rng(seed).permutation(ids)[::2]))
        halves = {
            condition: (own[own.fits], own[~own.fits])
            for condition, own in valid.groupby("condition", sort=False)
            if min(own.question_id[side].nunique() for side in (own.fits, ~own.fits)) >= _FEWEST
        }
        maps = {condition: Recalibrator.fit(train) for condition, (train, _) in halves.items()}
        for fitted_on, (train, _) in halves.items():
            for scored_on, (_, test) in halves.items():
                stated, mapped = test.confidence.to_numpy(float), maps[fitted_on](test.confidence)
                rivals = {"stated": stated, "constant": np.full(len(test), train.correct.mean())}
                row = {"model": model, "fitted_on": fitted_on, "scored_on": scored_on}
                for suffix, values in {"": mapped, **{f"_{name}": v for name, v in rivals.items()}}.items():
                    row[f"ece{suffix}"] = ece(values, test.correct, bins)
                    row[f"brier{suffix}"] = brier(values, test.correct)
                for name, values in (rivals | {"own": maps[scored_on](stated)}).items():
                    gain, column = _gain(test, mapped, values), f"gain_over_{name}"
                    row |= {column: gain.estimate, f"{column}_low": gain.low, f"{column}_high": gain.high}
                rows.append(row | {"questions": test.question_id.nunique()})
    return pd.DataFrame(rows, columns=_COLUMNS)


class Repair(StrEnum):
    INFORMATIVE = "recalibration helps"
    LIKE_A_CONSTANT = "no better than a constant"
    NO_GAIN = "no detectable gain"


@dataclass(frozen=True)
class RecalibrationFinding:
    """About the last condition's own map, and about using the other conditions' maps there."""

    model: str
    verdict: Repair
    condition: Any
    questions: int
    ece_stated: float
    ece: float
    ece_constant: float
    over_stated: Estimate
    over_constant: Estimate
    worse_maps: tuple[Any, ...]
    other_maps: int
    figure: str = "reliability"

    def __str__(self) -> str:
        reading = {
            Repair.INFORMATIVE: f"It beats a constant confidence by {self.over_constant}, so the confidence is of use.",
            Repair.LIKE_A_CONSTANT: f"A constant confidence (ECE {self.ece_constant:.3f}) is not detectably worse, so "
            "the map fixes the level and is not shown to do more.",
            Repair.NO_GAIN: f"That is no detectable gain. A constant confidence has ECE {self.ece_constant:.3f}.",
        }
        carried = "No map from another budget does detectably worse there." if self.other_maps else ""
        if self.worse_maps:
            carried = f"A map fitted at {' or '.join(map(str, self.worse_maps))} does detectably worse there."
        return (
            f"{self.model}: can the confidence be corrected? At {self.condition}, on {self.questions:,} held-out "
            f"questions, a fitted map takes ECE from {self.ece_stated:.3f} to {self.ece:.3f}, and improves the Brier "
            f"score by {self.over_stated}. {reading[self.verdict]} {carried}"
        ).strip()


def findings(table: pd.DataFrame) -> list[Finding]:
    found: list[Finding] = []
    for model, name in model_names(table.model).items():
        own = table[table.model == model]
        last = own[own.scored_on == own.scored_on.iloc[-1]]
        row, others = last.iloc[-1], last.iloc[:-1]
        over_stated, over_constant = (
            Estimate(*(row[f"gain_over_{rival}{end}"] for end in ("", "_low", "_high"))) for rival in _RIVALS[:2]
        )
        helped = Repair.INFORMATIVE if over_constant.sign > 0 else Repair.LIKE_A_CONSTANT
        found.append(
            RecalibrationFinding(
                model=name,
                verdict=helped if over_stated.sign > 0 else Repair.NO_GAIN,
                condition=row.scored_on,
                questions=row.questions,
                ece_stated=row.ece_stated,
                ece=row.ece,
                ece_constant=row.ece_constant,
                over_stated=over_stated,
                over_constant=over_constant,
                worse_maps=tuple(others.fitted_on[others.gain_over_own_high < 0]),
                other_maps=len(others),
            )
        )
    return found
