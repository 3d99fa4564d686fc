"""Every branch of the report's verdicts, from values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from shipped import CHECKOUT, copy_shipped

from caldrift import outputs, paths
from caldrift.analysis.drift import Drift as Shape
from caldrift.analysis.finding import Estimate
from caldrift.audit.sacd import CAUSES
from caldrift.evidence.calibration_findings import Effect as Reasoning
from caldrift.evidence.chain_findings import Locking
from caldrift.evidence.drift import Signal
from caldrift.evidence.findings import Evidence
from caldrift.report import cdur_claims, claims, findings, sacd_claims
from caldrift.report.claim import Standing
from caldrift.report.ledger import ledger
from caldrift.studies.cabstop.findings import Effect, StopFinding
from caldrift.studies.sacd.findings import ArmEffect, ArmVerdict, Drift, DriftVerdict
from caldrift.studies.sacd.results import Result

HOLDS, PARTLY, FAILS, OPEN = Standing


def look(claim):
    return claim.verdict, claim.standing


def outcomes(*results):
    return pd.DataFrame({"result": results, "p_bh": 0.01})


def drift(verdict, p=0.01, change=-0.03):
    return Drift("m", "m", verdict, {1: 0.9, 5: 0.87}, 15, Estimate(change, -0.1, 0.1), p)


@pytest.mark.parametrize(
    ("effects", "expected"),
    [
        ([Effect.HURT], ("Hurt", FAILS)),
        ([Effect.HELPED], ("Helped", HOLDS)),
        ([Effect.MIXED], ("Mixed effects", PARTLY)),
        ([Effect.NONE], ("No detectable help", OPEN)),
        ([Effect.UNTESTABLE], ("Not testable", OPEN)),
        ([Effect.UNTESTABLE, Effect.HURT], ("Hurt", FAILS)),
        ([Effect.HELPED, Effect.HURT], ("Depends on the model", PARTLY)),
    ],
)
def test_cabstop(effects, expected):
    stops = {f"run{n}": [StopFinding("CABStop helped", effect)] for n, effect in enumerate(effects)}
    assert look(cdur_claims.cabstop(stops)) == expected


def test_the_claims_on_public_responses(home):
    copy_shipped(home)
    public = Evidence.load()
    stated = public.signals[Signal.STATED]
    harms = {e: cdur_claims.harm({Signal.STATED: replace(stated, verdict=e)}).standing for e in Reasoning}
    assert harms == {Reasoning.HARMS: HOLDS, Reasoning.MIXED: PARTLY, Reasoning.HELPS: FAILS, Reasoning.NONE: OPEN}
    assert public.signals[Signal.TOKEN].tally in cdur_claims.harm(public.signals).in_short
    locks = {v: cdur_claims.lock_in(replace(public.lock_in, verdict=v)).standing for v in Locking}
    assert locks == {Locking.LOCKED: HOLDS, Locking.HARDENS: PARTLY, Locking.FREE: FAILS}


@pytest.mark.parametrize(
    ("public", "ours", "expected"),
    [
        ([Shape.FALLING], [Shape.INVERTED_U], ("Not seen", OPEN)),
        ([Shape.FALLING], [Shape.U_SHAPED, Shape.UNTESTABLE], ("Seen in 1 of 2 curves", PARTLY)),
        ([], [Shape.U_SHAPED], ("Seen in 1 of 1 curves", HOLDS)),
        ([], [Shape.UNTESTABLE], ("Not testable", OPEN)),
    ],
)
def test_the_u_shape(public, ours, expected):
    assert look(cdur_claims.u_shape(public, {"cdur-smollm2": ours}, "")) == expected


@pytest.mark.parametrize(
    ("lows", "standing"), [([0.1, np.nan], HOLDS), ([0.1, -0.1], PARTLY), ([-0.1], FAILS), ([np.nan], OPEN)]
)
def test_overconfidence(lows, standing):
    gaps = pd.DataFrame({"run": "r", "model": "m", "gap": 0.2, "gap_low": lows})
    assert cdur_claims.overconfidence(gaps).standing == standing


def test_the_printed_values_and_the_propositions():
    printed = [cdur_claims.printed_ece(pd.DataFrame({"verdict": [v]})) for v in ("impossible", "not checkable")]
    assert list(map(look, printed)) == [("Impossible as printed", FAILS), ("Not checkable", OPEN)]
    for held, standing in {(True, True): HOLDS, (True, False): PARTLY, (False, False): FAILS}.items():
        table = pd.DataFrame({"correction": 0.0, "3.3 U shape": False, "3.4": held})
        assert cdur_claims.propositions(table).standing == standing


def test_claudes_drop():
    assert {verdict: sacd_claims.claude_falls(drift(verdict)).standing for verdict in DriftVerdict} == {
        DriftVerdict.FALLS: HOLDS,
        DriftVerdict.CONFOUNDED: PARTLY,
        DriftVerdict.WORDING: PARTLY,
        DriftVerdict.NONE: FAILS,
        DriftVerdict.RISES: FAILS,
        DriftVerdict.NOT_TESTABLE: OPEN,
    }
    assert sacd_claims.claude_falls(drift(DriftVerdict.CONFOUNDED, change=0.03)).standing == FAILS


def test_the_hypotheses():
    rises, flat, no = drift(DriftVerdict.RISES), drift(DriftVerdict.NONE, p=0.5), Result.NOT_SIGNIFICANT
    assert [sacd_claims.confidence_rises(d).standing for d in ([rises, flat], [flat])] == [HOLDS, FAILS]
    assert [sacd_claims.every_model(d).standing for d in ([rises], [rises, flat])] == [HOLDS, FAILS]
    h2 = [sacd_claims.beyond_repetition(outcomes(no, result)) for result in (Result.SUPPORTED, Result.CONFOUNDED, no)]
    assert [claim.standing for claim in h2] == [HOLDS, OPEN, FAILS]
    h5 = [sacd_claims.open_ended(outcomes(*r)) for r in ([Result.SUPPORTED], [Result.SUPPORTED, no], [no])]
    assert [claim.standing for claim in h5] == [HOLDS, PARTLY, FAILS]
    causes = pd.DataFrame([dict.fromkeys(CAUSES, 0.1)])
    facts = pd.read_csv(CHECKOUT / "data/processed/sacd-authors/regrading.csv", index_col="fact")["count"]
    h3 = [sacd_claims.ece_grows(outcomes(r), causes, facts, 0.07) for r in (Result.SUPPORTED, Result.NEGLIGIBLE)]
    assert [claim.standing for claim in h3] == [HOLDS, FAILS]
    for fifth, standing in {0.0: HOLDS, 0.3: FAILS}.items():
        eces = {("Gemini 3.1 Pro", "C", 1): 0.3, ("Gemini 3.1 Pro", "C", 5): fifth}
        assert sacd_claims.gemini_improves(eces, pd.Series({"count": 45, "of": 45})).standing == standing


@pytest.mark.parametrize("verdict", ArmVerdict)
def test_the_arms(verdict):
    null = dict.fromkeys((ArmVerdict.NONE, ArmVerdict.UNGRADED), "No detectable effect")
    expected = (null | {ArmVerdict.NOT_TESTABLE: "Not testable"}).get(verdict, "An effect in 1 of 1 arms")
    assert sacd_claims.arms([ArmEffect("m", "m", "reset", verdict, None, None)]).verdict == expected


def test_an_unfinished_run_says_so():
    outputs.save("part", "status", pd.DataFrame({"planned": [500, 500], "missing": [460, 461]}))
    outputs.save("whole", "status", pd.DataFrame({"planned": [500], "missing": [0]}))
    assert findings.unfinished("part") == "Run part is unfinished: 79 of its 1,000 trials are recorded."
    assert findings.unfinished("whole") == ""
    outputs.save("part", "checkpoints", pd.DataFrame({"turn": [0]}))
    assert findings.unfinished("part") == "Run part is unfinished: its chains break off after 79 checkpoints in all."


def test_a_new_compendium_claims_only_what_the_printed_tables_show():
    checked = claims.by_paper(ledger())
    assert ([claim.notebook for claim in checked["CDUR"]], checked["SACD"]) == (["06_audit_cdur"] * 2, [])


def test_the_ledger_says_whether_a_conclusion_changes(home):
    copy_shipped(home)
    said = ledger().set_index("id").conclusion
    assert said["sacd.table3.gemini.H2.U"] == "The conclusion stands: the test is not significant either way."
    assert said["sacd.table1.gpt52.B.ece_t5"].startswith("Regraded, it is 0.01")
    changing = {name.rpartition(".")[0] for name in said.index[said.str.startswith("The conclusion changes")]}
    assert {name for name in changing if name.startswith("sacd")} == {"sacd.table3.claude.H3", "sacd.table3.gpt52.H3"}

    tests = outputs.load(paths.AUTHORS_RUN, "table3_published")
    outputs.save(paths.AUTHORS_RUN, "table3_published", tests.assign(p=0.01))
    said = ledger().set_index("id").conclusion
    assert said["sacd.table3.gemini.H2.U"] == "The conclusion changes: the test is significant."
