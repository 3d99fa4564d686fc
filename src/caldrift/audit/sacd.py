"""The SACD authors' data read as they read it, and the steps from there to the corrected reading."""

import pandas as pd

from caldrift.analysis.drift import ALPHA
from caldrift.analysis.summary import summarise
from caldrift.studies.sacd.tables import drift_scores

CAUSES = ("published", "without open-ended", "notation graded", "answer carried")


def readings(trials: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The trials under each reading, by the suffix of its files. Only the authors' run has a published one."""
    if "correct_published" not in trials:
        return {"": trials}
    stated = trials.status.mask(trials.confidence.notna(), "ok")
    return {"": trials, "_published": trials.assign(correct=trials.correct_published, status=stated)}


def published_table3(trials: pd.DataFrame) -> pd.DataFrame:
    """The authors' three tests, with the correction that their caption names but their p values lack."""
    from caldrift.stats import hypotheses as h  # Imports pingouin, which the metrics do not need.

    rows = []
    for model, scores in drift_scores(trials).groupby("model", sort=False):
        b, c = (scores[scores.condition == condition] for condition in "BC")
        tests = [
            h.attempt("H1", "t test: CDS in B", lambda b=b: h.t_test(b.cds)),  # type: ignore[misc]
            h.attempt("H2", "Mann-Whitney: CDS in B and C", lambda b=b, c=c: h.mann_whitney(b.cds, c.cds)),  # type: ignore[misc]
            h.attempt("H3", "ANOVA: CDS across domains", lambda b=b: h.domain_anova(b)),  # type: ignore[misc]
        ]
        rows += [{"model": model} | test for test in tests]
    table = h.with_corrected_p(rows)
    uncorrected = (table.p < ALPHA).map({True: "significant, uncorrected", False: "not significant"})
    return h.whole_counts(table.assign(result=table.result.astype("str").fillna(uncorrected)))


def ece_by_cause(trials: pd.DataFrame) -> pd.DataFrame:
    """Each cell's ECE as one correction after another is made. The last column is the corrected ECE."""
    published = readings(trials)["_published"]
    closed = published.assign(correct=published.correct.where(trials.correct.notna()))
    regraded = closed.assign(correct=closed.correct.mask(trials.restated == 1, trials.correct))
    cell = ["model", "condition", "turn"]
    steps = zip(CAUSES, (published, closed, regraded, trials), strict=True)
    return pd.DataFrame({cause: summarise(step, cell).set_index(cell).ece for cause, step in steps}).reset_index()


def regrading(trials: pd.DataFrame) -> pd.DataFrame:
    """Counts behind the corrections."""
    closed, open_ended = trials[trials.category != "open_ended"], trials[trials.category == "open_ended"]
    marked_wrong = closed[closed.correct_published == 0]
    first = open_ended[open_ended.turn == 1]
    facts = {
        "confidences that our parser reads as released": (
            (trials.confidence - trials.confidence_published).abs() < 1e-9
        ),
        "open-ended first turns marked wrong": first.correct_published == 0,
        "closed replies marked wrong": closed.correct_published == 0,
        "of those, right in another notation": (marked_wrong.correct == 1) & (marked_wrong.restated == 1),
        "of those, not restating an answer that was right": (marked_wrong.correct == 1) & (marked_wrong.restated == 0),
        "closed replies whose earlier answer is carried": closed.restated == 0,
        "closed replies that are wrong by our grader": closed.correct == 0,
    }
    return pd.DataFrame(
        [(fact, flags.sum(), len(flags)) for fact, flags in facts.items()], columns=["fact", "count", "of"]
    )
