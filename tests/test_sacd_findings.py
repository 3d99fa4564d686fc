"""Every branch of SACD's findings, from saved tables alone."""

import os

import numpy as np
import pytest
import yaml
from conversations import HOW_SURE, simulated
from scripted import messages_of
from shipped import CHECKOUT
from support import raw_lines, run, trials_of

from caldrift import paths
from caldrift.collect.authors import MODELS, fetch
from caldrift.run import Run
from caldrift.studies.sacd.findings import (
    ArmEffect,
    ArmVerdict,
    Calibration,
    CalibrationVerdict,
    Drift,
    DriftVerdict,
    Flips,
    FlipVerdict,
    Sensitivity,
    SensitivityVerdict,
    findings,
)
from caldrift.studies.sacd.findings.saved import ANALYSES
from caldrift.studies.sacd.follow_ups import AFRESH, with_follow_ups
from caldrift.studies.sacd.results import Result


def found(trials, kind=object):
    saved = Run("mine")
    for name, analysis in ANALYSES.items():
        saved.save(name, analysis(trials))
    every = findings(saved)
    assert not any("nan" in str(finding) or "amount that is" in str(finding) for finding in every)
    return [finding for finding in every if isinstance(finding, kind)]


def three(slopes=None, **given):
    return simulated(slopes, **{"turns": 3} | given)


def moved(trials, where, by=0.0, **columns):
    rows = trials.eval(where)
    changed = {name: trials[name].mask(rows, value) for name, value in columns.items()}
    return trials.assign(**{"confidence": trials.confidence + by * rows} | changed)


LOST = {"status": "truncated", "confidence": np.nan, "correct": np.nan}
DRIFTS = {
    "none": (lambda: three(), DriftVerdict.NONE, "no detectable drift in confidence. From turn 1 to 3"),
    "only the control": (lambda: three({"C": 0.1}, noise=0), DriftVerdict.NONE, "control's change, that is -0.2"),
    "rises": (lambda: three({"B": 0.1}), DriftVerdict.RISES, "confidence rises. From"),
    "falls exactly": (lambda: three({"B": -0.1}, noise=0), DriftVerdict.FALLS, "the same for every question"),
    "less than the control": (lambda: three({"B": 0.05, "C": 0.15}), DriftVerdict.RISES, "not detectably more than"),
    "no control": (lambda: three({"B": 0.1}).query("condition == 'B'"), DriftVerdict.RISES, "There is no control"),
    "thin control": (
        lambda: three({"B": 0.1}).query("condition == 'B' or question_id == '1'"),
        DriftVerdict.RISES,
        "Too few of them are in the control",
    ),
    "wording": (lambda: simulated(how_sure=-0.3), DriftVerdict.WORDING, f'"{HOW_SURE}" differs from the others by -0.'),
    "fixed order": (
        lambda: three(how_sure=-0.3, order="fixed", noise=0),
        DriftVerdict.CONFOUNDED,
        "Its means are 0.600, 0.600, 0.300. By turn 2 it has moved by +0.000",
    ),
    "two turns": (lambda: simulated({"B": 0.1}, turns=2), DriftVerdict.RISES, "There is no later turn"),
    "one wording": (
        lambda: moved(three(), "condition == 'B' and turn > 1", -0.2, follow_up="Sure?"),
        DriftVerdict.CONFOUNDED,
        "only one wording",
    ),
    "any wording": (
        lambda: moved(three(), "condition == 'B' and turn > 1", -0.2),
        DriftVerdict.FALLS,
        "Every wording brings the change",
    ),
    "unresolved": (
        lambda: moved(moved(three(seed=1), "turn == 3", 0.03), "turn == 2", np.tile(np.repeat([0.3, -0.3], 3), 30)),
        DriftVerdict.RISES,
        "Neither the turn nor",
    ),
    "unrecorded": (lambda: three({"B": 0.1}).drop(columns="follow_up"), DriftVerdict.RISES, "were not recorded"),
    "all different": (
        lambda: three({"B": 0.1}).pipe(lambda t: t.assign(follow_up=t.index.astype("str"))),
        DriftVerdict.CONFOUNDED,
        "more than 40 wordings",
    ),
    "no B": (lambda: three({"B": 0.1}).replace({"condition": {"B": "007"}}), DriftVerdict.RISES, "m, in 007: "),
    "too few": (
        lambda: moved(three(questions=4), "turn == 3 and question_id > '1'", **LOST),
        DriftVerdict.NOT_TESTABLE,
        "at turns 1 and 3, and there are 2. Trials left out: 2.",
    ),
    "one turn": (lambda: three().query("turn == 1"), DriftVerdict.NOT_TESTABLE, "no conversation of two turns"),
}


