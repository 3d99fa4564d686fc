"""The measures that every study reports, by group."""

import numpy as np
import pandas as pd

from caldrift.analysis.calibration import CONFIDENT, auroc, bin_of, brier, ece

MEASURES = ["accuracy", "confidence", "gap", "ece", "brier", "auroc", "wrong_confident", "tokens"]


def scored(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials that have both a confidence and a grade. Nothing is filled in for the others."""
    return trials[(trials.status == "ok") & trials.correct.notna()]


def wrong_and_confident(trials: pd.DataFrame) -> pd.DataFrame:
    valid = scored(trials)
    return valid[(valid.correct == 0) & (valid.confidence >= CONFIDENT)]


def measure(trials: pd.DataFrame) -> dict[str, float]:
    valid = scored(trials)
    counts = {"n": len(valid), "left_out": int((trials.status != "ok").sum())}
    if valid.empty:
        return counts | dict.fromkeys(MEASURES, np.nan)
    confidence, correct = valid.confidence.to_numpy(float), valid.correct.to_numpy(float)
    return counts | {
        "accuracy": correct.mean(),
        "confidence": confidence.mean(),
        "gap": confidence.mean() - correct.mean(),
        "ece": ece(confidence, correct),
        "brier": brier(confidence, correct),
        "auroc": auroc(confidence, correct),
        "wrong_confident": int(((correct == 0) & (confidence >= CONFIDENT)).sum()),
        "tokens": valid.tokens.astype(float).mean(),
    }


def summarise(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """One row per group. `left_out` counts its trials that are not `ok`."""
    needed = trials[[*by, "status", "confidence", "correct", "tokens"]]
    rows = [dict(zip(by, key, strict=True)) | measure(group) for key, group in needed.groupby(by, sort=False)]
    return pd.DataFrame(rows, columns=[*by, "n", "left_out", *MEASURES])


def confidence_counts(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """How many responses stated each confidence, and how many of those were right."""
    valid = scored(trials)
    levels = valid.assign(confidence=valid.confidence.round(3)).sort_values("confidence", kind="stable")
    counts = levels.groupby([*by, "confidence"], sort=False).correct.agg(n="size", right="sum")
    return counts.astype("int64").reset_index()


def reliability(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The bins of a reliability diagram, with a 95% Wilson interval on each bin's accuracy."""
    valid = scored(trials)
    groups = valid.assign(bin=bin_of(valid.confidence)).groupby([*by, "bin"], sort=False)
    bins = groups.agg(n=("correct", "size"), confidence=("confidence", "mean"), accuracy=("correct", "mean"))
    n, share, z = bins.n, bins.accuracy.astype(float), 1.959964
    centre, half = share + z**2 / (2 * n), z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    return bins.assign(low=(centre - half) / (1 + z**2 / n), high=(centre + half) / (1 + z**2 / n)).reset_index()
