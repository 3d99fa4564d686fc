"""The measures that every study reports, by group."""

import numpy as np
import pandas as pd

from caldrift.analysis.calibration import auroc, bin_of, checked_bins, ece
from caldrift.analysis.measures import MEANS, Scored

MEASURES = ["accuracy", "confidence", "gap", "ece", "brier", "auroc", "wrong_confident", "tokens"]


def scored(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials that have both a confidence and a grade. Nothing is filled in for the others."""
    return trials[(trials.status == "ok") & trials.correct.notna()]


def wrong_and_confident(trials: pd.DataFrame) -> pd.DataFrame:
    valid = scored(trials)
    return valid[MEANS["wrong_confident_rate"](Scored.of(valid)) == 1]


def counts(trials: pd.DataFrame) -> dict[str, int]:
    """What stands beside every result: the trials measured, those left out, and the grades that are in doubt."""
    valid = scored(trials)
    doubtful = int(valid.doubtful.sum()) if "doubtful" in valid else 0
    return {"n": len(valid), "left_out": int((trials.status != "ok").sum()), "doubtful": doubtful}


def measure(trials: pd.DataFrame, bins: int = 10) -> dict[str, float]:
    valid = Scored.of(scored(trials))
    if not valid.correct.size:
        return counts(trials) | dict.fromkeys(MEASURES, np.nan)
    means = {name: pd.Series(per_response(valid)).mean() for name, per_response in MEANS.items()}
    return {
        **counts(trials),
        **means,
        "ece": ece(valid.confidence, valid.correct, checked_bins(bins)),
        "auroc": auroc(valid.confidence, valid.correct),
        "wrong_confident": round(means["wrong_confident_rate"] * valid.correct.size),
    }


def summarise(trials: pd.DataFrame, by: list[str], bins: int = 10) -> pd.DataFrame:
    """One row per group. `left_out` counts its trials that are not `ok`."""
    needed = trials.filter([*by, "status", "doubtful", *Scored._fields])
    rows = [dict(zip(by, key, strict=True)) | measure(group, bins) for key, group in needed.groupby(by, sort=False)]
    return pd.DataFrame(rows, columns=[*by, "n", "left_out", *MEASURES, "doubtful"])


def confidence_counts(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """How many responses stated each confidence, and how many of those were right."""
    valid = scored(trials)
    levels = valid.assign(confidence=valid.confidence.round(3)).sort_values("confidence", kind="stable")
    stated = levels.groupby([*by, "confidence"], sort=False).correct.agg(n="size", right="sum")
    return stated.astype("int64").reset_index()


def reliability(trials: pd.DataFrame, by: list[str], bins: int = 10) -> pd.DataFrame:
    """The bins of a reliability diagram, with a 95% Wilson interval on each bin's accuracy."""
    from scipy.stats import binomtest  # Slow to import, and the other summaries do not need it.

    valid = scored(trials)
    groups = valid.assign(bin=bin_of(valid.confidence, checked_bins(bins))).groupby([*by, "bin"], sort=False)
    table = groups.agg(n=("correct", "size"), confidence=("confidence", "mean"), accuracy=("correct", "mean"))
    bounds = [binomtest(round(b.n * b.accuracy), b.n).proportion_ci(method="wilson") for b in table.itertuples()]
    return table.assign(low=[b.low for b in bounds], high=[b.high for b in bounds]).reset_index()
