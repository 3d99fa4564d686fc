"""CDUR's claims, against its own tables, other groups' public responses and our recordings."""

from collections.abc import Mapping

import pandas as pd

from caldrift import outputs, paths
from caldrift.analysis.drift import Drift
from caldrift.analysis.text.labels import model_names
from caldrift.audit import cdur as audit
from caldrift.evidence import findings as evidence
from caldrift.evidence.calibration_findings import SIGNALS, SignalFinding
from caldrift.evidence.calibration_findings import Effect as Reasoning
from caldrift.evidence.chain_findings import LockInFinding, Locking
from caldrift.evidence.drift import Signal
from caldrift.evidence.recordings import RUNS
from caldrift.report import findings
from caldrift.report.claim import Claim, Standing, standing_of
from caldrift.report.recordings import Recordings
from caldrift.studies.cabstop.findings import Effect, StopFinding

_EVIDENCE = "07_evidence"
_STOPS = {
    Effect.HELPED: ("Helped", Standing.HOLDS),
    Effect.HURT: ("Hurt", Standing.FAILS),
    Effect.MIXED: ("Mixed effects", Standing.PARTLY),
    Effect.NONE: ("No detectable help", Standing.OPEN),
    Effect.UNTESTABLE: ("Not testable", Standing.OPEN),
}
_LOCKS = {
    Locking.LOCKED: ("Seen", Standing.HOLDS),
    Locking.HARDENS: ("Only late in long chains", Standing.PARTLY),
    Locking.FREE: ("Not seen", Standing.FAILS),
}


def harm(signals: Mapping[Signal, SignalFinding], ours: str = "") -> Claim:
    """The verdict is on stated confidence, which the paper measures. `ours` tells what our recordings add."""
    stated, others = signals[Signal.STATED], [found for signal, found in signals.items() if signal != Signal.STATED]
    verdict, standing = {
        Reasoning.HARMS: ("Holds", Standing.HOLDS),
        Reasoning.MIXED: ("Holds for some models", Standing.PARTLY),
        Reasoning.HELPS: ("Not for stated confidence", Standing.FAILS),
        Reasoning.NONE: ("Not detected", Standing.OPEN),
    }[stated.verdict]
    harmed = [found for found in others if found.rising]
    family, members = next(iter(stated.families.items()))
    short = "".join(f" For {SIGNALS[found.signal]}, it {found.tally}." for found in harmed)
    return Claim(
        "More reasoning harms calibration",
        "Past some budget, more reasoning makes a model more overconfident.",
        verdict,
        "\n".join(map(str, (stated, *harmed, ours))).strip(),
        _EVIDENCE,
        standing=standing,
        figure=f"{paths.EVIDENCE}/{stated.figure}",
        in_short=f"In public responses, the ECE of stated confidence {stated.tally}; {members} of the models are "
        f"{family}.{short}",
    )


def printed_ece(ledger: pd.DataFrame) -> Claim:
    printed, impossible = audit.printed_table3(), (ledger.verdict == "impossible").sum()
    below = f"{impossible} of {len(printed)} printed ECE values lie below the lower bounds that its own table sets"
    return Claim(
        "Llama's ECE rises, then falls",
        "ECE is 0.044, 0.104, 0.050 and 0.015 over the four budgets.",
        "Impossible as printed" if impossible else "Not checkable",
        f"{below}, which run from {printed.lower_bound.min():.3f} to {printed.lower_bound.max():.3f}. The authors' "
        "scripts leave every answer with confidence 1.0 out of the bins.",
        "06_audit_cdur",
        standing=Standing.FAILS if impossible else Standing.OPEN,
        figure=f"{paths.PAPERS}/cdur_lower_bounds",
        in_short=f"{below}.",
    )


def u_shape(public: list[Drift], recorded: Mapping[str, list[Drift]], told: str) -> Claim:
    """No U in other models is no proof of none in Llama, so the claim is at worst open."""
    tested = [v for v in (*public, *(v for own in recorded.values() for v in own)) if v != Drift.UNTESTABLE]
    seen = tested.count(Drift.U_SHAPED)
    verdict = f"Seen in {seen} of {len(tested)} curves" if seen else "Not seen" if tested else "Not testable"
    where, figure = (_EVIDENCE, paths.PAPERS), f"{paths.EVIDENCE}/shapes"
    if not public:
        run = next(iter(recorded))
        where, figure = (f"04_stats_{RUNS[run].study}", run), f"{run}/{RUNS[run].figure}"
    return Claim(
        "ECE is U-shaped in the budget",
        "Definition 3.3: reasoning first helps calibration, until the budget B*, and then harms it.",
        verdict,
        f"{told} None of this settles it for Llama on the paper's questions.",
        *where,
        standing=standing_of(seen, len(tested)) if seen else Standing.OPEN,
        figure=figure,
    )


