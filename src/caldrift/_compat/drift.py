"""The first release's way to the drift tables. `caldrift.analyse` gives the same ones."""

import pandas as pd

from caldrift.analysis.drift import verdict
from caldrift.analysis.order import natural_order
from caldrift.analysis.responses import name_of
from caldrift.analysis.result import Analysis, analyse


def _analysed(trials: pd.DataFrame, seed: int) -> Analysis:
    seen = [name_of(condition) for condition in trials.condition.unique().tolist()]
    usable = trials.assign(
        model=pd.Categorical(trials.model, trials.model.unique()), correct=trials.correct.where(trials.status == "ok")
    )
    return analyse(usable, natural_order(seen) or seen, seed)


def comparisons(trials: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    return _analysed(trials, seed).comparisons


def verdicts(trials: pd.DataFrame, compared: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """The shape is that of the changes in `compared`, which a caller may have filtered or corrected otherwise."""
    result = _analysed(trials, seed)
    position = {name_of(name): at for at, name in enumerate(result.order)}
    placed = compared.assign(**{end: compared[end].map(name_of).map(position) for end in ("first", "second")})
    table = result.verdicts
    shapes = [str(verdict(placed[placed.model == model].to_dict("records"))) for model in table.model]
    return table.assign(verdict=shapes)
