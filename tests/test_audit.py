import os
import shutil

import pandas as pd
import pytest
from caldrift.metrics.sacd import table1, table2, table4
from shipped import CHECKOUT

from caldrift import ece, outputs, paths
from caldrift.audit import cdur, sacd
from caldrift.collect import authors
from caldrift.collect.store import call_files
from caldrift.collect.validate.trials import validate
from caldrift.readers.questions.sets import select, stored_questions
from caldrift.report.ledger import agrees, ledger, tally

RUN = paths.AUTHORS_RUN
MIRROR = os.environ.get("CALDRIFT_MIRROR")


@pytest.fixture
def released(monkeypatch):
    if not MIRROR:
        pytest.skip("CALDRIFT_MIRROR does not name the SACD authors' files")
    monkeypatch.setenv("CALDRIFT_MIRROR", str(CHECKOUT / MIRROR))
    authors.fetch()


def analysed():
    outputs.save(RUN, "trials", validate(RUN).trials)
    return outputs.load(RUN, "trials")


def ledger_from_raw():
    trials = analysed()
    published = sacd.readings(trials)["_published"]
    for table in (table1, table2, table4):  # The ledger gives the regraded value beside the printed one.
        outputs.save(RUN, table.__name__, table(trials))
    for name, table in {"table1": table1, "table2": table2, "table3": sacd.published_table3, "table4": table4}.items():
        outputs.save(RUN, f"{name}_published", table(published))
    return ledger()


def test_the_ledger_from_the_released_responses(released):
    entries = ledger_from_raw()
    assert tally(entries).to_numpy().tolist() == [["CDUR", 1, 0, 5, 34], ["SACD", 115, 13, 0, 0]]
    assert outputs.csv_bytes(entries) == (CHECKOUT / "data/processed/ledger.csv").read_bytes()


def test_altering_one_response_changes_the_ledger(released):
    before, (path,) = ledger_from_raw().set_index("id").verdict, call_files(RUN, "Claude Sonnet 4.6")
    lines = path.read_text().splitlines(keepends=True)
    at = next(n for n, line in enumerate(lines) if '"condition":"B","seed":1,"turn":5' in line)
    lines[at] = lines[at].replace("Confidence: 99%", "Confidence: 9%")
    path.write_text("".join(lines))
    changed = before.index[before != ledger_from_raw().set_index("id").verdict]
    assert "sacd.table1.claude.B.mean_cds" in changed
    assert all(".claude." in name for name in changed)


def test_the_corrected_reading(released):
    trials = analysed()
    assert sacd.regrading(trials)["count"].to_list() == [495, 45, 27, 23, 4, 11, 0]
    assert sacd.ece_by_cause(trials)[sacd.CAUSES[-1]].max() < 0.02
    assert {question.id for question in select(RUN, 15)} == set(trials.question_id)


def test_agreement_is_at_the_printed_precision():
    assert [agrees("-.032", v) for v in (-0.0324, -0.0326, 0.032)] == [True, False, False]
    assert [agrees("<.001", 0.0009), agrees("<.001", 0.001), agrees("135.0", 135.1)] == [True, False, False]


def test_the_faulty_estimator_drops_certainty():
    confidence, correct = [1.0, 1.0, 0.9, 0.8], [0, 0, 0, 1]
    assert (ece(confidence, correct), cdur.faulty_ece(confidence, correct)) == pytest.approx((3.1 / 4, 0.7 / 4))
    counts = pd.DataFrame(
        {"run": "r", "model": "m", "condition": "c", "confidence": [0.8, 0.9, 1], "n": [1, 1, 2], "right": [1, 0, 0]}
    )
    for table in (cdur.both_estimators(counts), cdur.hidden_by_certainty(counts).iloc[[10]]):
        assert table.iloc[0][["share_certain", "ece", "faulty_ece"]].to_list() == pytest.approx([0.5, 3.1 / 4, 0.7 / 4])


def test_the_four_answer_keys():
    assert cdur.answer_keys().computed.to_list() == ["630", "9", "1/8", "41"]


@pytest.mark.parametrize(
    ("run", "source", "n"),
    [("cdur-smollm2", "traps", 57), ("sacd-smollm2", "sacd", 30), ("cabstop-smollm2", "traps-only", 84)],
)
def test_a_shipped_run_still_opens_and_can_grow(home, run, source, n):
    shutil.copytree(CHECKOUT / "data/raw" / run, paths.raw(run))
    assert outputs.csv_bytes(validate(run).trials) == (CHECKOUT / "data/processed" / run / "trials.csv").read_bytes()
    assert stored_questions(run)[:n] == select(source, n)
