"""The conversation behind each wrong-and-confident answer."""

from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from caldrift import outputs
from caldrift.analysis.stopping import final_answers
from caldrift.analysis.summary import wrong_and_confident
from caldrift.client.chat import Json, Reply
from caldrift.collect.store import IMPORTED, call_files, read_calls
from caldrift.collect.validate.trials import KEY, key_of
from caldrift.run import Run

Turns = list[tuple[str, str]]  # (who, text)


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content if not p.get("thought"))


def _sent(request: Json) -> Turns:
    """The messages of a request in any of the three wire formats."""
    system = request.get("system") or request.get("systemInstruction", {}).get("parts")
    messages = request.get("messages") or request["contents"]
    turns = [(m["role"], _text(m.get("content") or m.get("parts") or "")) for m in messages]
    return [("system", _text(system)), *turns] if system else turns


def confident_errors(run: Run) -> tuple[pd.DataFrame, str]:
    """The wrong and confident answers that the run's tables count, and a sentence on what is not counted."""
    trials, scope = outputs.load(run.name, "trials"), ""
    if run.design.checkpoints:
        trials, scope = final_answers(trials), "Only each chain's last answer is counted."
    elif 0 < len(counted := trials[~trials.category.isin(run.design.controls)]) < len(trials):
        trials, scope = counted, "As in the tables, the control questions are not counted."
    return wrong_and_confident(trials), scope


def _replies(run: str, asked: Collection[tuple[str, str]]) -> Iterator[tuple[Json, Reply]]:
    """The answered calls about these pairs of model and question."""
    for path in sorted({path for model in {model for model, _ in asked} for path in call_files(run, model)}):
        for _, record, reply in read_calls(path):
            if reply and (record["model"], record["question_id"]) in asked:
                yield record, reply


def _turns(record: Json, reply: Reply) -> Turns:
    if record["wire"] == IMPORTED:
        return [("imported reply", reply.text or "The file held parsed values only.")]
    return [*_sent(record["request"]), ("assistant", reply.text)]


def transcripts(run: str, chosen: pd.DataFrame) -> Iterator[Json]:
    """Each chosen trial with its `question`, its `turns`, and in `cut` the places of the turns cut at a token cap."""
    opened = Run(run)
    wanted = set(chosen[KEY].itertuples(index=False, name=None))
    cut: dict[tuple[str, str], set[str]] = {(model, question): set() for model, question, *_ in wanted}
    found: dict[object, Turns] = {}
    for record, reply in _replies(run, cut):
        if reply.truncated:
            cut[record["model"], record["question_id"]].add(reply.text.strip())
        if record["step"] in ("reply", "confidence"):  # Their requests hold all that came before.
            own = key_of(record)
            keys = wanted & {own, *(own._replace(condition=other) for other in record.get("shared_with", ()))}
            found |= {key: _turns(record, reply) for key in keys}
            wanted -= keys if record["step"] in opened.design.steps else set()
        if not wanted:
            break
    questions = {question.id: question for question in opened.questions}
    for trial in chosen.to_dict("records"):
        turns, ends = found.get(tuple(trial[name] for name in KEY), []), cut[trial["model"], trial["question_id"]]
        places = [place for place, (who, text) in enumerate(turns) if who != "user" and text.strip() in ends]
        yield trial | {"question": questions[trial["question_id"]], "turns": turns, "cut": places}
