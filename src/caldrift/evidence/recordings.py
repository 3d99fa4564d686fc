"""Our own recordings, beside the public sources. Their verdicts are read as they stand, and never copied."""

from typing import NamedTuple

import pandas as pd

from caldrift import outputs
from caldrift.analysis.text.labels import model_names


class Curves(NamedTuple):
    """Where a study keeps ECE by budget, for each kind of confidence."""

    study: str
    figure: str
    verdicts: str


_BUDGETS, _CHAINS = Curves("cdur", "signals", "signal_verdicts"), Curves("cabstop", "curve", "curve_verdicts")
RUNS = {"cdur-smollm2": _BUDGETS, "cdur-smollm2-500": _BUDGETS, "cabstop-smollm2": _CHAINS, "thinking-smollm3": _CHAINS}
_COLUMNS = ["run", "model", "signal", "questions", "verdict", "observed", "largest_rise"]


def shapes() -> pd.DataFrame:
    """A row for each model and signal of those runs that have been analysed here."""
    rows = [
        {"run": run} | row
        for run, curves in RUNS.items()
        if outputs.has(run, curves.verdicts)
        for row in outputs.load(run, curves.verdicts).to_dict("records")
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(model=table.model.map(model_names(table.model)))
