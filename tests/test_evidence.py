"""The readers, tables and findings of the public evidence. Responses written here are made up."""

import csv
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from shipped import CHECKOUT

from caldrift import CaldriftError, ece, outputs, paths
from caldrift.evidence import drift, findings
from caldrift.evidence.calibration_findings import Direction, Effect, Shape
from caldrift.evidence.chain_findings import Locking, Payoff
from caldrift.evidence.drift import Signal
from caldrift.evidence.findings import Evidence, table
from caldrift.readers.sources import gpt_budgets, haiku_reflection, letter_probabilities, qwen_thinking

SOURCES = os.environ.get("CALDRIFT_SOURCES")


@pytest.fixture
def committed():
    shutil.copytree(CHECKOUT / "data/processed/evidence", paths.processed("evidence"))


def written(home, texts):
    for path, text in texts.items():
        paths.write_atomically(home / path, text.encode())
    return {path: home / path for path in texts}


def rows_of(responses, columns="condition confidence correct"):
    return responses[columns.split()].astype(object).fillna("-").to_numpy().tolist()


def test_qwen_rows_keep_their_place_and_nothing_is_defaulted(home):
    text = "category,correct_answer,extracted_answer,verbal_numerical_confidence,logit_perplexity_confidence,"
    text += "token_length\nlaw,A,A,0.9,0.8,5\nlaw,B,,0.7,0.8,5\nlaw,C,D,750,0.8,5\n"
    names = ("235B-A22B-fp8-tput-think", "8B")
    responses = qwen_thinking.read(written(home, {f"mmlu_pro_Qwen3-{name}_eval_all.csv": text for name in names}))
    assert rows_of(responses.iloc[::3], "model condition") == [
        ["Qwen3-8B", "thinking off"],
        ["Qwen3-235B-A22B", "thinking on"],
    ]
    found = rows_of(responses.iloc[3:], "question_id confidence perplexity correct")
    assert found == [[0, 0.9, 0.8, 1], [1, 0.7, 0.8, "-"], [2, "-", "-", 0]]


def test_the_likeliest_letter_is_the_answer_whatever_the_order_of_columns(home):
    text = "answer,d,e,a,c,b\n3,0.3,0.6,0.1,,\n0,,,0.2,0.7,0.1\n0,,0.9,,,\n"
    responses = letter_probabilities.read(written(home, {"Results/gpt4o/world_law_LogProbs_Direct.csv": text}))
    assert rows_of(responses, "question_id confidence correct") == [
        ["world_law/0", 0.3, 1],
        ["world_law/1", 0.7, 0],
        ["world_law/2", "-", "-"],
    ]


def test_gpt_replies_are_read_again(home):
    row = {"question_id": "q", "budget": "short", "gold_answer": "\\frac{1}{2}", "completion_tokens": 9}
    row |= {"dataset": "MATH", "confidence": 0.5, "correct": False, "finish_reason": "stop"}
    whole = row | {"full_response": "ANSWER: \\(\\dfrac{1}{2}\\)\nCONFIDENCE: 90"}
    rows = [whole, row | {"full_response": "We begin by", "finish_reason": "length"}, whole | {"dataset": "MuSR"}]
    responses = gpt_budgets.read(written(home, {"results/raw_results.json": json.dumps(rows)}))
    assert rows_of(responses) == [["short", 0.9, 1], ["short", "-", "-"]]


def test_a_haiku_ladder_takes_only_its_own_cells(home):
    text = "item_id,benchmark,output_tokens,level,thinking,confidence,correct\n"
    files = written(home, {"a.csv": text + "q,e,1,2,True,80,True\nq,e,1,5,False,70,False\nq,e,1,4,True,60,True\n"})
    assert rows_of(haiku_reflection.read(files)) == [["step by step, thinking", 0.8, 1]]
    assert rows_of(haiku_reflection.read(files, haiku_reflection.PROMPTS)) == [["second pass", 0.7, 0]]


def made_up(levels, questions=200):
    rng = np.random.default_rng(0)
    level, question = np.divmod(np.arange(len(levels) * questions), questions)
    columns = {
        "model": "m",
        "benchmark": "b",
        "question_id": question,
        "condition": pd.Categorical.from_codes(level, levels, ordered=True),
        "confidence": rng.choice([0.7, 0.9, 1], len(level)),
        "correct": rng.random(len(level)) < 0.2 + 0.3 * level,
        "tokens": 1 + level * (1000 - question),
    }
    return pd.DataFrame(columns)


