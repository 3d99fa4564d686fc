"""How noisy the stated confidence is, and so how large a drift a run could have detected."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from caldrift.analysis.calibration import auroc
from caldrift.analysis.finding import ALPHA
from caldrift.analysis.resampling import MIN_QUESTIONS
from caldrift.analysis.summary import scored
from caldrift.analysis.turns.changes import by_question, detectable
from caldrift.analysis.turns.layout import Layout
from caldrift.studies.design import Design
from caldrift.studies.sacd.trials import layout_of

FAMILY = 4  # H1, H2, H3 and H5 are corrected together.
_TRIAL = ["model", "condition", "question_id", "seed", "turn"]


def sensitivity(trials: pd.DataFrame, design: Design | None = None, layout: Layout | None = None) -> pd.DataFrame:
    """Per model: the spread of CDS in the conversation, half its 95% interval, and the drift that H1 could detect.

    `sd_draws` is the spread of the confidence between the control's draws of one question. A confidence can be steady
    because it says nothing, so `commonest_share` and `auroc` stand beside it.
    """
    layout, scores, rows = layout or layout_of(trials, design), by_question(trials), []
    for model, group in layout.in_order(trials).groupby("model", sort=False):
        cds = scores.change[(scores.model == model) & (scores.condition == layout.conversation)].sort_values()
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
