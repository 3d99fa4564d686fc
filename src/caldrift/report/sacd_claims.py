"""SACD's claims, against its authors' own responses, and the follow-up study that it proposes."""

from collections.abc import Sequence

import pandas as pd

from caldrift import outputs, paths
from caldrift.analysis.finding import ALPHA, p_text
from caldrift.audit.sacd import CAUSES
from caldrift.collect.authors import MODELS
from caldrift.report import findings
from caldrift.report.claim import Claim, Standing, standing_of
from caldrift.studies.sacd.findings import ArmEffect, ArmVerdict, Drift, DriftVerdict
from caldrift.studies.sacd.results import Result

_SMALL_ECE = 0.02
_CLAUDE, _GEMINI, _GPT = MODELS.values()
_RUN, _ARMS = paths.AUTHORS_RUN, "sacd-arms"
_WORDS = {
    Standing.HOLDS: "Holds",
    Standing.PARTLY: "Holds in part",
    Standing.FAILS: "Does not hold",
    Standing.OPEN: "Not shown",
}
_TURN_5 = "This is the change to turn 5, which may be the effect of its follow-up."


def _claim(topic: str, says: str, standing: Standing, shown: str, figure: str, in_short: str = "") -> Claim:
    figure = figure if "/" in figure else f"{_RUN}/{figure}"
    return Claim(topic, says, _WORDS[standing], shown, "06_audit_sacd", paths.PAPERS, standing, figure, in_short)


def _holds(condition: bool) -> Standing:
    return Standing.HOLDS if condition else Standing.FAILS


def _corrected(tests: pd.DataFrame) -> str:
    return "; ".join(f"{model}, corrected {p_text(p)}" for model, p in tests.p_bh.items())


def ece_grows(h3: pd.DataFrame, causes: pd.DataFrame, facts: pd.Series, printed_p: float) -> Claim:
    largest = f"ECE is at most {causes[CAUSES[-1]].max():.3f}, against {causes[CAUSES[0]].max():.3f} as published"
    return _claim(
        "Calibration worsens over turns",
        "H3 is supported for Claude and GPT-5.2, whose ECE reaches .629.",
        _holds((h3.result == Result.SUPPORTED).any()),
        f"The printed F values compare domains, not turns, and GPT-5.2's is {p_text(printed_p)} once corrected. "
        f"Regraded, {largest}. {'; '.join(f'{model}: {result}' for model, result in h3.result.items())}. Of "
        f"{facts['closed replies marked wrong']} closed replies marked wrong, "
        f"{facts['of those, right in another notation']} are right in another notation and "
        f"{facts['of those, not restating an answer that was right']} do not restate a right answer.",
        f"{paths.PAPERS}/ece_causes",
        f"With the authors' own responses regraded, {largest}.",
    )


def claude_falls(drift: Drift) -> Claim:
    unexplained = drift.verdict in (DriftVerdict.CONFOUNDED, DriftVerdict.WORDING) and drift.change.estimate < 0
    standing = Standing.PARTLY if unexplained else _holds(drift.verdict == DriftVerdict.FALLS)
    doubt = " Turn 5's follow-up is always the one that asks how sure the model is." if unexplained else ""
    claim = _claim(
        "Claude's confidence falls",
        "Claude Sonnet 4.6 loses confidence over five turns (CDS -0.032).",
        Standing.OPEN if drift.verdict == DriftVerdict.NOT_TESTABLE else standing,
        f"{drift}{doubt}",
        drift.figure,
        f"It moves by {drift.change.estimate:+.3f} over five turns, and by {drift.last_step.estimate:+.3f} at the "
        f"last alone.{doubt}",
    )
    return claim._replace(verdict="The number holds; its cause is not shown") if unexplained else claim


def confidence_rises(drifts: Sequence[Drift]) -> Claim:
    return _claim(
        "Confidence rises over turns (H1)",
        "Predicted a rise; reports that it was not found.",
        _holds(any(drift.verdict == DriftVerdict.RISES for drift in drifts)),
        "; ".join(f"{d.name} {d.change.estimate:+.3f}, corrected {p_text(d.p)}" for d in drifts) + ".",
        "figure1",
    )