def test_a_change_is_on_the_questions_of_both_ends_and_its_bounds_hold_the_truth():
    whole = made_up(["low", "middle", "high"])
    lost = whole.question_id.floordiv(10).eq(whole.condition.cat.codes)  # Ten other questions at each level.
    (row,) = drift.changes(whole.assign(confidence=whole.confidence.mask(lost))).itertuples()

    def ends(responses):
        return [ece(*responses[responses.condition == end][["confidence", "correct"]].T.values) for end in row[2:4]]

    first, last = ends(whole[~whole.question_id.floordiv(10).isin([0, 2])])
    assert (row.first, row.last, row.questions, row.lost, row.verdict) == ("low", "high", 180, 20, "falling")
    assert (row.ece_first, row.ece_last, row.estimate) == pytest.approx((first, last, last - first))
    assert row.least < np.diff(ends(whole))[0] < row.most < row.least + 0.21


def test_fifths_follow_the_thinking_and_hold_the_same_questions_without_it():
    responses = made_up(["off", "on"])
    fifths = drift.by_chosen_length(responses).set_index(["fifth", "condition"])
    longest = responses[responses.question_id < 40].groupby("condition").correct.mean()
    assert fifths.loc[5].accuracy.to_dict() == pytest.approx(longest.to_dict())
    assert set(fifths.questions) == {40}


def test_without_aggregates_there_are_no_findings():
    assert findings.findings() == findings.answer() == []
    with pytest.raises(CaldriftError, match="make evidence"):
        Evidence.load()


def verdicts():
    found = Evidence.load()
    parts = (found.signals[Signal.STATED], found.shape, found.chosen, found.lock_in, found.stopping)
    return [finding.verdict for finding in parts]


def test_the_findings_follow_the_tables(committed):
    assert verdicts() == [Effect.HELPS, Shape.NO_U, Direction.OPPOSITE, Locking.HARDENS, Payoff.NONE]
    assert all((CHECKOUT / f"figures/evidence/{found.figure}.png").exists() for found in findings.findings())
    before = findings.answer()
    changes = {
        "drift": {"verdict": "rising"},
        "shapes": {"verdict": "U-shaped"},
        "fates": {"estimate": 0.9, "low": 0.8, "high": 1.0},
        "stopping": {"estimate": 0.1, "detected": True},
    }
    for name, columns in changes.items():
        outputs.save("evidence", name, table(name).assign(**columns))
    assert verdicts() == [Effect.HARMS, Shape.U, Direction.NOT_OPPOSITE, Locking.LOCKED, Payoff.PAYS]
    assert [old != new for old, new in zip(before, findings.answer(), strict=True)] == [True] * 5


def test_a_recording_counts_as_soon_as_it_is_analysed(committed):
    curve = {"model": "m", "signal": ["stated", "agreement"], "verdict": ["U-shaped", "not testable"]}
    outputs.save("thinking-smollm3", "curve_verdicts", pd.DataFrame(curve))
    assert Evidence.load().shape.verdict is Shape.U
    assert "1 of our own 1" in findings.answer()[2]


def plain_qwen(folder, suffix):
    with (folder / f"mmlu_pro_Qwen3-8B{suffix}_eval_all_None.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            stated, answer = row["verbal_numerical_confidence"], row["extracted_answer"]
            yield stated and answer and (float(stated), answer == row["correct_answer"])


def plain_llama(folder, suffix):
    for path in sorted(folder.glob(f"*_{suffix}.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                given = {at: float(row[letter]) for at, letter in enumerate("abcd") if row[letter]}
                yield given and (max(given.values()), max(given, key=given.get) == int(row["answer"]))


@pytest.mark.skipif(not SOURCES, reason="CALDRIFT_SOURCES does not name the public responses")
@pytest.mark.parametrize(
    ("model", "read", "folder", "ends"),
    [
        ("Qwen3-8B", plain_qwen, "Linwei94/LLM-Calibration-Study/results", ("", "-think")),
        ("Llama-3.1-8B", plain_llama, "aMa2210/LLM_MCQ_LogProbs/Results/llama3.1-8B", ("Direct", "afterThinking")),
    ],
)
def test_the_committed_changes_match_a_plain_reading_of_the_sources(committed, model, read, folder, ends):
    pairs = [pair for pair in zip(*(read(CHECKOUT / SOURCES / folder, end) for end in ends), strict=True) if all(pair)]
    row = table("drift").query("model == @model").iloc[0]
    assert row.questions == len(pairs)
    assert [row.ece_first, row.ece_last] == pytest.approx(
        [ece(*end) for end in np.transpose(pairs, (1, 2, 0))], abs=1e-6
    )
