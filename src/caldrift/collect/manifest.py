"""A run's manifest: its settings, its models, and what was planned for each. A run may grow but not change."""

import fcntl
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

import caldrift
from caldrift import paths
from caldrift.client.chat import Json
from caldrift.collect.settings import Settings
from caldrift.design import Design, design_of
from caldrift.errors import CaldriftError
from caldrift.questions.question import Question
from caldrift.questions.sets import QUESTIONS_FILE, stored_questions

FORMAT = 1


def exists(run: str) -> bool:
    return (paths.raw(run) / "manifest.json").exists()


def read(run: str) -> Json:
    path = paths.raw(run) / "manifest.json"
    if not path.exists():
        raise CaldriftError(
            f"there is no run {run!r} under data/raw/; the runs are {', '.join(paths.runs()) or 'none'}"
        )
    try:
        manifest = json.loads(path.read_bytes())
        version, _, _ = manifest["format"], manifest["study"], manifest["models"]
    except (ValueError, KeyError, TypeError) as fault:
        raise CaldriftError(f"{paths.shown(path)} is damaged ({fault})") from None
    if version != FORMAT:
        raise CaldriftError(f"{paths.shown(path)} has format {version}, which needs a newer caldrift")
    return manifest


def new(study: str, settings: Json, design: Design | None = None) -> Json:
    recorded = {"design": design.as_json()} if design else {}
    return {"format": FORMAT, "study": study, "settings": settings, **recorded, "models": {}}


def design_for(settings: Settings) -> Design:
    """A stored run keeps its own design, whatever the study has become since."""
    return design_of(read(settings.run)) if exists(settings.run) else settings.options.design()


def model_entry(**fields: object) -> Json:
    return {"code_version": caldrift.__version__, **fields}


def write(run: str, manifest: Json, questions: Sequence[Question]) -> None:
    """The manifest goes last: a folder without one is not a run."""
    lines = ",\n".join(json.dumps(asdict(question)) for question in questions)
    for name, text in ((QUESTIONS_FILE, f"[\n{lines}\n]"), ("manifest.json", json.dumps(manifest, indent=1))):
        path, content = paths.raw(run) / name, f"{text}\n".encode()
        if not path.exists() or path.read_bytes() != content:
            paths.write_atomically(path, content)


@contextmanager
def locked(run: str) -> Iterator[None]:
    paths.raw(run).mkdir(parents=True, exist_ok=True)
    with (paths.raw(run) / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def refuse_changes(run: str, recorded: Json, wanted: Json) -> None:
    for name, value in wanted.items():
        if recorded.get(name) != value:
            raise CaldriftError(
                f"run {run!r} was recorded with {name}={recorded.get(name)!r:.100}, not {value!r:.100}; "
                "a run can only grow by seeds, questions or models, so choose a new run name"
            )


def check_growth(settings: Settings, questions: Sequence[Question]) -> Json | None:
    """Refuses anything but growth. Returns this model's entry, if the run has one."""
    if not exists(settings.run):
        return None
    manifest = read(settings.run)
    if manifest["settings"].get("imported"):
        raise CaldriftError(f"run {settings.run!r} holds imported responses; collect under a new run name")
    at_default = type(settings.options)().recorded()  # Stands in for options that are newer than the run.
    recorded = {"study": manifest["study"], **at_default, **manifest["settings"]}
    refuse_changes(settings.run, recorded, {"study": settings.study, **settings.of_run()})
    stored, asked = set(stored_questions(settings.run)), set(questions)
    if not (stored <= asked or asked <= stored):
        raise CaldriftError(
            f"questions: run {settings.run!r} has other questions, such as {min(q.id for q in stored - asked)!r}; "
            "a run can only grow, so choose a new run name"
        )
    if entry := manifest["models"].get(settings.model):
        wanted = settings.of_model()
        wanted |= {"logprobs": settings.logprobs} if settings.logprobs is not None else {}
        wanted |= settings.options.model_dump(include=set(settings.options.of_model), exclude_defaults=True)
        wanted |= {"judge": settings.judge} if entry.get("judge") else {}  # A judge may be added later.
        refuse_changes(settings.run, entry, wanted)
    return entry


def _covers(plan: Json, other: Json) -> bool:
    return all(set(other[key]) <= set(plan[key]) for key in ("seeds", "questions"))


def register(settings: Settings, questions: Sequence[Question], entry: Json) -> None:
    """Adds the model and its plan to the run. Call it while `locked`."""
    run, entry = settings.run, check_growth(settings, questions) or entry
    manifest = read(run) if exists(run) else new(settings.study, settings.of_run(), settings.options.design())
    plan, plans = {"seeds": settings.seeds, "questions": [q.id for q in questions]}, entry.get("plans", [])
    if not any(_covers(earlier, plan) for earlier in plans):
        plans = [earlier for earlier in plans if not _covers(plan, earlier)] + [plan]
    manifest["models"][settings.model] = entry | {"judge": settings.judge, "plans": plans}
    write(run, manifest, list(dict.fromkeys([*(stored_questions(run) if exists(run) else []), *questions])))