def overconfidence(gaps: pd.DataFrame, notes: str = "") -> Claim:
    """`gaps` holds the intervals of our recordings, with a column `run`."""
    cells, run = gaps.dropna(subset="gap_low"), gaps.run.iloc[0]
    over = int((cells.gap_low > 0).sum())
    standing = standing_of(over, len(cells))
    words = {Standing.HOLDS: "Seen", Standing.PARTLY: "Not always seen", Standing.FAILS: "Not seen"}
    return Claim(
        "Overconfidence at every budget",
        "Confidence exceeds accuracy by about 0.25 or more at every budget.",
        f"{words.get(standing, 'Not testable')} on smaller models",
        f"In our recordings of {', '.join(model_names(gaps.model).values())}, confidence detectably exceeds accuracy "
        f"in {over} of {len(cells)} combinations of run, model and budget. The gap runs from {gaps.gap.min():+.2f} to "
        f"{gaps.gap.max():+.2f}. {notes}".strip(),
        "04_stats_cdur",
        run,
        standing,
        f"{run}/ece_by_budget",
    )


def cabstop(stops: Mapping[str, list[StopFinding]], notes: str = "") -> Claim:
    """`stops` holds each recording's findings."""
    everyone = [stop for own in stops.values() for stop in own]
    tested = [stop for stop in everyone if stop.verdict != Effect.UNTESTABLE]
    looks = {_STOPS[stop.verdict] for stop in tested or everyone}
    verdict, standing = looks.pop() if len(looks) == 1 else ("Depends on the model", Standing.PARTLY)
    run = next(run for run, own in stops.items() if (tested or everyone)[0] in own)
    short = "; ".join(f"{stop.verdict} on {stop.model}" for stop in tested) or "could not be tested"
    return Claim(
        "CABStop, its rule for ending a chain early",
        "Proposed, and never run.",
        verdict,
        "\n".join([*map(str, everyone), notes]).strip(),
        "04_stats_cabstop",
        run,
        standing,
        f"{run}/policies",
        f"The paper never ran it. Against letting the chain finish, it {short}.",
    )


def lock_in(found: LockInFinding) -> Claim:
    verdict, standing = _LOCKS[found.verdict]
    says = "A chain commits to its first hypothesis, and seldom corrects a wrong one."
    figure = f"{paths.EVIDENCE}/{found.figure}"
    return Claim("Wrong answers lock in", says, verdict, str(found), _EVIDENCE, standing=standing, figure=figure)


def propositions(held: pd.DataFrame) -> Claim:
    claimed = held.select_dtypes("bool").drop(columns="3.3 U shape").to_numpy()
    standing = standing_of(claimed.sum(), claimed.size)
    return Claim(
        "Propositions 3.4 to 3.6 and 6.1",
        "Follow from the commitment model.",
        {Standing.HOLDS: "Hold in simulation", Standing.PARTLY: "Hold in part"}.get(standing, "Do not hold"),
        "\n".join(findings.lockin(held)),
        "05_lockin",
        standing=standing,
        figure=f"{paths.PAPERS}/lockin_scenarios",
    )


def examples() -> Claim:
    keys = audit.answer_keys()
    return Claim(
        "Confident wrong answers",
        "Table 2 lists wrong answers stated with confidence 1.0.",
        "Not checkable",
        f"No responses were released. {(keys.authors_key != keys.computed).sum()} answer keys are wrong, and one "
        "listed answer, 1/8, is right.",
        "06_audit_cdur",
        figure=f"{paths.PAPERS}/cdur_figure3",
    )


def claims(ledger: pd.DataFrame) -> list[Claim]:
    """Each source is optional: a new compendium has only the printed tables."""
    public, ours = evidence.Evidence.load() if evidence.exists() else None, Recordings.load()
    checked = [harm(public.signals, ours.by_signal())] if public else []
    checked.append(printed_ece(ledger))
    if public:
        told = f"{public.shape} {ours.notes()}".strip()
        checked.append(u_shape([ladder.verdict for ladder in public.shape.public], ours.shapes, told))
    elif ours.shapes:
        checked.append(u_shape([], ours.shapes, ours.by_signal()))
    checked += [overconfidence(ours.gaps(), ours.notes("cdur"))] if ours.of("cdur") else []
    checked += [cabstop(stops, ours.notes("cabstop"))] if (stops := ours.stops()) else []
    checked += [lock_in(public.lock_in)] if public else []
    if outputs.has(paths.PAPERS, "lockin_propositions"):
        checked.append(propositions(outputs.load(paths.PAPERS, "lockin_propositions")))
    return [*checked, examples()]
