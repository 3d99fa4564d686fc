"""Our own recordings, beside the public sources. Their verdicts are read as they stand, and never copied."""

import pandas as pd

from caldrift import outputs
from caldrift.evidence.drift import Signal
from caldrift.labels import model_names

# For each run, how its tables' names begin. A cabstop run's curve is over the tokens allowed.
RUNS = {"cdur-smollm2": "", "cdur-smollm2-500": "", "cabstop-smollm2": "curve_", "thinking-smollm3": "curve_"}
_COLUMNS = ["run", "model", "signal", "questions", "verdict", "observed", "largest_rise"]


def shapes() -> pd.DataFrame:
    """A row for each model and signal of those runs that have been analysed here."""
    rows = [
        {"run": run, "signal": Signal.STATED} | row
        for run, prefix in RUNS.items()
        if outputs.has(run, f"{prefix}verdicts")
        for row in outputs.load(run, f"{prefix}verdicts").to_dict("records")
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(model=table.model.map(model_names(table.model)))
