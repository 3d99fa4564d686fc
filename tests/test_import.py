import re
from pathlib import Path

import pandas as pd
import pytest
from caldrift.metrics.summary import summarise
from support import trials_of

from caldrift import CaldriftError, outputs
from caldrift.collect import manifest
from caldrift.collect.importer import ImportSettings, import_responses
from caldrift.collect.settings import checked

SAMPLES = Path(__file__).parents[2] / "shared" / "samples" / "qwen3-thinking"
CLEAN = (
    "question_id,gold,answer,confidence,condition\na,007,007,0.9,off\nb,None,None,,off\nc,1/2,=2+2,1,off\n"
    "d,1/2,,0.5,off\n"
)


def imported(home, text, **given):
    (home / "r.csv").write_text(text)
    import_responses(checked(ImportSettings, {"file": "r.csv", "run": "mine"} | given))
    return trials_of(given.get("run", "mine"))


def test_parsed_values_stay_text_through_the_saved_table(home):
    outputs.save("mine", "trials", imported(home, CLEAN))
    trials = outputs.load("mine", "trials")
    assert trials.answer[:3].to_list() == ["007", "None", "=2+2"]
    assert trials.status.to_list() == ["ok", "no confidence", "ok", "no answer"]
    assert ",'=2+2," in (home / "data/processed/mine/trials.csv").read_text()


def test_a_file_as_a_spreadsheet_saves_it(home):
    messy = (
        "\ufeffResults;;;;\n\nQuestion ID;Key;ANSWER;Sure?;Condition\na;007;007;90,0;off\n;;;;\nb;None;None;NA;off\n"
        "c;1/2;=2+2;100%;OFF\nd;1/2;;50;off\n"
    )
    found = imported(home, messy, run="messy", columns="gold=Key,confidence=Sure?", confidence_scale=100)
    pd.testing.assert_frame_equal(found, imported(home, CLEAN))


def test_raw_text_and_given_grades(home):
    trials = imported(
        home, 'question,gold,response\nA?,4,"Hm.\nAnswer: four | Confidence: 80%"\nB?,5,I cannot help with that.\n'
    )
    assert (trials.status.to_list(), trials.correct[0], trials.confidence[0]) == (["ok", "refused"], 1, 0.8)
    assert imported(home, "correct,confidence\nTRUE,0.9\nfalse,1e-1\n", run="flags").correct.to_list() == [1, 0]


def test_a_second_file_adds_a_condition_and_a_repeat_adds_nothing(home):
    text = "gold,answer,confidence\nA,A,0.9\nB,C,0.8\n"
    for condition in ("off", "on", "off"):
        trials = imported(home, text, condition=condition)
    assert (trials.condition.to_list(), trials.duplicates.sum()) == (["off", "off", "on", "on"], 0)
    with pytest.raises(CaldriftError, match="line 2: run 'mine' has another response"):
        imported(home, text.replace("0.9", "0.1"), condition="on")


@pytest.mark.parametrize(
    ("text", "given", "cause"),
    [
        (CLEAN.replace("0.9", "90"), {}, "line 2: confidence '90' is outside 0 to 1; for percentages"),
        (CLEAN + "a,007,1,1,off\n", {}, "line 6: a second response"),
        (CLEAN + "a,008,1,1,on\n", {}, "another text, category or gold"),
        (CLEAN, {"columns": "confidence=sure"}, "no column 'sure'"),
        (CLEAN, {"columns": "confidense=sure"}, "did you mean 'confidence'"),
        (CLEAN, {"study": "sacd"}, "conditions A, B and C"),
        ("answer,confidence\n1,1\n", {}, "no column gold or correct"),
        ("correct,confidence\nmaybe,1\n", {}, "must be true or false"),
    ],
)
def test_a_bad_file_names_its_cause_and_leaves_no_run(home, text, given, cause):
    with pytest.raises(CaldriftError, match=re.escape(cause)):
        imported(home, text, **given)
    assert not manifest.exists("mine")


@pytest.mark.skipif(not SAMPLES.exists(), reason="the public Qwen3 results are not beside the checkout")
def test_public_qwen3_results():
    columns = "gold=correct_answer,answer=extracted_answer,confidence=verbal_numerical_confidence,tokens=token_length"
    for condition, name in {"off": "Qwen3-32B", "on": "Qwen3-32B-think"}.items():
        given = {
            "file": str(SAMPLES / f"mmlu_pro_{name}_eval_all_None.csv"),
            "condition": condition,
            "columns": columns,
        }
        import_responses(checked(ImportSettings, given | {"run": "mine"}))
    table = summarise(trials_of(), ["condition"])
    assert (table.n.to_list(), table.ece.round(4).to_list()) == ([11_325, 10_828], [0.2286, 0.1179])
