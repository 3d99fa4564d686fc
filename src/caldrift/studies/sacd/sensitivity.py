"""How noisy the stated confidence is, and so how large a drift a run could have detected."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from caldrift.analysis.calibration import Floats, auroc
from caldrift.analysis.finding import ALPHA
from caldrift.analysis.resampling import MIN_QUESTIONS
from caldrift.analysis.summary import scored
from caldrift.studies.design import Design
from caldrift.studies.sacd.layout import layout_of
from caldrift.studies.sacd.tables import drift_scores

POWER = 0.8
FAMILY = 4  # H1, H2, H3 and H5 are corrected together.
_TRIAL = ["model", "condition", "question_id", "seed", "turn"]


def detectable(se: ArrayLike, questions: ArrayLike, alpha: ArrayLike = ALPHA) -> Floats:
    """The true effect that a paired t test at level `alpha` finds 80% of the time. Unknown where nothing varies."""
    error, freedom = np.asarray(se, dtype=float), np.asarray(questions, dtype=float) - 1
    size = error * (special.stdtrit(freedom, 1 - np.asarray(alpha, dtype=float) / 2) + special.stdtrit(freedom, POWER))
    return np.where(error > 1e-9, size, np.nan)


def sensitivity(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    """Per model: the spread of CDS in the conversation, half its 95% interval, and the drift that H1 could detect.

    `sd_draws` is the spread of the confidence between independent draws of one question. A confidence can be steady
    because it says nothing, so `commonest_share` and `auroc` stand beside it.
    """
    layout, scores, rows = layout_of(trials, design), drift_scores(trials, design), []
    for model, group in layout.in_order(trials).groupby("model", sort=False):
        cds = scores.cds[(scores.model == model) & (scores.condition == layout.conversation)]
        se = cds.sem() if len(cds) >= MIN_QUESTIONS else np.nan
        draws, valid = group[group.condition == layout.control].groupby("question_id").confidence, scored(group)
        rows.append(
            {
                "model": model,
                "questions": len(cds),
                "sd_cds": cds.std(),
                "half_interval": se * special.stdtrit(len(cds) - 1, 1 - ALPHA / 2),
                "detectable": float(detectable(se, len(cds), ALPHA / FAMILY)),
                "sd_draws": draws.var().mean() ** 0.5,
                "commonest_share": group.confidence.value_counts(normalize=True).max(),
                "auroc": auroc(valid.confidence, valid.correct) if valid.correct.nunique() == 2 else np.nan,
            }
        )
    return pd.DataFrame(rows)


def noise_side_by_side(runs: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """`sensitivity` of several runs' trials, on those that have a confidence in all of them.

    `same_answers` is the share whose answer is the first run's. It is 1 where only the confidence was drawn again.
    """
    stated = {name: trials[trials.confidence.notna()].set_index(_TRIAL) for name, trials in runs.items()}
    shared = pd.concat([trials.answer.fillna("") for trials in stated.values()], axis=1, join="inner", keys=list(runs))
    tables = []
    for name, trials in stated.items():
        same = (shared[name] == shared.iloc[:, 0]).groupby("model").mean().rename("same_answers")
        tables.append(sensitivity(trials.loc[shared.index].reset_index()).join(same, on="model"))
    return pd.concat(tables, keys=list(runs), names=["run"]).reset_index("run").reset_index(drop=True)
