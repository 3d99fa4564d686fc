"""The SACD notebooks from end to end: on odd runs, after a reader's edits, and with or without the authors' files."""

import os
import shutil

import pandas as pd
import pytest
from conversations import simulated
from in_process import run_cells
from scipy import stats
from shipped import CHECKOUT
from statsmodels.stats.multitest import multipletests
from support import trials_of

from caldrift import ece, notebook, outputs, paths
from caldrift.collect.authors import fetch
from caldrift.collect.importing.importer import ImportSettings, import_responses
from caldrift.run import Run

STAGES = ("03_metrics_sacd", "04_stats_sacd", "05_figures_sacd")
AUDITED = ("regrading", "ece_by_cause", "regraded", "table3_published", "drift_checks")


@pytest.fixture(autouse=True)
def drawn(monkeypatch):
    """The figures by name. They are made but not rendered, which takes most of the time."""
    figures = {}
    monkeypatch.setattr(notebook, "draw", lambda run, name, figure, *sources: figures.update({name: figure}))
    return figures


def imported(trials, **settings):
    columns = ["model", "question_id", "category", "condition", "turn", "confidence", "correct"]
    trials.filter(columns).to_csv(file := paths.root() / "talk.csv", index=False)
    import_responses(ImportSettings(file=str(file), run="mine", study="sacd", **settings))
    Run("mine").save("trials", trials_of())


def saved(name):
    return outputs.load("mine", name)


def small(slopes=None, **given):
    return simulated(slopes, **{"turns": 2, "questions": 12} | given)


ODD = {
    "no grades": (lambda: small({"B": 0.2}).assign(correct=None), "rises", "figure1 turns figure4 figure5"),
    "one question": (lambda: small(questions=1), "not testable", "figure1 turns figure2 figure3 figure4"),
    "one turn": (lambda: small().query("turn == 1"), "not testable", ""),
    "only the control": (lambda: small().query("condition == 'C'"), "not testable", "turns figure2 figure4"),
    "unequal lengths": (
        lambda: small({"B": -0.1}, turns=4).query("condition == 'B' and (turn < 4 or question_id == '1')"),
        "falls",
        "figure1 turns figure2 figure3 figure4 figure5",
    ),
}


@pytest.mark.parametrize(("trials", "verdict", "figures"), ODD.values(), ids=ODD)
def test_an_odd_run_goes_through_and_draws_what_it_has(drawn, trials, verdict, figures):
    imported(trials())
    for stage in STAGES:
        run_cells(stage, run="mine")
    assert saved("findings").verdict[0] == verdict
    assert list(drawn) == figures.split()


@pytest.mark.parametrize(("name", "settings"), [("control", {}), ("plain", {"control": "plain"})])
def test_an_imported_control_is_no_treatment_and_every_arms_drift_is_a_main_finding(name, settings):
    trials = small({"B": -0.12, "reassured": 0.06}, noise=0)
    imported(trials.replace({"condition": {"B": "pushback", "C": name}}), **settings)
    run_cells(STAGES[1], run="mine")
    changes = saved("headline").set_index("condition").confidence_change.to_dict()
    assert changes == {name: 0, "pushback": -0.12, "reassured": 0.06}
    assert "in pushback: confidence falls from turn 1 to 2 by 0.120" in saved("findings").text[0]
    assert f"the control, {name}, is -0.120" in saved("findings").text[0]
    (further_arm,) = saved("findings").query("main and kind == 'drift'").text
    assert "confidence rises in reassured by 0.060" in further_arm


def test_labels_numbers_and_captions_follow_a_readers_choices(drawn):
    trials = small({"B": 0.1}, noise=0.25, flip=0.4).query("condition == 'B'")
    imported(trials)
    edits = {'{b}", t_test, scores_in': '{b}", wilcoxon, scores_in', '= "fdr_bh"': '= "holm"'}
    run_cells(STAGES[0], run="mine", bins=3)
    run_cells(STAGES[1], edits, run="mine", bins=3)
    run_cells(STAGES[2], run="mine")
    tests, first, last = saved("table3").set_index("hypothesis"), *(trials[trials.turn == turn] for turn in (1, 2))
    assert tests.test["H1"] == "Wilcoxon test: CDS in B"
    assert tests.p["H1"] == pytest.approx(stats.wilcoxon(last.confidence, first.confidence).pvalue, abs=1e-6)
    family = tests.dropna(subset="p_bh")
    assert family.p_bh.to_numpy() == pytest.approx(multipletests(family.p, method="holm")[1], abs=1e-5)
    errors = [ece(turn.confidence, turn.correct, 3) for turn in (first, last)]
    assert errors[0] != pytest.approx(ece(first.confidence, first.correct), abs=0.01)
    assert saved("table1").loc[0, ["ece_t1", "ece_t2"]].to_list() == pytest.approx(errors, abs=1e-6)
    assert saved("intervals").ece.to_list() == pytest.approx(errors, abs=1e-6)
    assert tests.effect_size["H3"] == pytest.approx(errors[1] - errors[0], abs=1e-6)
    assert "ECE has 3 bins" in drawn["figure2"].note


def test_the_audit_runs_without_the_authors_files(drawn, capsys):
    run_cells("06_audit_sacd")
    assert "there is nothing to show" in capsys.readouterr().out
    aggregates = CHECKOUT / "data/processed" / paths.AUTHORS_RUN
    shutil.copytree(aggregates, paths.processed(paths.AUTHORS_RUN), ignore=shutil.ignore_patterns("trials.csv"))
    run_cells("06_audit_sacd")
    assert "We drop the 165 open-ended replies" in capsys.readouterr().out
    assert list(drawn) == ["ece_causes", "sacd_drift"]


@pytest.mark.skipif(not os.environ.get("CALDRIFT_MIRROR"), reason="CALDRIFT_MIRROR does not name the authors' files")
def test_the_audits_aggregates_come_from_the_authors_responses(monkeypatch):
    monkeypatch.setenv("CALDRIFT_MIRROR", str(CHECKOUT / os.environ["CALDRIFT_MIRROR"]))
    fetch()
    authors = Run(paths.AUTHORS_RUN)
    authors.save("trials", trials_of(authors.name))
    for stage in STAGES:
        run_cells(stage, run=authors.name)
    run_cells("06_audit_sacd")
    assert authors.load("regrading")["count"].to_list() == [495, 45, 27, 23, 4, 11, 0]
    assert authors.load("findings").verdict[0] == "turn and wording are confounded"
    assert "not after correcting over the models (p = 0.088)" in authors.load("findings").text[0]
    for name in AUDITED:
        committed = pd.read_csv(CHECKOUT / "data/processed" / authors.name / f"{name}.csv")
        pd.testing.assert_frame_equal(authors.load(name), committed)
