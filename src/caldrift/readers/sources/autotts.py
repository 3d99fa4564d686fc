"""Four sizes of Qwen3 on 90 contest problems: 128 chains each, with an answer about every 500 tokens."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from caldrift.answers.grading import grade
from caldrift.errors import CaldriftError
from caldrift.readers.sources.download import Files, Pinned

PINNED = Pinned("zhengkid/AutoTTS", "3cd98d12c7cb999afc5c21381f22ea5811ac6c05", "autotts.sha256")
STEP = 500
NONE, RIGHT = -1, 0
_COMMAND = re.compile(r"\\(?!alpha|beta|gamma|theta|phi)[A-Za-z]+")
_UNFINISHED = re.compile(r"\\[cl]?dots|(?:[-+]|\\cdot|\\times)[\s.]*$")
Codes = NDArray[np.int16]


@dataclass(frozen=True)
class Chains:
    """One model's answers as codes: NONE, RIGHT, or a number above these for each distinct wrong answer."""

    answers: Codes  # (question, chain, checkpoint). A chain that has ended repeats its final answer.
    lengths: Codes  # (question, chain), in checkpoints.
    contests: NDArray[np.str_]  # (question,)

    def latest(self) -> Codes:
        """The answers, with the one before wherever a checkpoint gives none."""
        given = np.where(self.answers == NONE, 0, np.arange(self.answers.shape[2]))
        return np.take_along_axis(self.answers, np.maximum.accumulate(given, axis=2), axis=2)


def checkpoint(tokens: int) -> int:
    """The number, from 1, of the checkpoint after so many tokens."""
    if tokens < STEP or tokens % STEP:
        raise CaldriftError(f"there is no checkpoint at {tokens:,} tokens; they come every {STEP}")
    return tokens // STEP


def _may_be_right(text: str, gold: str) -> bool:
    """Spares Math-Verify most of its work: a key is finished, has no unknown in it, and may be several numbers."""
    unfinished = text.count("{") != text.count("}") or _UNFINISHED.search(text)
    unknown = re.search("[A-Za-z]", _COMMAND.sub("", text))
    return not (unfinished or unknown or ("," in gold and not re.search(r",|\\pm|±", text)))


def _codes(texts: list[str], gold: str) -> dict[str, int]:
    """Every key is a number, so text with none ("ERR", "No", "Q + R") is no answer."""
    codes: dict[str, int] = {}
    wrong: dict[str, int] = {}
    for text in dict.fromkeys(texts):
        if not re.search(r"\d|\\pi|π", text):
            codes[text] = NONE
        elif _may_be_right(text, gold) and grade(text, gold):
            codes[text] = RIGHT
        else:
            spelling = re.sub(r"\s|\\left|\\right|(?<=\\)[dt](?=frac)", "", text)
            codes[text] = wrong.setdefault(spelling, len(wrong) + 1)
    return codes


def chains(files: Files) -> dict[str, Chains]:
    """Each model's chains, with every answer graded. That takes about half a minute."""
    by_model: dict[str, list[tuple[str, list[list[int]]]]] = {}
    for path, file in files.items():
        place = PurePosixPath(path)
        for question in json.loads(file.read_bytes()):
            texts = [[*probes[:-1], final] for probes, _, final in question["each_branch"]]  # The last is the final.
            codes = _codes([text for chain in texts for text in chain], question["gold_answer"])
            coded = [[codes[text] for text in chain] for chain in texts]
            by_model.setdefault(place.parent.name, []).append((place.stem, coded))
    found = {}
    for model, questions in by_model.items():
        lengths = np.array([[len(chain) for chain in coded] for _, coded in questions], np.int16)
        width = int(lengths.max())
        padded = [[chain + chain[-1:] * (width - len(chain)) for chain in coded] for _, coded in questions]
        found[model] = Chains(np.array(padded, np.int16), lengths, np.array([contest for contest, _ in questions]))
    return found


def vote(answers: Codes, size: int) -> tuple[Codes, NDArray[np.float64]]:
    """Each panel of `size` chains: its commonest answer and the share that give it. The earlier chain wins a tie."""
    if answers.shape[1] % size:
        raise CaldriftError(f"{answers.shape[1]} chains do not divide into panels of {size}")
    panels = answers.reshape(len(answers), -1, size, answers.shape[2])
    votes = ((panels[:, :, :, None] == panels[:, :, None]) & (panels[:, :, None] != NONE)).sum(axis=3)
    winner = np.take_along_axis(panels, votes.argmax(axis=2, keepdims=True), axis=2)[:, :, 0]
    return winner, votes.max(axis=2) / size
