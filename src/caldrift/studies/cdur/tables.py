"""What CDUR's notebooks leave out of a run: its control questions, and figures that would have nothing in them."""

from collections.abc import Callable, Sequence

import pandas as pd

from caldrift.questions.question import CONTROL


def traps(trials: pd.DataFrame, controls: Sequence[str] = (CONTROL,)) -> pd.DataFrame:
    """Without the design's control categories, unless there is nothing else."""
    is_trap = ~trials.category.isin(controls)
    return trials[is_trap] if is_trap.any() else trials


def blank_figures(load: Callable[[str], pd.DataFrame]) -> list[str]:
    """The names of the figures that would say nothing about a run. `load` reads its saved tables."""
    errors = load("wrong_confident")
    says_something = {
        "changes": load("comparisons").estimate.notna().any(),
        "ece_by_tokens": load("intervals").tokens.nunique() > 1,
        "signals": load("signal_verdicts").signal.nunique() > 1,
        "ece_by_category": load("by_category").dropna(subset="estimate").category.nunique() > 1,
        "figure3": errors.category.nunique() > 1 and errors.wrong_confident.any(),
    }
    return [name for name, says in says_something.items() if not says]
