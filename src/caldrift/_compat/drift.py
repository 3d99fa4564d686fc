"""The first release's way to the drift tables. `caldrift.analyse` gives the same ones."""

import pandas as pd

from caldrift.analysis.curve import Curve
from caldrift.analysis.drift import Drift, verdict
from caldrift.analysis.order import natural_order
from caldrift.analysis.resampling import RESAMPLES
from caldrift.analysis.result import VERDICTS, Analysis, analyse
from caldrift.analysis.text.labels import name_of


def _analysed(trials: pd.DataFrame, seed: int) -> Analysis:
    seen = [name_of(condition) for condition in trials.condition.unique().tolist()]
    usable = trials.assign(
        model=pd.Categorical(trials.model, trials.model.unique()), correct=trials.correct.where(trials.status == "ok")
    )
    return analyse(usable, natural_order(seen) or seen, seed)


def comparisons(trials: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    return _analysed(trials, seed).comparisons


def verdicts(trials: pd.DataFrame, compared: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Every column that rests on a test follows `compared`, which a caller may have filtered or corrected otherwise.

    As in the first release, B* is named wherever there was a test, whether or not it detected a change.
    """
    result, rows = _analysed(trials, seed), []
    position = {name_of(name): at for at, name in enumerate(result.order)}
    placed = compared.assign(**{end: compared[end].map(name_of).map(position) for end in ("first", "second")})
    for model, own in result.trials.groupby("model", sort=False):
        curve = Curve(own, result.order, seed, RESAMPLES)
        ece = placed[(placed.model.astype("str") == model) & (placed.measure == "ece")]
        found = verdict(ece.to_dict("records"))
        row = {"model": model, "verdict": str(found)} | curve.summary
        if found is Drift.UNTESTABLE:
            rows.append(row | {"reason": curve.why_untestable})
        else:
            rows.append(row | curve.shape(name_best=True) | {"largest_rise": ece.high.max()})
    return pd.DataFrame(rows, columns=["model", *VERDICTS])
