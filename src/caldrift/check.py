"""`make check`: a gate for CI on two conditions, or two models, of a run."""

from pydantic import BaseModel, ConfigDict, Field

from caldrift.analysis.decisions import regression
from caldrift.analysis.decisions.regression import Outcome
from caldrift.analysis.result import analyse
from caldrift.analysis.text.labels import model_names
from caldrift.collect.loading import load


class CheckSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    run: str
    baseline: str
    candidate: str
    tolerance: float = Field(0.02, ge=0, lt=1)


def check(settings: CheckSettings) -> tuple[bool, str]:
    """Whether the candidate is shown to be no worse, and the lines that say why."""
    trials = load(settings.run)
    result = analyse(trials)
    in_full = {short: model for model, short in model_names(trials.model.unique()).items()}
    curves = result.contrasted(*(in_full.get(name, name) for name in (settings.baseline, settings.candidate)))
    checks = [row for within, curve in curves.items() for row in regression.check(within, curve, settings.tolerance)]
    outcomes, subject = {row.verdict for row in checks}, f"than {settings.baseline}"
    worse = ", ".join(dict.fromkeys(row.measure for row in checks if row.verdict is Outcome.WORSE))
    undecided = ", ".join(dict.fromkeys(row.measure for row in checks if row.verdict is Outcome.UNDECIDED))
    if passed := outcomes <= {Outcome.NO_WORSE, Outcome.UNDECIDED}:
        conclusion = f"PASS: {settings.candidate} is no worse {subject}, within {settings.tolerance:g}."
        conclusion += f" In {undecided}, such a loss is neither detected nor ruled out." if undecided else ""
    elif worse:
        conclusion = f"FAIL: {settings.candidate} is worse {subject} in {worse}, by more than {settings.tolerance:g}."
    else:
        conclusion = (
            f"FAIL: the data cannot rule out that {settings.candidate} is worse {subject} by more than "
            f"{settings.tolerance:g}. Add questions, or raise TOLERANCE."
        )
    return passed, "\n".join([*map(str, checks), *result.notes, conclusion])
