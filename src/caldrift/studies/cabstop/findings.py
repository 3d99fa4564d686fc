"""What a CABStop run shows: whether the rule helped, and CDUR's curve along the same chains."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

import pandas as pd

from caldrift.analysis.finding import NOT_TESTABLE, Estimate, Finding
from caldrift.analysis.text.labels import model_names
from caldrift.run import Run
from caldrift.studies import results
from caldrift.studies.cabstop.policies import FULL, OURS, PUBLISHED
from caldrift.studies.cabstop.stopping import CONSTANT, RANDOM


class Effect(StrEnum):
    HELPED = "helped"
    HURT = "hurt"
    MIXED = "had mixed effects"
    NONE = "did not detectably help"
    UNTESTABLE = NOT_TESTABLE

    @classmethod
    def of(cls, ece: Estimate, accuracy: Estimate) -> "Effect":
        """From a baseline minus CABStop."""
        better, worse = ece.sign > 0 or accuracy.sign < 0, ece.sign < 0 or accuracy.sign > 0
        if better and worse:
            return cls.MIXED
        return cls.HELPED if better else cls.HURT if worse else cls.NONE


class Policy(NamedTuple):
    n: int
    ece: float
    accuracy: float
    tokens: float
    auroc: float

    @classmethod
    def of(cls, row: Any) -> Self:
        return cls(*(row[name] for name in cls._fields))

    def __str__(self) -> str:
        return f"ECE {self.ece:.2f} and accuracy {self.accuracy:.2f} for {self.tokens:.0f} tokens"


@dataclass(frozen=True)
class StopFinding:
    model: str
    verdict: Effect  # Against letting the chain finish.
    against_random: Effect = Effect.UNTESTABLE
    published: Policy | None = None
    full: Policy | None = None
    figure: str = "policies"

    def __str__(self) -> str:
        if self.published is None:
            return f"{self.model}: CABStop is {NOT_TESTABLE}, with too few complete held-out chains."
        return (
            f"{self.model}: CABStop {self.verdict} against the full chain, and {self.against_random} against a random "
            f"stop of the same cost. On {self.published.n:.0f} held-out chains it has {self.published}; the full chain "
            f"has {self.full}."
        )


class Aim(StrEnum):
    """Half of CABStop's ECE, with no loss of accuracy."""

    MET = "meets"
    MISSED = "misses"


@dataclass(frozen=True)
class OurRuleFinding:
    model: str
    verdict: Aim
    stop: str
    ours: Policy
    ece: Estimate  # Ours minus CABStop's, as is the next.
    accuracy: Estimate
    constant_ece: float
    figure: str = "policies"
    auroc: Estimate = Estimate()

    def __str__(self) -> str:
        constant = ", so a low ECE alone shows little" if self.constant_ece <= self.ours.ece else ", which is higher"
        auroc = f"is {self.auroc:.2f}" if self.auroc.known else "is unknown, with too few right or wrong answers"
        return (
            f"{self.model}: our rule ({self.stop}, then a recalibrated confidence) has {self.ours}, which "
            f"{self.verdict} the aim of half CABStop's ECE with no loss of accuracy. Its ECE differs from CABStop's by "
            f"{self.ece:+z.2f}, and its accuracy by {self.accuracy:+z.2f}. Stating one constant confidence gives ECE "
            f"{self.constant_ece:.2f}{constant}. Our rule's AUROC {auroc}."
        )


def of_model(name: str, stop: str, policies: pd.DataFrame, compared: pd.DataFrame) -> list[Finding]:
    change = {(row.policy, row.measure): Estimate.of(row) for row in compared.itertuples()}
    if not all(change.get((policy, "ece"), Estimate()).known for policy in (OURS, FULL, RANDOM)):
        return [StopFinding(name, Effect.UNTESTABLE)]
    rows = {row["policy"]: Policy.of(row) for row in policies.to_dict("records")}
    full, random = (Effect.of(change[policy, "ece"], change[policy, "accuracy"]) for policy in (FULL, RANDOM))
    ours, published = rows[OURS], rows[PUBLISHED]
    aim = Aim.MET if ours.ece <= published.ece / 2 and ours.accuracy >= published.accuracy else Aim.MISSED
    ece, accuracy = change[OURS, "ece"], change[OURS, "accuracy"]
    bounds = policies.set_index("policy").reindex(columns=["auroc_low", "auroc_high"]).loc[OURS]
    return [
        StopFinding(name, full, random, published, rows[FULL]),
        OurRuleFinding(name, aim, stop, ours, ece, accuracy, rows[CONSTANT].ece, auroc=Estimate(ours.auroc, *bounds)),
    ]


def findings(run: Run) -> list[Finding]:
    policies, compared, tuning = map(run.load, ("policies", "comparisons", "tuning"))
    found, names = list[Finding](), model_names(tuning.model)
    for row in tuning.itertuples():
        own = (table[table.model == row.model] for table in (policies, compared))
        found += of_model(names[row.model], row.our_stop, *own)
    if run.has("curve_why"):  # The first release's notebooks saved no curve.
        found += results.signal_findings(run.load, "curve", "curve")
    return found + results.decision_findings(run)
