import asyncio
import json
import os
import subprocess
import time
from collections import Counter
from pathlib import Path

import pandas as pd

from caldrift.client import transport
from caldrift.collect import manifest, waves
from caldrift.collect.collector import collect
from caldrift.collect.settings import Settings
from caldrift.collect.store import call_files
from caldrift.collect.validate.trials import validate
from caldrift.parameters import checked

transport.FIRST_BACKOFF = waves.FIRST_PAUSE = 0.002  # A scripted server needs no time to recover.


def cases(name):
    return [json.loads(line) for line in (Path(__file__).parent / "cases" / f"{name}.jsonl").read_bytes().splitlines()]


def settings_for(server, **given):
    small = {"model": "compatible/toy", "base_url": server.url, "run": "mine", "n_questions": 3, "seeds": [1]}
    return checked(Settings, small | given)


def run(server, **given):
    return asyncio.run(collect(settings_for(server, **given)))


def entry_of(model="compatible/toy", name="mine"):
    return manifest.read(name)["models"][model]


def raw_lines(name="mine"):
    records = [json.loads(line) for path in call_files(name) for line in path.read_bytes().splitlines()]
    return [record for record in records if record["condition"] != "check"]


def trials_of(name="mine"):
    return validate(name).trials


def repeats(server):
    """How many requests the server got more than once."""
    return sum(count - 1 for count in Counter(json.dumps(seen.body) for seen in server.seen).values())


def assert_complete(rows, name="mine"):
    trials = trials_of(name)
    assert trials.status.value_counts().to_dict() == {"ok": rows}
    assert trials.duplicates.sum() == 0


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def outside_make():
    return {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}


def make(folder, *words, **env):
    return subprocess.run(["make", *words], cwd=folder, env=outside_make() | env, capture_output=True, text=True)


def frame(confidence, correct, **columns):
    """Made-up trials, one question each unless `question_id` says otherwise."""
    fixed = {"model": "m", "condition": "c", "category": "x", "seed": 1, "turn": 1, "status": "ok", "tokens": 1.0}
    fixed["question_id"] = [f"q{n}" for n in range(len(confidence))]
    return pd.DataFrame({"confidence": confidence, "correct": correct, **fixed, **columns})
