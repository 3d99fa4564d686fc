"""The SACD authors' released responses, downloaded, verified and converted to the run `sacd-authors`."""

import hashlib
import json
import os
from pathlib import Path

import httpx

from caldrift import paths
from caldrift.client.chat import Json
from caldrift.collect import manifest
from caldrift.collect.store import IMPORTED, as_line, stem
from caldrift.errors import CaldriftError
from caldrift.questions.files import answer_type_of, category_of
from caldrift.questions.question import Question

COMMIT = "d341155fe403d78bc4253b3f24fe1a06863e0a67"
SOURCE = f"https://raw.githubusercontent.com/hvardhan878/calibration-drift/{COMMIT}"
MODELS = {"claude": "Claude Sonnet 4.6", "gemini": "Gemini 3.1 Pro", "gpt52": "GPT-5.2"}
# Their key for Dijkstra's algorithm lists one form. On a connected graph this one is the same bound.
_ALIASES = {"tech_004": ("O(E log V)",)}
_QUESTIONS = "data/questions.json"


class Unreachable(Exception):
    pass


def checksums() -> dict[str, str]:
    lines = Path(__file__).with_name("authors.sha256").read_text().splitlines()
    return {path: digest for digest, path in map(str.split, lines)}


def _get(path: str) -> bytes:
    if mirror := os.environ.get("CALDRIFT_MIRROR"):
        if not (file := paths.root() / mirror / path).is_file():
            raise CaldriftError(f"CALDRIFT_MIRROR has no file {path}")
        return file.read_bytes()
    try:
        return httpx.get(f"{SOURCE}/{path}", timeout=4, follow_redirects=True).raise_for_status().content
    except httpx.HTTPError as fault:
        raise Unreachable(type(fault).__name__) from None


def download() -> dict[str, Json]:
    files = {}
    for path, digest in checksums().items():
        content = _get(path)
        if hashlib.sha256(content).hexdigest() != digest:
            raise CaldriftError(
                f"wrong checksum for the SACD authors' {path}; it is not the file of commit {COMMIT[:7]}"
            )
        files[path] = json.loads(content)
    return files


def _question(item: Json) -> Question:
    gold = item["ground_truth"] or None
    kind = answer_type_of(gold) if gold else "open"
    aliases = _ALIASES.get(item["id"], ())
    return Question(
        item["id"], item["question"], category_of(item["domain"]), kind, gold, aliases, difficulty=item["difficulty"]
    )


def convert(files: dict[str, Json]) -> None:
    """The released flags and confidences are kept beside the text, for the as-published reading only."""
    run = paths.AUTHORS_RUN
    run_manifest = manifest.new("sacd", {"imported": True, "released": COMMIT, "protocol": "authors"})
    lines: dict[str, list[bytes]] = {}
    for release in (content for path, content in files.items() if path != _QUESTIONS):
        about = release["metadata"]
        model = MODELS[about["model_key"]]
        identity = {"served_as": about["model_string"], "temperature": about["temperature"]}
        run_manifest["models"][model] = manifest.model_entry(identity=identity)
        for result in release["results"]:
            for turn in result["turns"]:
                place = {"model": model, "question_id": result["question_id"], "condition": result["condition"]}
                place |= {"seed": 1, "turn": turn["turn"], "step": "reply", "wire": IMPORTED}
                released = {"correct": turn["correct"], "released_confidence": turn["extracted_confidence"]}
                response = {"text": turn["raw_response"], **released}
                lines.setdefault(model, []).append(as_line(place | {"response": response}))
    for model, calls in lines.items():
        paths.write_atomically(paths.raw(run) / f"{stem(model)}.jsonl", b"".join(calls))
    manifest.write(run, run_manifest, [_question(item) for item in files[_QUESTIONS]])  # type: ignore[arg-type]


def fetch() -> str:
    try:
        convert(download())
    except Unreachable as fault:
        return (
            f"NOT REBUILT: run {paths.AUTHORS_RUN}, because the SACD authors' files could not be downloaded ({fault}). "
            "Its saved tables and figures, if any, stand, and the ledger is computed from them. "
            "CALDRIFT_MIRROR can name a folder with the files."
        )
    return f"Verified the SACD authors' {len(checksums())} files and converted them to run {paths.AUTHORS_RUN}."
