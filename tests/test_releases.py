"""Programs, notebooks and data of the releases keep working. `releases/` holds what each offered."""

import asyncio
import hashlib
import importlib
import json
import shutil
import subprocess
import sys
from functools import reduce

import pytest
from released import COMMITS, RELEASES, broken_by, parameters_of
from shipped import CHECKOUT
from support import frame

from caldrift.client.chat import Reply
from caldrift.collect.plan import Unit, perform
from caldrift.collect.settings import Settings
from caldrift.questions.question import Question


@pytest.mark.parametrize("commit", COMMITS)
def test_released_runs_are_still_as_they_were_written(commit):
    for blob, name in map(str.split, (RELEASES / commit / "raw-files.txt").read_text().splitlines()):
        content = (CHECKOUT / name).read_bytes()
        assert hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == blob, name


@pytest.mark.parametrize("commit", COMMITS)
def test_released_names_keep_their_signatures(commit):
    faults = {}
    for address, before in json.loads((RELEASES / commit / "signatures.json").read_bytes()).items():
        module, name = address.split(":")
        try:
            thing = reduce(getattr, name.split("."), importlib.import_module(module))
        except (ImportError, AttributeError) as fault:
            faults[address] = str(fault)
            continue
        if before is not None and (broken := broken_by(parameters_of(thing) or [], before)):
            faults[address] = broken
    # The releases name its fourth parameter differently. The test of `perform` below makes both calls.
    assert faults == ({"caldrift.collect.plan:perform": ["continuation='prefill'"]} if commit == "582e069" else {})


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (["a", "b=1", "*c=2", "*d=3"], []),
        (["b=1", "a=0", "*c=2"], ["a", "b=1"]),
        (["a", "b=2", "*c=2"], ["b=1"]),
        (["a", "b", "*c=2"], ["b=1"]),
        (["a", "b=1", "d"], ["*c=2", "d"]),
    ],
)
def test_a_changed_signature_is_noticed(now, broken):
    assert broken_by(now, ["a", "b=1", "*c=2"]) == broken


@pytest.mark.parametrize("commit", COMMITS)
def test_released_notebooks_run_against_todays_package(commit, home):
    for folder in ("raw/cdur-smollm2", "raw/sacd-smollm2", "raw/cabstop-smollm2", "processed/sacd-authors"):
        shutil.copytree(CHECKOUT / "data" / folder, home / "data" / folder)
    for folder in ("data/processed/evidence", "figures/evidence", "figures/sacd-authors"):
        shutil.copytree(CHECKOUT / folder, home / folder)
    (home / "data/processed/sacd-authors/trials.csv").unlink(missing_ok=True)
    done = subprocess.run([sys.executable, CHECKOUT / "tests/released.py", commit], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    for table in ("cdur-smollm2/table3", "sacd-smollm2/table1", "sacd-smollm2/table4"):
        path = f"data/processed/{table}.csv"
        assert (home / path).read_text() == (CHECKOUT / path).read_text()
    assert (home / "report/index.html").exists()


def last_speakers(*args, **options):
    """Who speaks last in each request for more reasoning."""
    seen = []

    async def ask(call):
        if call.step == "reason":
            seen.append(call.messages[-1].role)
        return Reply("Thinking.", stop="length", output_tokens=8)

    settings = Settings(study="cabstop", model="compatible/toy", run="mine", interval=8, max_tokens=16, k=1)
    asyncio.run(perform(ask, Unit(Question("q", "Why?"), "chain", 1), settings, *args, **options))
    return seen


def test_perform_takes_a_continuation_as_either_release_gave_it():
    assert last_speakers() == last_speakers("prefill") == ["user", "assistant"]
    assert last_speakers("prompted") == last_speakers(continuation="prompted") == ["user", "user"]
    assert last_speakers(entry={"continuation": "prompted"}) == ["user", "user"]


def test_the_first_releases_verdicts_follow_the_comparisons_that_they_are_given():
    drift = importlib.import_module("caldrift.stats.drift")
    right = [n < 20 for n in range(100)] + [n < 90 for n in range(100)]
    trials = frame([0.9] * 200, right, question_id=[*range(100)] * 2, condition=["none"] * 100 + ["heavy"] * 100)
    compared = drift.comparisons(trials)
    assert drift.verdicts(trials, compared).verdict.to_list() == ["falling"]
    assert drift.verdicts(trials, compared.assign(detected=False)).verdict.to_list() == ["no detectable drift"]


def test_a_reader_that_moved_into_a_notebook_is_still_imported_from_its_module():
    from caldrift._compat.cells import definitions
    from caldrift.readers.sources import gpt_budgets, pinned

    assert gpt_budgets.PINNED is pinned.GPT_BUDGETS
    assert gpt_budgets.read is definitions("07_evidence").read_gpt
