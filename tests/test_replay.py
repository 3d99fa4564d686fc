"""Every stored run can still grow: today's code asks exactly what was asked then."""

import asyncio
import json
import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pytest

from caldrift.collect import manifest
from caldrift.collect.plan import perform, units
from caldrift.collect.settings import Settings, checked
from caldrift.collect.store import call_files, read_calls
from caldrift.collect.usable import Trials, Watch, is_watched
from caldrift.readers.questions.sets import stored_questions

ROOT = Path(os.environ.get("CALDRIFT_REPLAY") or Path(__file__).parents[1])
MODELS = [
    (path.parent.name, model)
    for path in sorted(ROOT.glob("data/raw/*/manifest.json"))
    for model, entry in json.loads(path.read_bytes())["models"].items()
    if entry.get("plans")
]


class NotRecorded(Exception):
    pass


@pytest.mark.parametrize(("run", "model"), MODELS)
def test_a_shipped_run_replays_byte_for_byte(monkeypatch, run, model):
    monkeypatch.setenv("CALDRIFT_HOME", str(ROOT))
    stored, questions, recorded = manifest.read(run), stored_questions(run), {}
    given = {name: value for name, value in stored["settings"].items() if name != "prompts"}
    settings = checked(Settings, given | {"study": stored["study"], "run": run, "model": model, "seeds": [1]})
    entry, design = manifest.check_growth(settings, questions), manifest.design_for(settings)
    for path in call_files(run, model):
        for _, record, reply in read_calls(path):
            place = "/".join(str(record[key]) for key in ("question_id", "condition", "seed", "turn", "step"))
            recorded[place] = reply and (record["request"], reply)
    endpoint, watch, steps = settings.endpoint(entry), Watch(design, settings.min_usable), set()

    async def replay(unit):
        trials = Trials(unit, design)

        async def ask(call):
            trial = unit.of(call).trial
            if not (found := recorded.get(call.draw(trial))):
                raise NotRecorded
            assert json.dumps(endpoint.encode(call.request(trial, settings.temperature))[0]) == json.dumps(found[0])
            steps.add(call.step)
            if is_watched(call.step):
                watch.add(unit.condition, unit.question, call.step, call.turn, trials.add(call, found[1]), found[1])
            return found[1]

        await perform(ask, unit, settings, entry)

    async def replay_some():
        for unit in islice(units(settings, questions), 100):
            with suppress(NotRecorded):
                await replay(unit)

    asyncio.run(replay_some())
    assert steps >= {"reason", "answer", "confidence"}
    assert not watch.alarm
