"""Writes an import: every file, or none."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from caldrift import paths
from caldrift.client.chat import Json
from caldrift.collect import manifest
from caldrift.collect.store import stem
from caldrift.errors import CaldriftError
from caldrift.questions.question import Question
from caldrift.readers.questions.sets import QUESTIONS_FILE


def _put_back(files: Sequence[Path], backups: Path) -> None:
    for file in files:
        if (backups / file.name).exists():
            (backups / file.name).replace(file)
        elif file.is_file():
            file.unlink()


def save(run: str, run_manifest: Json, questions: Sequence[Question], lines: Mapping[str, list[bytes]]) -> None:
    """Call it while the run is locked. The long writes go to a hidden folder, so that only renames are left."""
    folder = paths.raw(run)
    calls = {folder / f"{stem(model)}.jsonl": added for model, added in lines.items()}
    files = [folder / "manifest.json", folder / QUESTIONS_FILE, *calls]
    try:
        with (
            TemporaryDirectory(prefix=".", dir=folder) as backups,
            TemporaryDirectory(prefix=".", dir=folder) as staged,
        ):
            for file in filter(Path.exists, files):
                shutil.copy2(file, backups)
            for file, added in calls.items():
                earlier = file.read_bytes() if file.exists() else b""
                paths.write_atomically(Path(staged, file.name), earlier + b"".join(added))
            try:
                manifest.write(run, run_manifest, questions)
                for file in calls:
                    Path(staged, file.name).replace(file)
            except BaseException:
                _put_back(files, Path(backups))
                raise
    except OSError as fault:
        raise CaldriftError(f"cannot write to {paths.shown(folder)} ({fault.strerror}); nothing was imported") from None
