"""Lets a run go on under other settings, when those that it began with gave unusable replies."""

import shutil
from dataclasses import dataclass

from caldrift import paths
from caldrift.client.chat import Reply
from caldrift.collect import manifest, store
from caldrift.collect.settings import STUDY_FIELDS, Settings
from caldrift.collect.usable import Watch, is_watched, read
from caldrift.collect.validate.reading import Reading
from caldrift.readers.questions.sets import QUESTIONS_FILE, stored_questions
from caldrift.studies.design import design_of


@dataclass(frozen=True)
class Restart:
    changed: list[str]
    unusable: list[Reply]  # An example, which shows the first check what a real question brings out.

    def __str__(self) -> str:
        return f"The replies so far were unusable, so the model starts again with the new {' and '.join(self.changed)}."


def needed(settings: Settings) -> Restart | None:
    """A restart, if the model's replies so far are unusable and the settings differ only in what could mend them."""
    if not manifest.exists(settings.run):
        return None
    stored = manifest.read(settings.run)
    if settings.model not in stored["models"] or stored["settings"].get("imported"):
        return None
    fixes = {*settings.of_model(), *settings.options.of_model}
    if len(stored["models"]) == 1:
        fixes |= {"answer_format", *STUDY_FIELDS[settings.study]}
    changed = [name for name, _, _ in manifest.changes(stored, settings)]
    if not changed or not fixes.issuperset(changed):
        return None
    watch = Watch(design_of(stored), settings.min_usable)
    questions = {question.id: question for question in stored_questions(settings.run)}
    for path in store.call_files(settings.run, settings.model):
        for _, record, reply in store.read_calls(path):
            if reply and (question := questions.get(record["question_id"])) and is_watched(step := record["step"]):
                watch.add(record["condition"], question, step, record["turn"], read(step, reply, Reading()), reply)
    return Restart(changed, [watch.example]) if watch.hopeless and watch.example else None


def set_aside(settings: Settings) -> str:
    """Moves the model's files, and says where to. They still count as spent. Call it while the manifest is locked."""
    folder, stored = paths.raw(settings.run), manifest.read(settings.run)
    files = store.call_files(settings.run, settings.model)
    for path in files:
        store.refuse_if_in_use(path, settings.model, settings.run)
    target = folder / store.SET_ASIDE / str(len(list(folder.glob(f"{store.SET_ASIDE}/*"))) + 1)
    target.mkdir(parents=True)
    for name in ("manifest.json", QUESTIONS_FILE):
        shutil.copy(folder / name, target)
    for path in files:
        path.rename(target / path.name)
    del stored["models"][settings.model]
    if stored["models"]:
        manifest.write(settings.run, stored, stored_questions(settings.run))
    else:
        (folder / "manifest.json").unlink()
    return paths.shown(target)
