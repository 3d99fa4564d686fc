"""`make evidence`: from the pinned files to the committed tables and figures."""

import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from caldrift import outputs
from caldrift.evidence import drift, figures, locking, stopping
from caldrift.evidence.drift import Signal
from caldrift.paths import EVIDENCE
from caldrift.readers.sources import autotts, gpt_budgets, haiku_reflection, letter_probabilities, qwen_thinking
from caldrift.readers.sources.download import Files, Pinned, files_of

QWEN, LETTERS, GPT, HAIKU, CHAINS = SOURCES = tuple(
    reader.PINNED for reader in (qwen_thinking, letter_probabilities, gpt_budgets, haiku_reflection, autotts)
)


def _stacked(parts: Mapping[tuple[str, ...], pd.DataFrame], *labels: str) -> pd.DataFrame:
    table = pd.concat(parts, names=labels).reset_index(list(labels)).reset_index(drop=True)
    leading = [name for name in ("source", "model", "signal", "ladder", "subset") if name in table]
    return table[[*leading, *table.columns.drop(leading)]]


def _credit(source: Pinned, responses: pd.DataFrame) -> dict[str, object]:
    return {
        "source": source.owner,
        "repository": source.repository,
        "commit": source.commit,
        "licence": source.licence,
        "benchmark": ", ".join(responses.benchmark.unique()),
        "models": responses.model.nunique(),
        "levels": responses.condition.nunique(),
        "questions": responses.question_id.nunique(),
        "responses": len(responses),
        "left_out": responses[["confidence", "correct"]].isna().any(axis=1).sum(),
    }


def tables(files: Mapping[Pinned, Files]) -> dict[str, pd.DataFrame]:
    qwen, gpt = qwen_thinking.read(files[QWEN]), gpt_budgets.read(files[GPT])
    haiku, letters = haiku_reflection.read(files[HAIKU]), letter_probabilities.read(files[LETTERS])
    with ThreadPoolExecutor(1) as pool:  # Grading the chains mostly waits for Math-Verify's own process.
        grading = pool.submit(autotts.chains, files[CHAINS])
        changes = {
            (QWEN.owner, Signal.STATED): drift.changes(qwen),
            (GPT.owner, Signal.STATED): drift.changes(gpt),
            (HAIKU.owner, Signal.STATED): drift.changes(haiku),
            (LETTERS.owner, Signal.TOKEN): drift.changes(letters),
            (QWEN.owner, Signal.PERPLEXITY): drift.changes(qwen.assign(confidence=qwen.perplexity)),
        }
        chosen = drift.by_chosen_length(qwen)
        chains = grading.result()
    votes = autotts.agreement(chains)
    changes[CHAINS.owner, Signal.AGREEMENT] = drift.changes(votes)
    prompts = haiku_reflection.read(files[HAIKU], haiku_reflection.PROMPTS)
    ladders = {
        (GPT.owner, Signal.STATED, "prompted budget"): drift.shapes(gpt),
        (HAIKU.owner, Signal.STATED, "length"): drift.shapes(haiku),
        (HAIKU.owner, Signal.STATED, "length and strategy"): drift.shapes(prompts),
        (CHAINS.owner, Signal.AGREEMENT, "tokens allowed"): drift.shapes(votes),
    }
    read = {QWEN: qwen, LETTERS: letters, GPT: gpt, HAIKU: haiku, CHAINS: votes}
    found = {
        "sources": pd.DataFrame(_credit(*pair) for pair in read.items()),
        "drift": _stacked(changes, "source", "signal"),  # type: ignore[arg-type]
        "chosen": chosen,
        "fates": locking.fates(chains),
    }
    for at, name in enumerate(("shapes", "curves")):
        found[name] = _stacked({key: both[at] for key, both in ladders.items()}, "source", "signal", "ladder")
    found["simulated_curves"], found["simulated"] = locking.simulations(chains)
    found["stopping"], found["stopping_settings"] = stopping.tables(chains)
    return found


def rebuild() -> str:
    """Nothing is written until every file is verified and every table computed."""
    files = {source: files_of(source) for source in SOURCES}
    print(f"Verified {sum(map(len, files.values()))} files. Analysing them takes a minute or two.", file=sys.stderr)
    for name, table in tables(files).items():
        outputs.save(EVIDENCE, name, table)
    figures.draw_all()
    return f"Rebuilt data/processed/{EVIDENCE}/ and figures/{EVIDENCE}/. notebooks/07_evidence.ipynb explains them."
