"""Which runs have results, what each one is, and what it found."""

from functools import cache
from typing import NamedTuple

from caldrift import outputs, paths
from caldrift.analysis.finding import Finding
from caldrift.analysis.text.labels import model_names
from caldrift.collect import manifest
from caldrift.questions.traps import trap_questions
from caldrift.readers.questions.sets import select, stored_questions
from caldrift.report import titles
from caldrift.run import Run


class About(NamedTuple):
    title: str
    description: str
    limits: list[str]


def study_of(run: str) -> str:
    """The name of the run's study, such as `cdur`."""
    if run == paths.AUTHORS_RUN:  # Its aggregates stand even when its raw files are absent.
        return "sacd"
    return manifest.read(run)["study"]


def analysed_runs() -> list[str]:
    """The runs that have been through a 04_stats notebook."""
    return [
        run
        for run in sorted({*paths.runs(), paths.AUTHORS_RUN})
        if outputs.has(run, "findings") or outputs.has(run, "comparisons")
    ]


def findings(run: str, table: str = "findings") -> list[Finding]:
    """What the run's 04_stats notebook concluded. A finding's `main` says whether it is part of the short answer."""
    if not outputs.has(run, table):
        return []
    rows = Run(run).load(table).fillna("").to_dict("records")
    return [Finding(r["kind"], r["verdict"], r["text"], r["model"], r["figure"], {"main": r["main"]}) for r in rows]


def unfinished(run: str) -> str:
    """A warning if some of the planned trials were never recorded."""
    status = outputs.load(run, "status")
    missing, planned = status.missing.sum(), status.planned.sum()
    if not missing:
        return ""
    if outputs.has(run, "checkpoints"):  # How many more there will be depends on the chains' lengths.
        return f"Run {run} is unfinished: its chains break off after {planned - missing:,} checkpoints in all."
    return f"Run {run} is unfinished: {planned - missing:,} of its {planned:,} trials are recorded."


@cache
def _built_in(question_seed: int) -> set[str]:
    return {question.text for question in (*trap_questions(question_seed), *select("sacd"))}


def _questions(run: str) -> tuple[str, str]:
    """A sentence on where the responses came from, and one on who wrote the questions, if we did."""
    if run == paths.AUTHORS_RUN:
        return "", ""
    asked, settings = stored_questions(run), manifest.read(run)["settings"]
    origin = f"It holds {'imported ' * bool(settings.get('imported'))}responses to {len(asked):,} questions."
    ours = sum(question.text in _built_in(settings.get("question_seed", 0)) for question in asked)
    which = "The questions" if ours == len(asked) else f"{ours:,} of the questions"
    return origin, f"{which} are model-written, and no person has reviewed them." if ours else ""


def _cut_and_lost(run: str) -> list[str]:
    status = outputs.load(run, "status")
    recorded = status.planned.sum() - status.missing.sum()
    capped = 0 if outputs.has(run, "checkpoints") else status.capped.sum()  # Every checkpoint cuts its chain.
    unusable = recorded - status.ok.sum()
    return [
        f"In {capped:,} of the {recorded:,} trials, the reply was cut at the token cap." if capped else "",
        f"{unusable:,} of the {recorded:,} trials gave no answer with a confidence." if unusable else "",
    ]


def about(run: str) -> About:
    """What the run is, and what limits it."""
    study, models = study_of(run), list(model_names(outputs.load(run, "status").model).values())
    shipped = titles.RUNS[run] if {*titles.RUNS.get(run, {}).get("models", ())} == {*models} != set() else {}
    named = " and ".join(models) if len(models) < 3 else f"{len(models)} models"
    origin, written = _questions(run)
    return About(
        shipped.get("title") or f"{titles.STUDIES.get(study, {}).get('title', study)}: {named}",
        f"{shipped.get('description', '')} {origin}".strip(),
        list(filter(None, (*shipped.get("limits", ()), written, *_cut_and_lost(run)))),
    )
