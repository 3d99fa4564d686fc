"""Our parser and grader against the grades that public files came with, and their time on hostile text."""

import time
from collections.abc import Callable, Iterator

import pandas as pd

from caldrift import grade, parse_reply
from caldrift.answers.grading import assess
from caldrift.readers.sources import pinned
from caldrift.readers.sources.download import files_of

HOSTILE: dict[str, Callable[[int], object]] = {
    'parse "<answer>" and newlines': lambda size: parse_reply("<answer>" + "\n" * size),
    'grade "not Oslo, ..."': lambda size: grade("not Oslo, " * (size // 10), "Oslo"),
}


def replies() -> Iterator[tuple[str, str, bool, str, bool]]:
    """Each reply's benchmark, its text, whether it was cut off, its key, and the file's grade."""
    for file in files_of(pinned.GPT_BUDGETS).values():
        for row in pd.read_json(file, dtype=False).query("dataset != 'MuSR'").itertuples():
            yield row.dataset, row.full_response, row.finish_reason == "length", row.gold_answer, row.correct
    for path, file in files_of(pinned.HAIKU_REFLECTION).items():
        if path.endswith(".csv"):
            for row in pd.read_csv(file).rename(columns={"label": "correct_answer"}).itertuples():
                yield row.benchmark.upper(), row.response, False, row.correct_answer, row.correct


def agreement() -> pd.DataFrame:
    rows = []
    for benchmark, text, truncated, key, theirs in replies():
        answer = parse_reply(text, truncated).answer
        ours, doubtful = assess(answer, [key])
        outcome = (
            "no answer" if answer is None else "agree" if ours == theirs else "only ours" if ours else "only theirs"
        )
        rows.append((benchmark, outcome, doubtful))
    table = pd.DataFrame(rows, columns=["benchmark", "outcome", "doubtful"])
    return pd.crosstab(table.benchmark, table.outcome).assign(doubtful=table.groupby("benchmark").doubtful.sum())


if __name__ == "__main__":
    print(agreement().to_string())
    for name, job in HOSTILE.items():
        for size in (10_000, 100_000, 1_000_000):
            start = time.process_time()
            job(size)
            print(f"{name}, {size:,} characters: {1000 * (time.process_time() - start):.0f} ms")