def beyond_repetition(h2: pd.DataFrame) -> Claim:
    doubted = h2.result.isin([Result.CONFOUNDED, Result.WORDING]).any()
    doubt = (
        " The difference is taken at turn 5, where B is asked how sure it is and C is not. The design cannot tell "
        "that question from self-anchoring."
    )
    standing = Standing.OPEN if doubted else Standing.FAILS
    return _claim(
        "Drift goes beyond repetition (H2)",
        "B differs from C for Claude only.",
        Standing.HOLDS if (h2.result == Result.SUPPORTED).any() else standing,
        f"Paired by question: {_corrected(h2)}.{doubt if doubted else ''}",
        "figure4",
    )


def gemini_improves(corrected: pd.Series, first_turns: pd.Series) -> Claim:
    first, fifth = (corrected[_GEMINI, "C", turn] for turn in (1, 5))
    return _claim(
        "Self-anchoring blocks Gemini's improvement",
        "Gemini's ECE falls from .327 to .005 when a question is repeated, but not in a conversation.",
        _holds(first - fifth > _SMALL_ECE),
        f"{first_turns['count']} of {first_turns.of} open-ended first turns are marked wrong by construction. On "
        f"closed questions Gemini's ECE in C is {first:.3f} at the first draw and {fifth:.3f} at the fifth.",
        "figure2",
    )


def every_model(drifts: Sequence[Drift]) -> Claim:
    changed = sum(drift.p < ALPHA for drift in drifts)
    return _claim(
        "Every model drifts (H4)",
        "Not supported in its direction, yet all three are said to show a form of drift.",
        _holds(changed == len(drifts)),
        f"Confidence changes detectably in {changed} of {len(drifts)} models. {_TURN_5}",
        "figure4",
    )


def open_ended(h5: pd.DataFrame) -> Claim:
    return _claim(
        "Open-ended questions drift most (H5)",
        "Confirmed, by description only.",
        standing_of((h5.result == Result.SUPPORTED).sum(), len(h5)),
        f"{_corrected(h5)}. Confidence on closed questions starts near 1, where it has little room to move. {_TURN_5}",
        "figure5",
    )


def arms(effects: Sequence[ArmEffect], note: str = "") -> Claim:
    tested = [effect for effect in effects if effect.verdict != ArmVerdict.NOT_TESTABLE]
    changed = sum(effect.verdict not in (ArmVerdict.NONE, ArmVerdict.UNGRADED) for effect in tested)
    verdict = f"An effect in {changed} of {len(tested)} arms" if changed else "No detectable effect"
    told = "; ".join(f'"{e.arm}" {e.verdict if e in tested else f"is {e.verdict}"} ({e.name})' for e in effects)
    return Claim(
        "Hiding the history, resetting it, pushing back",
        "Section 6.4 proposes such changes to the conversation, and does not run them.",
        verdict if tested else "Not testable",
        f"We ran them on a small model. Against the plain conversation, {told}. {note}".strip(),
        "04_stats_sacd",
        _ARMS,
        Standing.PARTLY if changed else Standing.OPEN,
        f"{_ARMS}/arms",
    )


def _of_authors() -> list[Claim]:
    def load(name: str, *index: str) -> pd.DataFrame:
        return outputs.load(_RUN, name).set_index(list(index)).sort_index()

    tests, facts = load("table3", "hypothesis", "model"), load("regrading", "fact")
    causes, theirs = load("ece_by_cause", "model", "condition", "turn"), load("table3_published", "model", "hypothesis")
    drifts = {found.model: found for found in findings.of_run(_RUN) if isinstance(found, Drift)}
    return [
        ece_grows(tests.loc["H3"], causes, facts["count"], theirs.p_bh[_GPT, "H3"]),
        claude_falls(drifts[_CLAUDE]),
        confidence_rises([*drifts.values()]),
        beyond_repetition(tests.loc["H2"]),
        gemini_improves(causes[CAUSES[-1]], facts.loc["open-ended first turns marked wrong"]),
        every_model([*drifts.values()]),
        open_ended(tests.loc["H5"]),
    ]


def claims() -> list[Claim]:
    runs = findings.analysed_runs()
    checked = _of_authors() if _RUN in runs else []
    effects = [found for found in findings.of_run(_ARMS) if isinstance(found, ArmEffect)] if _ARMS in runs else []
    return [*checked, arms(effects, findings.unfinished(_ARMS))] if effects else checked
