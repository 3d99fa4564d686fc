import json
import re
from importlib.util import find_spec
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from support import trials_of

from caldrift import CaldriftError
from caldrift.collect.importing.importer import ImportSettings, import_responses
from caldrift.parameters import checked

LOGS = Path(__file__).parent / "cases" / "logs"
TABLE = pd.DataFrame(
    {"gold": ["007", "x", "1/2"], "answer": ["007", None, "0.4"], "confidence": [0.07, 1, None], "tokens": [3, None, 5]}
)


def bring(file, **given):
    return import_responses(checked(ImportSettings, {"file": str(file), "run": "mine"} | given))


def rows(*columns):
    table = trials_of()[list(columns)].astype(object)
    return [tuple(row) for row in table.where(table.notna(), None).to_numpy()]


def jsonl(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["About these results"])
    sheet = book.create_sheet("results")
    for row in [["Autumn"], [], list(TABLE), *json.loads(TABLE.to_json(orient="values"))]:
        sheet.append(row)
    sheet["C4"].number_format = "0%"
    book.save(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("r.parquet", TABLE.to_parquet),
        ("r.xlsx", workbook),
        ("r.json", lambda path: TABLE.to_json(path, orient="records", indent=1)),
        ("r.json", lambda path: path.write_text('{\n"results": ' + TABLE.to_json(orient="records") + "\n}")),
        ("r.jsonl", lambda path: jsonl(path, *TABLE.to_dict("records"))),  # With NaN for what is missing.
    ],
    ids=["Parquet", "xlsx", "JSON array", "wrapped array", "JSONL"],
)
def test_every_kind_of_table_gives_the_same_trials(home, name, write):
    write(home / name)
    bring(name)
    expected = [("ok", 1, 0.07, 3), ("no answer", None, 1, None), ("no confidence", 0, None, 5)]
    assert rows("status", "correct", "confidence", "tokens") == expected


@pytest.mark.parametrize(("name", "cause"), [("r.parquet", "Parquet"), ("r.xlsx", "xlsx"), ("r.xls", "not read")])
def test_a_file_that_is_not_what_its_name_says(home, name, cause):
    (home / name).write_text("gold,answer\n")
    with pytest.raises(CaldriftError, match=cause):
        bring(name)


def test_dotted_paths(home):
    file = jsonl(
        home / "r.jsonl", {"q": {"key": 4}, "out": [{"text": "4\nConfidence: 80%"}]}, {"q": {"key": 5}, "out": []}
    )
    with pytest.raises(CaldriftError, match=re.escape("no record has the field 'out.0.txt'")):
        bring(file, columns="gold=q.key,response=out.0.txt")
    bring(file, columns="gold=q.key,response=out.0.text")
    assert rows("status", "correct", "confidence") == [("ok", 1, 0.8), ("no answer", None, None)]


needs_inspect = pytest.mark.skipif(not find_spec("inspect_ai"), reason="the extra 'inspect' is not installed")


@pytest.mark.parametrize("name", ["inspect.json", pytest.param("inspect.eval", marks=needs_inspect)])
def test_a_log_that_inspect_wrote(name):
    assert "imported 6 responses from an Inspect log" in bring(LOGS / name)
    assert set(rows("model", "seed")) == {("openai-api/toy/scripted", 1), ("openai-api/toy/scripted", 2)}
    assert rows("category", "status", "answer", "correct", "confidence")[::2] == [
        ("geography", "ok", "B", 1, 0.95),
        ("astronomy", "ok", "C", 0, 0.6),  # Its hidden draft was right.
        ("geometry", "truncated", None, None, None),
    ]


def test_names_given_by_the_user_win_over_a_logs():
    bring(LOGS / "inspect.json", model="mine", columns="category=target,correct=scores.choice.value")
    assert rows("model", "category", "graded_by", "correct")[0] == ("mine", "b", "the imported file", 1)


def test_samples_that_lm_eval_wrote():
    bring(LOGS / "lm-eval-samples.jsonl", model="toy")
    assert rows("model", "answer", "correct", "confidence") == [("toy", "1200", 1, 0.9), ("toy", "8", 0, 0.7)]


@pytest.mark.parametrize("name", ["inspect.json", "lm-eval-samples.jsonl", "lm-eval-likelihoods.jsonl"])
def test_a_log_that_states_no_confidence_says_so(home, name):
    (home / name).write_text(re.sub(r"Confidence: \d+%", "", (LOGS / name).read_text()))
    with pytest.raises(CaldriftError, match="states no confidence"):
        bring(name)


def test_batch_output_is_joined_to_its_questions_and_a_retry_fills_the_gap(home):
    def line(name, status, body):
        return {
            "id": "batch_req_1",
            "custom_id": name,
            "response": {"status_code": status, "body": body},
            "error": None,
        }

    chat = {"model": "gpt", "choices": [{"message": {"content": "Answer: Oslo\nConfidence: 90%"}}]}
    said = {"type": "message", "content": [{"type": "output_text", "text": "Answer: A | Confidence: 60%"}]}
    (home / "q.csv").write_text("id,question,A,B,answer\nq1,Capital?,Bergen,Oslo,B\nq2,Sides?,3,4,B\nq3,Ends?,1,2,B\n")
    file = jsonl(home / "out.jsonl", line("q2", 401, {"error": {"message": "bad key sk-1"}}), line("q1", 200, chat))
    with pytest.raises(CaldriftError, match="add questions=FILE"):
        bring(file)
    assert "1 questions of the question file have no response" in bring(file, questions="q.csv")
    assert rows("question_id", "model", "status", "correct") == [
        ("q2", "gpt", "call failed", None),
        ("q1", "gpt", "ok", 1),
    ]
    assert not any("sk-1" in path.read_text() for path in home.glob("data/raw/mine/*.json*"))
    bring(jsonl(file, line("q2", 200, {"model": "gpt", "output": [{"type": "reasoning"}, said]})), questions="q.csv")
    assert rows("status", "correct", "confidence") == [("ok", 0, 0.6), ("ok", 1, 0.9)]
    with pytest.raises(CaldriftError, match="q.csv has no question with the id 'q9'"):
        bring(jsonl(file, line("q9", 200, chat)), questions="q.csv")