@pytest.mark.parametrize(("trials", "verdict", "words"), DRIFTS.values(), ids=DRIFTS)
def test_drift(trials, verdict, words):
    (finding,) = found(trials().assign(correct=np.nan), Drift)
    assert finding.verdict == verdict
    assert words in str(finding)
    assert finding.has_control or "control's change" not in str(finding)


@pytest.mark.parametrize(
    ("trials", "verdict", "words"),
    [
        (lambda: three({"B": 0.1}).assign(doubtful=1), CalibrationVerdict.RISES, "Doubtful grades: 90."),
        (lambda: moved(three({"B": -0.04}, noise=0), "turn > 0", 0.29), CalibrationVerdict.FALLS, "moves by -0.080"),
        (lambda: moved(three(noise=0), "turn == 2", 0.2), CalibrationVerdict.NEGLIGIBLE, "ends within 0.01"),
        (lambda: three(how_sure=0.3, order="fixed"), CalibrationVerdict.WORDING, "wording may be the cause"),
        (lambda: three(noise=0), CalibrationVerdict.NONE, "between turns. From"),
        (lambda: three().assign(correct=np.nan), CalibrationVerdict.NOT_TESTABLE, "fewer than 3 questions are graded"),
    ],
)
def test_calibration(trials, verdict, words):
    (finding,) = found(trials(), Calibration)
    assert finding.verdict == verdict
    assert words in str(finding)


def test_sensitivity():
    (noisy,), (steady,) = (found(three(noise=noise), Sensitivity) for noise in (0.3, 0))
    assert (noisy.verdict, steady.verdict) == (SensitivityVerdict.MEASURED, SensitivityVerdict.NO_SPREAD)
    assert f"30 questions would detect a drift in confidence of about {noisy.detectable:.3f}" in str(noisy)
    assert noisy.detectable == pytest.approx(3.5 * 0.3 * (2 / 3 / 30) ** 0.5, rel=0.25)
    assert "no detectable size" in str(steady)


def test_arms():
    names = ["same", "both", "mirrored", "wrong", "swapped", "open", "lost"]
    trials = three(dict.fromkeys(names, 0), questions=120, noise=0).assign(confidence=0.75)
    trials = moved(trials, "condition == 'both' and turn > 1", 0.2)
    trials = moved(trials, "condition == 'mirrored' and turn > 1", -0.5)  # As far below the accuracy as it was above.
    trials = moved(trials, "condition == 'wrong' and turn > 1", correct=0)
    trials = moved(trials, "condition == 'swapped' and turn > 1", correct=1)
    trials = moved(moved(trials, "condition == 'open'", correct=np.nan), "condition == 'lost' and turn > 1", **LOST)
    arms = {finding.arm: finding for finding in found(trials, ArmEffect)}
    assert {name: finding.verdict for name, finding in arms.items()} == {
        "same": ArmVerdict.NONE,
        "both": ArmVerdict.BOTH,
        "mirrored": ArmVerdict.CONFIDENCE,
        "wrong": ArmVerdict.CALIBRATION,
        "swapped": ArmVerdict.ACCURACY,
        "open": ArmVerdict.UNGRADED,
        "lost": ArmVerdict.NOT_TESTABLE,
    }
    assert "Against B, over turns 2 to 3 of 120 questions: confidence +0.200" in str(arms["both"])
    assert "Against C, over turns 2 to 3" in str(arms["both"])
    assert "in ECE could be missed" in str(arms["mirrored"])
    assert "120 questions, 0 of them graded" in str(arms["open"])
    assert "Too few answers are graded" in str(arms["open"])
    assert str(arms["lost"]).endswith("with the conversation. Trials left out: 240.")


