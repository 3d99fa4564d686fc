"""The conversation behind each wrong-and-confident answer."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from caldrift import outputs
from caldrift.analysis.stopping import final_answers
from caldrift.analysis.summary import wrong_and_confident
from caldrift.client.chat import Json
from caldrift.collect.store import IMPORTED, call_files, read_calls
from caldrift.collect.validate.trials import KEY, key_of
from caldrift.readers.questions.sets import stored_questions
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


def transcripts(run: str, chosen: pd.DataFrame) -> Iterator[Json]:
    """Each chosen trial with its `question`, its `turns`, and in `cut` the places of the turns cut at a token cap."""
    questions = {question.id: question for question in stored_questions(run)}
    wanted = set(chosen[KEY].itertuples(index=False, name=None))
    steps: dict[object, dict[str, Turns]] = defaultdict(dict)
    cut: dict[tuple[str, str], set[str]] = {(model, question): set() for model, question, *_ in wanted}
    for path in call_files(run) if wanted else []:
        for _, record, reply in read_calls(path):
            if not reply or (asked := (record["model"], record["question_id"])) not in cut:
                continue
            if reply.truncated:
                cut[asked].add(reply.text.strip())
            if record["step"] not in ("reply", "confidence"):  # Their requests hold all that came before.
                continue
            own = key_of(record)
            for key in wanted & {own, *(own._replace(condition=other) for other in record.get("shared_with", ()))}:
                if record["wire"] == IMPORTED:
                    turns = [("imported reply", reply.text or "The file held parsed values only.")]
                else:
                    turns = [*_sent(record["request"]), ("assistant", reply.text)]
                steps[key].setdefault(record["step"], turns)
    for trial in chosen.to_dict("records"):
        found = steps[tuple(trial[name] for name in KEY)]
        turns, ends = found.get("confidence") or found.get("reply", []), cut[trial["model"], trial["question_id"]]
        places = [place for place, (who, text) in enumerate(turns) if who != "user" and text.strip() in ends]
        yield trial | {"question": questions[trial["question_id"]], "turns": turns, "cut": places}
