"""Which follow-up each trial answered. An import says so itself; for a collected run, its protocol does."""

import pandas as pd

from caldrift.client.chat import Json
from caldrift.run import Run
from caldrift.studies.protocols import prompts
from caldrift.studies.sacd.arms import CONVERSATION
from caldrift.studies.sacd.options import Sacd
from caldrift.studies.study import Unit

AFRESH = "(the question, in a fresh context)"


def _reworded(options: Sacd, settings: Json) -> dict[str | None, str]:
    """From today's built-in follow-ups to those that the run had."""
    if settings.get("released"):  # The authors' own words are not ours to publish.
        return {ours: f"(in effect) {ours}" for ours in prompts.AUTHORS_FOLLOW_UPS}
    today = prompts.AUTHORS_FOLLOW_UPS if options.protocol == "authors" else prompts.FOLLOW_UPS
    return dict(zip(today, settings["prompts"]["follow_ups"], strict=False))


def with_follow_ups(trials: pd.DataFrame, run: Run) -> pd.DataFrame:
    """The trials with a `follow_up` column, unless they are of an import that had none."""
    settings = run.manifest["settings"]
    if "follow_up" in trials or (settings.get("imported") and not settings.get("released")):
        return trials
    options = Sacd(**{name: settings[name] for name in ("protocol", "turns", "arms") if name in settings})
    reworded, questions = _reworded(options, settings) | {None: AFRESH}, {q.id: q for q in run.questions}
    turns = next(condition.turns for condition in run.design.conditions if condition.name == CONVERSATION)
    said = {
        (question, condition, seed, turn.number): reworded.get(turn.follow_up, turn.follow_up)
        for question, seed in trials[["question_id", "seed"]].drop_duplicates().itertuples(index=False)
        for condition, script in options.scripts(Unit(questions[question], CONVERSATION, seed, turns)).items()
        for turn in script[1:]
    }
    keys = trials[["question_id", "condition", "seed", "turn"]].itertuples(index=False, name=None)
    return trials.assign(follow_up=pd.array([said.get(key) for key in keys], dtype="str"))