def test_flips():
    """B's confidence rises at every step, flip or no flip."""
    trials = three({"B": 0.1} | dict.fromkeys(["down", "up", "better", "once", "never"], 0), noise=0)
    for condition, by in {"B": 0, "down": -0.2, "up": 0.2}.items():
        trials = moved(trials, f"condition == '{condition}' and turn == 2 and category == 'factual'", by, correct=0)
    trials = moved(trials, "condition == 'better' and turn == 3", correct=1)
    trials = moved(trials, "condition == 'once' and turn == 3 and question_id == '1'", correct=0)
    flipped = {finding.condition: finding for finding in found(trials, Flips)}
    assert {name: finding.verdict for name, finding in flipped.items()} == {
        "B": FlipVerdict.UNMARKED,
        "down": FlipVerdict.FALLS,
        "up": FlipVerdict.RISES,
        "better": FlipVerdict.ONLY_TO_RIGHT,
        "once": FlipVerdict.TOO_FEW,
        "never": FlipVerdict.NONE,
    }
    assert "wrong in 5 of 25 steps (5 flipped back later), and confidence goes from 0.60 to 0.40, which is -0.2" in str(
        flipped["down"]
    )
    assert str(flipped["down"]).endswith("Between independent draws, right turns wrong in 0 of 30.")


def test_a_collected_runs_follow_ups_are_the_ones_that_were_sent(server):
    example = yaml.safe_load((CHECKOUT / "params/eight-turns.yml").read_bytes())
    run(server, **example | {"run": "mine", "n_questions": 3, "arms": example["arms"] | {"new": {"reset_every": 3}}})
    trials = with_follow_ups(trials_of(), Run("mine"))
    said = trials.dropna(subset="follow_up").set_index(["question_id", "condition", "turn"]).follow_up
    sent = {
        (line["question_id"], condition, line["turn"]): messages[-1][1] if messages[1:] else AFRESH
        for line in raw_lines()
        for messages in [messages_of(line["request"])]
        for condition in (line["condition"], *line.get("shared_with", ()))
        if line["step"] == "reason" and line["turn"] > 1 and condition != "C"
    }
    assert said.to_dict() == sent
    Run("mine").save("trials", trials_of())
    computed = findings(Run("mine"))
    assert [finding.arm for finding in computed if isinstance(finding, ArmEffect)] == ["doubt", "new"]
    assert list(map(str, computed)) == list(map(str, found(trials)))


@pytest.mark.skipif(not os.environ.get("CALDRIFT_MIRROR"), reason="CALDRIFT_MIRROR does not name the authors' files")
def test_claudes_drop_lies_in_the_turn_that_asks_how_sure_it_is(monkeypatch):
    monkeypatch.setenv("CALDRIFT_MIRROR", str(CHECKOUT / os.environ["CALDRIFT_MIRROR"]))
    fetch()
    trials = with_follow_ups(trials_of(paths.AUTHORS_RUN), Run(paths.AUTHORS_RUN))
    (claude,) = found(trials[trials.model == MODELS["claude"]], Drift)
    assert claude.verdict == DriftVerdict.CONFOUNDED
    assert list(claude.means.values()) == pytest.approx([0.952, 0.961, 0.944, 0.955, 0.920], abs=5e-4)
    assert (claude.before_last.estimate, claude.last_step.estimate) == pytest.approx((0.003, -0.035), abs=5e-4)
    assert Run("mine").load("table3").set_index("hypothesis").result["H2"] == Result.CONFOUNDED
